//! Reverting what a delegated turn changed, without ever losing anything.

use std::fs;
use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use super::evidence::{Before, Change, Evidence};
use super::off_thread;
use super::snapshot::{Camera, Version};
use crate::config::Home;
use crate::store::{Level, Part, RunEvent, Store};
use crate::types::failure::{Code, Result};
use crate::util::{clock, files, private};

pub struct Undone {
    /// Each changed file, and what became of it.
    pub files: Vec<(String, Fate)>,
    /// Holds a copy of everything that was overwritten or removed.
    pub saved_in: PathBuf,
}

#[derive(Debug, PartialEq, strum::Display)]
pub enum Fate {
    #[strum(to_string = "reverted")]
    Reverted,
    #[strum(to_string = "already as it was")]
    AlreadyReverted,
    #[strum(to_string = "left alone, as it may hold your own change (--all reverts it)")]
    Unattributed,
    #[strum(to_string = "refused: {0}")]
    Refused(String),
}

impl Undone {
    pub fn has(&self, fate: fn(&Fate) -> bool) -> bool {
        self.files.iter().any(|(_, given)| fate(given))
    }
}

/// Reverts the observed changes, or with `all` the unattributed ones too.
pub async fn undo(store: &Store, home: &Home, id: &str, all: bool) -> Result<Undone> {
    let run = store.existing_run(id).await?.run;
    let evidence: Option<Evidence> = store.part(id, Part::Evidence).await?.pop();
    let (Some(root), Some(mut evidence)) = (run.details.cwd(), evidence) else {
        let why =
            if run.status.is_live() { "is still going. Cancel it first" } else { "has no record of changed files" };
        return Err(Code::Conflict.because(format!("`{id}` {why}.")));
    };
    let camera = Camera { root: root.into(), home: home.clone(), redactor: Default::default() };
    let saved_in = home.undone().join(&run.id).join(clock::now().to_string());

    // Additions go first, as one may stand where a deleted file or its folder belongs.
    evidence.changes.sort_by_key(|change| change.before != Before::Absent);
    let mut files = Vec::new();
    for change in evidence.changes {
        if !all && !change.is_agents_alone() {
            files.push((change.path, Fate::Unattributed));
            continue;
        }
        let original = match change.before {
            Before::Was(version) => store.original(id, &version.digest).await?,
            _ => None,
        };
        let (camera, saved_in) = (camera.clone(), saved_in.clone());
        let undo_one = move || {
            let fate = revert(&camera, &change, original, &saved_in);
            Ok((change.path, fate.unwrap_or_else(|error| Fate::Refused(error.to_string()))))
        };
        files.push(off_thread(undo_one).await?);
    }

    let reverted = files.iter().filter(|(_, fate)| *fate == Fate::Reverted).count();
    let message = format!("{reverted} of {} changed files reverted", files.len());
    let event = RunEvent { run_id: run.id, at: clock::now(), level: Level::Warn, kind: "undo".to_owned(), message };
    store.write(|transaction| transaction.add_events(vec![event])).await?;
    Ok(Undone { files, saved_in })
}

fn revert(camera: &Camera, change: &Change, original: Option<Vec<u8>>, saved_in: &Path) -> io::Result<Fate> {
    let refused = |why: &str| Ok(Fate::Refused(why.to_owned()));
    let path = camera.root.join(change.exact_path());
    if files::resolve_parent(&path) != path {
        return refused("its folder has become a link");
    }
    let current = camera.look(&path).map(|(version, _)| version);
    if change.before == current.into() {
        return Ok(Fate::AlreadyReverted);
    }
    if current != change.after {
        return refused("it has changed again since");
    }
    let earlier = match (change.before, original) {
        (Before::Absent, _) => None,
        (Before::Was(version), Some(content)) => Some((version, content)),
        (Before::Was(_), None) => return refused("its earlier content was not kept"),
        (Before::Unknown, _) => {
            return refused("we did not see what it held before, as git ignored it or it came from elsewhere");
        }
    };

    if let Some(current) = current {
        let inside: PathBuf =
            change.exact_path().components().filter(|part| matches!(part, Component::Normal(_))).collect();
        save_copy(&path, current, &saved_in.join(inside))?;
    }
    match earlier {
        Some((version, content)) => restore(&path, version, &content)?,
        None => fs::remove_file(&path)?,
    }
    Ok(Fate::Reverted)
}

fn save_copy(path: &Path, version: Version, copy: &Path) -> io::Result<()> {
    private::create_dir(copy.parent().unwrap_or(copy))?;
    if version.is_link { files::make_link(&files::link_target(path)?, copy) } else { fs::copy(path, copy).map(drop) }
}

/// In one step, and never through a link.
fn restore(path: &Path, version: Version, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    // Succeeds only for an empty folder that the turn put in the file's place.
    fs::remove_dir(path).ok();
    if version.is_link {
        let draft = tempfile::Builder::new().make_in(folder, |draft| files::make_link(content, draft))?;
        return Ok(draft.persist(path)?);
    }
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    files::set_mode(draft.as_file(), version.mode)?;
    draft.persist(path)?;
    Ok(())
}
