//! Subagents: named sets of instructions in files, as Cursor, Claude Code and Codex users keep them.

mod codex;
mod definition;
mod markdown;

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
const MARKDOWN_EXTENSIONS: [&str; 3] = ["md", "mdc", "markdown"];
const MAX_FILES_PER_FOLDER: usize = 10_000;
const MAX_FOLDER_DEPTH: usize = 10;
const MAX_FILE_BYTES: u64 = 256 * 1024;
const UNREADABLE_FOLDER: &str = "(unreadable-folder)";
const BUILT_IN: [(&str, &str); 3] =
    [("review", include_str!("review.md")), ("explore", include_str!("explore.md")), ("bash", include_str!("bash.md"))];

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
    let mut bases: Vec<_> = project.into_iter().flat_map(files::folders_up_to_repository).chain(user).collect();
    bases.dedup();
    let files = bases
        .iter()
        .flat_map(|base| FOLDERS.map(|folder| base.join(folder).join("agents")))
        .flat_map(|folder| files_in(&folder));
    let (files, others): (Vec<_>, Vec<_>) =
        files.partition(|file| parser_for(file).is_some() || file.ends_with(UNREADABLE_FOLDER));
    let from_files = files.into_iter().map(|file| (read(&file), file.display().to_string()));
    let skipped = others.into_iter().map(|file| (skipped(&file), file.display().to_string()));
    let built_in = BUILT_IN.map(|(name, text)| (markdown::parse(name, text), "built in".to_owned()));

    let mut by_name = BTreeMap::<String, Subagent>::new();
    for (definition, source) in from_files.chain(built_in).chain(skipped) {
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
    let (request, note) = match own.spec.as_ref().map(|spec| (&spec.id, catalogue.find(&spec.id))) {
        None => (call, None),
        Some((id, Err(_))) => {
            (call, Some(format!("Cursor has no model `{id}`, which the subagent names, so it inherited one.")))
        }
        Some((_, Ok(_))) => (own, None),
    };
    let effort = subagent.and_then(|subagent| subagent.effort.as_ref()?.parse().ok());
    Ok((ModelRequest { effort: request.effort.or(effort), ..request }, note))
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut walk = ignore::WalkBuilder::new(folder);
    walk.standard_filters(false).hidden(true).follow_links(true).max_depth(Some(MAX_FOLDER_DEPTH));
    let path_of = |entry: Result<ignore::DirEntry, ignore::Error>| match entry {
        Ok(entry) => Some(entry.into_path()).filter(|path| !path.is_dir()),
        Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::PermissionDenied) => {
            Some(folder.join(UNREADABLE_FOLDER))
        }
        // This is a link that leads nowhere.
        Err(ignore::Error::WithPath { path, .. }) => Some(path).filter(|path| path.is_symlink()),
        Err(_) => None,
    };
    walk.sort_by_file_path(Ord::cmp).build().take(MAX_FILES_PER_FOLDER).filter_map(path_of).collect()
}

fn parser_for(file: &Path) -> Option<fn(&str, &str) -> Definition> {
    let extension = file.extension()?.to_str()?.to_lowercase();
    match extension.as_str() {
        "toml" => Some(codex::parse),
        _ if MARKDOWN_EXTENSIONS.contains(&extension.as_str()) => Some(markdown::parse),
        _ => None,
    }
}

/// It is listed under its whole name, so that it hides no definition.
fn skipped(file: &Path) -> Definition {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    Definition::broken(&name, "it was skipped, as it is not a .md, .mdc, .markdown or .toml file.".to_owned())
}

fn read(file: &Path) -> Definition {
    let stem = file.file_stem().unwrap_or_default().to_string_lossy();
    if !file.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_FILE_BYTES) {
        return Definition::broken(&stem, "it is not a readable, ordinary file of at most 256 KB.".to_owned());
    }
    let bytes = match std::fs::read(file) {
        Ok(bytes) => bytes,
        Err(error) => return Definition::broken(&stem, format!("it cannot be read ({error}).")),
    };
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    let mut definition = parser_for(file).unwrap_or(markdown::parse)(&stem, &text);
    if has_errors {
        definition.warnings.push("It is not UTF-8, so some characters are lost. Save it as UTF-8.".to_owned());
    }
    definition
}
