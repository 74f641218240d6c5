//! Making a copy equal to the project: its files as git sees them, and its installed dependencies.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use ignore::gitignore::Gitignore;
use ignore::{WalkBuilder, WalkState};
use parking_lot::Mutex;

use super::{Relocation, outside_imports};
use crate::config::Home;
use crate::util::files::{self, Metadata};
use crate::util::text;
use crate::workspace::git::{self, Repository};
use crate::workspace::snapshot::Listing;
use crate::workspace::version::{self, Stamp};

const DEPENDENCY_FOLDERS: [&str; 3] = ["node_modules", "vendor", ".yarn"];
const DEPENDENCY_FILES: [&str; 2] = [".pnp.cjs", ".pnp.loader.mjs"];
/// Test runners write to these among the dependencies.
const TOOL_CACHES: [&str; 6] = [".cache", ".vite", ".vite-temp", ".vitest", ".tmp", "__pycache__"];
const MAX_REWRITTEN_BYTES: u64 = 1024 * 1024;
/// A copy is refused if it would leave less than this of the disk free.
#[cfg(unix)]
const MIN_FREE_BYTES: u64 = 256 * 1024 * 1024;

type Map<T> = foldhash::HashMap<OsString, T>;
/// This has the stamps of each file in the project and in the copy, as they were when it was copied.
type Manifest = Map<(Stamp, Stamp)>;

struct Wanted {
    metadata: Metadata,
    is_dependency: bool,
}

/// `named` has the paths that the job's scope names. They are copied even if git ignores them.
pub fn sync(relocation: &Relocation, home: &Home, named: &[PathBuf], manifest_file: &Path) -> io::Result<Vec<String>> {
    let (original, copy) = (&relocation.original, &relocation.copy);
    if Repository::at(original).is_some_and(|repository| repository.is_in_operation()) {
        return Err(io::Error::other("a merge or a rebase is in progress there"));
    }
    let began = SystemTime::now();
    let mut listing = Listing::of(original, home, named)?;
    let (repositories, folders) = (std::mem::take(&mut listing.repositories), std::mem::take(&mut listing.folders));
    let wanted = wanted_files(original, listing);
    let mut manifest = read_manifest(manifest_file);

    let current = remove_outdated(copy, &wanted, &manifest)?;
    manifest.retain(|path, _| current.contains(path));
    let missing: Vec<_> = wanted.iter().filter(|(path, _)| !current.contains(*path)).collect();
    fs::create_dir_all(copy)?;
    check_room(copy, missing.iter().map(|(_, wanted)| wanted.metadata.len()).sum())?;
    manifest.extend(copy_all(relocation, &missing, began)?);
    for folder in folders.iter().map(|folder| copy.join(folder)).filter(|folder| !folder.exists()) {
        fs::create_dir_all(folder)?;
    }
    fs::write(manifest_file, postcard::to_stdvec(&manifest).map_err(io::Error::other)?)?;

    // Outside a repository, Cursor's sandbox would not protect its own policy.
    git::write_empty_folder(&copy.join(".git"))?;
    for top in repositories.iter().chain([original]) {
        if let Some(repository) = Repository::at(top) {
            repository.write_private_folder(&relocation.path(top).join(".git"))?;
        }
    }
    // A check may ask whether the tree is clean.
    let mut exclusions = File::options().create(true).append(true).open(copy.join(".git/info/exclude"))?;
    exclusions.write_all(b"\n**/.cursor/sandbox.json\n")?;
    Ok(notes_on_links(relocation, &wanted))
}

/// Returns the copied files that `is_meant` picks, and that have changed since.
pub fn changed_files(copy: &Path, manifest_file: &Path, is_meant: impl Fn(&Path) -> bool) -> Vec<PathBuf> {
    let is_tool_cache = |path: &Path| path.iter().any(|name| TOOL_CACHES.iter().any(|cache| name == *cache));
    let copied = read_manifest(manifest_file).into_iter().filter(|(path, _)| !is_tool_cache(Path::new(path)));
    let meant = copied.map(|(path, (_, stamp))| (copy.join(path), stamp)).filter(|(path, _)| is_meant(path));
    let changed = meant.filter(|(path, stamp)| Metadata::of(path).ok().is_none_or(|now| Stamp::of(&now) != *stamp));
    changed.map(|(path, _)| path).collect()
}

fn read_manifest(file: &Path) -> Manifest {
    fs::read(file).ok().and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
}

pub fn size_of(folder: &Path) -> u64 {
    walk(folder, |_| false).iter().map(|(_, metadata)| metadata.len()).sum()
}

