//! Answering a conversation: a history goes in, and the events of the next reply come out.

mod answer;
mod arguments;
mod context;
mod explain;
mod fingerprint;
mod format;
mod kept_agent;
mod names;
mod outputs;
mod parked;
mod prepare;
mod prompt;
mod request;
mod responder;
mod stop;
mod stored;
mod tool_rule;
mod tools;

use std::sync::Arc;

use tokio::sync::mpsc;

pub use explain::explain;
pub use format::Format;
pub use outputs::MAX_TOOL_OUTPUT_TOKENS;
pub use request::{Caller, FieldNames, OutputLimit, Reference, Request, Storage, ToolChoice};
pub use stored::Stored;
pub use tools::{Tool, ToolInput};

use crate::cursor::Cursor;
use crate::runs::Runs;
use crate::store::{ResponseDetails, Run, Store};
use crate::types::event::Event;
use crate::types::failure::Result;
use crate::util::redact::Redactor;
use crate::util::threads;
use kept_agent::KeptAgent;
use names::ConversationNames;
use parked::AgentPool;
use responder::Responder;

pub struct Conversations {
    store: Store,
    cursor: Arc<Cursor>,
    runs: Arc<Runs>,
    redactor: Redactor,
    pool: AgentPool<KeptAgent>,
    names: ConversationNames,
}

/// A reply on its way. Dropping `events` cancels the run.
pub struct Reply {
    /// The run as it was when it began.
    pub run: Run<ResponseDetails>,
    /// First come text, reasoning and tool calls; then the context's size, if that is known; then the end.
    pub events: mpsc::Receiver<Event>,
}

impl Conversations {
    pub fn start(store: Store, cursor: Arc<Cursor>, runs: Arc<Runs>, redactor: Redactor) -> Arc<Self> {
        let conversations = Arc::new(Self {
            store,
            cursor,
            runs,
            redactor,
            pool: AgentPool::default(),
            names: ConversationNames::default(),
        });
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
        let prepared = self.prepare(request).await?;
        self.runs.check_budget().await?;
        let bytes = prepared.request.items.iter().map(|item| item.text_bytes() + item.image_bytes()).sum();
        let conversations = self.clone();
        threads::run_beside_if_large(bytes, move || Responder::spawn(&conversations, prepared)).await
    }

    /// Whether any run is waiting for a client's tool outputs.
    pub fn holds_runs(&self) -> bool {
        self.pool.holds_runs()
    }
}
