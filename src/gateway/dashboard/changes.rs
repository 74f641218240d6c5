//! A delegated run's changed files as its page shows them, with those that need a look first.

use std::collections::HashSet;

use super::format::visible;
use crate::workspace::evidence::{Change, Evidence, Listed};

/// The others are listed by name.
const MAX_FILES_WITH_DIFF: usize = 300;

pub struct ChangedFile<'a> {
    pub listed: Listed<'a>,
    pub is_out_of_scope: bool,
    pub is_undone: bool,
    /// These say what a diff does not show.
    pub remarks: Vec<String>,
    pub diff: Vec<String>,
}

pub fn changed_files<'a>(evidence: &'a Evidence, undone: &HashSet<String>) -> Vec<ChangedFile<'a>> {
    let outside: HashSet<&str> = evidence.out_of_scope.iter().map(String::as_str).collect();
    let is_outside = |listed: &Listed| {
        outside.contains(listed.change.path.as_str()) || listed.renamed_from.is_some_and(|old| outside.contains(old))
    };
    let mut listed = evidence.listed();
    listed.sort_by_key(|listed| (!is_outside(listed), !listed.change.observed));

    let describe = |(place, listed): (usize, Listed<'a>)| {
        let change = listed.change;
        let (remarks, diff) = match listed.renamed_from {
            Some(_) => (vec!["Its content is the same.".to_owned()], Vec::new()),
            None if place < MAX_FILES_WITH_DIFF => (remarks(change), diff_lines(change.diff.as_deref().unwrap_or(""))),
            None => (vec!["`cursor-relay job diff` shows this change.".to_owned()], Vec::new()),
        };
        ChangedFile {
            is_out_of_scope: is_outside(&listed),
            is_undone: undone.contains(&change.path),
            remarks,
            diff,
            listed,
        }
    };
    listed.into_iter().enumerate().map(describe).collect()
}

fn remarks(change: &Change) -> Vec<String> {
    let mut remarks = Vec::new();
    let versions = change.before.version().zip(change.after);
    match versions {
        Some((before, after)) if before.is_link != after.is_link => {
            remarks.push(format!("It is {} a symbolic link.", if after.is_link { "now" } else { "no longer" }));
        }
        Some((before, after)) if before.mode != after.mode => {
            remarks.push(format!("Its mode changed from {:o} to {:o}.", before.mode & 0o7777, after.mode & 0o7777));
        }
        _ => {}
    }
    let about_content = match change.diff.as_deref() {
        _ if versions.is_some_and(|(before, after)| before.digest == after.digest) => Some("Its content is the same."),
        Some("") => Some("The file is empty."),
        Some(diff) => invisible_change(diff),
        None if change.lines.is_some() => Some("The diff was too large to keep here."),
        None if change.lacks_original => Some("There is no diff, as its earlier content is not known."),
        None => Some("There is no diff, as the file is binary or very large."),
    };
    remarks.extend(about_content.map(str::to_owned));
    remarks
}

/// Explains a diff whose two sides look alike.
fn invisible_change(diff: &str) -> Option<&'static str> {
    let (removed, added) = (side(diff, '-'), side(diff, '+'));
    if removed == added {
        Some("Only the line break at the end of the file changed.")
    } else if removed.replace("\r\n", "\n") == added.replace("\r\n", "\n") {
        let has_more_crlf = added.len() > removed.len();
        Some(if has_more_crlf {
            "Only the line endings changed, to CRLF."
        } else {
            "Only the line endings changed, to LF."
        })
    } else {
        removed.split_whitespace().eq(added.split_whitespace()).then_some("Only white space changed.")
    }
}

fn side(diff: &str, sign: char) -> String {
    diff.split_inclusive('\n').filter_map(|line| line.strip_prefix(sign)).collect()
}

/// CRLF is marked only where the diff has both kinds of line ending, as it would else be on every line.
fn diff_lines(diff: &str) -> Vec<String> {
    let is_content = |line: &&str| line.starts_with(['+', '-', ' ']);
    let is_all_crlf = diff.split_inclusive('\n').filter(is_content).all(|line| line.ends_with("\r\n"));
    let shown = if is_all_crlf { visible(&diff.replace("\r\n", "\n")) } else { visible(diff) };
    shown.split_inclusive('\n').map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_diff_whose_sides_look_alike_is_explained() {
        for (diff, words) in [
            ("-a\n+a\r\n", Some("to CRLF")),
            ("-a\r\n+a\n", Some("to LF")),
            ("-a\n+a \n", Some("white space")),
            ("-a\n\\ No newline at end of file\n+a\n", Some("end of the file")),
            ("-a\n+b\n", None),
        ] {
            let remark = invisible_change(diff);
            assert_eq!(remark.is_some(), words.is_some(), "{diff:?}");
            assert!(remark.unwrap_or("").contains(words.unwrap_or("")), "{diff:?}");
        }
    }

    #[test]
    fn crlf_is_marked_only_beside_lf() {
        assert_eq!(diff_lines("@@\n-a\r\n+b\r\n"), ["@@\n", "-a\n", "+b\n"]);
        assert_eq!(diff_lines("@@\n-a\n+a\r\n"), ["@@\n", "-a\n", "+a‹CR›\n"]);
    }
}
