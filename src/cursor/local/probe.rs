//! Trying a bridge out, with no key and no way to reach Cursor.

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::bridge::Bridge;
use super::{Agent, AgentOptions, Local, Purpose, Rights, no_sandbox, unavailable};
use crate::config::Settings;
use crate::cursor::Prompt;
use crate::model::Model;
use crate::types::event::{Event, Outcome};
use crate::types::failure::{Code, Result};

const SANDBOX_TIMEOUT: Duration = Duration::from_secs(20);

/// What was learnt about a bridge that works.
#[derive(Clone)]
pub struct Probe {
    /// An error says why its sandbox cannot be used.
    pub sandbox: Result<()>,
}

/// An error says why the bridge cannot be used.
pub async fn probe(settings: &Settings) -> Result<Probe> {
    let cannot_prepare = |error| unavailable(format_args!("cannot be tried: {error}"));
    let scratch = tempfile::tempdir().map_err(cannot_prepare)?;
    // Stands where Cursor would. It has to refuse, since the bridge waits long for a silent server.
    let refusing_server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_prepare)?;
    let address = refusing_server.local_addr().map_err(cannot_prepare)?;
    let refuse = axum::serve(refusing_server, Router::new().fallback(StatusCode::UNAUTHORIZED));
    let _refusing = AbortOnDropHandle::new(tokio::spawn(refuse.into_future()));
    let options = Local::new(settings, "no-key".into(), scratch.path().to_owned()).options;
    let environment = vec![
        ("CURSOR_BACKEND_URL".into(), format!("http://{address}").into()),
        ("CURSOR_SDK_LOCAL_MODEL_CATALOG_JSON".into(), r#"[{"id":"default"}]"#.into()),
    ];
    let (bridge, process) = Bridge::start(&options, &Purpose { environment, ..Purpose::default() }).await?;

    // The bridge tests its sandbox only when a run is about to start.
    let rights = Rights::Write { cwd: bridge.empty_folder.clone(), sandbox: true };
    let options = AgentOptions { model: Model { id: "default".to_owned(), params: Vec::new() }, rights };
    let agent = Agent::new(bridge.clone(), Agent::new_id(), false, options);
    let (sender, mut events) = mpsc::channel(1);
    let prompt = Prompt::new("(sandbox probe)".to_owned(), "");
    let mut first_event = None;
    if settings.sandbox {
        tokio::select! {
            () = agent.run(prompt, sender, mpsc::channel(1).1) => first_event = events.recv().await,
            event = events.recv() => first_event = event,
            () = tokio::time::sleep(SANDBOX_TIMEOUT) => {}
        }
    }
    bridge.lost.cancel();
    process.stop().await;
    let sandbox = match first_event {
        Some(Event::Ended(Outcome::Failed(failure))) if failure.code == Code::SandboxUnavailable => Err(no_sandbox()),
        None if settings.sandbox => Err(unavailable("did not say within 20 s whether its sandbox works")),
        _ => Ok(()),
    };
    Ok(Probe { sandbox })
}
