//! What the HTTP doors share: their state, the sign-in, query strings and the form of an error.

pub mod auth;
pub mod error;
pub mod query;

use std::sync::Arc;

use axum::extract::FromRef;

use crate::relay::Relay;
use auth::SignIn;

#[derive(Clone)]
pub struct Gateway {
    pub relay: Arc<Relay>,
    pub sign_in: Arc<SignIn>,
    /// The one that was bound, which differs from the setting if that is 0.
    pub port: u16,
}

impl FromRef<Gateway> for Arc<Relay> {
    fn from_ref(gateway: &Gateway) -> Self {
        gateway.relay.clone()
    }
}
