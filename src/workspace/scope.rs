//! The files that a job may write to: paths, folders and globs inside its workspace.

use std::path::{Path, PathBuf, is_separator};

use globset::{GlobBuilder, GlobMatcher};
use serde::{Deserialize, Serialize};

use crate::types::failure::{Code, Result};
use crate::util::{files, text};

const MAX_ENTRIES: usize = 500;
const MAX_ENTRY_BYTES: usize = 1000;
const ANY_DEPTH: &str = "**";

#[derive(Clone, Serialize, Deserialize)]
pub struct Scope {
    root: PathBuf,
    entries: Vec<Entry>,
}

/// An entry is always a plain path too, since `app/[id]` is a folder in many projects.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
struct Entry {
    /// This is relative, with forward slashes. It is empty for the whole workspace.
    written: String,
    /// These two are for paths in their [`files::comparable`] form.
    path: PathBuf,
    globs: Vec<GlobMatcher>,
}

impl From<String> for Entry {
    /// In `app/[id]/**` the brackets are part of a name, and in `v[12]/**` they are not. So both readings count.
    fn from(written: String) -> Self {
        let literal = |name: &str| match name.contains(['*', '?']) {
            true => name.to_owned(),
            false => name.chars().map(|c| if "[]".contains(c) { format!("[{c}]") } else { c.into() }).collect(),
        };
        let path = files::comparable(Path::new(&written));
        let pattern = path.to_string_lossy();
        let mut readings = vec![pattern.to_string(), text::join(pattern.split('/').map(literal), "/")];
        readings.dedup();
        Self { globs: readings.iter().filter_map(|reading| glob(reading)).collect(), path, written }
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> Self {
        entry.written
    }
}

impl Scope {
    /// Takes what [`Self::entries`] gave, without another look at the files.
    pub fn restore(root: &Path, entries: &[String]) -> Self {
        let entry = |written: &String| Entry::from(if written == "." { String::new() } else { written.clone() });
        Self { root: root.to_owned(), entries: entries.iter().map(entry).collect() }
    }

    /// `None` is the whole workspace.
    pub fn new(root: &Path, allowed_files: Option<&[String]>) -> Result<Self> {
        let whole = [".".to_owned()];
        let allowed = allowed_files.unwrap_or(&whole);
        if !(1..=MAX_ENTRIES).contains(&allowed.len())
            || allowed.iter().any(|entry| !(1..=MAX_ENTRY_BYTES).contains(&entry.len()))
        {
            let form = format!(
                "`allowed_files` takes 1 to {MAX_ENTRIES} paths or globs. For no writing at all, use `readonly`."
            );
            return Err(Code::InvalidArgs.because(form).at("allowed_files"));
        }
        let entry = |given: &String| {
            let refuse = |why: &str| {
                Code::ScopeRejected.because(format!("`{given}` in `allowed_files` {why}.")).at("allowed_files")
            };
            // A glob that ends in a slash names folders, and so all that is in them.
            let contents = if given.contains('*') && given.ends_with(is_separator) { ANY_DEPTH } else { "" };
            let resolved = files::resolve(&root.join(given).join(contents));
            let written = files::show(resolved.strip_prefix(root).map_err(|_| refuse("lies outside `cwd`"))?);
            if given.starts_with('!') {
                return Err(refuse("is an exclusion, and only what is allowed can be listed"));
            }
            let entry = Entry::from(written);
            if entry.globs.is_empty() && entry.written.contains('*') {
                return Err(refuse("is not a valid glob"));
            }
            Ok(entry)
        };
        Ok(Self { root: root.to_owned(), entries: allowed.iter().map(entry).collect::<Result<_>>()? })
    }

    /// Returns them in a form that [`Self::new`] reads.
    pub fn entries(&self) -> Vec<String> {
        self.entries
            .iter()
            .map(|entry| if entry.written.is_empty() { ".".to_owned() } else { entry.written.clone() })
            .collect()
    }

    /// Returns the files and folders that its entries spell out, up to the first wildcard.
    pub fn named_paths(&self) -> Vec<PathBuf> {
        let spelled_out = |entry: &Entry| -> PathBuf {
            entry.written.split('/').take_while(|name| !name.contains(['*', '?'])).collect()
        };
        self.entries.iter().map(spelled_out).map(|path| self.root.join(path)).collect()
    }

    /// `path` is absolute and resolved.
    pub fn contains(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(&self.root).map(files::comparable) else { return false };
        let covers = |entry: &Entry| {
            relative.starts_with(&entry.path) || entry.globs.iter().any(|glob| glob.is_match(&relative))
        };
        self.entries.iter().any(covers)
    }

    /// Whether any path could lie in both. When in doubt, it could.
    pub fn could_overlap(&self, other: &Self) -> bool {
        let theirs = other.shapes();
        self.shapes().iter().any(|ours| theirs.iter().any(|theirs| shapes_meet(ours, theirs)))
    }

