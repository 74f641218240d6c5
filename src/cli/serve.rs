//! `cursor-relay serve`: listen, say how to begin, and stop in good order.

use std::io::ErrorKind;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use axum::serve::ListenerExt;
use tokio::net::TcpListener;

use super::{log, say};
use crate::config::{Setting, Settings};
use crate::gateway::{Gateway, router};
use crate::relay::Relay;
use crate::setup::gateways::{Registration, RunningGateway};
use crate::supervisor;
use crate::types::backend::Backend;

/// How long answers in progress may take to finish once we are asked to stop.
const GRACE: Duration = Duration::from_secs(3);
const LAST_WRITES: Duration = Duration::from_secs(1);

pub async fn in_foreground(settings: Settings) -> Result<()> {
    serve(settings, false).await
}

pub async fn in_background(settings: Settings) -> Result<()> {
    supervisor::leave_session()?;
    // It must neither keep the starter's folder in use, nor find programs in it.
    std::env::set_current_dir(settings.home.path())?;
    log::to_file(settings.home.gateway_log());
    serve(settings, true).await
}

async fn serve(settings: Settings, is_background: bool) -> Result<()> {
    let stop_signal = supervisor::stop_signal(false)?;
    let listener = listen(&settings).await?;
    let registration = Arc::new(Registration::new(&settings, listener.local_addr()?.port(), is_background)?);
    let relay = Relay::start(settings).await?;
    let gateway = Gateway::new(relay.clone(), registration);
    if is_background {
        let record = &gateway.registration.record;
        tracing::info!("cursor-relay {} is listening on {}", record.version, record.address());
        // The starter waits for this line.
        say("");
    } else {
        greet(&gateway);
    }
    relay.runs.spawn_until_closed(warm_up(relay.clone()));

    // Without `nodelay`, each stream on a kept-alive connection stalls for 40 ms.
    let listener = listener.tap_io(|socket| {
        socket.set_nodelay(true).ok();
    });
    let stopping = gateway.stopping.clone().cancelled_owned();
    let server = axum::serve(listener, router(gateway.clone())).with_graceful_shutdown(stopping);
    let server = tokio::spawn(server.into_future());

    tokio::select! {
        () = stop_signal => tracing::info!("stopping; press Ctrl-C again to leave the clean-up to the next start"),
        () = gateway.stopping.cancelled() => tracing::info!("stopping, as a command has asked"),
    }
    gateway.stop();
    tokio::select! {
        () = supervisor::stop_signal(false)? => {}
        () = relay.stop(GRACE) => {
            tokio::time::timeout(LAST_WRITES, server).await.ok();
        }
    }
    Ok(())
}

async fn listen(settings: &Settings) -> Result<TcpListener> {
    let port = settings.port;
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(|error| {
        let cause = match (error.kind(), RunningGateway::on_port(&settings.home, port)) {
            (ErrorKind::AddrInUse, Some(_)) => {
                "it is already in use by your gateway. `cursor-relay open` shows that, and `cursor-relay stop` ends \
                 it. Or choose"
                    .to_owned()
            }
            (ErrorKind::AddrInUse, None) => {
                "it is already in use by something else, which may be a cursor-relay that is older or has another \
                 home folder. Stop that, or choose"
                    .to_owned()
            }
            _ => format!("{error}. Choose"),
        };
        anyhow!("cannot listen on port {port}: {cause} another port with --port or {}.", Setting::Port)
    })
}

fn greet(Gateway { relay, sign_in, port, .. }: &Gateway) {
    let settings = &relay.settings;
    let address = format!("http://127.0.0.1:{port}");
    say(format_args!(
        "cursor-relay {version} is listening on {address}

  Dashboard  {address}/sign-in?token={token}  (works once)
  API        {address}/v1, with the key from `cursor-relay key`
  Clients    `cursor-relay codex` or `cursor-relay claude`, in another terminal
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
        Err(failure) => tracing::warn!("{failure}"),
    }
}
