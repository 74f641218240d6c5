//! Who may ask: a program with the relay key, or our own pages in a browser that has signed in.
//!
//! A browser sends its cookies to every port of a host, so any local server that the user visits sees ours. The cookie
//! therefore counts only beside a secret, which our scripts keep in the storage of our origin alone.

use std::sync::Arc;

use axum::http::{HeaderMap, Method, header};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};

use crate::relay::Relay;
use crate::types::failure::{Code, Failure, Result};
use crate::util::{clock, secrets};

const SIGNED_IN_DAYS: i64 = 30;
const SECRET_HEADER: &str = "x-relay-sign-in";

pub struct Admission {
    pub set_cookie: String,
    pub secret: String,
}

pub struct SignIn {
    relay: Arc<Relay>,
    /// Browsers share cookies between ports, so two gateways need two names.
    cookie_name: String,
    one_time_token: Mutex<Option<SecretString>>,
}

impl SignIn {
    pub fn new(relay: Arc<Relay>, port: u16) -> Self {
        Self { relay, cookie_name: format!("cursor_relay_{port}"), one_time_token: Mutex::default() }
    }

    /// Returns the token for the link that start-up prints.
    pub fn issue_one_time_token(&self) -> String {
        let token = secrets::random_token();
        *self.one_time_token.lock() = Some(token.as_str().into());
        token
    }

    pub fn redeem(&self, guess: &str) -> bool {
        let mut token = self.one_time_token.lock();
        token.take_if(|token| secrets::matches(token, guess)).is_some()
    }

    pub async fn admit(&self) -> Result<Admission> {
        let (token, secret) = (secrets::random_token(), secrets::random_token());
        self.relay.store.add_sign_in(&self.digest(&token, &secret), clock::now() + SIGNED_IN_DAYS * clock::DAY).await?;
        Ok(Admission { set_cookie: self.set_cookie(&token, SIGNED_IN_DAYS), secret })
    }

    /// Returns the `Set-Cookie` value.
    pub async fn dismiss(&self, headers: &HeaderMap) -> Result<String> {
        if let Some(digest) = self.presented(headers) {
            self.relay.store.remove_sign_in(&digest).await?;
        }
        Ok(self.set_cookie("", 0))
    }

    pub async fn authorise(&self, method: &Method, headers: &HeaderMap) -> Result<()> {
        if secrets::is_bearer_of(headers, &self.relay.settings.relay_key) {
            return Ok(());
        }
        match self.presented(headers) {
            Some(digest) if self.relay.store.is_signed_in(&digest).await? => require_same_origin(method, headers),
            _ => Err(wrong_key()),
        }
    }

    /// Whether the cookie is valid cannot be told without its secret.
    pub fn has_only_cookie(&self, headers: &HeaderMap) -> bool {
        cookie(headers, &self.cookie_name).is_some() && !headers.contains_key(SECRET_HEADER)
    }

    fn presented(&self, headers: &HeaderMap) -> Option<[u8; 32]> {
        Some(self.digest(cookie(headers, &self.cookie_name)?, headers.get(SECRET_HEADER)?.to_str().ok()?))
    }

    /// This depends on the relay key, so that changing the key signs every browser out.
    fn digest(&self, token: &str, secret: &str) -> [u8; 32] {
        let key = blake3::hash(self.relay.settings.relay_key.expose_secret().as_bytes());
        blake3::keyed_hash(key.as_bytes(), format!("{token};{secret}").as_bytes()).into()
    }

    fn set_cookie(&self, token: &str, days: i64) -> String {
        format!("{}={token}; Path=/; HttpOnly; SameSite=Strict; Max-Age={}", self.cookie_name, days * clock::DAY / 1000)
    }
}

pub fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    // Another program's cookie on this host may hold any bytes.
    let cookies = headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
    cookies
        .filter_map(|cookie| str::from_utf8(cookie).ok())
        .find_map(|cookie| cookie.trim().strip_prefix(name)?.strip_prefix('='))
}

/// `SameSite` is not enough, since every port of this host is the same site.
pub fn require_same_origin(method: &Method, headers: &HeaderMap) -> Result<()> {
    let value = |name| headers.get(name).map(|value| value.to_str().unwrap_or_default());
    let signs = [
        value("origin").map(|origin| origin.strip_prefix("http://") == value("host")),
        value("sec-fetch-site").map(|site| site == "same-origin" || site == "none" && method.is_safe()),
    ];
    if signs.contains(&Some(false)) || !method.is_safe() && !signs.contains(&Some(true)) {
        return Err(Code::Forbidden.because("Only the dashboard's own pages may use its sign-in."));
    }
    Ok(())
}

pub fn wrong_key() -> Failure {
    Code::InvalidApiKey.because(
        "The relay key is missing or wrong. `cursor-relay key` prints it; send it as `Authorization: Bearer <key>`. \
         It is not your Cursor key.",
    )
}
