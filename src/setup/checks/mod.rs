//! Is everything set up? The same checks serve `doctor` and the Setup page.

mod bridge;
mod check;
mod clients;
mod gateway;
pub mod live;

pub use bridge::proxy;
pub use check::{Check, Verdict};
pub use clients::settings_mismatch;

use crate::config::Setting;
use crate::cursor::acp;
use crate::model::ModelRequest;
use crate::relay::Relay;
use crate::setup::Offer;
use crate::setup::clients::{Client, Profile};
use crate::types::failure::{Code, Failure};

/// Asks Cursor afresh, and starts no run. `port` is where the gateway listens, or would.
pub async fn set_up(relay: &Relay, port: u16) -> Vec<Check> {
    let settings = &relay.settings;
    let (key, catalogue, [bridge, sandbox], cli, offer) = tokio::join!(
        cursor_key(relay),
        catalogue(relay),
        bridge::with_sandbox(settings),
        acp::inspect(settings),
        Offer::of(relay),
    );
    let default_model = match catalogue.verdict {
        Verdict::Ok => Check::required("Default model", default_models(relay).await),
        _ => Check::failed("Default model", "It cannot be checked without the catalogue.", "Fix the checks above."),
    };
    let database = relay.store.check().await.map(|()| settings.home.database().display().to_string());
    let mut checks = vec![key, catalogue, default_model, Check::required("Database", database), bridge, sandbox];
    checks.extend(proxy(settings));
    checks.extend([
        Check::optional("Cursor's CLI", cli.map(|version| format!("Version {version}. Sessions use it."))),
        clients::program_on_path(),
        clients::other_folders(settings),
    ]);
    // There is no offer only if the database has failed, which is reported above.
    if let Ok(offer) = &offer {
        let profile = Profile { settings, port, offer };
        checks.extend([
            gateway::check(&profile).await,
            clients::profile(Client::Codex, &profile),
            clients::profile(Client::Claude, &profile),
            clients::mcp_server(&profile),
        ]);
    }
    checks
}

async fn cursor_key(relay: &Relay) -> Check {
    const NAME: &str = "Cursor key";
    if !relay.settings.backend.reaches_cursor() {
        return Check::warning(
            NAME,
            "The backend is fake: every answer is an echo.",
            format!("For real answers, remove `fake` from {}.", relay.settings.layers.origin(Setting::Backend)),
        );
    }
    let origin = relay.settings.layers.origin(Setting::CursorKey);
    match relay.cursor.check_key().await {
        Err(failure) if failure.code == Code::MissingCursorApiKey => Check::failed(NAME, "Not set.", failure.message),
        result => Check::required(NAME, result.map(|_| format!("Cursor accepts the key from {origin}."))),
    }
}

async fn catalogue(relay: &Relay) -> Check {
    const NAME: &str = "Model catalogue";
    match relay.cursor.refresh_catalogue().await {
        Err(failure) if matches!(failure.code, Code::MissingCursorApiKey | Code::InvalidCursorApiKey) => {
            Check::failed(NAME, "It cannot be read without a working key.", "Fix the Cursor key.")
        }
        result => Check::required(NAME, result.map(|catalogue| format!("{} models.", catalogue.items.len()))),
    }
}

async fn default_models(relay: &Relay) -> Result<String, Failure> {
    let preferences = relay.store.preferences().await?;
    let gateway = relay.cursor.resolve(&ModelRequest::default(), &preferences.gateway_model).await?.model;
    let delegate = relay.cursor.resolve(&ModelRequest::default(), &preferences.delegate_model).await?.model;
    Ok(format!("{gateway} for the gateway, {delegate} for delegated work."))
}
