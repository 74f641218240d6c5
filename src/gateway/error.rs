//! How a failure becomes an HTTP response.
//!
//! A handler's failure gives the status and the headers. The body is left to [`render`], as each protocol has its own.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::types::failure::{Code, Failure};
use crate::util::text;

/// Few clients obey `x-should-retry`, but none that we tried repeats a request after 424.
pub fn status(failure: &Failure) -> StatusCode {
    match failure.code {
        // Clients compact after the first, and stop at the others.
        Code::ContextLengthExceeded => StatusCode::BAD_REQUEST,
        // Under 429 Codex would drop the message.
        Code::UsageLimitExceeded | Code::BudgetExceeded => StatusCode::PAYMENT_REQUIRED,
        _ if failure.may_be_billed => StatusCode::FAILED_DEPENDENCY,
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
        | Code::ToolNotCalled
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
        | Code::UntrustedFolder
        | Code::CopyFailed
        | Code::ApplyConflict
        | Code::GitFailed
        | Code::NotPushed
        | Code::SnapshotFailed
        | Code::CliUnavailable
        | Code::CliSignedOut
        | Code::ShuttingDown
        | Code::Interrupted
        | Code::StorageFailed => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = status(&self).into_response();
        let headers = response.headers_mut();
        if !self.invites_retry() {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        if let Some(wait) = self.retry_after.filter(|_| !self.may_be_billed) {
            headers.insert(header::RETRY_AFTER, wait.as_secs().max(1).into());
        }
        if self.code == Code::InvalidApiKey {
            headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }

        response.extensions_mut().insert(self);
        response
    }
}

/// Gives a failure its body, unless a layer further in has done so.
pub fn render(mut response: Response, body: fn(&Failure) -> Value) -> Response {
    if let Some(failure) = response.extensions_mut().remove::<Failure>() {
        *response.body_mut() = body(&failure).to_string().into();
        let headers = response.headers_mut();
        headers.insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        headers.remove(header::CONTENT_LENGTH);
    }
    response
}

pub fn default_body(failure: &Failure) -> Value {
    let kind = match status(failure).as_u16() {
        401 => "authentication_error",
        402 | 403 => "permission_error",
        429 => "rate_limit_error",
        500.. => "server_error",
        _ => "invalid_request_error",
    };
    json!({"error": {"message": failure.message, "type": kind, "code": failure.code, "param": failure.param}})
}

pub fn too_large() -> Failure {
    Code::RequestTooLarge.because("The request body is larger than 64 MB. Send less history, or smaller images.")
}

/// Turns what the framework itself refuses into a failure of ours.
pub async fn from_rejection(response: Response) -> Response {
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
