//! Decoding a request's JSON, with errors that name the field at fault.

use std::fmt;
use std::marker::PhantomData;

use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{DeserializeOwned, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::types::failure::{Code, Failure, Result};
use crate::util::{json, text};

const MAX_VALUES: usize = 500_000;

/// A field that takes a string or a list. An object counts as a list of one.
///
/// It is read without `untagged`, which would copy the value and lose the place of an error.
pub enum TextOr<T> {
    Text(String),
    List(Vec<T>),
}

/// `example` is a valid body, to show to a client that sent no object.
pub fn decode<Body: DeserializeOwned>(body: &[u8], example: &str) -> Result<Body> {
    let body = without_byte_order_mark(body);
    if !body.trim_ascii_start().starts_with(b"{") {
        return Err(Code::InvalidRequest.because(format!("The body must be a JSON object, such as {example}.")));
    }
    if has_too_many_values(body) {
        return Err(Code::RequestTooLarge.because("The body holds more than 500,000 JSON values. Send less history."));
    }
    json::parse(body).map_err(|error| {
        let problem = text::excerpt(&error.to_string(), 300);
        // Tracking the path is slow, so only a body that has failed is read that way.
        let body = json::without_lone_surrogates(body);
        match serde_path_to_error::deserialize::<_, Body>(&mut serde_json::Deserializer::from_slice(&body)) {
            Err(located) if error.is_data() => {
                Failure::invalid(text::excerpt(&located.path().to_string(), 200), problem)
            }
            _ => Code::InvalidRequest.because(format!("The body is not valid JSON: {problem}")),
        }
    })
}

/// PowerShell saves a request file with one.
pub fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(body)
}

/// A value costs a hundred times its two bytes once it is parsed, so the size of the body is no bound on memory.
fn has_too_many_values(body: &[u8]) -> bool {
    // Most bodies are cleared without looking at where their strings are.
    if memchr::memchr3_iter(b',', b'[', b'{', body).nth(MAX_VALUES).is_none() {
        return false;
    }
    let (mut in_string, mut is_escaped) = (false, false);
    let starts_value = |byte: &&u8| {
        in_string ^= **byte == b'"' && !is_escaped;
        is_escaped = **byte == b'\\' && !is_escaped;
        !in_string && b",[{".contains(byte)
    };
    body.iter().filter(starts_value).nth(MAX_VALUES).is_some()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for TextOr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct EitherForm<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for EitherForm<T> {
            type Value = TextOr<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string or a list")
            }

            fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
                Ok(TextOr::Text(text.to_owned()))
            }

            fn visit_map<A: MapAccess<'de>>(self, object: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(object)).map(|only| TextOr::List(vec![only]))
            }

            fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(SeqAccessDeserializer::new(list)).map(TextOr::List)
            }
        }

        deserializer.deserialize_any(EitherForm(PhantomData))
    }
}
