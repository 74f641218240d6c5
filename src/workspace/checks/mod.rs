//! A job's checks. The agent runs them, in its sandbox, and we run no command ourselves.
//!
//! Cursor's events cannot tell how a check went: they lose a long output, and give exit code 0 for a command that was
//! only moved to the background. So each check is a script that leaves its times, output and exit code in files.

mod sandbox_hints;
mod script;
mod shell;
mod verdict;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::attribution::FileHistory;
use super::copy::{OutsideImports, Relocation};
use super::evidence::{self, Check, Evidence};
use super::journal::{self, Command, History};
use crate::util::redact::Redactor;
use crate::util::text;
use script::{CheckRun, Script};

const SAVED_AS: &str = "checks.json";

#[derive(Default, Serialize, Deserialize)]
pub struct Checks {
    /// This is the job's temporary folder, which its sandbox can write to.
    folder: PathBuf,
    scripts: Vec<Script>,
    is_sandboxed: bool,
    /// This is set for a job in a copy.
    relocation: Option<Relocation>,
}

impl Checks {
    /// Writes the scripts to `folder`.
    pub fn prepare(
        commands: &[String],
        root: &Path,
        folder: &Path,
        is_sandboxed: bool,
        relocation: Option<Relocation>,
    ) -> io::Result<Self> {
        let in_copy = relocation.as_ref().filter(|_| !commands.is_empty());
        let outside_imports = in_copy.map(|relocation| OutsideImports::find(relocation, commands));
        let mut scripts = Vec::new();
        for (number, command) in (1..).zip(commands) {
            let to_run = in_copy.map_or_else(|| command.clone(), |relocation| relocation.text(command));
            let mut script = Script::write(number, command, &to_run, root, folder)?;
            script.doubt = outside_imports.as_ref().and_then(|imports| imports.doubt_about(command));
            scripts.push(script);
        }
        Ok(Self { folder: folder.to_owned(), scripts, is_sandboxed, relocation })
    }

    /// Leaves them with the journal, for whichever process judges them.
    pub fn save(&self, journal_folder: &Path) -> io::Result<()> {
        fs::write(journal::open_part(journal_folder).join(SAVED_AS), serde_json::to_vec(self)?)
    }

    pub fn load(journal_folder: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(journal::open_part(journal_folder).join(SAVED_AS)).ok()?).ok()
    }

    pub fn remove_folder(&self) {
        fs::remove_dir_all(&self.folder).ok();
    }

    /// Returns each check's command, with the line that runs it so that it counts.
    pub fn lines(&self) -> Vec<(&str, String)> {
        self.scripts.iter().map(|script| (script.command.as_str(), script.line())).collect()
    }

    /// Whether the latest run of some check has begun and not ended.
    pub fn are_running(&self) -> bool {
        self.scripts.iter().any(|script| script.runs().last().is_some_and(|run| run.end.is_none()))
    }

    pub(super) fn judge(
        &self,
        history: &History,
        files: &BTreeMap<&Path, FileHistory>,
        redactor: &Redactor,
        evidence: &mut Evidence,
    ) {
        let runs: Vec<Vec<CheckRun>> = self.scripts.iter().map(Script::runs).collect();
        let runs_a_check = |command: &Command| self.scripts.iter().any(|script| script.is_run_by(&command.text));
        let timeline = verdict::Timeline {
            history,
            files,
            check_spans: runs.iter().flatten().filter_map(CheckRun::span).collect(),
        };
        for (script, runs) in self.scripts.iter().zip(&runs) {
            let result = verdict::latest_result(script, runs, history, runs_a_check);
            let name = text::excerpt(&script.command, 80);
            let (check, note) = match result.as_ref().map(|result| (result, timeline.changed_since(result))) {
                None => (Check::not_run(&script.command), None),
                Some((_, Some(path))) => {
                    let path = evidence::shown(&history.root, path);
                    (
                        Check::not_run(&script.command),
                        Some(format!("`{name}` does not count, as {path} changed after it began.")),
                    )
                }
                Some((result, None)) => {
                    let left_out = timeline.left_out_of_patch(result).map(|path| evidence::shown(&history.root, path));
                    self.weigh(script, &name, result.exit_code, &redactor.clean(&result.output), left_out)
                }
            };
            evidence.checks.push(check);
            evidence.notes.extend(note);
        }
    }

    /// Returns the check for a run that nothing has outdated, and what else there is to say about it.
    fn weigh(
        &self,
        script: &Script,
        name: &str,
        exit_code: i64,
        output: &str,
        left_out: Option<String>,
    ) -> (Check, Option<String>) {
        let check = Check::ended(&script.command, exit_code, output);
        if exit_code != 0 {
            let hint = sandbox_hints::explain(output).filter(|_| self.is_sandboxed);
            return (check, hint.map(|hint| format!("The sandbox probably failed `{name}`. {hint}")));
        }
        if let Some(path) = left_out {
            return (
                check.withheld(),
                Some(format!("`{name}` exited with 0, but with a change to {path} that the patch leaves out.")),
            );
        }
        let names_original = self.relocation.as_ref().is_some_and(|relocation| relocation.is_original_named_in(output));
        match script.doubt.as_deref().or(names_original.then_some("its output names the original")) {
            Some(doubt) => {
                let note =
                    format!("`{name}` exited with 0, but may have tested the original and not the copy: {doubt}.");
                (check.withheld(), Some(note))
            }
            None => (check, None),
        }
    }
}
