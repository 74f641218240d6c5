//! The Connect protocol with JSON over HTTP/1.1, as far as the bridge uses it.

use std::io;
use std::time::Duration;

use bytes::{Buf, BytesMut};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use reqwest::RequestBuilder;
use secrecy::{ExposeSecret, SecretString};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use tokio_util::codec::{FramedRead, LengthDelimitedCodec};
use tokio_util::io::StreamReader;

use crate::cursor::failures::{limit_named_in, refusal};
use crate::types::failure::{Code, Failure, describe};
use crate::util::redact::Redactor;
use crate::util::{awake, json, text, trace};

const CALL_TIMEOUT: Duration = Duration::from_secs(60);
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the largest request that we take, which the stream echoes.
const MAX_FRAME_BYTES: usize = 128 * 1024 * 1024;
const HEADER_BYTES: usize = 5;
const END_OF_STREAM: u8 = 2;

pub struct Connect {
    http: reqwest::Client,
    url: String,
    token: SecretString,
}

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("{0}")]
    Broken(String),
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Refusal {
    pub code: String,
    pub message: String,
}

impl Connect {
    pub fn new(url: &str, token: SecretString) -> reqwest::Result<Self> {
        // The bridge closes idle sockets after 5 s, and a request must not race that.
        let builder =
            reqwest::Client::builder().no_proxy().tls_certs_only([]).pool_idle_timeout(Duration::from_secs(2));
        Ok(Self { http: builder.build()?, url: url.to_owned(), token })
    }

    /// This is for a reply that says no more than that it worked.
    pub async fn call(&self, method: &str, request: &impl Serialize) -> Result<(), CallError> {
        self.call_within::<IgnoredAny>(CALL_TIMEOUT, method, request).await.map(drop)
    }

    pub async fn ping(&self) -> Result<(), CallError> {
        let request = serde_json::json!({});
        self.call_within::<IgnoredAny>(PING_TIMEOUT, "SdkBridgeControlService/Ping", &request).await.map(drop)
    }

    pub async fn call_within<T: DeserializeOwned>(
        &self,
        max_wait: Duration,
        method: &str,
        request: &impl Serialize,
    ) -> Result<T, CallError> {
        let call = async {
            trace::record_json("local", method, request);
            let reply = accepted(self.post(method).json(request).send().await?).await?.bytes().await?;
            trace::record("local", "reply", &reply);
            json::parse(reply).map_err(broken)
        };
        awake::timeout(max_wait, call).await.unwrap_or_else(|| Err(CallError::Broken("it did not answer".to_owned())))
    }

    /// The messages of a streaming reply. It ends only after a clean end frame; any other end is an error.
    pub fn stream(&self, method: &str, request: impl Serialize) -> BoxStream<'static, Result<BytesMut, CallError>> {
        trace::record_json("local", method, &request);
        let post = self.post(method).header("content-type", "application/connect+json");
        let request = frame(&request).map(|body| post.body(body));
        let opening = async move {
            let response = accepted(request?.send().await?).await?;
            Ok::<_, CallError>(messages(StreamReader::new(response.bytes_stream().map_err(io::Error::other))))
        };
        stream::once(opening).try_flatten().boxed()
    }

    fn post(&self, method: &str) -> RequestBuilder {
        self.http.post(format!("{}/sdk.v1.{method}", self.url)).bearer_auth(self.token.expose_secret())
    }
}

async fn accepted(response: reqwest::Response) -> Result<reqwest::Response, CallError> {
    let status = response.status();
    if status.is_success() {
        return Ok(response);
    }
    let unexplained = |_| Refusal { code: "unknown".to_owned(), message: format!("HTTP {status}") };
    let body = response.bytes().await?;
    trace::record("local", "refusal", &body);
    Err(CallError::Refused(json::parse(body).unwrap_or_else(unexplained)))
}

fn frame(message: &impl Serialize) -> Result<Vec<u8>, CallError> {
    let mut frame = vec![0; HEADER_BYTES];
    serde_json::to_writer(&mut frame, message).map_err(broken)?;
    let length = u32::try_from(frame.len() - HEADER_BYTES).map_err(broken)?;
    frame[1..HEADER_BYTES].copy_from_slice(&length.to_be_bytes());
    Ok(frame)
}