fn wanted_files(top: &Path, listing: Listing) -> Map<Wanted> {
    let source = |(path, metadata)| (path, Wanted { metadata, is_dependency: false });
    let mut wanted: Map<_> = listing.files.into_iter().map(source).collect();
    let mut add = |path: &Path, metadata: Metadata| {
        if let (Ok(relative), true) = (path.strip_prefix(top), metadata.is_file() || metadata.is_symlink()) {
            wanted.entry(relative.into()).or_insert(Wanted { metadata, is_dependency: true });
        }
    };
    let is_git = |path: &Path| path.ends_with(".git");
    for folder in listing.dependency_candidates.iter().filter(|folder| holds_dependencies(folder)) {
        // Where it is a link, the link is copied.
        Metadata::of(folder).into_iter().for_each(|metadata| add(folder, metadata));
        if !folder.is_symlink() {
            walk(folder, is_git).into_iter().for_each(|(path, metadata)| add(&path, metadata));
        }
    }
    for path in DEPENDENCY_FILES.map(|name| top.join(name)) {
        Metadata::of(&path).into_iter().for_each(|metadata| add(&path, metadata));
    }
    if let Some(list) = Some(top.join(".worktreeinclude")).filter(|list| list.is_file()) {
        let (included, _) = Gitignore::new(list);
        for (path, metadata) in walk(top, |path| is_git(path) || is_build_cache(path) || path.ends_with("node_modules"))
        {
            if included.matched_path_or_any_parents(&path, false).is_ignore() {
                add(&path, metadata);
            }
        }
    }
    wanted
}

fn holds_dependencies(folder: &Path) -> bool {
    DEPENDENCY_FOLDERS.iter().any(|name| folder.ends_with(name))
        || folder.extension().is_some_and(|extension| extension == "egg-info")
        || folder.join("pyvenv.cfg").is_file()
}

/// Cargo's output names the tree that it was built in, so each copy grows its own and keeps it.
fn is_build_cache(folder: &Path) -> bool {
    folder.ends_with("target") && folder.join("CACHEDIR.TAG").is_file() && !folder.is_symlink()
}

/// Removes all that an earlier job has left or the project no longer has. Returns the files that are up to date.
fn remove_outdated(copy: &Path, wanted: &Map<Wanted>, manifest: &Manifest) -> io::Result<HashSet<OsString>> {
    let (mut current, mut folders) = (HashSet::new(), Vec::new());
    for (path, metadata) in walk(copy, |path| path.ends_with(".git") || is_build_cache(path)) {
        let relative = path.strip_prefix(copy).unwrap_or(&path).as_os_str();
        let stamps = wanted.get(relative).map(|wanted| (Stamp::of(&wanted.metadata), Stamp::of(&metadata)));
        if metadata.is_dir() && path.ends_with(".git") {
            fs::remove_dir_all(&path)?;
        } else if metadata.is_dir() {
            folders.push(path);
        } else if stamps.is_some() && stamps.as_ref() == manifest.get(relative) {
            current.insert(relative.to_owned());
        } else {
            // On Windows, a link to a folder is removed as a folder.
            let removed = files::despite_read_only(&path, || fs::remove_file(&path));
            removed.or_else(|error| fs::remove_dir(&path).map_err(|_| naming(&path, &error)))?;
        }
    }
    folders.sort_unstable_by_key(|folder| std::cmp::Reverse(folder.as_os_str().len()));
    for folder in folders {
        // This succeeds only for an empty one.
        fs::remove_dir(folder).ok();
    }
    Ok(current)
}

fn copy_all(relocation: &Relocation, missing: &[(&OsString, &Wanted)], began: SystemTime) -> io::Result<Manifest> {
    let folders: HashSet<_> = missing.iter().filter_map(|(path, _)| Path::new(path).parent()).collect();
    for folder in folders {
        fs::create_dir_all(relocation.copy.join(folder))?;
    }
    let manifest = Mutex::new(Manifest::default());
    let copy_each = |share: &[(&OsString, &Wanted)]| {
        share.iter().try_for_each(|(path, wanted)| {
            let copied = copy_one(relocation, Path::new(path), wanted).map(|copied| {
                if version::is_settled(&wanted.metadata, began) {
                    manifest.lock().insert((*path).clone(), (Stamp::of(&wanted.metadata), Stamp::of(&copied)));
                }
            });
            files::unless_missing(copied).map_err(|error| naming(&relocation.original.join(path), &error))
        })
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| {
        let shares = missing.chunks(missing.len().div_ceil(threads).max(1));
        let running: Vec<_> = shares.map(|share| scope.spawn(|| copy_each(share))).collect();
        running.into_iter().try_for_each(|thread| thread.join().unwrap_or_else(|_| Err(io::ErrorKind::Other.into())))
    })?;
    Ok(manifest.into_inner())
}

