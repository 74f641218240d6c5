//! One job on this machine, in its own process, from its plan to its evidence.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;

use super::plan::{Access, DEFAULT_TIMEOUT_MINUTES, Plan};
use super::sdk_output::SdkOutput;
use super::{Jobs, MAX_ANSWER_BYTES, assign_agent, brief, in_copy, project_rules, shell_environment, timed_out};
use crate::cursor::local::{self, AgentOptions, Purpose};
use crate::cursor::{Agent, Prompt};
use crate::delegated::{Watcher, project, settle};
use crate::runs::{self, AgentUse, LiveRun, Slot, UpstreamRun, Work};
use crate::store::{JobDetails, Level, PatchState};
use crate::supervisor;
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::types::placement::Placement;
use crate::util::awake::Timer;
use crate::util::clock::{self, Millis};
use crate::workspace::bounds::Bounds;
use crate::workspace::checks::Checks;
use crate::workspace::copy::ProjectCopy;
use crate::workspace::scope::Scope;
use crate::workspace::tracker::Tracker;

/// An agent that has had no job for this long is deleted from the bridge's store.
const AGENTS_KEPT_FOR: Millis = 14 * clock::DAY;
const CHECK_POLL: Duration = Duration::from_millis(100);

type Live = LiveRun<JobDetails>;

pub struct Job<'a> {
    jobs: &'a Jobs,
    plan: Plan,
    /// The agent works here: in the project, or in `copy`.
    root: PathBuf,
    copy: Option<Arc<ProjectCopy>>,
    watcher: Watcher,
    tracker: Option<Arc<Tracker>>,
    checks: Checks,
    rules: Option<String>,
    temporary: TempDir,
    sdk_output: Option<SdkOutput>,
    agent_id: String,
    /// This is set once the agent has been sent its brief.
    agent: Option<Agent>,
    is_agent_idle: bool,
    brief_bytes: usize,
    /// This starts when the job leaves the queue.
    time_limit: Option<Timer>,
}

impl<'a> Job<'a> {
    pub fn new(jobs: &'a Jobs, plan: Plan, live: &Live) -> io::Result<Self> {
        let temporary = shell_environment::temporary_folder()?;
        let bounds = plan.scope.clone().map_or(Bounds::NoWrites, Bounds::Within);
        Ok(Self {
            jobs,
            watcher: Watcher::new(&jobs.delegated, &live.run.id, plan.root(), bounds, MAX_ANSWER_BYTES),
            root: plan.root().to_owned(),
            copy: None,
            tracker: None,
            checks: Checks::default(),
            rules: None,
            temporary,
            sdk_output: None,
            agent_id: live.run.conversation.clone(),
            agent: None,
            is_agent_idle: false,
            brief_bytes: 0,
            time_limit: None,
            plan,
        })
    }

    pub async fn run(mut self, mut live: Live) {
        let mut outcome = runs::drive(&mut live, &mut self).await;
        if outcome == Outcome::Completed {
            outcome = self.wait_for_checks(&mut live).await.map_or_else(Outcome::from, |()| Outcome::Completed);
            self.retire_idle_agents().await;
        }
        if let Some(agent) = self.agent.as_ref().filter(|_| self.is_agent_idle) {
            agent.close().await;
        }
        // The end of the bridge is the end of every command, so nothing changes after the last look.
        self.jobs.cursor.stop().await;
        if let (Outcome::Completed, Err(untrusted)) = (&outcome, self.check_policy()) {
            outcome = Outcome::Failed(untrusted);
        }
        let mut findings = self.watcher.findings().await;
        findings.evidence.notes.append(&mut self.plan.notes);
        if let Some((copy, tracker)) = self.copy.as_ref().zip(self.tracker.take()) {
            in_copy::note_unpatched_changes(copy, &self.root, &tracker.snapshot, &mut findings.evidence);
        }
        settle(&mut live.run.details, &findings.evidence);
        // The follow-up has taken all of the earlier patch back.
        if let (Some(earlier), None, Outcome::Completed) = (&self.plan.continues, live.run.details.patch, &outcome) {
            live.transaction.change_patch(earlier, PatchState::Waiting, PatchState::Discarded);
        }
        if let Some(copy) = &self.copy {
            copy.unlock();
        }
        self.watcher.finish(live, outcome, findings).await;
        if let Some(copy) = self.copy {
            tokio::task::spawn_blocking(move || copy.measure()).await.ok();
            self.jobs.remove_surplus_copies().await;
        }
    }

