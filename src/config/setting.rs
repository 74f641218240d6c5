//! The names of the settings.

use std::collections::BTreeMap;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    strum::Display,
    strum::EnumString,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
#[strum(ascii_case_insensitive)]
pub enum Setting {
    #[strum(serialize = "CURSOR_API_KEY")]
    CursorKey,
    #[strum(serialize = "CURSOR_RELAY_API_KEY")]
    RelayKey,
    #[strum(serialize = "CURSOR_BACKEND")]
    Backend,
    #[strum(serialize = "RESPONSES_COMPAT")]
    Compat,
    #[strum(serialize = "CURSOR_RELAY_PORT")]
    Port,
    #[strum(serialize = "CURSOR_RELAY_HOME")]
    Home,
    #[strum(serialize = "CURSOR_RELAY_MAX_RUNS")]
    MaxRuns,
    #[strum(serialize = "CURSOR_RELAY_SANDBOX")]
    Sandbox,
    #[strum(serialize = "CURSOR_BACKEND_URL")]
    CursorUrl,
    #[strum(serialize = "CURSOR_SDK_BRIDGE_BIN")]
    BridgeProgram,
    #[strum(serialize = "CURSOR_AGENT_COMMAND")]
    AgentProgram,
    #[strum(serialize = "CURSOR_SUBAGENT_ALLOWED_ROOTS")]
    AllowedRoots,
    #[strum(serialize = "CURSOR_RELAY_TRUSTED_FOLDERS")]
    TrustedFolders,
    #[strum(serialize = "CURSOR_RELAY_PASS_ENV")]
    PassedVariables,
    #[strum(serialize = "CURSOR_RELAY_TRACE")]
    Trace,
    #[strum(serialize = "CURSOR_RELAY_TRACE_TEXT")]
    TraceText,
}

impl Setting {
    pub const KEYS: [Self; 2] = [Self::CursorKey, Self::RelayKey];

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(super) fn flag(self) -> Option<&'static str> {
        match self {
            Self::Port => Some("port"),
            Self::Backend => Some("backend"),
            Self::Compat => Some("compat"),
            Self::Home => Some("home"),
            _ => None,
        }
    }

    /// A `.env` that merely lies in the current folder may be a stranger's. It must not choose
    /// which programs run, where the key is sent, or where data is kept.
    pub(super) fn is_allowed_in_folder_file(self) -> bool {
        Self::KEYS.contains(&self) || matches!(self, Self::Backend | Self::Compat | Self::Port | Self::MaxRuns)
    }
}

pub type Values = BTreeMap<Setting, String>;
