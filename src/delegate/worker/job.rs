//! One job, from its record to its evidence.

use std::path::Path;
use std::sync::Arc;

use tokio::sync::mpsc;
use uuid::Uuid;

use super::task::{AgentChoice, Plan, Power};
use super::verification::Checks;
use super::{Started, brief};
use crate::clock::{self, Millis};
use crate::cursor::local::{Agent, AgentOptions};
use crate::cursor::{Prompt, fake};
use crate::delegate::Delegation;
use crate::delegate::bounds::Bounds;
use crate::delegate::evidence::CheckOutcome;
use crate::delegate::turn::Turn;
use crate::event::{Event, Outcome, Usage};
use crate::failure::Result;
use crate::runs::{Attempt, NewRun, Ticket};
use crate::store::{Details, Kind, Level, Part, WorkerAgent};

const LONGEST_ANSWER: usize = 16 * 1024 * 1024;
/// An agent that has had no job for this long is deleted from the bridge's store.
const AGENTS_KEPT_FOR: Millis = 14 * clock::DAY;

pub struct Job {
    delegation: Arc<Delegation>,
    plan: Plan,
    turn: Turn,
    checks: Checks,
    agent_id: String,
    agent_exists: bool,
    upstream_run_id: String,
}

impl Job {
    /// Once this returns, every process can see that the job has its files and its agent.
    pub async fn record(
        delegation: &Arc<Delegation>,
        plan: Plan,
        agent_id: String,
        agent_exists: bool,
        ticket: Ticket,
    ) -> Result<Self> {
        let contract = &plan.contract;
        let details = Details {
            cwd: Some(contract.cwd.clone()),
            scope: plan.scope.as_ref().map(|scope| scope.entries()),
            ..Details::default()
        };
        let (conversation, prompt) = (Some(agent_id.clone()), Some(plan.objective.as_str()));
        let new = NewRun {
            kind: Kind::Worker,
            backend: plan.power.backend(),
            model: &contract.model,
            conversation,
            prompt,
            details,
        };
        let mut live = delegation.runs.begin(ticket, new);
        live.keep(Part::Request, &[contract]);

        let bounds = plan.scope.clone().map_or(Bounds::NoWrites, Bounds::within);
        let turn = Turn::new(delegation, live, Path::new(&contract.cwd), &plan.objective, bounds, LONGEST_ANSWER);
        let checks = Checks::new(&contract.checks, &contract.cwd);
        let mut job = Self {
            delegation: delegation.clone(),
            plan,
            turn,
            checks,
            agent_id,
            agent_exists,
            upstream_run_id: String::new(),
        };
        job.assign_agent().await?;
        Ok(job)
    }

    pub fn started(&self) -> Started {
        let is_background = self.plan.subagent.as_ref().is_some_and(|subagent| subagent.is_background);
        Started { job_id: self.turn.live.run.id.clone(), is_background }
    }

    pub async fn run(mut self) {
        let mut outcome = self.work().await.unwrap_or_else(Outcome::from);
        let (mut evidence, written_at) = self.turn.take_stock(&mut outcome).await;
        evidence.checks = self.checks.judge(&self.turn.deeds, &written_at);
        evidence.notes.append(&mut self.plan.notes);
        self.turn.live.run.details.needs_review =
            evidence.checks.iter().any(|check| check.outcome != CheckOutcome::Passed);
        self.turn.finish(outcome, &evidence).await;

        let Self { delegation, turn, .. } = self;
        drop(turn);
        delegation.retire_idle_agents().await;
    }

    async fn work(&mut self) -> Result<Outcome> {
        let _slot = self.turn.live.slot(std::future::pending()).await?;
        self.turn.take_snapshot().await?;
        // No other agent knows what a follow-up is about.
        let is_follow_up = matches!(self.plan.agent, AgentChoice::LeftBy(_));
        loop {
            let attempt = Attempt::begin(self.agent_exists);
            match self.attempt().await? {
                Outcome::Failed(failure)
                    if !is_follow_up && self.turn.live.replaces_agent_after(&attempt, &failure) => {}
                outcome => return Ok(outcome),
            }
            (self.agent_id, self.agent_exists) = (Agent::new_id(), false);
            self.turn.live.batch.release_agent(&self.turn.live.run.id);
            self.assign_agent().await?;
        }
    }

    async fn assign_agent(&mut self) -> Result<()> {
        let (live, owner) = (&mut self.turn.live, self.delegation.runs.owner.id());
        self.upstream_run_id = Uuid::now_v7().simple().to_string();
        let (workspace, profile) = (self.plan.contract.cwd.clone(), self.plan.profile());
        let agent = WorkerAgent { id: self.agent_id.clone(), workspace, profile, latest_job: live.run.id.clone() };
        live.batch.assign_agent(&agent, owner, &self.upstream_run_id).add_upstream_run(
            &self.upstream_run_id,
            &agent.id,
            &live.run,
        );
        live.note(
            Level::Info,
            "agent",
            format!("{} {}", if self.agent_exists { "continuing" } else { "starting" }, agent.id),
        );
        live.save().await
    }

    async fn attempt(&mut self) -> Result<Outcome> {
        let text = brief::write(&self.plan, &self.checks, self.agent_exists);
        let input_tokens = Usage::tokens_in(text.len());
        let (sender, events) = mpsc::channel(256);
        let outcome = if self.plan.power == Power::Fake {
            self.turn.follow(fake::run(self.plan.objective.clone(), sender), events).await
        } else {
            self.run_agent(Prompt { text, images: Vec::new() }, sender, events).await?
        };

        let estimate = self.turn.live.has_produced.then(|| Usage::estimate(input_tokens, self.turn.answer_bytes()));
        if let Some(usage) = self.turn.usage.take().or(estimate) {
            self.turn.live.batch.bill(&self.upstream_run_id, &usage);
        }
        Ok(outcome)
    }

    async fn run_agent(
        &mut self,
        prompt: Prompt,
        sender: mpsc::Sender<Event>,
        events: mpsc::Receiver<Event>,
    ) -> Result<Outcome> {
        let options = AgentOptions {
            model: self.plan.contract.model.clone(),
            rights: self.plan.power.rights(&self.plan.contract.cwd),
        };
        let mut agent = self
            .delegation
            .runs
            .cursor
            .local()?
            .lasting_agent(self.agent_id.clone(), self.agent_exists, options)
            .await?;
        let mut has_stopped = false;
        let run = async {
            agent.run(prompt, sender, mpsc::channel(1).1).await;
            has_stopped = true;
        };
        let outcome = self.turn.follow(run, events).await;
        if has_stopped {
            agent.close().await;
        }

        // Only the end of the bridge stops a run that will not be cancelled, or a command in the background.
        let may_have_left_commands = outcome != Outcome::Completed && self.turn.has_used_shell;
        if !has_stopped || agent.is_lost() || may_have_left_commands && self.delegation.active.lock().len() == 1 {
            agent.end_bridge().await;
        } else if may_have_left_commands {
            self.plan.notes.push("A command that it had moved to the background may still be running.".to_owned());
        }
        Ok(outcome)
    }
}

impl Delegation {
    async fn retire_idle_agents(&self) {
        let Ok(local) = self.runs.cursor.local() else { return };
        for agent in self.runs.store.retire_agents(clock::now() - AGENTS_KEPT_FOR).await.unwrap_or_default() {
            local.delete_lasting_agent(&agent.id, Path::new(&agent.workspace)).await;
        }
    }
}
