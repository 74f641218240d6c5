//! A job's changes as a patch that `git apply` takes.

use std::fmt::Write as _;
use std::io::Write as _;
use std::path::Path;
use std::time::Duration;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use sha1::{Digest as _, Sha1};
use similar::TextDiff;

use super::evidence::{self, Change, Contents};
use super::version::{State, Version};
use crate::util::text;

const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
const BINARY_LINE_BYTES: usize = 52;
const LINK: &str = "120000";
const DIFF_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Patch {
    pub text: String,
    /// These files are not in it, as their content was not kept.
    pub left_out: Vec<String>,
}

/// One side of a file's diff.
#[derive(Clone, Copy)]
struct Blob<'a> {
    mode: &'static str,
    content: &'a [u8],
}

impl Patch {
    /// `prefix` leads from the repository's top to the project, since git reads a patch's paths from the top.
    pub fn of(changes: &[&Change], contents: &Contents, prefix: &Path) -> Self {
        let mut patch = Self::default();
        let name = |change: &Change| {
            let path = prefix.join(change.exact_path());
            path.iter().map(|part| part.as_encoded_bytes()).collect::<Vec<_>>().join(&b'/')
        };
        let mut is_done = vec![false; changes.len()];
        for (old, new) in evidence::renames(changes.iter().copied()) {
            let modes = [changes[old].before.version(), changes[new].after].map(|version| version.map(git_mode));
            if changes[new].before == State::Absent && modes[0] == modes[1] {
                patch.add_rename(&name(changes[old]), &name(changes[new]));
                (is_done[old], is_done[new]) = (true, true);
            }
        }
        let blob = |state: State| match state {
            State::Absent => Some(None),
            State::File(version) => {
                Some(Some(Blob { mode: git_mode(version), content: contents.get(&version.digest)? }))
            }
            State::Unknown => None,
        };
        for (change, _) in changes.iter().zip(is_done).filter(|(_, is_done)| !is_done) {
            match blob(change.before).zip(blob(change.after.into())) {
                // To git, a file that becomes a link is two changes.
                Some((Some(old), Some(new))) if (old.mode == LINK) != (new.mode == LINK) => {
                    patch.add_file(&name(change), Some(old), None);
                    patch.add_file(&name(change), None, Some(new));
                }
                Some((old, new)) => patch.add_file(&name(change), old, new),
                None => patch.add_recorded_diff(&name(change), change),
            }
        }
        patch
    }

    /// An old job's contents may be gone while the diff of its text files is still on record.
    fn add_recorded_diff(&mut self, name: &[u8], change: &Change) {
        let (old, new) = (change.before.version(), change.after);
        match change
            .diff
            .as_ref()
            .filter(|diff| !diff.is_empty() && old.iter().chain(&new).all(|version| !version.is_link))
        {
            Some(diff) => {
                let modes = [old, new].map(|version| version.map(git_mode));
                self.text += &(header(name, modes) + &labels(name, modes) + diff);
            }
            None => self.left_out.push(change.path.clone()),
        }
    }

    fn add_rename(&mut self, old: &[u8], new: &[u8]) {
        self.text += &format!("diff --git {} {}\nsimilarity index 100%\n", quoted("a/", old), quoted("b/", new));
        self.text += &format!("rename from {}\nrename to {}\n", quoted("", old), quoted("", new));
    }

    fn add_file(&mut self, name: &[u8], old: Option<Blob>, new: Option<Blob>) {
        let [old_content, new_content] = [old, new].map(|blob| blob.map_or(&[][..], |blob| blob.content));
        let modes = [old, new].map(|blob| blob.map(|blob| blob.mode));
        // Git knows of a mode only whether the file can be run.
        if modes[0] == modes[1] && old_content == new_content {
            return;
        }
        self.text += &header(name, modes);
        if old_content == new_content {
            return;
        }
        self.text += &format!("index {}..{}\n", object_id(old), object_id(new));
        match as_lines(old_content).zip(as_lines(new_content)) {
            Some((old_text, new_text)) => {
                self.text += &labels(name, modes);
                self.text += &TextDiff::configure()
                    .timeout(DIFF_TIMEOUT)
                    .diff_lines(old_text, new_text)
                    .unified_diff()
                    .to_string();
            }
            None => self.text += &format!("GIT binary patch\n{}{}", binary_hunk(new_content), binary_hunk(old_content)),
        }
    }
}

/// `modes` has the old one and the new one, where there is a file.
fn header(name: &[u8], modes: [Option<&str>; 2]) -> String {
    let modes = match modes {
        [None, Some(new)] => format!("new file mode {new}\n"),
        [Some(old), None] => format!("deleted file mode {old}\n"),
        [Some(old), Some(new)] if old != new => format!("old mode {old}\nnew mode {new}\n"),
        _ => String::new(),
    };
    format!("diff --git {} {}\n{modes}", quoted("a/", name), quoted("b/", name))
}

fn labels(name: &[u8], [old, new]: [Option<&str>; 2]) -> String {
    let label = |mode: Option<&str>, side| mode.map_or("/dev/null".to_owned(), |_| quoted(side, name));
    format!("--- {}\n+++ {}\n", label(old, "a/"), label(new, "b/"))
}

fn git_mode(version: Version) -> &'static str {
    if version.is_link {
        LINK
    } else if version.mode & 0o100 != 0 {
        "100755"
    } else {
        "100644"
    }
}

/// A carriage return alone ends a line for our diff, but not for git.
fn as_lines(content: &[u8]) -> Option<&str> {
    let is_plain = |text: &&str| !text.contains('\0') && text.matches('\r').count() == text.matches("\r\n").count();
    str::from_utf8(content).ok().filter(is_plain)
}

fn object_id(blob: Option<Blob>) -> String {
    let Some(Blob { content, .. }) = blob else { return "0".repeat(40) };
    let digest = Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(content).finalize();
    text::hex(&digest)
}

fn quoted(side: &str, name: &[u8]) -> String {
    let is_plain = |byte: &u8| byte.is_ascii_graphic() && !b"\"\\".contains(byte);
    let mut escaped = side.to_owned();
    for byte in name {
        if is_plain(byte) || *byte == b' ' {
            escaped.push(char::from(*byte));
        } else {
            write!(escaped, "\\{byte:03o}").ok();
        }
    }
    if name.iter().all(is_plain) { escaped } else { format!("\"{escaped}\"") }
}

fn binary_hunk(content: &[u8]) -> String {
    let mut deflater = ZlibEncoder::new(Vec::new(), Compression::fast());
    let deflated = deflater.write_all(content).and_then(|()| deflater.finish()).unwrap_or_default();
    let mut hunk = format!("literal {}\n", content.len());
    for line in deflated.chunks(BINARY_LINE_BYTES) {
        // The letters, capitals first, stand for the lengths from 1 to 52.
        hunk.push(char::from(BASE_85[9 + line.len()]));
        for group in line.chunks(4) {
            let mut padded = [0; 4];
            padded[..group.len()].copy_from_slice(group);
            let number = u32::from_be_bytes(padded);
            hunk.extend((0..5).rev().map(|place| char::from(BASE_85[(number / 85u32.pow(place) % 85) as usize])));
        }
        hunk.push('\n');
    }
    hunk + "\n"
}
