//! Whatever a command does to the files, undoing all of it gives the first tree, and applying it gives the last.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use proptest::prelude::*;

use super::revert::Reverter;
use crate::config::{Setting, Settings, Sources};
use crate::util::files;
use crate::util::redact::Redactor;
use crate::workspace::bounds::Bounds;
use crate::workspace::findings::Findings;
use crate::workspace::tracker::Tracker;
use crate::workspace::transfer::Transfer;

/// Names are few, so that files, folders and links take each other's place. An operation that cannot work is skipped.
fn operate(root: &Path, operation: u8, first: &str, second: &str) {
    let (path, other) = (root.join(first), root.join(second));
    if files::is_behind_link(&path) || files::is_behind_link(&other) {
        return;
    }
    let with_folder = |path: &Path| fs::create_dir_all(path.parent().unwrap());
    let result = match operation {
        0..3 if !path.is_symlink() => {
            with_folder(&path).and_then(|()| fs::write(&path, second.repeat(operation.into())))
        }
        3 => fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)),
        4 | 5 if path.symlink_metadata().is_ok() && !other.starts_with(&path) => {
            with_folder(&other).and_then(|()| fs::rename(&path, &other))
        }
        6 if !path.is_symlink() && path.is_file() => files::set_mode(&path, 0o750),
        7 => fs::remove_file(&path)
            .or_else(|_| fs::remove_dir_all(&path))
            .and_then(|()| files::make_link(second.as_bytes(), &path)),
        _ => Ok(()),
    };
    result.ok();
}

/// Like git, this knows no empty folders.
fn tree(folder: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>, bool)> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_dir() {
            found.extend(tree(&path));
        } else {
            let content = if metadata.is_symlink() { files::link_target(&path) } else { fs::read(&path) };
            found.insert(path, (files::mode(&metadata), content.unwrap(), metadata.is_symlink()));
        }
    }
    found
}

fn operations(count: usize) -> impl Strategy<Value = Vec<(u8, String, String)>> {
    let path = "[abA](/[ab]){0,2}";
    prop::collection::vec((0..9u8, path, path), 0..count)
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn undo_gives_the_first_tree_and_apply_the_last(earlier in operations(25), by_the_job in operations(12)) {
        let folder = tempfile::tempdir().unwrap();
        let root = files::resolve(&folder.path().join("project"));
        fs::create_dir(&root).unwrap();
        let flags = [(Setting::Home, files::show(&folder.path().join("home")))].into();
        let home = Settings::peek(&Sources { flags, ..Sources::default() }).unwrap().home;
        earlier.iter().for_each(|(operation, first, second)| operate(&root, *operation, first, second));
        let first_tree = tree(&root);

        let tracker = Tracker::begin(&home, Redactor::default(), "job", &root, Bounds::Open).unwrap();
        tracker.begin_command(SystemTime::now() - Duration::from_secs(1));
        for (operation, first, second) in &by_the_job {
            operate(&root, *operation, first, second);
            if *operation == 8 {
                tracker.scan().unwrap();
            }
        }
        tracker.end().unwrap();

        let Findings { evidence, contents, .. } = Findings::of(&tracker, &Redactor::default());
        let last_tree = tree(&root);
        let reverter = Reverter { root: &root, evidence: &evidence, originals: &contents, saved_in: home.undone() };
        let fates = reverter.revert_all(&home).unwrap();
        prop_assert!(fates.iter().all(|(_, fate)| fate.is_reverted()), "{fates:?}");
        prop_assert_eq!(tree(&root), first_tree);

        let transfer = Transfer::plan(&root, &evidence.changes.iter().collect::<Vec<_>>(), &contents).unwrap();
        prop_assert_eq!(transfer.write(&home, &home.path().join("replaced")).unwrap(), []);
        prop_assert_eq!(tree(&root), last_tree);
    }
}
