//! The ways into Cursor, and what each of them can do.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Cloud,
    Local,
    /// Cursor's command-line agent serves sessions.
    Acp,
    Fake,
}

/// The core asks these questions, so that it need not know which backend it is on.
impl Backend {
    /// Whether a model answers, at the user's expense.
    pub fn runs_a_model(self) -> bool {
        self != Self::Fake
    }

    /// Whether an agent is worth keeping for the next request of its conversation.
    pub fn keeps_agents(self) -> bool {
        self == Self::Local
    }

    pub fn calls_client_tools(self) -> bool {
        self == Self::Local
    }

    /// Whether an agent always has Cursor's own tools, so that it can only be asked not to use them.
    pub fn has_own_tools(self) -> bool {
        self == Self::Cloud
    }

    pub fn takes_image_urls(self) -> bool {
        self != Self::Local
    }
}
