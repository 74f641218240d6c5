//! Making secrets and comparing them.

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
