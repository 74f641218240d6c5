//! Jobs from a terminal or a script: `run`, `review`, `job` and `undo`.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};

use super::job_output::{self as output, ProgressLine};
use super::say;
use crate::config::Settings;
use crate::jobs::{FollowUp, JobStatus, Started, Task};
use crate::mcp::job_replies::{self, Paging};
use crate::relay::Relay;
use crate::store::Kind;
use crate::supervisor;
use crate::types::failure::Failure;
use crate::types::placement::Placement;
use crate::util::{files, text};
use crate::workspace::undo::{self, Selection};

const PROGRESS_EVERY: Duration = Duration::from_millis(250);

#[derive(Subcommand)]
pub enum Command {
    /// Have Cursor do a task in this folder
    Run(Run),
    /// Have Cursor review the uncommitted change, or the change since --base
    Review(Review),
    /// List, read, continue, cancel or apply jobs
    #[command(subcommand)]
    Job(Job),
    /// Revert the changes of a job, or of a session's turn
    Undo(Undo),
}

#[derive(Args)]
pub struct Run {
    /// What to achieve. `-` reads it from standard input
    objective: String,
    /// A path, folder or glob that it may change [default: the whole folder]
    #[arg(long, value_name = "PATH")]
    allow: Vec<String>,
    /// A command that must exit with 0
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// A subagent, as `cursor-relay agents` lists them
    #[arg(long, value_name = "NAME")]
    agent: Option<String>,
    /// No edits and no shell
    #[arg(long)]
    readonly: bool,
    /// Where it works: in this folder, in a private copy, or on the pushed branch in Cursor's cloud
    #[arg(long, default_value = "in_place")]
    placement: Placement,
    /// With --placement cloud: open a pull request
    #[arg(long)]
    pull_request: bool,
    /// Such as grok-4.6[effort=high]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub struct Review {
    /// What to look at most closely
    focus: Option<String>,
    /// Review all that has changed since this branch or commit
    #[arg(long, value_name = "REF", default_value = "HEAD", allow_hyphen_values = true)]
    base: String,
    /// Such as grok-4.6[effort=high]
    #[arg(long)]
    model: Option<String>,
    #[command(flatten)]
    manner: Manner,
}

