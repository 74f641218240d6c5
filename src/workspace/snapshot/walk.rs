//! Finding the files that git would see in a workspace. A nested repository is seen as its own git would see it.

use std::collections::{BTreeMap, HashSet, VecDeque};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use ignore::{DirEntry, WalkBuilder, WalkState};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::scan::Scan;
use crate::util::files;
use crate::workspace::git::Repository;

const MAX_FILES: usize = 1_000_000;
/// An ignored folder can be huge, so the search for repositories in it goes only this far down.
const MAX_SEARCH_DEPTH: usize = 2;
const MAX_SEARCHED_FOLDERS: usize = 10_000;

/// Where a workspace's repositories and folders were when its snapshot was taken.
#[derive(Serialize, Deserialize)]
pub struct Layout {
    /// The repository whose rules apply to the root is this many folders further up.
    enclosing: Option<usize>,
    nested: Vec<OsString>,
    /// This has the mode of each folder, by its relative path.
    pub folders: BTreeMap<String, u32>,
}

struct Walk<'a> {
    root: &'a Path,
    our_home: &'a Path,
    scan: &'a Scan<'a>,
    folders: Mutex<HashSet<PathBuf>>,
    /// These nested repositories have been found, and are still to be walked.
    waiting: Mutex<Vec<PathBuf>>,
    nested: HashSet<PathBuf>,
}

impl Layout {
    /// Adds the files and links that can be listed to `scan`. Also returns the ignored folders and links to folders.
    ///
    /// A `named` path is listed even if git ignores it, as if it were a repository of its own.
    pub fn discover(root: &Path, our_home: &Path, named: &[PathBuf], scan: &Scan) -> io::Result<(Self, Vec<PathBuf>)> {
        let mut enclosing = root.ancestors().position(files::is_repository);
        let mut walk = Walk::new(root, our_home, scan);
        walk.everything(enclosing.and_then(|levels| root.ancestors().nth(levels)), Vec::new())?;
        // A repository further up, such as one of dotfiles that ignores `*`, is not this project's.
        if scan.count() == 0 && enclosing.take_if(|levels| *levels > 0).is_some() {
            walk.everything(None, Vec::new())?;
        }
        let ignored = walk.ignored_folders();
        walk.nested_repositories(repositories_in(&ignored))?;
        let unseen = named.iter().filter(|path| walk.has_skipped(path)).cloned().collect();
        walk.nested_repositories(unseen)?;

        let describe = |folder: &PathBuf| {
            Some((files::show(folder.strip_prefix(root).ok()?), files::mode(&folder.metadata().ok()?)))
        };
        let folders = walk.folders.into_inner().iter().filter_map(describe).collect();
        Ok((Self { enclosing, nested: walk.nested.into_iter().map(Into::into).collect(), folders }, ignored))
    }

    /// Adds the files and links that can be listed to `scan`, without another search of ignored folders.
    pub fn walk(&self, root: &Path, our_home: &Path, scan: &Scan) -> io::Result<()> {
        Walk::new(root, our_home, scan).everything(self.enclosing_repository(root), self.nested_repositories(root))
    }

    pub fn enclosing_repository<'a>(&self, root: &'a Path) -> Option<&'a Path> {
        root.ancestors().nth(self.enclosing?)
    }

    pub fn nested_repositories(&self, root: &Path) -> Vec<PathBuf> {
        self.nested.iter().map(|top| root.join(top)).collect()
    }
}

impl<'a> Walk<'a> {
    fn new(root: &'a Path, our_home: &'a Path, scan: &'a Scan<'a>) -> Self {
        Self { root, our_home, scan, folders: Mutex::default(), waiting: Mutex::default(), nested: HashSet::new() }
    }

    fn everything(&mut self, enclosing: Option<&Path>, nested: Vec<PathBuf>) -> io::Result<()> {
        self.tree(self.root, enclosing)?;
        self.nested_repositories(nested)
    }

    fn nested_repositories(&mut self, known: Vec<PathBuf>) -> io::Result<()> {
        // One that has been replaced by a link could lead anywhere.
        self.waiting.get_mut().extend(known.into_iter().filter(|top| files::resolve(top) == *top));
        while let Some(top) = self.waiting.get_mut().pop() {
            if self.nested.insert(top.clone()) {
                self.tree(&top, Some(&top))?;
            }
        }
        if self.scan.count() > MAX_FILES { Err(io::Error::other("it has more than a million files")) } else { Ok(()) }
    }

