//! Git's ignore rules as they stood at one moment, to tell later what a snapshot could not see.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::walk::git_folder;

/// The weakest first, each with the folder that it is about.
pub struct Rules(Vec<(PathBuf, Gitignore)>);

impl Rules {
    pub fn read<'a>(root: &Path, repository: Option<&Path>, listed: impl Iterator<Item = &'a Path>) -> Self {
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
