//! Refused requests: what clients asked for that never became a run.

use std::sync::Arc;

use askama::Template;
use axum::extract::State;
use axum::response::{Html, Redirect};

use super::format::{Count, folder_name};
use super::page::{Page, render};
use crate::relay::Relay;
use crate::store::Refusal;
use crate::types::failure::Result;
use crate::util::clock::{self, Millis};

/// The other pages mention the refusals of this long.
const RECENT: Millis = 60 * 60 * 1000;

#[derive(Template)]
#[template(path = "refusals.html")]
struct Refusals {
    page: Page,
    refusals: Vec<Refusal>,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page) -> Result<Html<String>> {
    render(&Refusals { page, refusals: relay.store.refusals(0).await? })
}

pub async fn clear(State(relay): State<Arc<Relay>>) -> Result<Redirect> {
    relay.store.write(|transaction| transaction.forget_refusals(clock::now())).await?;
    Ok(Redirect::to("/refusals"))
}

pub async fn recent(relay: &Relay) -> Result<Vec<Refusal>> {
    relay.store.refusals(clock::now() - RECENT).await
}

pub fn request_count(refusals: &[Refusal]) -> i64 {
    refusals.iter().map(|refusal| refusal.count).sum()
}
