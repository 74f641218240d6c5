//! A run at Cursor, which is what Cursor bills: starting it on any backend, and stopping it.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::Serialize;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use uuid::Uuid;

use super::live::LiveRun;
use super::meter::Meter;
use super::slots::Slot;
use crate::cursor::cloud::JobRun;
use crate::cursor::local::{self, ToolOutput};
use crate::cursor::{Agent, Prompt, fake};
use crate::store::{self, Level};
use crate::types::event::{Event, Usage};
use crate::types::failure::Result;
use crate::util::awake;
use crate::util::clock::{self, Millis};

const EVENT_BUFFER: usize = 256;

/// Dropping it cancels the run. A tool loop keeps one of these across many runs of ours.
pub struct UpstreamRun {
    pub(super) id: String,
    pub(super) events: mpsc::Receiver<Event>,
    /// This is handled before anything in `events`.
    pub(super) put_back: Option<Event>,
    pub(super) local_agent: Option<Weak<local::Agent>>,
    pub(super) meter: Meter,
    pub(super) prompt_tokens: i64,
    /// All of its bill counts on the day of this moment.
    began_at: Millis,
    pub(super) has_started: bool,
    /// Cursor's figures for the whole run, once it gives them.
    pub billed: Option<Usage>,
    /// The run has made more than one model call.
    pub has_used_tools: bool,
    outputs: mpsc::Sender<Vec<ToolOutput>>,
    task: JoinHandle<()>,
}

/// The backend's end of an upstream run.
pub struct Channels {
    /// The backend stops the run when this is closed.
    pub events: mpsc::Sender<Event>,
    pub outputs: mpsc::Receiver<Vec<ToolOutput>>,
}

impl<D: Serialize> LiveRun<D> {
    /// The record is on disk before Cursor hears of the run, so that no crash can strand it.
    pub async fn send(&mut self, agent: &Agent, prompt: Prompt, slot: &Slot) -> Result<UpstreamRun> {
        let id = new_id();
        self.transaction.add_upstream_run(&id, agent.id(), &self.run);
        self.note(Level::Info, "sent", format!("{} bytes to agent {}", prompt.text.len(), agent.id()));
        let prompt_bytes = prompt.text.len();
        match agent.clone() {
            Agent::Cloud { id: agent_id, model } => {
                // Only a cloud agent needs a row to be cleaned up by. The others end with this process.
                let row = store::Agent {
                    id: agent_id,
                    backend: self.run.backend,
                    owner: self.runs.owner.id().to_owned(),
                    created_at: clock::now(),
                    upstream_run_id: id.clone(),
                };
                self.transaction.add_agent(&row);
                self.save().await?;
                let (runs, slot) = (Arc::clone(&self.runs), slot.clone());
                // This outlives the client, whose leaving only closes the channel.
                Ok(self.spawn(id, prompt_bytes, async move |channels| {
                    let Ok(cloud) = runs.cursor.cloud() else { return };
                    let state = cloud.run(&row.id, &model, prompt, channels.events).await;
                    runs.dispose_of_cloud_agent(row, state, Some(slot)).await;
                }))
            }
            Agent::Local(agent) => {
                self.save().await?;
                let local_agent = Some(Arc::downgrade(&agent));
                let (runs, is_delegated) = (Arc::clone(&self.runs), self.run.kind.is_delegated());
                let upstream = self.spawn(id.clone(), prompt_bytes, async move |channels| {
                    agent.run(prompt, channels.events, channels.outputs).await;
                    if !is_delegated {
                        runs.follow_local_usage(agent, id);
                    }
                });
                Ok(UpstreamRun { local_agent, ..upstream })
            }
            Agent::Fake { .. } => {
                self.save().await?;
                Ok(self.spawn(id, prompt_bytes, |channels| fake::run(prompt, channels.events)))
            }
        }
    }

    /// Starts or picks up a cloud job's run, which goes on when it is dropped. Its upstream run has our run's id.
    pub async fn send_lasting(&mut self, run: JobRun, is_first_try: bool) -> Result<UpstreamRun> {
        let (id, cursor) = (self.run.id.clone(), self.runs.cursor.clone());
        cursor.cloud()?;
        let prompt_bytes = run.text.len();
        if is_first_try {
            self.transaction.add_upstream_run(&id, &run.agent_id, &self.run);
            self.note(Level::Info, "sent", format!("{} bytes to agent {}", run.text.len(), run.agent_id));
        }
        self.save().await?;
        Ok(self.spawn(id, prompt_bytes, async move |channels| {
            if let Ok(cloud) = cursor.cloud() {
                cloud.run_job(run, channels.events).await;
            }
        }))
    }

    /// Starts a turn of Cursor's CLI, which never reports usage.
    pub fn send_to_cli<Task>(&mut self, prompt_bytes: usize, backend: impl FnOnce(Channels) -> Task) -> UpstreamRun
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let id = new_id();
        self.transaction.add_upstream_run(&id, &self.run.conversation, &self.run);
        self.spawn(id, prompt_bytes, backend)
    }

    /// Takes over an upstream run that is waiting for these tool outputs.
    pub async fn resume(&mut self, held: &UpstreamRun, outputs: Vec<ToolOutput>) -> Result<()> {
        // A loop that goes on past midnight would otherwise be under no budget.
        self.runs.check_budget_on_day_of(held.began_at).await?;
        held.outputs.send(outputs).await.ok();
        self.run.started_at = Some(clock::now());
        self.transaction.move_upstream_run(&held.id, &self.run.id);
        self.save().await
    }

    /// Returns the events that nobody has watched. A bill among them still counts.
    pub fn drain(&mut self, upstream: &mut UpstreamRun) -> Vec<Event> {
        let mut events = Vec::new();
        while let Ok(event) = upstream.events.try_recv() {
            if let Event::Usage(billed) = &event {
                self.transaction.bill(&upstream.id, billed);
                upstream.billed = Some(*billed);
            }
            events.push(event);
        }
        events
    }

    fn spawn<Task>(&self, id: String, prompt_bytes: usize, backend: impl FnOnce(Channels) -> Task) -> UpstreamRun
    where
        Task: Future<Output = ()> + Send + 'static,
    {
        let (event_sender, events) = mpsc::channel(EVENT_BUFFER);
        let (outputs, output_receiver) = mpsc::channel(1);
        UpstreamRun {
            id,
            events,
            put_back: None,
            local_agent: None,
            meter: Meter::default(),
            prompt_tokens: Usage::tokens_in(prompt_bytes),
            began_at: clock::now(),
            has_started: false,
            billed: None,
            has_used_tools: false,
            outputs,
            task: self.runs.tasks.spawn(backend(Channels { events: event_sender, outputs: output_receiver })),
        }
    }
}

impl UpstreamRun {
    pub fn has_ended(&self) -> bool {
        self.outputs.is_closed()
    }

    /// Makes this the next event again.
    pub fn put_back(&mut self, event: Event) {
        self.put_back = Some(event);
    }

    /// Cancels the run if it is still going. Returns whether it has stopped within `max_wait`.
    pub async fn stop(&mut self, max_wait: Duration) -> bool {
        self.events.close();
        let has_stopped = awake::timeout(max_wait, &mut self.task).await.is_some();
        self.task.abort();
        has_stopped
    }
}

fn new_id() -> String {
    Uuid::now_v7().simple().to_string()
}
