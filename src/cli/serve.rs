//! `cursor-relay serve`: listen, say how to begin, and stop in good order.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use crate::config::{Setting, Settings};
use crate::gateway::Gateway;
use crate::supervisor;

use super::say;
use crate::gateway::router;
use crate::relay::Relay;
use crate::types::backend::Backend;

/// How long answers in progress may take to finish once we are asked to stop.
const GRACE: Duration = Duration::from_secs(3);
const LAST_WRITES: Duration = Duration::from_secs(1);

pub async fn serve(settings: Settings) -> Result<()> {
    let stop_signal = supervisor::stop_signal(false)?;
    let listener = listen(settings.port).await?;
    let port = listener.local_addr()?.port();
    let relay = Relay::start(settings).await?;
    let gateway = Gateway::new(relay.clone(), port);
    greet(&gateway);
    relay.runs.spawn_until_closed(warm_up(relay.clone()));

    // Without `nodelay`, each stream on a kept-alive connection stalls for 40 ms.
    let listener = listener.tap_io(|socket| {
        socket.set_nodelay(true).ok();
    });
    let stopping = CancellationToken::new();
    let server = axum::serve(listener, router(gateway)).with_graceful_shutdown(stopping.clone().cancelled_owned());
    let server = tokio::spawn(server.into_future());

    stop_signal.await;
    tracing::info!("stopping; press Ctrl-C again to leave the clean-up to the next start");
    stopping.cancel();
    tokio::select! {
        () = supervisor::stop_signal(false)? => {}
        () = relay.stop(GRACE) => {
            tokio::time::timeout(LAST_WRITES, server).await.ok();
        }
    }
    Ok(())
}

async fn listen(port: u16) -> Result<TcpListener> {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        let cause = match error.kind() {
            ErrorKind::AddrInUse => "it is already in use. Is cursor-relay running? Stop that, or choose".to_owned(),
            _ => format!("{error}. Choose"),
        };
        anyhow!("cannot listen on port {port}: {cause} another port with --port or {}.", Setting::Port)
    })
}

fn greet(Gateway { relay, sign_in, port }: &Gateway) {
    let settings = &relay.settings;
    let address = format!("http://127.0.0.1:{port}");
    say(format_args!(
        "cursor-relay {version} is listening on {address}

  Dashboard  {address}/sign-in?token={token}  (works once)
  API        {address}/v1, with the key from `cursor-relay key`
  Codex      `cursor-relay install codex`, then `codex -p cursor`
  Home       {home}
",
        version = env!("CARGO_PKG_VERSION"),
        token = sign_in.issue_one_time_token(),
        home = settings.home.path().display(),
    ));
    if settings.lost_on_client_children().is_ok_and(|lost| lost.contains(&Setting::RelayKey)) {
        let origin = settings.layers.origin(Setting::RelayKey);
        say(format_args!(
            "The relay key comes from {origin}. `cursor-relay key` may print another until `install` saves it.\n"
        ));
    }
}

async fn warm_up(relay: Arc<Relay>) {
    tokio::join!(report_backend(&relay), relay.cursor.keep_fresh());
}

async fn report_backend(relay: &Relay) {
    match relay.cursor.backend().await {
        Ok(Backend::Fake) => tracing::warn!("backend: fake. Every answer is an echo; nothing reaches Cursor"),
        Ok(backend @ (Backend::Local | Backend::Acp)) => {
            tracing::info!("backend: {backend}, through Cursor's SDK Bridge")
        }
        Ok(Backend::Cloud) => {
            let why = relay.cursor.why_not_local().await;
            tracing::info!("backend: cloud, for text only. {why}");
        }
        Err(failure) => say(failure),
    }
}
