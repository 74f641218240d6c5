//! Turning paths to the project into paths to its copy.

use std::ops::Range;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::config::Home;
use crate::util::files;

/// A path in a text ends at one of these, or at white space.
const DELIMITERS: &str = "\"'`:;,=()[]{}<>|&!";

#[derive(Clone, Serialize, Deserialize)]
pub struct Relocation {
    pub original: PathBuf,
    pub copy: PathBuf,
}

impl Relocation {
    pub fn new(original: &Path, copy: &Path) -> Self {
        Self { original: original.to_owned(), copy: copy.to_owned() }
    }

    /// A path outside the project stays as it is.
    pub fn path(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.original) {
            Ok(inside) if inside.as_os_str().is_empty() => self.copy.clone(),
            Ok(inside) => self.copy.join(inside),
            Err(_) => path.to_owned(),
        }
    }

    /// Replaces each mention of the project, also one through `~`, `$HOME` or a link.
    pub fn text(&self, text: &str) -> String {
        let (mut moved, mut done) = (String::new(), 0);
        for (mention, replacement) in self.mentions(text) {
            moved += &text[done..mention.start];
            moved += &replacement.to_string_lossy();
            done = mention.end;
        }
        moved + &text[done..]
    }

    pub fn is_original_named_in(&self, text: &str) -> bool {
        !self.mentions(text).is_empty()
    }

    fn mentions(&self, text: &str) -> Vec<(Range<usize>, PathBuf)> {
        let is_delimiter = |c: char| c.is_whitespace() || DELIMITERS.contains(c);
        let spellings: Vec<_> = spellings(&self.original).into_iter().zip(spellings(&self.copy)).collect();
        let (mut mentions, mut end_of_last) = (Vec::new(), 0);
        let mut previous = ' ';
        for (at, character) in text.char_indices() {
            let before = std::mem::replace(&mut previous, character);
            let rest = &text[at..];
            let starts_word = is_delimiter(before) || text[..at].ends_with("://") || text[..at].ends_with(":///");
            if at < end_of_last || !starts_word || before == ':' && rest.starts_with("//") {
                continue;
            }
            // The project's own path may hold spaces, so that is tried first.
            let is_whole = |after: &str| {
                after
                    .trim_start_matches('.')
                    .chars()
                    .next()
                    .is_none_or(|c| is_delimiter(c) || std::path::is_separator(c))
            };
            let is_spelled = |original: &str| {
                rest.split_at_checked(original.len()).is_some_and(|(start, after)| {
                    files::comparable(start.as_ref()).as_os_str() == files::comparable(original.as_ref())
                        && is_whole(after)
                })
            };
            let mention = match spellings.iter().find(|(original, _)| is_spelled(original)) {
                Some((original, copy)) => Some((original.len(), copy.into())),
                None => self.other_spelling(rest, is_delimiter),
            };
            if let Some((length, replacement)) = mention {
                end_of_last = at + length;
                mentions.push((at..end_of_last, replacement));
            }
        }
        mentions
    }

    /// Returns the length of the shortest start of `text` that leads into the project, and where that is in the copy.
    fn other_spelling(&self, text: &str, is_delimiter: impl Fn(char) -> bool) -> Option<(usize, PathBuf)> {
        let home_prefix = ["~/", "$HOME/", "${HOME}/", "/"].into_iter().find(|prefix| text.starts_with(prefix))?;
        let mut path = if home_prefix == "/" { PathBuf::from("/") } else { Home::of_user().ok()? };
        let mut length = home_prefix.len() - 1;
        for name in text[home_prefix.len()..].split(is_delimiter).next()?.split('/') {
            length += 1 + name.len();
            path = files::canonical(&path.join(name)).ok()?;
            if path.starts_with(&self.original) {
                return Some((length, self.path(&path)));
            }
        }
        None
    }

    /// Returns what the link at `relative` has to hold in the copy, and whether it leads out of the project.
    pub fn link_target(&self, relative: &Path, target: &Path) -> (PathBuf, bool) {
        let mut depth = relative.components().count() as isize - 1;
        let stays_inside = target.is_relative()
            && target.components().all(|part| {
                depth += if part.as_os_str() == ".." { -1 } else { isize::from(part.as_os_str() != ".") };
                depth >= 0
            });
        if stays_inside {
            return (target.to_owned(), false);
        }
        let written = self.original.join(relative).with_file_name("").join(target);
        let leads_inside = |path: &PathBuf| path.starts_with(&self.original);
        match [files::resolve_parent(&written), files::resolve(&written)].into_iter().find(leads_inside) {
            Some(inside) => (self.path(&inside), false),
            None if target.is_absolute() => (target.to_owned(), true),
            None => (files::resolve_parent(&written), true),
        }
    }
}

/// On Windows a path is also written with slashes, in a string literal, and as Git Bash has it.
fn spellings(path: &Path) -> Vec<String> {
    let (native, with_slashes) = (path.to_string_lossy().into_owned(), files::show(path));
    if cfg!(unix) {
        return vec![native];
    }
    let in_literal = native.replace('\\', r"\\");
    let in_git_bash = format!("/{}", with_slashes.replacen(':', "", 1));
    vec![native, with_slashes, in_literal, in_git_bash]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_whole_mentions_of_the_project_are_replaced() {
        let relocation = Relocation::new(Path::new("/no/my app"), Path::new("/copy"));
        for (text, expected) in [
            ("Fix /no/my app/src/a.rs in /no/my app.", "Fix /copy/src/a.rs in /copy."),
            ("#!/no/my app/.venv/bin/python", "#!/copy/.venv/bin/python"),
            ("PATH=/no/my app/bin:/no/my app:/usr/bin", "PATH=/copy/bin:/copy:/usr/bin"),
            (r#"{"url": "file:///no/my app"}"#, r#"{"url": "file:///copy"}"#),
            ("/no/my app2 /no/my app.old /x/no/my app", "/no/my app2 /no/my app.old /x/no/my app"),
        ] {
            assert_eq!(relocation.text(text), expected);
        }
    }

    #[test]
    fn a_link_leads_to_the_copy_or_to_where_it_led() {
        let relocation = Relocation::new(Path::new("/no/app"), Path::new("/copy"));
        for (target, expected, leaves) in [
            ("../packages/a", "../packages/a", false),
            ("/no/app/packages/a", "/copy/packages/a", false),
            ("../../app/packages/a", "/copy/packages/a", false),
            ("../../library", "/no/library", true),
            ("/no/python", "/no/python", true),
        ] {
            assert_eq!(
                relocation.link_target(Path::new("node_modules/a"), Path::new(target)),
                (expected.into(), leaves)
            );
        }
    }
}
