//! Answering a conversation: a history goes in, and the events of the next reply come out.

mod answer;
mod arguments;
mod context;
mod fingerprint;
mod format;
mod item;
mod parked;
mod prepare;
mod prompt;
mod request;
mod tools;
mod turn;
mod upstream;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;

pub use format::Format;
pub use item::{Item, Output, Role};
pub use request::Request;
pub use tools::{Tool, ToolInput};

use crate::event::Event;
use crate::failure::{Code, Result};
use crate::runs::Runs;
use crate::store::{Part, Run};
use parked::Parking;
use turn::Turn;

pub struct Conversations {
    runs: Arc<Runs>,
    parking: Parking<upstream::Session>,
}

/// A reply on its way. Dropping `events` cancels the run.
pub struct Reply {
    /// The run as it was when it began.
    pub run: Run,
    /// Text, reasoning and tool calls; then the context's size, if any is known; then the end.
    pub events: mpsc::Receiver<Event>,
}

/// A run that its client asked us to store.
pub struct Stored {
    pub run: Run,
    /// What the door passed as [`Request::description`].
    pub description: Vec<Arc<Value>>,
    pub output: Vec<Item>,
}

impl Conversations {
    pub fn start(runs: Arc<Runs>) -> Arc<Self> {
        let conversations = Arc::new(Self { runs, parking: Parking::default() });
        let this = conversations.clone();
        conversations.runs.spawn(async move {
            tokio::select! {
                () = this.parking.expire_forever() => {}
                () = this.runs.closing() => this.parking.close(),
            }
        });
        conversations
    }

    /// An error here means that no run was begun.
    pub async fn reply(self: &Arc<Self>, request: Request) -> Result<Reply> {
        let (turn, reply) = Turn::begin(self.clone(), self.prepare(request).await?)?;
        self.runs.spawn(turn.run());
        Ok(reply)
    }

    pub async fn stored(&self, id: &str) -> Result<Stored> {
        let store = &self.runs.store;
        let run = self.stored_run(id).await?;
        Ok(Stored {
            run,
            description: store.part(id, Part::Request).await?,
            output: store.part(id, Part::Output).await?,
        })
    }

    pub async fn stored_run(&self, id: &str) -> Result<Run> {
        let run = self.runs.store.run(id).await?.map(|found| found.run).filter(|run| run.details.stored);
        run.ok_or_else(|| {
            Code::NotFound
                .because(format!("No stored response has the id `{id}`. One made with `store: false` is not kept."))
        })
    }
}