fn copy_one(relocation: &Relocation, relative: &Path, wanted: &Wanted) -> io::Result<Metadata> {
    let (from, to) = (relocation.original.join(relative), relocation.copy.join(relative));
    // A build cache is not searched for what is outdated, although the project may track a file in there.
    if files::is_behind_link(&to) {
        return Err(io::Error::other("its folder is a link in the copy"));
    }
    files::unless_missing(fs::remove_file(&to))?;
    if wanted.metadata.is_symlink() {
        let (target, _) = relocation.link_target(relative, &fs::read_link(&from)?);
        files::make_link_like(&from, &target, &to)?;
    } else if let Some(text) = rewritten(relocation, &from, wanted) {
        fs::write(&to, text)?;
        files::set_mode(&to, files::mode(&wanted.metadata))?;
    } else {
        fs::copy(&from, &to)?;
        // Build tools go by a source's time, so that must be new. Python's compiled modules need theirs as it was.
        let time = if wanted.is_dependency { wanted.metadata.modified()? } else { SystemTime::now() };
        File::options().read(true).write(cfg!(windows)).open(&to).and_then(|file| file.set_modified(time)).ok();
    }
    Metadata::of(&to)
}

/// Installers write the project's path into launchers and import hooks, which would then load the original's code.
fn rewritten(relocation: &Relocation, file: &Path, wanted: &Wanted) -> Option<String> {
    let name = file.file_name()?.to_str()?;
    let is_launcher =
        ["bin", ".bin", "Scripts"].iter().any(|folder| file.parent().is_some_and(|parent| parent.ends_with(folder)));
    let may_name_project =
        is_launcher || outside_imports::is_import_hook(name) || ["pyvenv.cfg", "direct_url.json"].contains(&name);
    if !wanted.is_dependency || !may_name_project || wanted.metadata.len() > MAX_REWRITTEN_BYTES {
        return None;
    }
    let text = fs::read_to_string(file).ok()?;
    Some(relocation.text(&text)).filter(|moved| *moved != text)
}

fn notes_on_links(relocation: &Relocation, wanted: &Map<Wanted>) -> Vec<String> {
    // A link to a file, such as a virtual environment's interpreter, is no news.
    let leads_to_outer_folder = |relative: &&Path| {
        let link = relocation.original.join(relative);
        link.is_dir() && fs::read_link(&link).is_ok_and(|target| relocation.link_target(relative, &target).1)
    };
    let links = wanted.iter().filter(|(_, wanted)| wanted.metadata.is_symlink()).map(|(path, _)| Path::new(path));
    let mut leaving: Vec<_> = links.filter(leads_to_outer_folder).map(files::show).collect();
    leaving.sort();
    let note = (!leaving.is_empty())
        .then(|| format!("These links lead out of the copy, to the real folders: {}.", text::some_of(leaving)));
    Vec::from_iter(note)
}

fn check_room(folder: &Path, bytes: u64) -> io::Result<()> {
    #[cfg(unix)]
    if rustix::fs::statvfs(folder)
        .is_ok_and(|disk| bytes > 0 && disk.f_bavail.saturating_mul(disk.f_frsize) < bytes + MIN_FREE_BYTES)
    {
        return Err(io::Error::other(format!("the disk has no room for {} MB more", bytes.div_ceil(1_000_000))));
    }
    #[cfg(windows)]
    let _ = (folder, bytes);
    Ok(())
}

/// Lists everything below `folder`, without following links. A folder that `is_closed` is listed but not entered.
fn walk(folder: &Path, is_closed: impl Fn(&Path) -> bool + Sync) -> Vec<(PathBuf, Metadata)> {
    let found = Mutex::new(Vec::new());
    WalkBuilder::new(folder).standard_filters(false).build_parallel().run(|| {
        Box::new(|entry| {
            let Some(entry) = entry.ok().filter(|entry| entry.depth() > 0) else { return WalkState::Continue };
            let Ok(metadata) = Metadata::of(entry.path()) else { return WalkState::Continue };
            let next = if metadata.is_dir() && is_closed(entry.path()) { WalkState::Skip } else { WalkState::Continue };
            found.lock().push((entry.into_path(), metadata));
            next
        })
    });
    found.into_inner()
}

fn naming(path: &Path, error: &io::Error) -> io::Error {
    io::Error::other(format!("{}: {error}", path.display()))
}
