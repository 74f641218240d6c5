//! An agent with all that it carries from one request to the next.

use super::context::ContextEstimate;
use super::prompt::Delimiter;
use crate::cursor::Agent;
use crate::runs::UpstreamRun;
use crate::types::event::ToolCall;

pub struct KeptAgent {
    pub agent: Agent,
    /// The agent was told to trust this delimiter.
    pub delimiter: Delimiter,
    pub context: ContextEstimate,
    /// This run is waiting for tool outputs.
    pub held: Option<UpstreamRun>,
    /// These calls were kept back from a client that takes one at a time.
    pub undelivered_calls: Vec<ToolCall>,
}