fn messages(body: impl tokio::io::AsyncRead + Unpin) -> impl Stream<Item = Result<BytesMut, CallError>> {
    #[derive(Deserialize)]
    struct End {
        error: Option<Refusal>,
    }

    // A flag byte, a big-endian length, then that many bytes of JSON.
    let mut codec = LengthDelimitedCodec::builder();
    codec.length_field_offset(1).length_adjustment(HEADER_BYTES as isize).num_skip(0).max_frame_length(MAX_FRAME_BYTES);
    stream::try_unfold(FramedRead::new(body, codec.new_codec()), async |mut frames| {
        let cut = || CallError::Broken("the stream was cut".to_owned());
        let mut frame = frames.try_next().await.map_err(broken)?.ok_or_else(cut)?;
        let is_end = frame.split_to(HEADER_BYTES).get_u8() & END_OF_STREAM != 0;
        trace::record("local", if is_end { "end of stream" } else { "frame" }, &frame);
        if !is_end {
            return Ok(Some((frame, frames)));
        }
        json::parse::<End>(&frame).map_err(broken)?.error.map_or(Ok(None), |error| Err(CallError::Refused(error)))
    })
}

fn broken(error: impl std::error::Error + Send + Sync + 'static) -> CallError {
    CallError::Broken(describe(error))
}

impl From<reqwest::Error> for CallError {
    fn from(error: reqwest::Error) -> Self {
        broken(error.without_url())
    }
}

impl CallError {
    /// The bridge got no answer from Cursor.
    pub fn is_network_failure(&self) -> bool {
        matches!(self, Self::Refused(refusal) if refusal.message.contains("Network request failed"))
    }

    /// Translates an error that came before any run did. The bridge's codes are coarse, so its messages decide too.
    pub fn failure(&self, redactor: &Redactor) -> Failure {
        let said = text::excerpt(&redactor.clean(self.to_string()), 600);
        let mentions = |words: &[&str]| words.iter().any(|word| said.contains(word));
        let Self::Refused(Refusal { code, .. }) = self else { return refusal(Code::AgentFailed, &said) };
        let code = match code.as_str() {
            _ if mentions(&[super::NO_SANDBOX_WORDS]) => return super::no_sandbox(),
            _ if let Some(limit) = limit_named_in(&said) => limit,
            "unauthenticated" => Code::InvalidCursorApiKey,
            "resource_exhausted" => Code::RateLimitExceeded,
            "permission_denied" => Code::CursorForbidden,
            "invalid_argument" if mentions(&["Cannot use this model"]) => Code::ModelNotFound,
            "invalid_argument" | "failed_precondition" => Code::CursorRejected,
            "not_found" => Code::AgentFailed,
            _ if mentions(&["already has active run"]) => Code::AgentFailed,
            _ if self.is_network_failure() => Code::CursorUnreachable,
            _ if mentions(&["[plan_required]", "[feature_unavailable]", "forbidden]"]) => Code::CursorForbidden,
            _ => Code::CursorError,
        };
        refusal(code, &said)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use proptest::prelude::*;

    use super::*;

    fn read(bytes: &[u8]) -> Vec<Result<BytesMut, CallError>> {
        messages(bytes).collect().now_or_never().unwrap()
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_stream_is_whole_or_ends_in_an_error(texts in prop::collection::vec(".{0,9}", 0..5), cut in 0..200usize) {
            let mut bytes: Vec<u8> = texts.iter().flat_map(|text| frame(text).unwrap()).collect();
            bytes.extend(b"\x02\0\0\0\x02{}");
            let results = read(&bytes[..cut.min(bytes.len())]);
            let got: Vec<String> = results.iter().flatten().map(|json| serde_json::from_slice(json).unwrap()).collect();
            prop_assert!(texts.starts_with(&got));
            prop_assert_eq!(results.iter().all(Result::is_ok), cut >= bytes.len());
            prop_assert!(cut < bytes.len() || got == texts);
        }

        #[test]
        fn noise_is_an_error(noise in prop::collection::vec(any::<u8>(), 0..40)) {
            prop_assert!(read(&noise).last().unwrap().is_err());
        }
    }
}
