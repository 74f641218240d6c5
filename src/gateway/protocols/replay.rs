//! Recording a request as it was sent, and putting it together again for its page.
//!
//! The history is stored as items, once however often it is resent. The other fields are kept as they came.

use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

use super::protocol::Protocol;
use crate::config::Compat;
use crate::conversation::Request;
use crate::model::Model;
use crate::types::item::Item;
use crate::types::origin::ProtocolName;
use crate::util::json;

/// A document of the description has only this key if it holds fields as they were sent.
pub const AS_SENT: &str = "relay_sent";
const COMPAT: &str = "relay_compat";
const PROTOCOL: &str = "relay_protocol";
/// These are large, and usually the same for a whole conversation. So they get a document of their own.
const LARGE_FIELDS: [&str; 3] = ["tools", "instructions", "system"];
/// A replay has the whole history, and Codex's ids differ in each request.
const NEEDLESS_FIELDS: [&str; 2] = ["previous_response_id", "client_metadata"];

/// Adds to the request's description what that does not hold yet.
pub fn record<P: Protocol>(body: &[u8], request: &mut Request) {
    let Request { description, compat, .. } = request;
    let fields: IndexMap<String, &RawValue> = serde_json::from_slice(body).unwrap_or_default();
    let (mut large, mut small) = (Map::new(), Map::new());
    for (name, value) in fields {
        if name == P::FIELDS.items || NEEDLESS_FIELDS.contains(&name.as_str()) {
            continue;
        }
        let value = json::parse(value.get()).unwrap_or_default();
        if !LARGE_FIELDS.contains(&name.as_str()) {
            small.insert(name, value);
        } else if echoed_field(description, &name) != Some(&value) {
            large.insert(name, value);
        }
    }
    small.extend([(COMPAT.to_owned(), json!(compat)), (PROTOCOL.to_owned(), json!(P::NAME))]);
    let documents = [large, small].into_iter().filter(|fields| !fields.is_empty());
    description.extend(documents.map(|fields| Arc::new(Value::from_iter([(AS_SENT, fields)]))));
}

/// Returns the path under `/v1` and a body that asks the same again, with the whole history in it.
pub fn replay<P: Protocol>(model: &Model, description: &[Arc<Value>], history: &[Item]) -> (&'static str, Value) {
    let fields = sent_fields(description).filter(|(name, _)| ![COMPAT, PROTOCOL].contains(&name.as_str()));
    let mut body: Map<_, _> = fields.map(|(name, value)| (name.clone(), value.clone())).collect();
    for name in LARGE_FIELDS {
        if let Some(value) = echoed_field(description, name) {
            body.entry(name).or_insert_with(|| value.clone());
        }
    }
    body.insert("model".to_owned(), model.to_string().into());
    body.insert(P::FIELDS.items.to_owned(), P::encode_history(history));
    (P::PATH, body.into())
}

/// Returns the headers that the request needs besides the key and the content type.
pub fn headers(description: &[Arc<Value>]) -> Vec<(&'static str, &str)> {
    Vec::from_iter(sent_field(description, COMPAT).and_then(Value::as_str).map(|mode| (Compat::HEADER, mode)))
}

/// This is `None` for a run that version 0.1 stored, which spoke only Responses.
pub fn protocol(description: &[Arc<Value>]) -> Option<ProtocolName> {
    sent_field(description, PROTOCOL)?.as_str()?.parse().ok()
}

/// Returns a field that the protocol has put in the description itself, unless it is empty.
pub fn echoed_field<'a>(description: &'a [Arc<Value>], name: &str) -> Option<&'a Value> {
    let value = description.iter().find_map(|document| document.get(name))?;
    (!value.is_null() && *value != json!([])).then_some(value)
}

pub fn sent_field<'a>(description: &'a [Arc<Value>], wanted: &str) -> Option<&'a Value> {
    sent_fields(description).find(|(name, _)| *name == wanted).map(|(_, value)| value)
}

fn sent_fields(description: &[Arc<Value>]) -> impl Iterator<Item = (&String, &Value)> {
    description.iter().filter_map(|document| document.get(AS_SENT)?.as_object()).flatten()
}
