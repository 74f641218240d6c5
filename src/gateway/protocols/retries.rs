//! Keeping the clients that go by neither status nor header from repeating a billed run.

use super::caller;
use crate::types::failure::{Code, Failure};

/// pi sends the user agent of an SDK, and with a system prompt of the user's own it cannot be told from that.
const CLIENTS_THAT_READ_ERRORS: [&str; 4] = [caller::PI, "openai-js", "anthropic-js", caller::OPENCODE];
/// They repeat a request whose error has any of these, in any case. Each stands for the phrases that contain it.
const WORDS_THAT_INVITE_A_RETRY: [&str; 19] = [
    "429",
    "500",
    "502",
    "503",
    "504",
    "error",
    "overloaded",
    "limit",
    "too many",
    "unavailable",
    "connect",
    "socket",
    "closed",
    "fetch",
    "reset",
    "without",
    "http2",
    "time",
    "terminated",
];
/// This is invisible, and no line breaks at it.
const WORD_JOINER: char = '\u{2060}';

/// Returns the failure as the client is to read it.
pub fn worded_for(client: Option<&str>, failure: &Failure) -> Failure {
    let is_final = failure.may_be_billed || matches!(failure.code, Code::BudgetExceeded | Code::UsageLimitExceeded);
    if !is_final || !client.is_some_and(|client| CLIENTS_THAT_READ_ERRORS.contains(&client)) {
        return failure.clone();
    }
    let lower_case = failure.message.to_ascii_lowercase();
    let mut message = String::new();
    for (at, character) in failure.message.char_indices() {
        message.push(character);
        if WORDS_THAT_INVITE_A_RETRY.iter().any(|word| lower_case[at..].starts_with(word)) {
            message.push(WORD_JOINER);
        }
    }
    Failure { message, ..failure.clone() }
}

/// By default Codex repeats a request five times after any status but 400, and never after a stream that has failed.
pub fn belongs_in_stream(client: Option<&str>, failure: &Failure) -> bool {
    client == Some(caller::CODEX) && failure.may_be_billed
}