    /// Returns each entry as one pattern per path component, in lower case as some file systems ignore it.
    fn shapes(&self) -> Vec<Vec<Piece>> {
        let root = files::show(&self.root).to_lowercase();
        let pieces =
            |path: &str| path.split('/').filter(|name| !name.is_empty()).map(str::to_owned).collect::<Vec<_>>();
        let shape = |rest: Vec<Piece>| pieces(&root).into_iter().map(Piece::Name).chain(rest).collect();
        let mut shapes = Vec::new();
        for entry in &self.entries {
            let names = pieces(&entry.written.to_lowercase());
            if !entry.written.contains('*') {
                let is_folder = !self.root.join(&entry.written).is_file();
                shapes.push(shape(
                    names.into_iter().map(Piece::Name).chain(is_folder.then_some(Piece::AnyDepth)).collect(),
                ));
            }
            for glob in &entry.globs {
                shapes.push(shape(pieces(&glob.glob().glob().to_lowercase()).into_iter().map(Piece::read).collect()));
            }
        }
        shapes
    }
}

const GLOB_SIGNS: [char; 6] = ['*', '?', '[', ']', '{', '}'];

fn glob(pattern: &str) -> Option<GlobMatcher> {
    let pattern = Some(pattern).filter(|pattern| pattern.contains(GLOB_SIGNS))?;
    Some(GlobBuilder::new(pattern).literal_separator(true).backslash_escape(false).build().ok()?.compile_matcher())
}

enum Piece {
    Name(String),
    Glob(GlobMatcher),
    AnyDepth,
}

impl Piece {
    fn read(name: String) -> Self {
        match glob(&name) {
            _ if !name.contains(GLOB_SIGNS) => Self::Name(name),
            Some(glob) if !name.contains(ANY_DEPTH) => Self::Glob(glob),
            // This also covers half of an alternative that spans folders.
            _ => Self::AnyDepth,
        }
    }

    fn could_equal(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Name(ours), Self::Name(theirs)) => ours == theirs,
            (Self::Name(name), Self::Glob(glob)) | (Self::Glob(glob), Self::Name(name)) => glob.is_match(name),
            (Self::Glob(ours), Self::Glob(theirs)) => {
                let [ours, theirs] = [ours, theirs].map(|glob| glob.glob().glob());
                let is_plain = |(a, b): &(char, char)| !GLOB_SIGNS.contains(a) && !GLOB_SIGNS.contains(b);
                let starts = ours.chars().zip(theirs.chars()).take_while(is_plain);
                starts.chain(ours.chars().rev().zip(theirs.chars().rev()).take_while(is_plain)).all(|(a, b)| a == b)
            }
            _ => true,
        }
    }
}

/// `meets[i][j]` says whether `a[i..]` and `b[j..]` have a path in common.
fn shapes_meet(a: &[Piece], b: &[Piece]) -> bool {
    // Most pairs part ways at a plain name, which spares the table.
    let mut level_pairs =
        a.iter().zip(b).take_while(|pair| !matches!(pair, (Piece::AnyDepth, _) | (_, Piece::AnyDepth)));
    if level_pairs.any(|(ours, theirs)| !ours.could_equal(theirs)) {
        return false;
    }
    let mut meets = vec![vec![false; b.len() + 2]; a.len() + 2];
    for i in (0..=a.len()).rev() {
        for j in (0..=b.len()).rev() {
            meets[i][j] = match (a.get(i), b.get(j)) {
                (None, None) => true,
                (Some(Piece::AnyDepth), _) | (_, Some(Piece::AnyDepth)) => meets[i + 1][j] || meets[i][j + 1],
                (Some(ours), Some(theirs)) => meets[i + 1][j + 1] && ours.could_equal(theirs),
                _ => false,
            };
        }
    }
    meets[0][0]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn scope(entry: &str) -> Scope {
        Scope::new(Path::new("/no/project"), Some(&[entry.to_owned()])).unwrap()
    }

    #[test]
    fn entries_are_paths_folders_or_globs() {
        for (entry, path, expected) in [
            ("src", "src/a/b.rs", true),
            ("./src/", "src2/b.rs", false),
            ("/no/project/src/*.rs", "src/a.rs", true),
            ("src/*.rs", "src/a/b.rs", false),
            ("**/*.md", "README.md", true),
            ("app/[id]", "app/[id]/page.tsx", true),
            ("app/[slug]/**", "app/[slug]/page.tsx", true),
            ("app/[[...user-id]]/*.[jt]s", "app/[[...user-id]]/a.ts", true),
            ("app/[slug]/**", "app/[id]/page.tsx", false),
            ("v[12]/**", "v1/a", true),
            ("p/*/src/", "p/a/src/deep/f", true),
            (".", "anything", true),
        ] {
            assert_eq!(scope(entry).contains(&Path::new("/no/project").join(path)), expected, "{entry} {path}");
        }
        for entry in ["../other", "src/../..", "/etc/passwd", "!tests", "*[", ""] {
            assert!(Scope::new(Path::new("/no/project"), Some(&[entry.to_owned()])).is_err(), "{entry}");
        }
    }

    #[test]
    fn scopes_that_cannot_overlap_are_told_apart() {
        for (a, b) in
            [("src/a", "src/ab"), ("src/**", "docs/**"), ("**/*.rs", "**/*.md"), ("src/a*", "src/b*"), ("*.rs", "src")]
        {
            assert!(!scope(a).could_overlap(&scope(b)), "{a} {b}");
        }
        assert!(scope("src/x").could_overlap(&Scope::new(Path::new("/no/project/SRC"), None).unwrap()));
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_shared_path_is_never_missed(
            entries in prop::array::uniform2(r"((a|b|ab|\*|\*\*|a\*|\*b|\?|\[ab\]|\{a,b/a\})/){1,3}"),
        ) {
            let [a, b] = entries.map(|entry| scope(&entry));
            let mut paths = vec![PathBuf::from("/no/project")];
            for _ in 0..4 {
                paths = paths.iter().flat_map(|path| ["a", "b", "ab"].map(|name| path.join(name))).collect();
                prop_assert!(a.could_overlap(&b) || !paths.iter().any(|path| a.contains(path) && b.contains(path)));
            }
        }
    }
}
