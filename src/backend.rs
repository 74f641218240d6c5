//! The ways into Cursor.

use serde::Serialize;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, sqlx::Type, strum::Display)]
#[serde(rename_all = "lowercase")]
#[sqlx(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Backend {
    Cloud,
    Local,
    /// Cursor's command-line agent, for sessions.
    Acp,
    Fake,
}
