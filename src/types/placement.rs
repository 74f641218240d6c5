//! Where a job's agent works.

use serde::{Deserialize, Serialize};

#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Serialize,
    Deserialize,
    schemars::JsonSchema,
    clap::ValueEnum,
    strum::Display,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[clap(rename_all = "snake_case")]
pub enum Placement {
    #[default]
    #[value(alias = "in-place")]
    InPlace,
    Copy,
    Cloud,
}

impl Placement {
    pub fn is_in_place(&self) -> bool {
        *self == Self::InPlace
    }
}
