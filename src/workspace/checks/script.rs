//! The script that runs one check, and the files that each of its runs leaves.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::shell::Shell;
use crate::util::files::{self, Metadata};
use crate::util::text;

const MAX_OUTPUT_READ_BYTES: u64 = 256 * 1024;

#[derive(Serialize, Deserialize)]
pub struct Script {
    pub command: String,
    /// This says why a pass may not be about the copy that the job worked in.
    #[serde(default)]
    pub doubt: Option<String>,
    path: PathBuf,
    source: String,
}

pub struct CheckRun {
    folder: PathBuf,
    began_at: SystemTime,
    /// This has the time and the exit code.
    pub end: Option<(SystemTime, i64)>,
}

impl Script {
    /// `to_run` is the command with the project's paths turned into those of `root`.
    pub fn write(number: usize, command: &str, to_run: &str, root: &Path, folder: &Path) -> io::Result<Self> {
        let folder = folder.join(number.to_string());
        let shell = Shell::of_agent();
        let variables =
            [("check_runs", files::show(&folder)), ("check_root", files::show(root)), ("check_command", to_run.into())];
        let (path, source) = (folder.join(shell.script_name()), shell.script(&variables));
        let script = Self { command: command.trim().to_owned(), doubt: None, path, source };
        fs::create_dir(&folder)?;
        fs::write(&script.path, &script.source)?;
        Ok(script)
    }

    pub fn line(&self) -> String {
        format!("{} # {}", Shell::of_agent().invocation(&files::show(&self.path)), text::excerpt(&self.command, 100))
    }

    /// Only the end of its path is ours. The start may have characters that quoting changes.
    pub fn is_run_by(&self, command: &str) -> bool {
        let temporary = self.path.ancestors().nth(3).unwrap_or(Path::new(""));
        let end = files::show(self.path.strip_prefix(temporary).unwrap_or(&self.path));
        command.replace('\\', "/").contains(&end)
    }

    /// The agent can write to the folder.
    pub fn is_intact(&self) -> bool {
        let mut source = String::new();
        let read = |file: File| file.take(self.source.len() as u64 + 1).read_to_string(&mut source);
        open_plain_file(&self.path).and_then(read).is_ok() && source == self.source
    }

    /// Returns its runs in the order in which they began.
    pub fn runs(&self) -> Vec<CheckRun> {
        let entries = self.path.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
        let mut runs: Vec<_> = entries.filter_map(|entry| CheckRun::read(entry.path())).collect();
        runs.sort_by_key(|run| run.began_at);
        runs
    }
}

impl CheckRun {
    fn read(folder: PathBuf) -> Option<Self> {
        let written_at = |name: &str| Some(Metadata::of(&folder.join(name)).ok()?.changed_at);
        let exit_code = end_of(&folder.join("exit-code")).ok().and_then(|text| text.trim().parse().ok());
        Some(Self { began_at: written_at("began")?, end: written_at("exit-code").zip(exit_code), folder })
    }

    pub fn span(&self) -> Option<Range<SystemTime>> {
        self.end.map(|(ended_at, _)| self.began_at..ended_at)
    }

    pub fn output(&self) -> String {
        end_of(&self.folder.join("output")).unwrap_or_default()
    }
}

fn end_of(path: &Path) -> io::Result<String> {
    let mut file = open_plain_file(path)?;
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(MAX_OUTPUT_READ_BYTES)))?;
    let mut end = Vec::new();
    file.take(MAX_OUTPUT_READ_BYTES).read_to_end(&mut end)?;
    Ok(String::from_utf8_lossy(&end).into_owned())
}

/// A link could show us a file that the sandbox hides from the agent, and a pipe would block us.
fn open_plain_file(path: &Path) -> io::Result<File> {
    if path.symlink_metadata()?.is_file() { File::open(path) } else { Err(io::ErrorKind::InvalidInput.into()) }
}
