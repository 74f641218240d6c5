//! Listing the files that git would see in a workspace, inside a repository or not.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

const MOST_FILES: usize = 1_000_000;

/// By relative path.
type Listing = HashMap<OsString, Metadata>;

/// Files and links, with the rules that hid the others. What cannot be listed is left out.
pub fn list(root: &Path, our_home: &Path) -> io::Result<(Listing, Rules)> {
    let mut repository = root.ancestors().find(|folder| folder.join(".git").exists());
    let mut found = walk(root, our_home, repository.is_some())?;
    // An ignore rule does not apply to a file that is tracked anyway.
    for relative in repository.map(|top| tracked(top, root, &found)).unwrap_or_default() {
        if let Ok(metadata) = root.join(&relative).symlink_metadata()
            && (metadata.is_file() || metadata.is_symlink())
        {
            found.insert(relative.into(), metadata);
        }
    }
    // A repository further up, such as one of dotfiles that ignores `*`, is not this project's.
    if found.is_empty() && repository.take_if(|top| *top != root).is_some() {
        found = walk(root, our_home, false)?;
    }
    let rules = Rules::read(root, repository, found.keys().map(Path::new));
    Ok((found, rules))
}

fn walk(root: &Path, our_home: &Path, in_repository: bool) -> io::Result<Listing> {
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
            let mut found = found.lock();
            found.extend(file);
            if found.len() > MOST_FILES { WalkState::Quit } else { WalkState::Continue }
        })
    });
    let found = found.into_inner();
    if found.len() > MOST_FILES {
        Err(io::Error::other("it has more than a million files"))
    } else {
        Ok(Listing::from_iter(found))
    }
}

/// In a worktree or a submodule, `.git` is a file that names the real folder.
fn git_folder(top: &Path) -> PathBuf {
    let pointer = fs::read_to_string(top.join(".git")).unwrap_or_default();
    top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim))
}

/// The paths in git's index that lie under `root`, relative to that. Those `found` already may be left out.
fn tracked(top: &Path, root: &Path, found: &Listing) -> Vec<PathBuf> {
    let Ok(index) =
        gix_index::File::at(git_folder(top).join("index"), gix_index::hash::Kind::Sha1, true, Default::default())
    else {
        return Vec::new();
    };
    let prefix = root.strip_prefix(top).unwrap_or(root);
    let inside = |entry: &gix_index::Entry| {
        let path = Path::new(str::from_utf8(entry.path(&index)).ok()?);
        let relative = if top == root { path } else { path.strip_prefix(prefix).ok()? };
        if found.contains_key(relative.as_os_str()) {
            return None;
        }
        // Rebuilt for this platform's separator. An index is a stranger's file, so `..` is not taken from it.
        relative.components().map(|part| matches!(part, std::path::Component::Normal(_)).then_some(part)).collect()
    };
    index.entries().iter().filter_map(inside).collect()
}

/// The ignore rules at the time of a listing, the weakest first, each with the folder that it is about.
pub struct Rules(Vec<(PathBuf, Gitignore)>);

impl Rules {
    fn read<'a>(root: &Path, repository: Option<&Path>, listed: impl Iterator<Item = &'a Path>) -> Self {
        let above = root
            .ancestors()
            .take_while(|folder| *folder == root || repository.is_some_and(|top| folder.starts_with(top)));
        let below = listed
            .filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b".gitignore"))
            .filter_map(|path| Some(root.join(path.parent()?)));
        let mut folders: Vec<PathBuf> = above.map(Path::to_owned).chain(below).collect();
        folders.sort();
        let exclude = repository.map(|top| (top.to_owned(), git_folder(top).join("info").join("exclude")));
        let files =
            exclude.into_iter().chain(folders.into_iter().map(|folder| (folder.clone(), folder.join(".gitignore"))));
        let read = |(folder, file)| {
            let mut builder = GitignoreBuilder::new("");
            builder.add(file);
            Some((folder, builder.build().ok()?))
        };
        let global = repository.map(|top| (top.to_owned(), GitignoreBuilder::new("").build_global().0));
        Self(global.into_iter().chain(files.filter_map(read)).collect())
    }

    /// `path` is absolute, and need not exist.
    pub fn hide(&self, path: &Path) -> bool {
        let verdicts = self.0.iter().rev().filter_map(|(folder, rules)| {
            Some(rules.matched_path_or_any_parents(path.strip_prefix(folder).ok()?, false))
        });
        let strongest = verdicts.into_iter().find(|verdict| !verdict.is_none());
        strongest.is_some_and(|verdict| verdict.is_ignore()) || path.components().any(|part| part.as_os_str() == ".git")
    }
}
