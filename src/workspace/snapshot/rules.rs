//! Git's ignore rules as they stood at one moment, to tell later what a snapshot could not see.

use std::path::{Path, PathBuf};

use ignore::gitignore::{Gitignore, GitignoreBuilder};

use super::walk::Layout;
use crate::workspace::git::Repository;

pub struct Rules {
    /// The weakest come first, each with the folder that it is about.
    files: Vec<(PathBuf, Gitignore)>,
    /// The rules of the folders around these do not reach into them.
    nested_repositories: Vec<PathBuf>,
}

impl Rules {
    pub fn read<'a>(root: &Path, layout: &Layout, listed: impl Iterator<Item = &'a Path>) -> Self {
        let nested_repositories = layout.nested_repositories(root);
        let enclosing = layout.enclosing_repository(root);
        let above = root
            .ancestors()
            .take_while(|folder| *folder == root || enclosing.is_some_and(|top| folder.starts_with(top)));
        let below = listed
            .filter(|path| path.as_os_str().as_encoded_bytes().ends_with(b".gitignore"))
            .filter_map(|path| Some(root.join(path.parent()?)));
        let mut folders: Vec<PathBuf> = above.map(Path::to_owned).chain(below).collect();
        folders.sort();

        let global = GitignoreBuilder::new("").build_global().0;
        let mut files = Vec::new();
        for top in enclosing.into_iter().chain(nested_repositories.iter().map(PathBuf::as_path)) {
            files.push((top.to_owned(), global.clone()));
            files.extend(Repository::at(top).map(|repository| (top.to_owned(), read_file(repository.exclude_file()))));
        }
        files.extend(folders.into_iter().map(|folder| (folder.clone(), read_file(folder.join(".gitignore")))));
        Self { files, nested_repositories }
    }

    /// `path` is absolute, and need not exist.
    pub fn hide(&self, path: &Path, is_folder: bool) -> bool {
        let innermost = self.nested_repositories.iter().filter(|top| path.starts_with(top)).max();
        let applying = self.files.iter().filter(|(folder, _)| innermost.is_none_or(|top| folder.starts_with(top)));
        let mut verdicts = applying.rev().filter_map(|(folder, rules)| {
            Some(rules.matched_path_or_any_parents(path.strip_prefix(folder).ok()?, is_folder))
        });
        let strongest = verdicts.find(|verdict| !verdict.is_none());
        strongest.is_some_and(|verdict| verdict.is_ignore()) || path.components().any(|part| part.as_os_str() == ".git")
    }
}

fn read_file(file: PathBuf) -> Gitignore {
    let mut builder = GitignoreBuilder::new("");
    builder.add(file);
    builder.build().unwrap_or_else(|_| Gitignore::empty())
}
