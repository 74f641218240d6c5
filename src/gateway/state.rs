//! What every handler can ask for.

use std::sync::Arc;

use axum::extract::FromRef;
use tokio_util::sync::CancellationToken;

use super::sign_in::SignIn;
use crate::relay::Relay;
use crate::setup::gateways::Registration;

#[derive(Clone)]
pub struct Gateway {
    pub relay: Arc<Relay>,
    pub sign_in: Arc<SignIn>,
    /// The port that was bound, which differs from the setting if that is 0.
    pub port: u16,
    pub registration: Arc<Registration>,
    pub stopping: CancellationToken,
}

impl Gateway {
    pub fn new(relay: Arc<Relay>, registration: Arc<Registration>) -> Self {
        let port = registration.record.port;
        let sign_in = Arc::new(SignIn::new(relay.clone(), port));
        Self { relay, sign_in, port, registration, stopping: CancellationToken::new() }
    }

    /// No command finds the gateway after this, and it takes no new connection.
    pub fn stop(&self) {
        self.registration.withdraw();
        self.stopping.cancel();
    }
}

impl FromRef<Gateway> for Arc<Relay> {
    fn from_ref(gateway: &Gateway) -> Self {
        gateway.relay.clone()
    }
}
