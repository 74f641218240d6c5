//! How jobs look in a terminal. Text from a model or a file name never reaches it as a control sequence.

use std::io::{IsTerminal, Write};

use super::say;
use crate::delegated::Record;
use crate::jobs::{Applied, JobStatus};
use crate::mcp::Reply;
use crate::relay::Relay;
use crate::store::{PatchState, Run, Status};
use crate::types::failure::{Code, Failure};
use crate::util::text;
use crate::workspace::evidence::{CheckOutcome, Evidence, Listed};
use crate::workspace::undo::Undone;

/// A longer line could wrap, and then could not be overwritten.
const PROGRESS_BYTES: usize = 70;
const ERASE_LINE: &str = "\r\x1b[K";

/// One line on standard error that is overwritten as a job goes on. In a pipe there is none.
pub struct ProgressLine {
    is_shown: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { is_shown: std::io::stderr().is_terminal() }
    }

    pub fn show(&self, run: &Run) {
        if self.is_shown {
            write!(std::io::stderr(), "{ERASE_LINE}{}", text::excerpt(&progress(run), PROGRESS_BYTES)).ok();
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_shown {
            write!(std::io::stderr(), "{ERASE_LINE}").ok();
        }
    }
}

fn progress(run: &Run) -> String {
    let doing = match run.details.job().and_then(|job| job.progress.as_ref()) {
        Some(progress) if !progress.last_action.is_empty() => &progress.last_action,
        Some(_) => "thinking",
        None if run.status == Status::Queued => "queued",
        None => "starting",
    };
    format!("{} {doing}", duration(run))
}

pub fn result(record: &Record, undone: &[String]) {
    let (run, status) = (&record.run, JobStatus::of(&record.run));
    if status == JobStatus::Running {
        return say(format_args!("{} is running: {}", run.id, plain(&progress(run))));
    }
    if !record.answer.trim().is_empty() {
        say(text::join(record.answer.trim().lines().map(plain), "\n") + "\n");
    }
    if let Some(evidence) = &record.evidence {
        files_and_checks(evidence, undone);
    }
    if let Some(failure) = run.error.as_ref().filter(|failure| failure.code != Code::Cancelled) {
        say(format_args!("{}: {}\n", failure.code, plain(&explained(failure))));
    }
    let tokens = record.usage.map(|usage| {
        let about = if usage.estimated { "about " } else { "" };
        format!(", {about}{} tokens in and {} out", usage.input_tokens, usage.output_tokens)
    });
    say(format_args!("{} {status} after {} on {}{}", run.id, duration(run), run.variant(), tokens.unwrap_or_default()));

    let short_id = short_id(run);
    match run.details.patch() {
        Some(PatchState::Waiting) => say(format_args!(
            "Your files are untouched. Next: cursor-relay job diff {short_id}, \
             then job apply {short_id} or job discard {short_id}"
        )),
        Some(state) => say(format_args!("Its patch was {state}.")),
        None => {}
    }
    if let Some(cloud) = run.details.job().and_then(|job| job.cloud.as_ref()) {
        cloud.fetch_command.iter().for_each(|command| say(format_args!("Get its branch: {}", plain(command))));
        cloud.pull_request_url.iter().for_each(|url| say(format_args!("Pull request: {}", plain(url))));
    }
}

