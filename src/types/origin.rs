//! Who asked for a run.

use serde::{Deserialize, Serialize};

/// Each part is `None` where it is not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// A job and a session's turn have none.
    pub protocol: Option<ProtocolName>,
    /// The program, such as `codex` or `claude-code`.
    pub client: Option<String>,
    /// The folder that the client works in.
    pub project: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumString)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ProtocolName {
    Responses,
    Chat,
    Messages,
}

/// What a request is for, as far as its client says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Purpose {
    /// It is a step of the conversation itself.
    #[default]
    Turn,
    Subagent,
    Review,
    Compaction,
    /// The client asks it beside the conversation, for a title, a recap or a classifier's verdict.
    Side,
}
