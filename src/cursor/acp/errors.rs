//! What the CLI's errors mean. A turn that fails looks successful: its error is its last chunk of text.

use serde_json::Value;

use crate::types::failure::{Code, Failure};
use crate::util::redact::Redactor;
use crate::util::text;

pub const SERVICES_FAILED: &str = "Failed to initialize session services";

/// Matches a whole chunk, never words inside an answer.
pub fn code_of_last_chunk(chunk: &str) -> Option<Code> {
    let said = chunk.strip_prefix("\n\n")?.trim_end().trim_end_matches('.');
    let starts = |openings: &[&str]| openings.iter().any(|opening| said.starts_with(opening));
    Some(match said {
        "Upgrade your plan to continue" | "Add a payment method to continue" => Code::UsageLimitExceeded,
        "Please sign in to continue" => Code::CliSignedOut,
        "Check your settings to continue" => Code::CursorForbidden,
        _ if starts(&["Error: [unauthenticated]"]) => Code::CliSignedOut,
        _ if starts(&["Error: RetriableError:"]) => Code::CursorError,
        _ if starts(&["Error: NonRetriableError:", "Error: ActionRequiredError:", "Request blocked We are unable"]) => {
            Code::RunFailed
        }
        _ => return None,
    })
}

pub fn of_last_chunk(chunk: &str, redactor: &Redactor) -> Option<Failure> {
    let said = text::excerpt(&redactor.clean(chunk), 600);
    Some(code_of_last_chunk(chunk)?.because(format!("Cursor ended the turn with an error: {said}")))
}

/// The useful words of a JSON-RPC error are under `data`.
pub fn of_error(error: &Value, redactor: &Redactor) -> Failure {
    let words = [&error["message"], &error["data"]["message"], &error["data"]["details"]];
    let said = text::excerpt(&redactor.clean(text::join(words.into_iter().filter_map(Value::as_str), ": ")), 600);
    match error["code"].as_i64() {
        Some(-32000) => signed_out(),
        Some(-32602) if said.contains("not found") => {
            Code::UnknownSession.because(format!("Cursor has no such session, or it was never prompted: {said}"))
        }
        _ if said.contains(SERVICES_FAILED) => {
            Code::CliSignedOut.because(format!("{said}. The key is wrong, or Cursor cannot be reached."))
        }
        Some(-32601) => super::unusable(format!("lacks a method that we need: {said}")),
        _ => Code::CursorRejected.because(format!("Cursor's CLI refused: {said}")),
    }
}

pub fn signed_out() -> Failure {
    Code::CliSignedOut.because("Cursor's CLI is not signed in, and no key is set.")
}