    /// The bridge starts while the copy is made and the snapshot is taken.
    async fn prepare(&mut self, live: &mut Live) -> Result<()> {
        self.time_limit = Some(Timer::new(Duration::from_secs_f64(self.timeout_minutes() * 60.0)));
        if self.plan.contract.placement == Placement::Copy {
            self.move_to_copy(live).await?;
        }
        live.save().await?;
        self.sdk_output = SdkOutput::for_workspace(&self.root);
        // The bridge of an unconfined job starts in its folder, which a new copy does not have yet.
        let is_unconfined = self.plan.access == Access::Unconfined;
        if !is_unconfined {
            self.wake_bridge(None);
        }
        let (inherited, mut notes) = match &self.copy {
            Some(copy) => live.stop.unless_requested(self.jobs.fill_copy(&self.plan, copy.clone())).await?,
            None => Default::default(),
        };
        self.plan.notes.append(&mut notes);
        if is_unconfined {
            self.wake_bridge(Some(self.root.clone()));
        }

        let tracker = self.watcher.take_snapshot(&live.stop).await?;
        inherited.changes.iter().for_each(|change| tracker.inherit(change, &inherited.contents));
        if self.copy.is_some() {
            live.note(Level::Info, "copy", format!("ready in {}", self.root.display()));
        }
        let (is_sandboxed, relocation) =
            (self.plan.access == Access::Sandboxed, self.copy.as_ref().map(|copy| copy.relocation.clone()));
        let unsaved = |error| Code::StorageFailed.because(format!("Cannot save the job's checks: {error}."));
        self.checks =
            Checks::prepare(&self.plan.contract.checks, &self.root, self.temporary.path(), is_sandboxed, relocation)
                .map_err(unsaved)?;
        self.checks.save(&tracker.folder).map_err(unsaved)?;
        self.rules = project_rules::gather(self.plan.root(), self.plan.scope.as_ref(), tracker.snapshot.paths());
        self.tracker = Some(tracker);
        Ok(())
    }

    async fn move_to_copy(&mut self, live: &mut Live) -> Result<()> {
        let copy = self.jobs.claim_copy(&self.plan, &live.run.id).await?;
        self.root = copy.relocation.path(self.plan.root());
        let in_copy = |scope: &Scope| Bounds::WithinCopy(Scope::restore(&self.root, &scope.entries()));
        self.watcher.move_to(&self.root, self.plan.scope.as_ref().map_or(Bounds::NoWrites, in_copy));
        // The bridge keeps an agent with its folder, so it cannot follow to another copy.
        if !copy.is_continued && self.plan.reused_agent.is_some() {
            self.replace_agent(live);
        }
        self.copy = Some(copy);
        assign_agent(live, &self.plan, &self.agent_id, &self.root);
        Ok(())
    }

    fn replace_agent(&mut self, live: &mut Live) {
        self.agent_id = local::Agent::new_id();
        self.plan.reused_agent = None;
        live.transaction.release_agent(&live.run.id);
    }

    /// Without the sandbox, a command can start in the bridge's own `folder`.
    fn wake_bridge(&self, folder: Option<PathBuf>) {
        let hidden = supervisor::hidden_variables(&self.jobs.settings);
        let mut environment =
            self.copy.as_ref().map(|copy| shell_environment::relocated(&copy.relocation, &hidden)).unwrap_or_default();
        environment.extend(shell_environment::variables(self.plan.access, self.temporary.path()));
        environment.extend(self.sdk_output.as_ref().map(SdkOutput::variable));
        if let Ok(local) = self.jobs.cursor.local() {
            local.wake(Purpose { is_job: true, folder, environment });
        }
    }

