//! Bringing a session's CLI up, with its mode and its model.

use std::time::Duration;

use tokio::time::timeout;

use super::Sessions;
use super::session::{Held, Session, StartFailure};
use crate::cursor::acp::{self, Connection, Mode};
use crate::delegated::project;
use crate::model::ModelRequest;
use crate::subagents;
use crate::types::failure::{Code, Failure, Result};

/// A cold start takes about 10 s, and some hosts give up on a call after 60.
const START_TIMEOUT: Duration = Duration::from_secs(45);
const SLOW_START: &str =
    "Cursor's CLI did not start within 45 s. Check the network, and that `cursor-agent` runs in a terminal.";
const CALL_TIMEOUT: Duration = Duration::from_secs(20);

impl Sessions {
    /// Replaces the session's process, if it has one, and goes on with the same history.
    pub(super) async fn connect(
        &self,
        session: &Session,
        held: &mut Held,
        mode: Mode,
    ) -> Result<(), (StartFailure, Failure)> {
        if let Some(earlier) = held.take() {
            earlier.stop().await;
        }
        project::refuse_own_hooks(&self.settings, &session.cwd).map_err(|failure| (StartFailure::Spawn, failure))?;
        let state = session.state();
        let options = acp::SpawnOptions {
            settings: &self.settings,
            scratch: &self.scratch,
            cwd: &session.cwd,
            may_write: mode.may_write(),
            plugin_dirs: &session.plugin_dirs,
            resume: state.cursor_session_id.as_deref().filter(|_| state.has_history),
        };
        let connection = held.insert(Connection::spawn(&options).map_err(|failure| (StartFailure::Spawn, failure))?);
        let open = async {
            connection.open(&options).await?;
            session.update(|state| state.cursor_session_id = Some(connection.session_id.clone()));
            connection.set_mode(mode).await?;
            self.choose_model(session, connection, state.requested.clone()).await
        };
        match session.closing.run_until_cancelled(timeout(START_TIMEOUT, open)).await {
            Some(Ok(opened)) => opened.map_err(|failure| (StartFailure::Init, failure)),
            Some(Err(_)) => Err((StartFailure::InitTimeout, Code::TimedOut.because(SLOW_START))),
            None => Err((StartFailure::Init, Code::Cancelled.because("The session was closed while it was starting."))),
        }
    }

    /// Sets every parameter, since the CLI would otherwise keep what it was last told.
    pub(super) async fn choose_model(
        &self,
        session: &Session,
        connection: &mut Connection,
        requested: ModelRequest,
    ) -> Result<()> {
        // A choice that fails halfway leaves the CLI on an unknown model.
        session.update(|state| state.model = None);
        let default = self.store.preferences().await?.delegate_model;
        let (resolved, note) =
            subagents::model_request(session.subagent.as_ref(), requested.clone(), &connection.catalogue())?;
        let model = connection.choose_model(&resolved, &default).await?;
        session.update(|state| {
            (state.model, state.requested, state.notes) = (Some(model), requested, Vec::from_iter(note))
        });
        Ok(())
    }
}

pub async fn promptly<T>(call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(CALL_TIMEOUT, call).await.map_err(|_| Code::TimedOut.because("Cursor's CLI did not answer within 20 s."))?
}
