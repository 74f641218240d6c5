//! Settings that were made for another provider, and would break the profile or cost money under it.
//!
//! The profile outranks the user's `config.toml`. A project's own file outranks the profile, and yields only to flags.

use std::path::Path;

use toml_edit::{Item, Value};

use super::Codex;
use crate::conversation::MAX_TOOL_OUTPUT_TOKENS;
use crate::setup::Offer;
use crate::setup::clients::toml_file::TomlFile;

pub const CATALOGUE: &str = "model_catalog_json";

/// Returns what to put in place of a setting's value, or `None` if that does no harm.
type Remedy = fn(theirs: &Item, ours: &Ours) -> Option<Value>;

pub struct Ours<'a> {
    pub offer: &'a Offer,
    /// Codex does not start if the file that it is given is missing.
    pub catalogue_file: Option<&'a Path>,
}

/// The profile has each of these only while `config.toml` has a harmful value.
pub const REMEDIES: [(&str, Remedy); 9] = [
    ("review_model", our_model),
    ("agents.default_subagent_model", our_model),
    // Codex reads such a file in place of our catalogue, and then lacks `apply_patch` and the context window.
    (CATALOGUE, |_, ours| Some(ours.catalogue_file?.to_str()?.into())),
    ("tool_output_token_limit", |theirs, _| {
        (theirs.as_integer()? > MAX_TOOL_OUTPUT_TOKENS).then(|| MAX_TOOL_OUTPUT_TOKENS.into())
    }),
    // Each automatic review would be a billed run.
    ("approvals_reviewer", |theirs, _| (theirs.as_str()? != "user").then(|| "user".into())),
    ("service_tier", |theirs, _| (theirs.as_str()? != "default").then(|| "default".into())),
    // Codex would have earlier conversations summed up in the background, by a model of OpenAI's.
    ("features.memories", switch_off),
    // These replace the tools with one that only OpenAI's models are trained for.
    ("features.code_mode", switch_off),
    ("features.code_mode_only", switch_off),
];

/// The profile always has these, unless the user has changed them there.
pub fn switches() -> [(&'static str, Value); 3] {
    [
        ("web_search", "disabled".into()),
        // Else Codex waits for ever while the gateway is not running.
        ("features.unbounded_connection_retries", false.into()),
        // Else Codex starts a billed run whenever its terminal is left alone for a while.
        ("tui.auto_recap", false.into()),
    ]
}

fn our_model(theirs: &Item, ours: &Ours) -> Option<Value> {
    (!ours.offer.has_model(theirs.as_str()?)).then(|| ours.offer.default_model.as_str().into())
}

fn switch_off(theirs: &Item, _: &Ours) -> Option<Value> {
    let is_on = theirs.as_bool().or_else(|| theirs.get("enabled")?.as_bool())?;
    is_on.then(|| false.into())
}

impl Codex {
    /// Whether a catalogue is named that only a file of ours can outrank.
    pub fn needs_catalogue_file(&self, project: Option<&Path>) -> bool {
        let project_files = project.map(|folder| self.project_files(folder)).unwrap_or_default();
        project_files.iter().chain([&self.config]).any(|file| file.get(CATALOGUE).is_some())
    }

    /// Returns the flags that undo what the project's own files would break. The profile has to be installed.
    pub fn flags_against_project(&self, folder: &Path, offer: &Offer) -> anyhow::Result<Vec<String>> {
        let (profile, project_files) = (TomlFile::read(self.profile_path())?, self.project_files(folder));
        let theirs = |path: &str| project_files.iter().find_map(|file| file.get(path));
        let in_profile = |path: &str| profile.get(path)?.as_value().cloned();
        let catalogue_file = self.catalogue_path();
        let ours = Ours { offer, catalogue_file: catalogue_file.exists().then_some(&catalogue_file) };

        let mut values = Vec::new();
        for (path, remedy) in REMEDIES.into_iter().chain([("model", our_model as Remedy)]) {
            if let Some(value) = theirs(path).and_then(|theirs| remedy(theirs, &ours)) {
                values.push((path, in_profile(path).unwrap_or(value)));
            }
        }
        for (path, value) in switches().into_iter().filter(|(path, _)| theirs(path).is_some()) {
            values.push((path, in_profile(path).unwrap_or(value)));
        }
        let flag = |(path, value): (&str, Value)| ["-c".to_owned(), format!("{path}={}", value.decorated("", ""))];
        Ok(values.into_iter().flat_map(flag).collect())
    }

    /// The nearest comes first. One that cannot be read is left for Codex to report.
    fn project_files(&self, folder: &Path) -> Vec<TomlFile> {
        let folders = folder.ancestors().map(|folder| folder.join(".codex")).filter(|folder| *folder != self.folder);
        let paths = folders.map(|folder| folder.join("config.toml")).filter(|path| path.is_file());
        paths.filter_map(|path| TomlFile::read(path).ok()).collect()
    }
}
