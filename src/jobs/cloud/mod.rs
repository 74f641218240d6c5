//! A job in Cursor's cloud. Its process only follows the run, so a later one can go on where it stopped.

mod observations;

use std::time::Duration;

use super::plan::Plan;
use super::{Jobs, MAX_ANSWER_BYTES, brief, timed_out};
use crate::cursor::cloud::{JobRun, Repository, Start};
use crate::delegated::{Watcher, settle};
use crate::runs::{self, AgentUse, LiveRun, Slot, UpstreamRun, Work};
use crate::store::{CloudDetails, JobDetails, Level, Part};
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::util::awake::Timer;
use crate::util::clock;
use crate::workspace::bounds::Bounds;
use crate::workspace::findings::Findings;
use crate::workspace::git::Remote;
use observations::{Observations, Observer};

const UNVERIFIED: &str = "The files and checks are only what Cursor's stream showed, and it does not show what a \
    command changes. Only the fetched branch is complete, and proves that anything was pushed.";

type Live = LiveRun<JobDetails>;

pub struct CloudJob<'a> {
    jobs: &'a Jobs,
    plan: Plan,
    remote: Remote,
    watcher: Watcher,
    observer: Observer,
    has_news: bool,
    brief_bytes: usize,
    /// Cursor itself has said that the run is over, or that it never began.
    is_over: bool,
    time_limit: Option<Timer>,
}

impl<'a> CloudJob<'a> {
    pub async fn new(jobs: &'a Jobs, plan: Plan, remote: Remote, live: &Live) -> Result<Self> {
        let seen: Option<Observations> = jobs.store.part(&live.run.id, Part::Observations).await?.pop();
        let observer = Observer::new(&plan, &remote, &live.run.id, seen.unwrap_or_default());
        let watcher = Watcher::new(&jobs.delegated, &live.run.id, observer.root(), Bounds::Open, MAX_ANSWER_BYTES);
        Ok(Self {
            jobs,
            plan,
            remote,
            watcher,
            observer,
            has_news: false,
            brief_bytes: 0,
            is_over: false,
            time_limit: None,
        })
    }

    pub async fn run(mut self, mut live: Live) {
        let outcome = runs::drive(&mut live, &mut self).await;
        let mut notes = vec![UNVERIFIED.to_owned()];
        notes.append(&mut self.plan.notes);
        if let Err(failure) = self.wind_up(&mut live).await {
            notes.push(format!("Look at the agent at https://cursor.com/agents: {failure}"));
        }
        let mut evidence = self.observer.evidence();
        evidence.notes.append(&mut notes);
        settle(&mut live.run.details, &evidence);
        live.transaction.remove_part(&live.run.id, Part::Observations);
        self.watcher.finish(live, outcome, Findings { evidence, ..Findings::default() }).await;
    }

    /// This comes before the job's end is recorded, so that the next process repeats it if we die.
    async fn wind_up(&self, live: &mut Live) -> Result<()> {
        let (cloud, agent_id) = (self.jobs.cursor.cloud()?, live.run.conversation.clone());
        let Some(details) = &mut live.run.details.cloud else { return Ok(()) };
        if details.run_id.is_none() && !self.is_over {
            details.run_id = cloud.find_run_after(&agent_id, details.earlier_run_id.as_deref()).await;
        }
        let Some(run_id) = details.run_id.clone() else {
            // A follow-up that was refused has still taken its agent out of the archive.
            return if details.earlier_run_id.is_some() {
                cloud.archive(&agent_id).await.map_err(|error| error.failure())
            } else {
                Ok(())
            };
        };
        let ending = cloud.end_job(&agent_id, &run_id, !self.is_over).await;
        details.fetch_command = ending.branch.as_deref().and_then(|branch| self.remote.fetch_command(branch));
        (details.branch, details.pull_request_url) = (ending.branch, ending.pull_request_url);
        if let Some(usage) = ending.usage {
            live.transaction.bill(&live.run.id, &usage);
        }
        ending.problem.map_or(Ok(()), Err)
    }

