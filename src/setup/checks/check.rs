//! One line of the report.

use serde::Serialize;

use crate::types::failure::Failure;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// Something optional does not work.
    Warn,
    Fail,
}

#[derive(Debug, Serialize)]
pub struct Check {
    pub name: &'static str,
    #[serde(rename = "status")]
    pub verdict: Verdict,
    pub detail: String,
    pub fix: Option<String>,
}

impl Check {
    pub fn passed(name: &'static str, detail: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Ok, detail: detail.into(), fix: None }
    }

    pub fn warning(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { name, verdict: Verdict::Warn, detail: detail.into(), fix: Some(fix.into()) }
    }

    pub fn failed(name: &'static str, detail: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { verdict: Verdict::Fail, ..Self::warning(name, detail, fix) }
    }

    pub(super) fn required(name: &'static str, result: Result<String, Failure>) -> Self {
        match result {
            Ok(detail) => Self::passed(name, detail),
            Err(failure) => Self::failed(name, failure.cause(), failure.code.advice()),
        }
    }

    pub(super) fn optional(name: &'static str, result: Result<String, Failure>) -> Self {
        let check = Self::required(name, result);
        Self { verdict: if check.fix.is_some() { Verdict::Warn } else { Verdict::Ok }, ..check }
    }
}
