//! The words for Cursor's failures that the Cloud API and the bridge have in common.

use crate::types::failure::{Code, Failure};
use crate::util::redact::Redactor;
use crate::util::text;

/// Cursor's own words for a failure of this kind, between what it means and what to do.
pub fn refusal(code: Code, said: &str) -> Failure {
    let meaning = match code {
        Code::InvalidCursorApiKey => "Cursor refused CURSOR_API_KEY",
        Code::CursorForbidden => "Cursor does not allow this for the account",
        Code::UsageLimitExceeded => "The Cursor plan is used up",
        Code::RateLimitExceeded => "Cursor's rate limit is reached",
        Code::AgentLimitReached => "The account has too many cloud agents",
        Code::ModelNotFound => "Cursor refused the model",
        Code::CursorRejected => "Cursor refused the request",
        // Claude Code, pi and opencode compact when they read these words.
        Code::ContextLengthExceeded => "The prompt is too long for the model's context window",
        Code::CursorUnreachable => "No answer from Cursor",
        Code::AgentFailed => "The agent or its bridge has stopped working",
        _ => "Cursor failed",
    };
    code.with_advice(format_args!("{meaning}: {}.", said.trim_end_matches('.')))
}

/// Cursor reports its limits in prose, with no code.
pub fn limit_named_in(said: &str) -> Option<Code> {
    const WORDS: [(Code, &[&str]); 4] = [
        (Code::UsageLimitExceeded, &["usage limit", "spend limit", "spending limit", "out of usage"]),
        (Code::RateLimitExceeded, &["rate limit", "too many requests"]),
        (Code::CursorForbidden, &["your region"]),
        (
            Code::ContextLengthExceeded,
            &["conversation too long", "prompt too long", "message too long", "context length", "context window"],
        ),
    ];
    let said = said.to_lowercase().replace(['_', '-'], " ").replace(" is ", " ");
    WORDS.into_iter().find(|(_, phrases)| phrases.iter().any(|phrase| said.contains(phrase))).map(|(code, _)| code)
}

/// Why a run ended in an error. Cursor often gives no cause.
pub fn run_failure(cause: Option<&str>, redactor: &Redactor) -> Failure {
    let cause = cause.map(|cause| text::excerpt(&redactor.clean(cause), 600)).filter(|cause| !cause.is_empty());
    // An agent that has been idle for long loses its sign-in although the key is fine.
    let is_stale = |cause: &str| ["authenticat", "unauthorized"].iter().any(|word| cause.to_lowercase().contains(word));
    match cause.as_deref() {
        None => Code::AgentFailed.because("Cursor ended the run with an error and gave no reason. Try again."),
        Some(cause) if let Some(limit) = limit_named_in(cause) => refusal(limit, cause),
        Some(cause) if is_stale(cause) => Code::AgentFailed.because(format!("The agent lost its sign-in: {cause}")),
        Some(cause) => Code::RunFailed.because(format!("Cursor ended the run with an error: {cause}")),
    }
}