    /// Walks from `start` down to the next repositories.
    fn tree(&self, start: &Path, repository: Option<&Path>) -> io::Result<()> {
        start.ancestors().try_for_each(check_rule_file)?;
        let problem = Arc::new(Mutex::new(Ok(())));
        let found_problem = problem.clone();
        let may_enter = move |entry: &DirEntry| {
            let checked = if entry.file_type().is_some_and(|kind| kind.is_dir()) {
                check_rule_file(entry.path())
            } else {
                Ok(())
            };
            checked.map_err(|error| *found_problem.lock() = Err(error)).is_ok() && entry.file_name() != ".git"
        };
        let mut walk = WalkBuilder::new(start);
        walk.hidden(false).ignore(false).current_dir(start).filter_entry(may_enter);
        walk.require_git(repository.is_some()).git_global(repository.is_some());
        walk.parents(repository.is_some_and(|top| top != start));
        walk.build_parallel().run(|| {
            Box::new(|entry| match entry {
                _ if self.scan.count() > MAX_FILES => WalkState::Quit,
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {
                    self.enter(entry.into_path(), start)
                }
                Ok(entry) => {
                    self.add(entry.path());
                    WalkState::Continue
                }
                Err(_) => WalkState::Continue,
            })
        });
        if let Some(top) = repository {
            self.add_tracked(top);
        }
        std::mem::replace(&mut problem.lock(), Ok(()))
    }

    fn enter(&self, folder: PathBuf, start: &Path) -> WalkState {
        if folder == self.our_home {
            return WalkState::Skip;
        }
        if folder != start && files::is_repository(&folder) {
            self.waiting.lock().push(folder);
            return WalkState::Skip;
        }
        self.folders.lock().insert(folder);
        WalkState::Continue
    }

    /// An ignore rule does not apply to a file that is tracked anyway.
    fn add_tracked(&self, top: &Path) {
        let Some(path) = Repository::at(top).map(|repository| repository.index_file()) else { return };
        let Ok(index) = gix_index::File::at(path, gix_index::hash::Kind::Sha1, true, Default::default()) else {
            return;
        };
        for entry in index.entries() {
            let Ok(listed) = str::from_utf8(entry.path(&index)).map(Path::new) else { continue };
            if top == self.root && self.scan.has(listed.as_os_str()) {
                continue;
            }
            // An index is a stranger's file, so neither `..` nor a way through a link is taken from it.
            let plain = |part| matches!(part, Component::Normal(_)).then_some(part);
            let Some(path) = listed.components().map(plain).collect::<Option<PathBuf>>() else { continue };
            let path = top.join(path);
            let is_unseen = path.strip_prefix(self.root).is_ok_and(|relative| !self.scan.has(relative.as_os_str()));
            if is_unseen && files::exactly_at(self.root, &path).is_some() {
                self.add(&path);
            }
        }
    }

    fn add(&self, path: &Path) {
        if let (Ok(relative), Some(metadata)) = (path.strip_prefix(self.root), files::file_or_link(path)) {
            self.scan.add(relative.as_os_str(), metadata);
        }
    }

    fn has_skipped(&self, path: &Path) -> bool {
        let Ok(relative) = path.strip_prefix(self.root) else { return false };
        let is_seen = self.folders.lock().contains(path) || self.scan.has(relative.as_os_str());
        !is_seen && path.exists() && !relative.iter().any(|name| name == ".git")
    }

    fn ignored_folders(&self) -> Vec<PathBuf> {
        let walked = self.folders.lock();
        let is_ignored = |folder: &PathBuf| !walked.contains(folder) && folder != self.our_home;
        walked.iter().flat_map(|folder| subfolders(folder)).filter(is_ignored).collect()
    }
}

fn repositories_in(ignored: &[PathBuf]) -> Vec<PathBuf> {
    let mut queue: VecDeque<_> = ignored.iter().map(|folder| (folder.clone(), 0)).collect();
    let mut found = Vec::new();
    for _ in 0..MAX_SEARCHED_FOLDERS {
        let Some((folder, depth)) = queue.pop_front() else { break };
        if folder.ends_with("node_modules") || folder.is_symlink() {
            continue;
        }
        match Repository::at(&folder) {
            // An ignored worktree is where some other agent works.
            Some(repository) if repository.is_linked_worktree() => {}
            Some(_) => found.push(folder),
            None if depth < MAX_SEARCH_DEPTH => queue.extend(subfolders(&folder).map(|below| (below, depth + 1))),
            None => {}
        }
    }
    found
}

/// This includes links to folders.
fn subfolders(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_folder = |entry: &fs::DirEntry| {
        entry.file_type().is_ok_and(|kind| kind.is_dir() || kind.is_symlink() && entry.path().is_dir())
    };
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter(is_folder).filter(|entry| entry.file_name() != ".git").map(|entry| entry.path())
}

/// Reading a pipe or a device would never end.
fn check_rule_file(folder: &Path) -> io::Result<()> {
    let file = folder.join(".gitignore");
    if file.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir()) {
        return Err(io::Error::other(format!("{} is not an ordinary file", file.display())));
    }
    Ok(())
}
