//! An agent on any of the backends that a request or a job can run on.

use std::sync::Arc;

use super::local;
use crate::model::Model;
use crate::supervisor::Tag;

#[derive(Clone)]
pub enum Agent {
    /// It is created by its one run, and deleted after that.
    Cloud {
        id: String,
        model: Model,
    },
    Local(Arc<local::Agent>),
    Fake {
        id: String,
    },
}

impl Agent {
    pub fn id(&self) -> &str {
        match self {
            Self::Cloud { id, .. } | Self::Fake { id } => id,
            Self::Local(agent) => agent.id(),
        }
    }

    /// Whether its process has died, and its memory with it.
    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Local(agent) if agent.is_lost())
    }

    /// Lets go of the agent, so that any process can resume it.
    pub async fn close(&self) {
        if let Self::Local(agent) = self {
            agent.close().await;
        }
    }

    /// Returns the tag of the processes that its commands start on this machine.
    pub fn process_tag(&self) -> Option<&Tag> {
        if let Self::Local(agent) = self { Some(agent.process_tag()) } else { None }
    }
}
