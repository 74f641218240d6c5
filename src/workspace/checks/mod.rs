//! A job's checks. The agent runs them, in its sandbox, and we run no command ourselves.
//!
//! Cursor's events cannot tell how a check went: they lose a long output, and give exit code 0 for a command that was
//! only moved to the background. So each check is a script that leaves its times, output and exit code in files.

mod sandbox_hints;
mod script;
mod verdict;

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::attribution::FileHistory;
use super::evidence::{self, Check, CheckOutcome, Evidence};
use super::journal::{self, Command, History};
use crate::util::redact::Redactor;
use crate::util::text;
use script::{CheckRun, Script};

const SAVED_AS: &str = "checks.json";
const PASSED_OUTPUT_BYTES: usize = 400;
const FAILED_OUTPUT_BYTES: usize = 2000;

#[derive(Serialize, Deserialize)]
pub struct Checks {
    /// This is the job's temporary folder, which its sandbox can write to.
    folder: PathBuf,
    scripts: Vec<Script>,
    is_sandboxed: bool,
}

impl Checks {
    /// Writes the scripts to `folder`.
    pub fn prepare(commands: &[String], root: &Path, folder: &Path, is_sandboxed: bool) -> io::Result<Self> {
        let scripts = (1..).zip(commands).map(|(number, command)| Script::write(number, command, root, folder));
        Ok(Self { folder: folder.to_owned(), scripts: scripts.collect::<io::Result<_>>()?, is_sandboxed })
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
    pub fn lines(&self) -> impl Iterator<Item = (&str, String)> {
        self.scripts.iter().map(|script| (script.command.as_str(), script.line()))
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
            let name = text::excerpt(&script.command, 80);
            let mut check =
                Check { command: script.command.clone(), outcome: CheckOutcome::NotRun, exit_code: None, output: None };
            if let Some(result) = verdict::latest_result(script, runs, history, runs_a_check) {
                match timeline.changed_since(&result) {
                    Some(path) => {
                        let path = evidence::shown(&history.root, path);
                        evidence.notes.push(format!("`{name}` does not count, as {path} changed after it began."));
                    }
                    None => {
                        let output = redactor.clean(result.output);
                        let has_passed = result.exit_code == 0;
                        let hint = sandbox_hints::explain(&output).filter(|_| self.is_sandboxed && !has_passed);
                        evidence.notes.extend(hint.map(|hint| format!("The sandbox probably failed `{name}`. {hint}")));
                        let shown_bytes = if has_passed { PASSED_OUTPUT_BYTES } else { FAILED_OUTPUT_BYTES };
                        check.outcome = if has_passed { CheckOutcome::Passed } else { CheckOutcome::Failed };
                        check.exit_code = Some(result.exit_code);
                        check.output = Some(text::tail(output.trim_end(), shown_bytes).to_owned());
                    }
                }
            }
            evidence.checks.push(check);
        }
    }
}
