//! What every handler can ask for.

use std::sync::Arc;

use axum::extract::FromRef;

use super::sign_in::SignIn;
use crate::relay::Relay;

#[derive(Clone)]
pub struct Gateway {
    pub relay: Arc<Relay>,
    pub sign_in: Arc<SignIn>,
    /// The port that was bound, which differs from the setting if that is 0.
    pub port: u16,
}

impl Gateway {
    pub fn new(relay: Arc<Relay>, port: u16) -> Self {
        Self { sign_in: Arc::new(SignIn::new(relay.clone(), port)), relay, port }
    }
}

impl FromRef<Gateway> for Arc<Relay> {
    fn from_ref(gateway: &Gateway) -> Self {
        gateway.relay.clone()
    }
}
