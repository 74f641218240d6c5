//! Starting the run that Cursor bills, on whichever backend serves the request.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::mpsc;
use uuid::Uuid;

use super::context::Gauge;
use super::prompt::Mark;
use crate::backend::Backend;
use crate::clock;
use crate::cursor::cloud::Cloud;
use crate::cursor::local::{self, ToolOutput};
use crate::cursor::{Prompt, fake};
use crate::event::{Event, Outcome, ToolCall, Usage};
use crate::failure::{Code, Result};
use crate::model::Model;
use crate::runs::{LiveRun, Runs, Slot};
use crate::store::{self, Level};

const EVENT_BUFFER: usize = 256;

/// What outlasts a turn when its agent is parked.
pub struct Session {
    /// Only the `local` backend has agents worth keeping.
    pub agent: Option<Arc<local::Agent>>,
    /// The mark that the agent was told to trust.
    pub mark: Mark,
    pub gauge: Gauge,
    /// A run that is waiting for tool outputs.
    pub held: Option<Upstream>,
}

/// A run at Cursor. Dropping it cancels the run.
pub struct Upstream {
    pub id: String,
    pub events: mpsc::Receiver<Event>,
    pub outputs: mpsc::Sender<Vec<ToolOutput>>,
    /// Calls kept back from a client that takes one at a time.
    pub undelivered: VecDeque<ToolCall>,
    /// Cursor's figures for the whole run, once it gives them.
    pub billed: Option<Usage>,
    /// The contexts of the turns so far, added up. It stands in until then.
    pub estimate: Usage,
    /// It has made more than one model call.
    pub has_used_tools: bool,
    pub has_started: bool,
}

impl Upstream {
    /// For a run that ended while it was held. Its bill still counts, and a forbidden tool must not go unreported.
    pub fn read_last_words(&mut self, live: &mut LiveRun) -> Result<()> {
        while let Ok(event) = self.events.try_recv() {
            match event {
                Event::Usage(billed) => drop(live.batch.bill(&self.id, &billed)),
                Event::Ended(Outcome::Failed(failure)) if failure.code == Code::ToolRestrictionIgnored => {
                    return Err(failure);
                }
                _ => {}
            }
        }
        Ok(())
    }
}

pub struct Launch<'a> {
    pub runs: &'a Arc<Runs>,
    pub live: &'a mut LiveRun,
    pub model: &'a Model,
    pub slot: &'a Slot,
}

impl Launch<'_> {
    /// The record is on disk before Cursor hears of the run, so that no crash can strand it.
    pub async fn start(self, agent: Option<Arc<local::Agent>>, prompt: Prompt) -> Result<Upstream> {
        let Self { runs, live, model, slot } = self;
        let id = Uuid::now_v7().simple().to_string();
        let backend = live.run.backend;
        let agent_id = match (&agent, backend) {
            (Some(agent), _) => agent.id().to_owned(),
            (None, Backend::Cloud) => Cloud::new_agent_id(),
            (None, _) => backend.to_string(),
        };
        let owner = runs.owner.id().to_owned();
        let record =
            store::Agent { id: agent_id, backend, owner, created_at: clock::now(), upstream_run_id: id.clone() };
        live.batch.add_upstream_run(&id, &record.id, &live.run);
        // A local agent needs no row: it ends with our bridge, and its files with our scratch folder.
        if backend == Backend::Cloud {
            live.batch.add_agent(&record);
        }
        live.run.details.sent_bytes = prompt.text.len();
        live.note(Level::Info, "sent", format!("{} bytes to agent {}", prompt.text.len(), record.id));
        live.save().await?;

        let (sender, events) = mpsc::channel(EVENT_BUFFER);
        let (outputs, output_receiver) = mpsc::channel(1);
        match (agent, backend) {
            (Some(agent), _) => runs.spawn(async move { agent.run(prompt, sender, output_receiver).await }),
            (None, Backend::Cloud) => {
                runs.spawn(run_in_cloud(runs.clone(), record, model.clone(), prompt, sender, slot.clone()))
            }
            (None, _) => runs.spawn(fake::run(prompt.text, sender)),
        }
        let (undelivered, estimate) = (VecDeque::new(), Usage::estimate(0, 0));
        Ok(Upstream {
            id,
            events,
            outputs,
            undelivered,
            billed: None,
            estimate,
            has_used_tools: false,
            has_started: false,
        })
    }
}

/// Outlives the client, whose leaving only closes `events`.
async fn run_in_cloud(
    runs: Arc<Runs>,
    agent: store::Agent,
    model: Model,
    prompt: Prompt,
    events: mpsc::Sender<Event>,
    slot: Slot,
) {
    let Ok(cloud) = runs.cursor.cloud() else { return };
    let remains = cloud.run(&agent.id, &model, prompt, events).await;
    runs.dispose_of_cloud_agent(agent, remains, Some(slot)).await;
}
