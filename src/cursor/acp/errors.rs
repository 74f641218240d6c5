//! What the CLI's errors mean. A turn that fails looks successful: its error is its last paragraph.

use serde_json::Value;

use crate::types::failure::{Code, Failure};
use crate::util::redact::Redactor;
use crate::util::text;

pub const SERVICES_FAILED: &str = "Failed to initialize session services";

const WHOLE_PARAGRAPHS: [(&str, Code); 4] = [
    ("Upgrade your plan to continue", Code::UsageLimitExceeded),
    ("Add a payment method to continue", Code::UsageLimitExceeded),
    ("Please sign in to continue", Code::CliSignedOut),
    ("Check your settings to continue", Code::CursorForbidden),
];
const BLOCKED: &str = "Request blocked We are unable";
const ERROR: &str = "Error: ";
const MAX_PARAGRAPH_BYTES: usize = 16 * 1024;

/// Whether a paragraph that begins like this could turn out to be an error.
pub fn may_become_error(paragraph: &str) -> bool {
    let said = paragraph.trim();
    let mut known = WHOLE_PARAGRAPHS.iter().map(|(words, _)| *words).chain([BLOCKED, ERROR]);
    let is_on_the_way = known.any(|words| words.starts_with(said)) || said.starts_with(ERROR);
    paragraph.len() <= MAX_PARAGRAPH_BYTES && (is_on_the_way || code_of_paragraph(said).is_some())
}

/// Matches a whole paragraph, never words inside an answer.
fn code_of_paragraph(paragraph: &str) -> Option<Code> {
    let said = paragraph.trim().trim_end_matches('.');
    if let Some((_, code)) = WHOLE_PARAGRAPHS.iter().find(|(words, _)| *words == said) {
        return Some(*code);
    }
    if said.starts_with(BLOCKED) {
        return Some(Code::RunFailed);
    }
    let error = said.strip_prefix(ERROR)?;
    let kind = error.split(' ').next()?;
    let is_error = kind.ends_with("Error:") || kind.starts_with('[') && kind.ends_with(']');
    is_error.then(|| match kind {
        _ if error.contains("[resource_exhausted]") => Code::UsageLimitExceeded,
        _ if error.contains("[unauthenticated]") => Code::CliSignedOut,
        "[permission_denied]" => Code::CursorForbidden,
        "NonRetriableError:" | "ActionRequiredError:" => Code::RunFailed,
        _ => Code::CursorError,
    })
}

pub fn of_last_paragraph(paragraph: &str, redactor: &Redactor) -> Option<Failure> {
    let said = text::excerpt(&redactor.clean(paragraph), 600);
    Some(code_of_paragraph(paragraph)?.because(format!("Cursor ended the turn with an error: {said}")))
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