    async fn how_to_start(&self, live: &Live) -> Result<Start> {
        let known = live.run.details.cloud.as_ref();
        Ok(match (known.and_then(|known| known.run_id.clone()), known.and_then(|known| known.earlier_run_id.clone())) {
            (Some(run_id), _) => Start::Attach { run_id },
            (None, Some(after)) => Start::AwaitFollowUp { after },
            (None, None) if self.plan.reused_agent.is_some() => {
                let latest = self.jobs.cursor.cloud()?.latest_run(&live.run.conversation).await;
                Start::FollowUp { after: latest.map_err(|error| error.failure())? }
            }
            (None, None) => Start::Create(Repository {
                url: self.remote.url.clone(),
                starting_ref: self.remote.branch.clone(),
                opens_pull_request: self.plan.contract.pull_request,
            }),
        })
    }
}

impl Work for CloudJob<'_> {
    type Details = JobDetails;

    async fn start(&mut self, live: &mut Live, _: &Slot) -> Result<UpstreamRun> {
        let spent = clock::since(live.run.admitted_at.unwrap_or_else(clock::now));
        let limit = self.plan.contract.timeout_minutes.map(|minutes| Duration::from_secs_f64(minutes * 60.0));
        self.time_limit = limit.map(|limit| Timer::new(limit.saturating_sub(spent)));

        let start = self.how_to_start(live).await?;
        let is_first_try = live.run.details.cloud.is_none();
        if is_first_try {
            let earlier_run_id = if let Start::FollowUp { after } = &start { Some(after.clone()) } else { None };
            live.run.details.cloud = Some(CloudDetails { earlier_run_id, ..CloudDetails::default() });
        } else {
            live.note(Level::Info, "resumed", "another process has picked the job up");
        }
        let text = brief::write(&self.plan, &self.observer.check_lines(), None);
        self.brief_bytes = text.len();
        let run =
            JobRun { agent_id: live.run.conversation.clone(), model: self.plan.contract.model.clone(), text, start };
        live.send_lasting(run, is_first_try).await
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        let mut verdict = Ok(());
        match &event {
            Event::Started { cursor_run_id } => {
                live.run.details.cloud.get_or_insert_default().run_id = Some(cursor_run_id.clone());
            }
            // A stream is replayed from its start to a process that picks the job up.
            Event::Activity(activity) if self.observer.has_seen(activity) => {
                return self.watcher.take(live, Event::MessageEnd);
            }
            Event::Activity(activity) => {
                self.has_news = true;
                verdict = self.observer.take(activity);
            }
            Event::Ended(Outcome::Failed(failure)) => {
                self.is_over = !matches!(failure.code, Code::CursorError | Code::CursorUnreachable)
            }
            Event::Ended(_) => self.is_over = true,
            Event::Gap => self.observer.lose_sight(),
            _ => {}
        }
        let outcome = self.watcher.take(live, event)?;
        verdict.map(|()| outcome)
    }

    fn estimate(&mut self, live: &mut Live, _: &UpstreamRun) -> Option<Usage> {
        self.watcher.estimate(live, self.brief_bytes)
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        self.watcher.stop(live, upstream, outcome).await;
    }

    fn agent_use(&self) -> AgentUse {
        AgentUse::Irreplaceable
    }

    async fn abandoned(&mut self) -> Failure {
        timed_out(self.time_limit.as_mut(), self.plan.contract.timeout_minutes.unwrap_or_default()).await
    }

    /// A stream expires after a day, so what it has shown is stored as it comes.
    async fn report_progress(&mut self, live: &mut Live) {
        self.watcher.report_progress(live);
        if std::mem::take(&mut self.has_news) {
            live.transaction.remove_part(&live.run.id, Part::Observations);
            live.keep(Part::Observations, &[&self.observer.seen]);
            live.has_news = true;
        }
    }
}
