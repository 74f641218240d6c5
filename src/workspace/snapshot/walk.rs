//! Finding the files that git would see in a workspace, inside a repository or not.

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use ignore::{DirEntry, WalkBuilder, WalkState};

use super::survey::Survey;

const MAX_FILES: usize = 1_000_000;

/// Adds the files and links that can be listed. Returns the top of the repository whose rules applied.
pub fn survey<'a>(root: &'a Path, our_home: &Path, survey: &Survey) -> io::Result<Option<&'a Path>> {
    let mut repository = root.ancestors().find(|folder| folder.join(".git").exists());
    walk(root, our_home, repository.is_some(), survey);
    if let Some(top) = repository {
        add_tracked(top, root, survey);
    }
    // A repository further up, such as one of dotfiles that ignores `*`, is not this project's.
    if survey.count() == 0 && repository.take_if(|top| *top != root).is_some() {
        walk(root, our_home, false, survey);
    }
    if survey.count() > MAX_FILES { Err(io::Error::other("it has more than a million files")) } else { Ok(repository) }
}

fn walk(root: &Path, our_home: &Path, in_repository: bool, survey: &Survey) {
    let our_home = our_home.to_owned();
    let is_folder = |entry: &DirEntry| entry.file_type().is_some_and(|kind| kind.is_dir());
    let mut walk = WalkBuilder::new(root);
    walk.hidden(false).ignore(false).require_git(in_repository).parents(in_repository).git_global(in_repository);
    walk.current_dir(root)
        .filter_entry(move |entry| entry.file_name() != ".git" && !(is_folder(entry) && entry.path() == our_home));

    walk.build_parallel().run(|| {
        Box::new(|entry| {
            if let Ok(entry) = entry
                && !is_folder(&entry)
                && let Ok(relative) = entry.path().strip_prefix(root)
            {
                add(entry.path(), relative, survey);
            }
            if survey.count() > MAX_FILES { WalkState::Quit } else { WalkState::Continue }
        })
    });
}

/// An ignore rule does not apply to a file that is tracked anyway.
fn add_tracked(top: &Path, root: &Path, survey: &Survey) {
    let index =
        gix_index::File::at(git_folder(top).join("index"), gix_index::hash::Kind::Sha1, true, Default::default());
    let (Ok(index), Ok(prefix)) = (index, root.strip_prefix(top)) else { return };
    let unseen = |entry: &gix_index::Entry| -> Option<PathBuf> {
        let path = Path::new(str::from_utf8(entry.path(&index)).ok()?);
        let relative = if top == root { path } else { path.strip_prefix(prefix).ok()? };
        if survey.has(relative.as_os_str()) {
            return None;
        }
        // Rebuilt for this platform's separator. An index is a stranger's file, so `..` is not taken from it.
        relative.components().map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
    };
    for relative in index.entries().iter().filter_map(unseen).filter(|relative| !survey.has(relative.as_os_str())) {
        add(&root.join(&relative), &relative, survey);
    }
}

fn add(path: &Path, relative: &Path, survey: &Survey) {
    if let Some(metadata) = super::file_or_link(path) {
        survey.add(relative.as_os_str(), metadata);
    }
}

/// In a worktree or a submodule, `.git` is a file that names the real folder.
pub fn git_folder(top: &Path) -> PathBuf {
    let pointer = fs::read_to_string(top.join(".git")).unwrap_or_default();
    top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim))
}