    /// Cursor moves a long command to the background, and the agent may end its turn without waiting for it.
    async fn wait_for_checks(&mut self, live: &mut Live) -> Result<()> {
        let is_pending = |job: &Self| job.checks.are_running() && job.watcher.has_processes();
        if is_pending(self) {
            live.note(Level::Info, "checks", "waiting for a check in the background");
            live.save().await?;
        }
        while is_pending(self) {
            tokio::select! {
                why = live.stop.requested() => return Err(why),
                why = self.abandoned() => return Err(why),
                () = tokio::time::sleep(CHECK_POLL) => {}
            }
        }
        Ok(())
    }

    /// Cursor reads the folder's policy anew for each command, and outside git a job can write it.
    fn check_policy(&self) -> Result<()> {
        match self.copy {
            _ if self.plan.access != Access::Sandboxed => Ok(()),
            Some(_) => in_copy::check_policy(&self.root),
            None => project::refuse_own_sandbox_policy(&self.jobs.settings, &self.root),
        }
    }

    fn timeout_minutes(&self) -> f64 {
        self.plan.contract.timeout_minutes.unwrap_or(DEFAULT_TIMEOUT_MINUTES)
    }

    async fn retire_idle_agents(&self) {
        let Ok(local) = self.jobs.cursor.local() else { return };
        for agent in self.jobs.store.retire_agents(clock::now() - AGENTS_KEPT_FOR).await.unwrap_or_default() {
            local.delete_agent(&agent.id, Path::new(&agent.workspace)).await;
        }
    }
}

impl Work for Job<'_> {
    type Details = JobDetails;

    async fn start(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        if self.agent.take().is_some() {
            self.replace_agent(live);
            assign_agent(live, &self.plan, &self.agent_id, &self.root);
        } else {
            self.prepare(live).await?;
        }
        let options = AgentOptions { model: self.plan.contract.model.clone(), rights: self.plan.rights(&self.root) };
        let exists = self.plan.reused_agent.is_some();
        let agent = self.jobs.cursor.named_agent(live.run.backend, self.agent_id.clone(), exists, options);
        let agent = live.stop.unless_requested(agent).await?;
        live.note(
            Level::Info,
            "agent",
            format!("{} {}", if exists { "continuing" } else { "starting" }, self.agent_id),
        );
        self.check_policy()?;
        if let Some(tag) = agent.process_tag() {
            self.watcher.follow_processes(tag);
        }
        let mut brief = brief::write(&self.plan, &self.checks.lines(), self.rules.as_deref());
        if let Some(copy) = &self.copy {
            brief = copy.relocation.text(&brief);
        }
        self.brief_bytes = brief.len();
        live.send(self.agent.insert(agent), Prompt::new(brief, &self.plan.objective), slot).await
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        let is_activity = matches!(event, Event::Activity(_));
        let outcome = self.watcher.take(live, event)?;
        if is_activity {
            self.check_policy()?;
        }
        Ok(outcome)
    }

    fn estimate(&mut self, live: &mut Live, _: &UpstreamRun) -> Option<Usage> {
        self.watcher.estimate(live, self.brief_bytes)
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        self.is_agent_idle = self.watcher.stop(live, upstream, outcome).await;
    }

    fn agent_use(&self) -> AgentUse {
        if self.plan.reused_agent.is_some() { AgentUse::Reused } else { AgentUse::New }
    }

    async fn abandoned(&mut self) -> Failure {
        let minutes = self.timeout_minutes();
        timed_out(self.time_limit.as_mut(), minutes).await
    }

    async fn report_progress(&mut self, live: &mut Live) {
        self.watcher.report_progress(live);
        if let Err(untrusted) = self.check_policy() {
            live.stop.request(untrusted);
        }
    }
}
