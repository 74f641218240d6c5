//! Listing a workspace's files by git's ignore rules, inside a repository or not.

use std::ffi::OsString;
use std::fs::Metadata;
use std::io;
use std::path::Path;
use std::sync::Mutex;

use ignore::gitignore::GitignoreBuilder;
use ignore::{WalkBuilder, WalkState};

use crate::delegate::locked;

const MOST_FILES: usize = 1_000_000;

/// Relative paths of files and links. What cannot be listed is left out.
pub fn list(root: &Path, our_home: &Path) -> io::Result<Vec<(OsString, Metadata)>> {
    // Outside a repository, the rules of the folders above are not about this one.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let our_home = our_home.to_owned();
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(in_repository).parents(in_repository).git_global(in_repository);
    walk.current_dir(root)
        .filter_entry(move |entry| entry.file_name() != ".git" && entry.path().as_os_str() != our_home.as_os_str());

    let found = Mutex::new(Vec::new());
    walk.build_parallel().run(|| {
        Box::new(|entry| {
            let entry =
                entry.ok().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file() || kind.is_symlink()));
            let file =
                entry.and_then(|entry| Some((entry.path().strip_prefix(root).ok()?.into(), entry.metadata().ok()?)));
            let mut found = locked(&found);
            found.extend(file);
            if found.len() > MOST_FILES { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let found = std::mem::take(&mut *locked(&found));
    if found.len() > MOST_FILES { Err(io::Error::other("it has more than a million files")) } else { Ok(found) }
}

/// A test for the relative paths that these earlier ignore files, with their contents, kept out of sight.
pub fn was_ignored<'a>(ignore_files: impl Iterator<Item = (&'a Path, Vec<u8>)>) -> impl Fn(&Path) -> bool {
    let rules_of = |(file, content): (&Path, Vec<u8>)| {
        let mut builder = GitignoreBuilder::new("");
        String::from_utf8_lossy(&content).lines().for_each(|line| drop(builder.add_line(None, line)));
        Some((file.parent()?.to_owned(), builder.build().ok()?))
    };
    let all: Vec<_> = ignore_files.filter_map(rules_of).collect();
    move |path| {
        let hides = |(folder, rules): &(_, ignore::gitignore::Gitignore)| {
            path.strip_prefix(folder).is_ok_and(|inside| rules.matched_path_or_any_parents(inside, false).is_ignore())
        };
        all.iter().any(hides)
    }
}
