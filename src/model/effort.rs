//! Reasoning effort, which Cursor's models name and spell in several ways.

use serde::Serialize;

use super::Param;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::Display,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum Effort {
    None,
    Minimal,
    Low,
    Medium,
    High,
    #[strum(to_string = "xhigh", serialize = "extra-high")]
    XHigh,
    Max,
}

impl Effort {
    pub(super) fn is_parameter(id: &str) -> bool {
        matches!(id, "effort" | "reasoning" | "reasoning_effort")
    }

    pub(super) fn among(params: &[Param]) -> Option<Self> {
        params.iter().find(|param| Self::is_parameter(&param.id))?.value.parse().ok()
    }

    /// Orders levels by nearness to `self`. Of two that are equally near, the cheaper comes first.
    pub(super) fn nearness(self, other: Self) -> (u8, Self) {
        ((self as u8).abs_diff(other as u8), other)
    }
}
