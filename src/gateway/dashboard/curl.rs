//! A recorded request as a command that sends it again.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use serde_json::Value;

use super::transcript::Transcript;
use crate::gateway::protocols;
use crate::relay::Relay;
use crate::store::{Kind, Part, Run};
use crate::types::failure::{Code, Result};
use crate::types::item::Item;
use crate::util::text;

/// A larger body is fetched by the command, as a shell limits its length. Only a larger item can lack its images.
const MAX_INLINE_BYTES: usize = 60_000;
const KEY_HEADER: &str = r#"-H "Authorization: Bearer $(cursor-relay key)""#;

/// Returns `None` unless the run is a response whose text was kept.
pub fn command(port: u16, run: &Run, transcript: &Transcript) -> Option<String> {
    if run.kind != Kind::Response || transcript.input.is_empty() {
        return None;
    }
    let is_inline = transcript.request_bytes <= MAX_INLINE_BYTES;
    let history = if is_inline { transcript.input.as_slice() } else { &[] };
    let (path, body) = protocols::replay(&run.variant(), &transcript.description, history);

    let gateway = format!("http://127.0.0.1:{port}");
    let mut lines = vec![format!("curl {gateway}/v1{path}"), KEY_HEADER.to_owned()];
    lines.push("-H 'Content-Type: application/json'".to_owned());
    for (name, value) in protocols::replay_headers(&transcript.description) {
        lines.push(format!("-H {}", text::shell_quoted(&format!("{name}: {value}"))));
    }
    let send = lines.join(" \\\n  ");
    Some(match is_inline {
        true => format!("{send} \\\n  -d {}", text::shell_quoted(&body.to_string())),
        false => format!("curl -sS {gateway}/api/runs/{}/request \\\n  {KEY_HEADER} |\n{send} \\\n  -d @-", run.id),
    })
}

/// Returns the body that would repeat a run's request.
pub async fn request_body(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Json<Value>> {
    let run = relay.store.existing_run(&id).await?.run;
    let history: Vec<Item> = relay.store.part(&id, Part::Input).await?;
    if run.kind != Kind::Response || history.is_empty() {
        return Err(Code::NotFound.because(format!("`{id}` is not a request whose text was kept.")));
    }
    let description = relay.store.part(&id, Part::Request).await?;
    Ok(Json(protocols::replay(&run.variant(), &description, &history).1))
}