#[derive(Args)]
pub struct Manner {
    /// Stop the job after this long [default: 120, and none in the cloud]
    #[arg(long, value_name = "MINUTES")]
    timeout_minutes: Option<f64>,
    /// Print the job's id, and let it go on in the background
    #[arg(long)]
    detach: bool,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
pub struct Name {
    /// A job's id, a unique part of one, or `last`
    job: String,
}

#[derive(Subcommand)]
pub enum Job {
    /// List this folder's latest jobs
    List {
        /// List those of every folder
        #[arg(long)]
        all: bool,
        /// List at most this many
        #[arg(long, default_value_t = 20)]
        limit: u16,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a job's progress or result
    Show {
        #[command(flatten)]
        name: Name,
        /// Wait for its end, and exit with 0 only if it completed
        #[arg(long)]
        wait: bool,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print a job's changes as a patch for `git apply`
    Diff(Name),
    /// Go on with a job that has ended
    Followup {
        #[command(flatten)]
        name: Name,
        /// What to do next. `-` reads it from standard input
        prompt: String,
        /// A further path that it may change
        #[arg(long, value_name = "PATH")]
        allow: Vec<String>,
        #[command(flatten)]
        manner: Manner,
    },
    /// Stop a job. Nothing is reverted
    Cancel(Name),
    /// Merge a copy's changes into the project
    Apply(Name),
    /// Drop a copy's changes
    Discard(Name),
}

#[derive(Args)]
pub struct Undo {
    #[command(flatten)]
    name: Name,
    /// Revert only these files or folders
    paths: Vec<PathBuf>,
    /// Also revert the changes that were made while one of its commands ran, which may be your own
    #[arg(long)]
    all: bool,
}

pub async fn run(settings: Settings, command: Command) -> Result<ExitCode> {
    let here = files::canonical(Path::new("."))?;
    let relay = Relay::start(settings).await?;
    let terminal = Terminal { relay: &relay, here: &here };
    let has_succeeded = match command {
        Command::Run(run) => terminal.run(run).await,
        Command::Review(review) => terminal.review(review).await,
        Command::Job(job) => terminal.job(job).await,
        Command::Undo(undo) => terminal.undo(undo).await,
    };
    relay.stop(Duration::ZERO).await;
    match has_succeeded {
        Ok(has_succeeded) => Ok(if has_succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
        Err(error) => {
            Err(error.downcast::<Failure>().map_or_else(|other| other, |failure| anyhow!(output::explained(&failure))))
        }
    }
}

/// Each command returns whether it succeeded.
struct Terminal<'a> {
    relay: &'a Relay,
    here: &'a Path,
}

impl Terminal<'_> {
    async fn run(&self, run: Run) -> Result<bool> {
        let task = Task {
            objective: text_or_input(run.objective)?,
            cwd: self.here.to_owned(),
            allowed_files: Some(run.allow).filter(|allowed| !allowed.is_empty()),
            checks: Some(run.check),
            agent: run.agent,
            model: run.model,
            readonly: Some(run.readonly),
            placement: Some(run.placement),
            pull_request: Some(run.pull_request),
            timeout_minutes: run.manner.timeout_minutes,
            ..Task::default()
        };
        self.attend(self.relay.jobs.start(task), &run.manner).await
    }

    async fn review(&self, review: Review) -> Result<bool> {
        let focus = review.focus.map(|focus| format!(" Look most closely at this: {focus}")).unwrap_or_default();
        let task = Task {
            objective: format!("Review the attached change.{focus}"),
            cwd: files::top_of(self.here),
            agent: Some("review".to_owned()),
            model: review.model,
            readonly: Some(true),
            diff_against: Some(review.base),
            timeout_minutes: review.manner.timeout_minutes,
            ..Task::default()
        };
        self.attend(self.relay.jobs.start(task), &review.manner).await
    }

    async fn job(&self, command: Job) -> Result<bool> {
        let jobs = &self.relay.jobs;
        match command {
            Job::List { all, limit, json } => {
                let listed = jobs.list((!all).then_some(self.here), limit).await?;
                if json { output::json(self.relay, job_replies::listing(&listed)) } else { output::list(&listed, all) }
            }
            Job::Show { name, wait, json } => {
                let id = self.find(&name).await?;
                if wait {
                    self.wait(&id).await;
                }
                return Ok(self.show(&id, json).await? == JobStatus::Completed || !wait);
            }
            Job::Diff(name) => {
                let patch = jobs.patch(&self.find(&name).await?).await?;
                std::io::stdout().write_all(patch.text.as_bytes()).ok();
                anyhow::ensure!(
                    patch.left_out.is_empty(),
                    "left out, as their content was not kept: {}",
                    output::plain(&text::some_of(patch.left_out))
                );
            }
            Job::Followup { name, prompt, allow, manner } => {
                let job_id = self.find(&name).await?;
                let in_here = |path: &String| self.here.join(path).to_string_lossy().into_owned();
                let allowed_files = Some(allow.iter().map(in_here).collect());
                let follow_up = FollowUp {
                    job_id,
                    prompt: text_or_input(prompt)?,
                    allowed_files,
                    timeout_minutes: manner.timeout_minutes,
                };
                return self.attend(jobs.follow_up(follow_up), &manner).await;
            }
            Job::Cancel(name) => {
                let id = self.find(&name).await?;
                self.relay.delegated.cancel(&id, Kind::Job).await?;
                return Ok(self.show(&id, false).await? != JobStatus::Running);
            }
            Job::Apply(name) => {
                let applied = jobs.apply(&self.find(&name).await?).await?;
                output::applied(&applied);
                return Ok(applied.conflicts.is_empty());
            }
            Job::Discard(name) => {
                jobs.discard(&self.find(&name).await?).await?;
                say("Discarded.");
            }
        }
        Ok(true)
    }

    async fn undo(&self, Undo { name, paths, all }: Undo) -> Result<bool> {
        let selection = Selection { paths, here: Some(self.here.to_owned()), includes_unattributed: all };
        let undone =
            undo::undo(&self.relay.store, &self.relay.settings.home, &self.find(&name).await?, selection).await?;
        output::undone(&undone);
        Ok(undone.is_complete())
    }

    async fn find(&self, name: &Name) -> Result<String> {
        Ok(self.relay.jobs.find(&name.job, self.here).await?)
    }

    /// Starts a job and stays with it. Ctrl-C cancels it, and a second one stops waiting for that.
    async fn attend(&self, start: impl Future<Output = Result<Started, Failure>>, manner: &Manner) -> Result<bool> {
        let mut started = match start.await {
            Err(failure) if manner.json => {
                output::json(self.relay, job_replies::refusal(&failure));
                return Ok(false);
            }
            started => started?,
        };
        let id = started.job_id.clone();
        if manner.detach {
            started.let_go().await;
            if manner.json {
                self.show(&id, true).await.map(drop)?
            } else {
                say(&id)
            }
            return Ok(true);
        }
        // A shutdown or a closed terminal only ends this process, which a cloud job outlives.
        tokio::select! {
            () = self.wait(&id) => {}
            _ = tokio::signal::ctrl_c() => {
                output::remark("Cancelling…");
                tokio::select! {
                    cancelled = self.relay.delegated.cancel(&id, Kind::Job) => cancelled.map(drop)?,
                    () = supervisor::stop_signal(false)? => {}
                }
            }
        }
        Ok(self.show(&id, manner.json).await? == JobStatus::Completed)
    }

    async fn wait(&self, id: &str) {
        let delegated = &self.relay.delegated;
        let show_progress = async {
            let line = ProgressLine::new();
            while let Ok(found) = self.relay.store.existing_run(id).await {
                line.show(&found.run);
                tokio::time::sleep(PROGRESS_EVERY).await;
            }
        };
        tokio::select! {
            () = delegated.wait(id, Duration::MAX) => {}
            () = show_progress => {}
        }
    }

    async fn show(&self, id: &str, as_json: bool) -> Result<JobStatus> {
        let record = self.relay.delegated.record(id, Kind::Job).await?;
        if as_json {
            output::json(self.relay, job_replies::result(self.relay, id, Paging::WHOLE_SUMMARY).await?);
        } else {
            output::result(&record, &undo::undone_paths(&self.relay.store, id).await?);
        }
        Ok(JobStatus::of(&record.run))
    }
}

fn text_or_input(text: String) -> Result<String> {
    // More than this is refused anyway.
    const MAX_INPUT_BYTES: u64 = 1024 * 1024;
    Ok(if text == "-" {
        std::io::read_to_string(std::io::Read::take(std::io::stdin(), MAX_INPUT_BYTES))?
    } else {
        text
    })
}
