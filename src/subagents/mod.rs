//! Subagents: named sets of instructions in Markdown files, as Cursor, Claude Code and Codex users keep them.

mod definition;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;

pub use definition::Definition;

use crate::config::Home;
use crate::model::{Catalogue, ModelRequest};
use crate::types::failure::{Code, Result};
use crate::util::{files, text};

/// The first that has a name wins, and the project's all come before the user's.
const FOLDERS: [&str; 3] = [".cursor", ".claude", ".codex"];
const EXTENSIONS: [&str; 3] = ["md", "mdc", "markdown"];
const MAX_FOLDER_DEPTH: usize = 10;
const MAX_FILE_BYTES: u64 = 256 * 1024;
const UNREADABLE_FOLDER: &str = "(unreadable-folder)";
const BUILT_IN: [(&str, &str); 2] = [("explore", include_str!("explore.md")), ("bash", include_str!("bash.md"))];

#[derive(Debug, Serialize)]
pub struct Subagent {
    #[serde(flatten)]
    pub definition: Definition,
    /// A file, or `built in`.
    pub source: String,
    /// The sources of the same name that it hides.
    pub shadows: Vec<String>,
}

/// Lists them by name. A broken definition is listed too, and hides those below it: they may have other rights.
pub fn discover(project: Option<&Path>) -> Vec<Subagent> {
    let user = Home::of_user().ok();
    let bases = project.into_iter().chain(user.as_deref().filter(|user| Some(*user) != project));
    let files = bases
        .flat_map(|base| FOLDERS.map(|folder| base.join(folder).join("agents")))
        .flat_map(|folder| files_in(&folder));
    let from_files = files.map(|file| (read(&file), file.display().to_string()));
    let built_in = BUILT_IN.map(|(name, text)| (Definition::parse(name, text), "built in".to_owned()));

    let mut by_name = BTreeMap::<String, Subagent>::new();
    for (definition, source) in from_files.chain(built_in) {
        match by_name.get_mut(&definition.name) {
            Some(winner) => winner.shadows.push(source),
            None => {
                by_name.insert(definition.name.clone(), Subagent { definition, source, shadows: Vec::new() });
            }
        }
    }
    by_name.into_values().collect()
}

/// The subagent that `agent` or a leading `/name ` picks, and the prompt without that.
pub fn pick<'a>(project: &Path, agent: Option<&str>, prompt: &'a str) -> Result<(Option<Definition>, &'a str)> {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '-' || c == '_');
    let mention = prompt
        .strip_prefix('/')
        .and_then(|rest| rest.split_once(char::is_whitespace))
        .filter(|(name, _)| is_name(name));
    let (name, prompt) = match (agent.filter(|agent| !agent.trim().is_empty()), mention) {
        (Some(name), _) => (name, prompt),
        (None, Some(mention)) => mention,
        (None, None) => return Ok((None, prompt)),
    };
    let (name, mut all) = (definition::normalise(name), discover(Some(project)));
    // It could hold a definition of this name with fewer rights.
    if let Some(Subagent { source, .. }) = all.iter().find(|subagent| subagent.definition.name == UNREADABLE_FOLDER) {
        return Err(Code::InvalidSubagent
            .because(format!("A folder of subagents in {source} cannot be read. Mend its permissions.")));
    }
    let Some(place) = all.iter().position(|subagent| subagent.definition.name == name) else {
        let names = text::join(all.iter().map(|subagent| &subagent.definition.name), ", ");
        let hint = if agent.is_none() { " If the text does not mean one, do not start it with a slash." } else { "" };
        return Err(Code::InvalidSubagent
            .because(format!("There is no subagent `{}`. There are: {names}.{hint}", text::excerpt(&name, 80))));
    };
    let Subagent { definition, source, .. } = all.swap_remove(place);
    match &definition.error {
        Some(error) => {
            Err(Code::InvalidSubagent.because(format!("The subagent `{name}` in {source} cannot be used: {error}")))
        }
        None => Ok((Some(definition), prompt)),
    }
}

/// The subagent's own model if Cursor has it, else what the call asked for, with a note if that is second best.
pub fn model_request(
    subagent: Option<&Definition>,
    call: ModelRequest,
    catalogue: &Catalogue,
) -> Result<(ModelRequest, Option<String>)> {
    let own = ModelRequest::named(subagent.and_then(|subagent| subagent.model.as_deref()))?;
    Ok(match own.spec.as_ref().map(|spec| (&spec.id, catalogue.find(&spec.id))) {
        None => (call, None),
        Some((id, Err(_))) => {
            (call, Some(format!("Cursor has no model `{id}`, which the subagent names, so it inherited one.")))
        }
        Some((_, Ok(_))) => (own, None),
    })
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).max_depth(Some(MAX_FOLDER_DEPTH)).sort_by_file_path(Ord::cmp);
    let is_definition = |path: &PathBuf| {
        path.extension().is_some_and(|given| EXTENSIONS.iter().any(|known| given.eq_ignore_ascii_case(known)))
    };
    let path_of = |entry: Result<ignore::DirEntry, ignore::Error>| match entry {
        Ok(entry) => Some(entry.into_path()).filter(|path| is_definition(path) && !path.is_dir()),
        Err(error) => error
            .io_error()
            .filter(|error| error.kind() == ErrorKind::PermissionDenied)
            .map(|_| folder.join(UNREADABLE_FOLDER)),
    };
    walk.build().filter_map(path_of).collect()
}

fn read(file: &Path) -> Definition {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    if !file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES) {
        return Definition::broken(&stem, "it is not a readable, ordinary file of at most 256 KB.".to_owned());
    }
    match files::read_text(file) {
        Ok(text) => Definition::parse(&stem, &text.unwrap_or_default()),
        Err(error) => Definition::broken(&stem, format!("it cannot be read ({error}).")),
    }
}
