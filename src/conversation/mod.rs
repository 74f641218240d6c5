//! Answering a conversation: a history goes in, and the events of the next reply come out.

mod answer;
mod arguments;
mod context;
mod explain;
mod fingerprint;
mod format;
mod kept_agent;
mod parked;
mod prepare;
mod prompt;
mod request;
mod responder;
mod tools;

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::mpsc;

pub use explain::explain;
pub use format::Format;
pub use request::{FieldNames, Request};
pub use tools::{Tool, ToolInput};

use crate::cursor::Cursor;
use crate::runs::Runs;
use crate::store::{Part, ResponseDetails, Run, Store};
use crate::types::event::Event;
use crate::types::failure::Result;
use crate::types::item::Item;
use crate::util::redact::Redactor;
use kept_agent::KeptAgent;
use parked::AgentPool;
use responder::Responder;

pub struct Conversations {
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    redactor: Redactor,
    pool: AgentPool<KeptAgent>,
}

/// A reply on its way. Dropping `events` cancels the run.
pub struct Reply {
    /// The run as it was when it began.
    pub run: Run<ResponseDetails>,
    /// First come text, reasoning and tool calls; then the context's size, if that is known; then the end.
    pub events: mpsc::Receiver<Event>,
}

/// A run that its client asked us to store.
pub struct Stored {
    pub run: Run,
    /// What the protocol passed as [`Request::description`].
    pub description: Vec<Arc<Value>>,
    pub output: Vec<Item>,
}

impl Conversations {
    pub fn start(store: Store, cursor: Arc<Cursor>, runs: Arc<Runs>, redactor: Redactor) -> Arc<Self> {
        let conversations = Arc::new(Self { store, cursor, runs, redactor, pool: AgentPool::default() });
        let this = conversations.clone();
        conversations.runs.spawn(async move {
            tokio::select! {
                () = this.pool.expire_forever() => {}
                () = this.runs.closing() => this.pool.close(),
            }
        });
        conversations
    }

    /// An error here means that no run was begun.
    pub async fn reply(self: &Arc<Self>, request: Request) -> Result<Reply> {
        Responder::spawn(self, self.prepare(request).await?)
    }

    pub async fn stored(&self, id: &str, fields: &FieldNames) -> Result<Stored> {
        Ok(Stored {
            run: self.stored_run(id, fields).await?,
            description: self.store.part(id, Part::Request).await?,
            output: self.store.part(id, Part::Output).await?,
        })
    }

    pub async fn stored_run(&self, id: &str, fields: &FieldNames) -> Result<Run> {
        let run = self.store.run(id).await?.map(|found| found.run);
        run.filter(|run| run.details.response().is_some_and(|details| details.stored))
            .ok_or_else(|| fields.not_stored(id))
    }
}
