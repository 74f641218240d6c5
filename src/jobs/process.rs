//! A job's own process, and the little that passes between it and the process that starts it.
//!
//! The starter records the job, runs `cursor-relay run-job JOB OWNER`, and writes its settings as one line of JSON.
//! The job's process takes the run over and answers with an empty line. If its input then closes before another line
//! has come, the call that waited for it is gone, and it cancels itself. The starter may be an older release, so none
//! of this may change.

use std::time::Duration;

use anyhow::{Context, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Stdin};
use tokio::process::ChildStdin;

use super::Jobs;
use super::cloud::CloudJob;
use super::job::Job;
use super::plan::Plan;
use crate::config::Settings;
use crate::runs::{self, LiveRun};
use crate::store::{JobDetails, Part};
use crate::supervisor;
use crate::types::backend::Backend;
use crate::types::failure::{Code, Result};
use crate::util::{awake, text};

/// The hidden subcommand that runs a job.
pub const COMMAND: &str = "run-job";
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Dropping this cancels the job, unless it has been let go or is in the cloud.
pub struct Started {
    pub job_id: String,
    /// Its subagent asks not to be waited for.
    pub is_background: bool,
    input: ChildStdin,
}

impl Started {
    /// From now on the job goes on, whatever becomes of this process.
    pub async fn let_go(&mut self) {
        // This fails if the job has ended already.
        self.input.write_all(b"\n").await.ok();
        self.input.flush().await.ok();
    }
}

/// The job's end of the link to its starter.
pub struct Starter(BufReader<Stdin>);

impl Starter {
    pub async fn connect() -> anyhow::Result<(Self, Settings)> {
        supervisor::leave_session()?;
        let (mut input, mut line) = (BufReader::new(tokio::io::stdin()), String::new());
        input.read_line(&mut line).await?;
        Ok((Self(input), Settings::import(serde_json::from_str(&line)?)?))
    }

    /// Never returns if the job is let go.
    async fn gone(mut self) {
        if self.0.read_u8().await.is_ok() {
            std::future::pending().await
        }
    }
}

impl Jobs {
    /// Returns once the job's own process has taken the run over.
    pub(super) async fn hand_over(&self, mut live: LiveRun<JobDetails>, is_background: bool) -> Result<Started> {
        let job_id = live.run.id.clone();
        match self.spawn(&job_id, self.runs.owner_id()).await {
            Ok(input) => Ok(Started { job_id, is_background, input }),
            Err(error) => {
                let failure = Code::BrokenSetup.because(format!("The job's process did not start: {error:#}."));
                live.finish(failure.clone().into(), "").await;
                Err(failure)
            }
        }
    }

    /// Gives each cloud job whose process has died a new one.
    pub async fn resume_cloud_jobs(&self) -> Result<()> {
        for orphan in self.runs.orphans().await?.iter().filter(|run| run.backend == Backend::Cloud) {
            // This fails if another process was first.
            if self.cursor.cloud().is_ok()
                && let Err(error) = self.spawn(&orphan.id, &orphan.owner).await
            {
                tracing::info!("{} was not picked up here: {error:#}", orphan.id);
            }
        }
        Ok(())
    }

    async fn spawn(&self, job_id: &str, owner: &str) -> anyhow::Result<ChildStdin> {
        let arguments = [COMMAND, job_id, owner];
        let mut child = supervisor::spawn_independent(&arguments, &supervisor::hidden_variables(&self.settings))?;
        let (mut input, mut output) =
            child.stdin.take().zip(child.stdout.take()).context("it has no standard streams")?;
        // If it has exited, its last words say more than this error would.
        input.write_all(format!("{}\n", serde_json::to_string(&self.settings.export())?).as_bytes()).await.ok();
        input.flush().await.ok();
        if let Some(Ok(b'\n')) = awake::timeout(START_TIMEOUT, output.read_u8()).await {
            return Ok(input);
        }
        child.start_kill().ok();
        let last_words = child.wait_with_output().await?.stderr;
        bail!("it said `{}`", text::excerpt(&String::from_utf8_lossy(&last_words), 600))
    }

    /// Takes a job over from `owner`, and runs it to its end in this process.
    pub async fn run_here(&self, job_id: &str, owner: &str, starter: Starter) -> anyhow::Result<()> {
        let stop_signal = supervisor::stop_signal(true)?;
        let plan: Plan = self.store.part(job_id, Part::Plan).await?.pop().context("the job has no plan")?;
        let live = self.runs.take_over(job_id, owner, |details| details.job().cloned()).await?;
        let live = live.context("the job has ended already")?;
        if let Some(remote) = plan.remote.clone() {
            let job = CloudJob::new(self, plan, remote, &live).await?;
            acknowledge().await;
            // At a shutdown the run goes on at Cursor, and the next process picks it up.
            tokio::select! {
                () = job.run(live) => {}
                () = stop_signal => {}
            }
            return Ok(());
        }
        let job = Job::new(self, plan, &live).context("cannot prepare its temporary folder")?;
        acknowledge().await;

        let stop = live.stop.clone();
        self.runs.spawn_until_closed(async move {
            stop.request(tokio::select! {
                () = starter.gone() => Code::Cancelled.because("The call that was waiting for it is gone."),
                () = stop_signal => runs::shutting_down(),
            });
        });
        job.run(live).await;
        Ok(())
    }
}

async fn acknowledge() {
    let mut output = tokio::io::stdout();
    output.write_all(b"\n").await.and(output.flush().await).ok();
}