fn files_and_checks(evidence: &Evidence, undone: &[String]) {
    let file = |Listed { change, kind, renamed_from, lines }: Listed| {
        let from = renamed_from.map(|from| format!("{from} -> ")).unwrap_or_default();
        let lines = lines.map(|lines| format!(" +{} -{}", lines.added, lines.removed)).unwrap_or_default();
        let marks = [
            (!change.observed, " (unattributed)"),
            (evidence.out_of_scope.binary_search(&change.path).is_ok(), " (out of scope)"),
            (undone.binary_search(&change.path).is_ok(), " (undone)"),
        ];
        let marks: String = marks.into_iter().filter(|(applies, _)| *applies).map(|(_, mark)| mark).collect();
        format!("{:8} {from}{}{lines}{marks}", kind.to_string(), change.path)
    };
    section("Files", evidence.listed().into_iter().map(file).collect());
    section("Changed by someone else meanwhile", evidence.concurrent_changes.clone());
    let mut checks = Vec::new();
    for check in &evidence.checks {
        let code = check.exit_code.filter(|code| *code != 0).map(|code| format!(" (exit code {code})"));
        checks.push(format!("{:8} {}{}", check.outcome.to_string(), check.command, code.unwrap_or_default()));
        let output = check.output.iter().filter(|_| check.outcome == CheckOutcome::Failed);
        checks.extend(output.flat_map(|output| output.lines()).map(|line| format!("  | {line}")));
    }
    section("Checks", checks);
    section("Notes", evidence.notes.clone());
}

pub fn list(jobs: &[Run], with_folders: bool) {
    if jobs.is_empty() {
        remark(if with_folders {
            "No job has run yet."
        } else {
            "No job has run in this folder. --all lists every folder's."
        });
    }
    for run in jobs {
        let started = jiff::Timestamp::from_millisecond(run.created_at)
            .unwrap_or_default()
            .to_zoned_datetime(jiff::tz::TimeZone::system());
        let place = match (run.details.patch(), run.details.job()) {
            (Some(state), _) => format!("patch {state}"),
            (None, job) => job.map(|job| job.placement).unwrap_or_default().to_string(),
        };
        let folder = run.details.cwd().filter(|_| with_folders).map(|folder| format!("{folder}  ")).unwrap_or_default();
        let (status, title) =
            (JobStatus::of(run).to_string(), text::excerpt(run.title.as_deref().unwrap_or_default(), 60));
        say(plain(&format!(
            "{}  {}  {status:15}  {place:15}  {folder}{title}",
            short_id(run),
            started.strftime("%Y-%m-%d %H:%M")
        )));
    }
}

pub fn applied(applied: &Applied) {
    section(
        "Nothing was applied, because of these conflicts",
        applied.conflicts.iter().map(|(path, why)| format!("{path}: {why}")).collect(),
    );
    section("Applied", applied.files.clone());
    section("Notes", applied.notes.clone());
    match applied.refusal() {
        Some(refusal) => say(refusal.code.advice()),
        None if applied.files.is_empty() => say("The project already had all of it."),
        None => {}
    }
}

pub fn undone(undone: &Undone) {
    for (path, fate) in &undone.files {
        say(plain(&format!("{path}: {fate}")));
    }
    if undone.files.is_empty() {
        say("It changed no files.");
    } else if undone.saved_in.exists() {
        say(format_args!("What was overwritten is saved in {}", undone.saved_in.display()));
    }
}

pub fn json(relay: &Relay, reply: Reply) {
    let mut value = reply.into_value();
    relay.redactor.clean_json(&mut value);
    say(format_args!("{value:#}"));
}

/// The advice for these codes is meant for a host's model, and the message already has the way out.
pub fn explained(failure: &Failure) -> String {
    match failure.code {
        Code::InvalidArgs | Code::Conflict | Code::UnknownJob | Code::NotFound | Code::MissingCursorApiKey => {
            failure.cause().to_owned()
        }
        code => format!("{} {}", failure.cause(), code.advice()),
    }
}

pub fn remark(text: &str) {
    writeln!(std::io::stderr(), "{text}").ok();
}

pub fn plain(line: &str) -> String {
    line.replace(|c: char| c.is_control() && c != '\t', "?")
}

fn section(title: &str, lines: Vec<String>) {
    if !lines.is_empty() {
        say(format_args!("{title}:\n{}\n", text::join(lines.iter().map(|line| format!("  {}", plain(line))), "\n")));
    }
}

fn short_id(run: &Run) -> &str {
    text::tail(&run.id, 8)
}

fn duration(run: &Run) -> String {
    let seconds = run.elapsed() / 1000;
    format!("{}:{:02}", seconds / 60, seconds % 60)
}
