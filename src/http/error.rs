//! The one place where a failure becomes an HTTP status and body.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::failure::{Code, Failure};
use crate::text;

pub fn status(code: Code) -> StatusCode {
    match code {
        Code::InvalidRequest
        | Code::InvalidArgs
        | Code::ScopeRejected
        | Code::InvalidSubagent
        | Code::DelegationTooDeep
        | Code::UnsupportedParameter
        | Code::ModelNotFound
        | Code::InvalidModelParameter
        | Code::PreviousResponseNotFound
        | Code::CursorRejected => StatusCode::BAD_REQUEST,
        Code::InvalidApiKey | Code::InvalidCursorApiKey => StatusCode::UNAUTHORIZED,
        // Under 429 Codex would drop the message.
        Code::UsageLimitExceeded => StatusCode::PAYMENT_REQUIRED,
        Code::Forbidden | Code::CursorForbidden => StatusCode::FORBIDDEN,
        Code::NotFound | Code::UnknownJob | Code::UnknownSession | Code::UnknownTurn | Code::UnknownRequest => {
            StatusCode::NOT_FOUND
        }
        Code::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        Code::Conflict | Code::Cancelled | Code::ScopeConflict | Code::ProtocolError => StatusCode::CONFLICT,
        Code::RequestTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        Code::UnsupportedEncoding => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        Code::RateLimitExceeded | Code::AgentLimitReached | Code::QueueFull | Code::ResourceLimit => {
            StatusCode::TOO_MANY_REQUESTS
        }
        Code::ToolBridgeUnavailable => StatusCode::NOT_IMPLEMENTED,
        Code::CursorUnreachable
        | Code::CursorError
        | Code::RunFailed
        | Code::AgentFailed
        | Code::InvalidJsonOutput
        | Code::ScopeViolation
        | Code::ReadOnlyViolation
        | Code::CliFailed
        | Code::TimedOut
        | Code::ModeTimeout
        | Code::TerminalResultLimit
        | Code::ToolRestrictionIgnored => StatusCode::BAD_GATEWAY,
        Code::MissingCursorApiKey
        | Code::BridgeUnavailable
        | Code::Starting
        | Code::BrokenSetup
        | Code::SandboxUnavailable
        | Code::SnapshotFailed
        | Code::CliUnavailable
        | Code::CliSignedOut
        | Code::ShuttingDown
        | Code::Interrupted
        | Code::StorageFailed => StatusCode::SERVICE_UNAVAILABLE,
    }
}

/// The code for `response.failed`, from the few that OpenAI's SDK accepts. Codex repeats the request
/// after any but `invalid_prompt`, which is also the only one whose message it shows as it is.
pub fn stream_code(code: Code) -> &'static str {
    if code.is_safe_to_retry() { "rate_limit_exceeded" } else { "invalid_prompt" }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let status = status(self.code);
        let kind = match status.as_u16() {
            401 => "authentication_error",
            402 | 403 => "permission_error",
            429 => "rate_limit_error",
            500.. => "server_error",
            _ => "invalid_request_error",
        };
        let body = json!({"error": {"message": self.message, "type": kind, "code": self.code, "param": self.param}});
        let mut response = (status, Json(body)).into_response();
        let headers = response.headers_mut();
        if !self.code.is_safe_to_retry() {
            // OpenAI's SDK would repeat a 409 or 5xx, and with it a run that may have been billed.
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if let Some(wait) = self.retry_after {
            headers.insert(header::RETRY_AFTER, wait.as_secs().max(1).into());
        }
        if self.code == Code::InvalidApiKey {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        // For the dashboard, which shows it as a page instead.
        response.extensions_mut().insert(self);
        response
    }
}

pub fn too_large() -> Failure {
    Code::RequestTooLarge.because("The request body is larger than 64 MB. Send less history, or smaller images.")
}

/// Gives the framework's own errors the shape of ours.
pub async fn as_json(response: Response) -> Response {
    if response.extensions().get::<Failure>().is_some() || !response.status().is_client_error() {
        return response;
    }
    let (parts, body) = response.into_parts();
    let said = axum::body::to_bytes(body, 4096).await.unwrap_or_default();
    let said = text::excerpt(&String::from_utf8_lossy(&said), 300);
    let failure = match parts.status {
        StatusCode::PAYLOAD_TOO_LARGE => too_large(),
        StatusCode::METHOD_NOT_ALLOWED => Code::MethodNotAllowed.because("This route does not take that method."),
        StatusCode::UNSUPPORTED_MEDIA_TYPE => {
            Code::UnsupportedEncoding.because("Send JSON: plain, or with Content-Encoding gzip or zstd.")
        }
        _ => Code::InvalidRequest.because(said),
    };
    failure.into_response()
}
