//! Trying a bridge out, with no key and no way to reach Cursor.

use std::net::Ipv4Addr;
use std::time::Duration;

use axum::Router;
use axum::http::StatusCode;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use super::bridge::Bridge;
use super::{Agent, AgentOptions, BridgeHome, Local, Rights, no_sandbox, unavailable};
use crate::config::Settings;
use crate::cursor::Prompt;
use crate::event::{Event, Outcome};
use crate::failure::{Code, Result};
use crate::model::Model;

const SANDBOX_PATIENCE: Duration = Duration::from_secs(20);

/// The outer error says why the bridge is unusable, the inner one that its sandbox is.
pub async fn probe(settings: &Settings) -> Result<Result<()>> {
    let cannot_prepare = |error| unavailable(format_args!("cannot be tried: {error}"));
    let scratch = tempfile::tempdir().map_err(cannot_prepare)?;
    // Stands where Cursor would. It has to refuse, since the bridge waits long for a silent server.
    let dead_end = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(cannot_prepare)?;
    let address = dead_end.local_addr().map_err(cannot_prepare)?;
    let refuse = axum::serve(dead_end, Router::new().fallback(StatusCode::UNAUTHORIZED));
    let _refusing = AbortOnDropHandle::new(tokio::spawn(refuse.into_future()));
    let mut launch = Local::new(settings, "no-key".into(), scratch.path().to_owned(), BridgeHome::Private).launch;
    launch.environment = vec![
        ("CURSOR_BACKEND_URL", format!("http://{address}")),
        ("CURSOR_SDK_LOCAL_MODEL_CATALOG_JSON", r#"[{"id":"default"}]"#.to_owned()),
    ];
    let (bridge, process) = Bridge::start(&launch).await?;

    // The bridge tests its sandbox only when a run is about to start.
    let rights = Rights::Write { cwd: bridge.empty_folder.clone(), sandbox: true };
    let options = AgentOptions { model: Model { id: "default".to_owned(), params: Vec::new() }, rights };
    let agent = Agent::new(bridge.clone(), Agent::new_id(), false, options);
    let (sender, mut events) = mpsc::channel(1);
    let prompt = Prompt { text: "(sandbox probe)".to_owned(), images: Vec::new() };
    let mut first_event = None;
    if settings.sandbox {
        tokio::select! {
            () = agent.run(prompt, sender, mpsc::channel(1).1) => first_event = events.recv().await,
            event = events.recv() => first_event = event,
            () = tokio::time::sleep(SANDBOX_PATIENCE) => {}
        }
    }
    bridge.lost.cancel();
    process.stop().await;
    Ok(match first_event {
        Some(Event::Ended(Outcome::Failed(failure))) if failure.code == Code::SandboxUnavailable => Err(no_sandbox()),
        None if settings.sandbox => Err(unavailable("did not say within 20 s whether its sandbox works")),
        _ => Ok(()),
    })
}
