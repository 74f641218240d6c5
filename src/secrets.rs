//! Making secrets, comparing them, and keeping them out of text.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use uuid::Uuid;

/// 122 bits from the operating system's generator, as hex.
pub fn random_token() -> String {
    Uuid::new_v4().simple().to_string()
}

pub fn is_bearer_of(headers: &reqwest::header::HeaderMap, secret: &SecretString) -> bool {
    let credentials = headers.get("authorization").and_then(|value| value.to_str().ok()?.split_once(' '));
    credentials.is_some_and(|(scheme, token)| scheme.eq_ignore_ascii_case("bearer") && matches(secret, token.trim()))
}

/// Compares in constant time, as `blake3::Hash` does.
pub fn matches(secret: &SecretString, guess: &str) -> bool {
    blake3::hash(secret.expose_secret().as_bytes()) == blake3::hash(guess.as_bytes())
}

#[derive(Clone, Default)]
pub struct Redactor(Arc<[SecretString]>);

impl Redactor {
    /// A shorter secret would also match ordinary words.
    const SHORTEST_SECRET: usize = 8;

    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Self {
        let is_distinctive = |secret: &&SecretString| secret.expose_secret().len() >= Self::SHORTEST_SECRET;
        Self(secrets.into_iter().filter(is_distinctive).cloned().collect())
    }

    pub fn finds_secret_in(&self, bytes: &[u8]) -> bool {
        self.0.iter().any(|secret| memchr::memmem::find(bytes, secret.expose_secret().as_bytes()).is_some())
    }

    pub fn clean(&self, text: impl Into<String>) -> String {
        self.0.iter().map(ExposeSecret::expose_secret).fold(text.into(), |text, secret| {
            if text.contains(secret) { text.replace(secret, "[redacted]") } else { text }
        })
    }
}
