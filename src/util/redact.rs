//! Keeping our secrets out of text, JSON and streams.

use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::Value;

use super::text::end_that_begins;

/// Every generated key begins with `relay_` or `crsr_`, so this much gives nothing away.
const HARMLESS_START: usize = 6;

#[derive(Clone, Default)]
pub struct Redactor(Arc<[SecretString]>);

impl Redactor {
    pub fn new<'a>(secrets: impl IntoIterator<Item = &'a SecretString>) -> Self {
        Self(secrets.into_iter().filter(|secret| is_distinctive(secret.expose_secret())).cloned().collect())
    }

    pub fn finds_secret_in(&self, bytes: &[u8]) -> bool {
        self.secrets().any(|secret| memchr::memmem::find(bytes, secret.as_bytes()).is_some())
    }

    pub fn clean(&self, text: impl Into<String>) -> String {
        self.secrets().fold(
            text.into(),
            |text, secret| {
                if text.contains(secret) { text.replace(secret, "[redacted]") } else { text }
            },
        )
    }

    pub fn clean_json(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.clean(std::mem::take(text)),
            Value::Array(items) => items.iter_mut().for_each(|item| self.clean_json(item)),
            Value::Object(fields) => {
                *fields = std::mem::take(fields).into_iter().map(|(name, field)| (self.clean(name), field)).collect();
                fields.values_mut().for_each(|field| self.clean_json(field));
            }
            _ => {}
        }
    }

    /// A replacement in the serialised form could hit a number or an escape, and leave no valid JSON.
    pub fn to_clean_json(&self, document: &impl Serialize) -> serde_json::Result<String> {
        let json = serde_json::to_string(document)?;
        if !self.finds_secret_in(json.as_bytes()) {
            return Ok(json);
        }
        let mut value = serde_json::to_value(document)?;
        self.clean_json(&mut value);
        Ok(value.to_string())
    }

    /// The longest end of `text` that a secret begins with.
    fn unfinished_secret<'a>(&self, text: &'a str) -> &'a str {
        self.secrets().map(|secret| end_that_begins(text, secret)).max_by_key(|end| end.len()).unwrap_or_default()
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(ExposeSecret::expose_secret)
    }
}

/// Replacing a relay key such as `test` or `password` would mangle ordinary text.
fn is_distinctive(secret: &str) -> bool {
    secret.len() >= if secret.bytes().all(|byte| byte.is_ascii_lowercase()) { 20 } else { 8 }
}

/// Cleans text that comes in pieces. A model writes a key over several tokens.
pub struct StreamRedactor {
    redactor: Redactor,
    /// The end of the text so far, which may turn out to be a secret.
    suspect: String,
    /// How much of that has been let through.
    shown: usize,
}

impl StreamRedactor {
    pub fn new(redactor: Redactor) -> Self {
        Self { redactor, suspect: String::new(), shown: 0 }
    }

    /// What can be shown now.
    pub fn push(&mut self, mut piece: String) -> String {
        piece.insert_str(0, &self.suspect);
        let mut text = self.redactor.clean(piece);
        let repeated = if text.starts_with(&self.suspect[..self.shown]) { self.shown } else { 0 };
        self.redactor.unfinished_secret(&text).clone_into(&mut self.suspect);

        let start = text.len() - self.suspect.len();
        let end = if self.suspect.len() <= HARMLESS_START { text.len() } else { start.max(repeated) };
        self.shown = end - start;
        text.truncate(end);
        text.drain(..repeated);
        text
    }

    /// What was held back, now that no more is coming.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.suspect).split_off(std::mem::take(&mut self.shown))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn redactor(secret: &str) -> Redactor {
        Redactor::new([&secret.into()])
    }

    #[test]
    fn a_badly_chosen_key_damages_nothing() {
        assert_eq!(redactor("arguments").clean("the arguments"), "the arguments");
        let document = json!({"n": 123456789, "12345678": ["a 12345678"]});
        let json = redactor("12345678").to_clean_json(&document).unwrap();
        assert_eq!(json, r#"{"n":123456789,"[redacted]":["a [redacted]"]}"#);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_stream_loses_its_secrets_and_nothing_else(
            text in "(key_0123456|key_0123|key|é| ){0,8}",
            size in 1..14usize,
        ) {
            let mut stream = StreamRedactor::new(redactor("key_0123456"));
            let characters: Vec<char> = text.chars().collect();
            let shown: String = characters.chunks(size).map(|piece| stream.push(piece.iter().collect())).collect();
            let shown = shown + &stream.finish();

            let (seen, wanted) = (Vec::from_iter(shown.split("[redacted]")), Vec::from_iter(text.split("key_0123456")));
            prop_assert_eq!((seen.len(), seen.last()), (wanted.len(), wanted.last()));
            for (seen, wanted) in seen.into_iter().zip(wanted) {
                prop_assert!(seen.strip_prefix(wanted).is_some_and(|more| "key_01".starts_with(more)));
            }
        }
    }
}
