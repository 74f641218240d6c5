//! The Cloud API's errors: their several shapes, which are worth retrying, and what they mean.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use crate::cursor::failures::refusal;
use crate::types::failure::{Code, Failure, describe};
use crate::util::{json, text};

const MAX_MESSAGE_BYTES: usize = 600;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    reply: Reply,
    code: String,
    message: String,
    retry_after: Option<Duration>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Reply {
    NeverConnected,
    /// The request may have been carried out.
    Lost,
    Status(StatusCode),
}

impl ApiError {
    pub(super) fn unclear(message: String) -> Self {
        Self { reply: Reply::Lost, code: String::new(), message, retry_after: None }
    }

    /// Reads `{"error":{"code","message"}}`, the same without the wrapper, `{"error":"…","message"}` or any text.
    pub(super) fn from_reply(status: StatusCode, headers: &HeaderMap, body: &str) -> Self {
        let json: Value = json::parse(body).unwrap_or_default();
        let field = |name: &str| json["error"][name].as_str().or(json[name].as_str());
        let said =
            text::excerpt(field("message").or(field("error")).unwrap_or_else(|| without_html(body)), MAX_MESSAGE_BYTES);
        let help = field("helpUrl").map(|url| format!(", see {}", text::excerpt(url, 200))).unwrap_or_default();
        Self {
            reply: Reply::Status(status),
            code: field("code").unwrap_or_default().to_owned(),
            message: format!("{said} (HTTP {}{help})", status.as_u16()).trim_start().to_owned(),
            retry_after: headers.get(RETRY_AFTER).and_then(|value| parse_retry_after(value.to_str().ok()?)),
        }
    }

    pub(super) fn is(&self, code: &str) -> bool {
        self.code == code
    }

    pub fn is_not_found(&self) -> bool {
        self.reply == Reply::Status(StatusCode::NOT_FOUND)
    }

    pub(super) fn is_gone(&self) -> bool {
        self.reply == Reply::Status(StatusCode::GONE)
    }

    /// The cap on concurrent agents has no code of its own.
    pub(super) fn is_agent_cap(&self) -> bool {
        let message = self.message.to_lowercase();
        !self.is("usage_limit_exceeded")
            && matches!(self.reply, Reply::Status(status) if status.is_client_error())
            && (message.contains("upgrade to ultra") || message.contains("reached the limit"))
    }

    pub(super) fn may_have_taken_effect(&self) -> bool {
        match self.reply {
            Reply::NeverConnected => false,
            Reply::Lost => true,
            Reply::Status(status) => status.is_server_error() || status == StatusCode::REQUEST_TIMEOUT,
        }
    }

    /// How long to wait before the same request could succeed, or `None` if it never will.
    pub fn retry_delay(&self, backoff: Duration) -> Option<Duration> {
        let is_passing = match self.reply {
            _ if self.is("usage_limit_exceeded") || self.is("not_implemented") => false,
            Reply::NeverConnected | Reply::Status(StatusCode::TOO_MANY_REQUESTS) => true,
            _ => self.may_have_taken_effect() || self.is_agent_cap() || self.is("stream_unavailable"),
        };
        is_passing.then(|| self.retry_after.unwrap_or_default().max(backoff))
    }

    pub fn failure(&self) -> Failure {
        let code = match self.reply {
            Reply::NeverConnected | Reply::Lost => Code::CursorUnreachable,
            _ if self.is("usage_limit_exceeded") => Code::UsageLimitExceeded,
            _ if self.is("invalid_model") => Code::ModelNotFound,
            _ if self.is_agent_cap() => Code::AgentLimitReached,
            Reply::Status(status) => match status.as_u16() {
                400 | 413 | 422 => Code::CursorRejected,
                401 => Code::InvalidCursorApiKey,
                402 => Code::UsageLimitExceeded,
                403 => Code::CursorForbidden,
                429 => Code::RateLimitExceeded,
                _ => Code::CursorError,
            },
        };
        Failure { retry_after: self.retry_after, ..refusal(code, &self.message) }
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        let reply = if error.is_connect() || error.is_builder() { Reply::NeverConnected } else { Reply::Lost };
        Self { reply, ..Self::unclear(describe(error.without_url())) }
    }
}

/// A proxy answers with a whole page, of which only the title is worth repeating.
fn without_html(body: &str) -> &str {
    if !body.trim_start().starts_with('<') {
        return body;
    }
    body.split_once("<title>").and_then(|(_, rest)| rest.split('<').next()).unwrap_or_default()
}

/// Whole seconds, or an HTTP date.
fn parse_retry_after(value: &str) -> Option<Duration> {
    let wait = match value.trim().parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            jiff::fmt::rfc2822::parse(value).ok()?.timestamp().duration_since(jiff::Timestamp::now()).try_into().ok()?
        }
    };
    Some(wait.min(MAX_RETRY_AFTER))
}
