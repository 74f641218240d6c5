//! Settings: what is in effect and why, and the choices about the history.

use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{RawQuery, State};
use axum::response::{Html, Redirect};
use serde::Deserialize;
use strum::IntoEnumIterator;

use super::page::{Page, render};
use crate::config::{Setting, Settings};
use crate::relay::Relay;
use crate::store::Preferences;
use crate::types::failure::{Failure, Result};

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage<'a> {
    page: Page,
    settings: &'a Settings,
    preferences: Preferences,
    just_saved: bool,
}

#[derive(Deserialize)]
pub struct HistoryForm {
    /// A browser leaves an unticked box out.
    keep_all_text: Option<String>,
    #[serde(default)]
    retention_days: String,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, RawQuery(query): RawQuery) -> Result<Html<String>> {
    let preferences = relay.store.preferences().await?;
    render(&SettingsPage {
        page,
        settings: &relay.settings,
        preferences,
        just_saved: query.as_deref() == Some("saved"),
    })
}

pub async fn save(State(relay): State<Arc<Relay>>, Form(form): Form<HistoryForm>) -> Result<Redirect> {
    let days = Some(form.retention_days.trim()).filter(|days| !days.is_empty()).map(str::parse).transpose();
    let days = days.map_err(|_| {
        Failure::invalid("retention_days", "give a number of days from 1 up, or nothing to keep every run.")
    })?;
    let save = |preferences: &mut Preferences| {
        preferences.keep_all_text = form.keep_all_text.is_some();
        preferences.retention_days = days;
    };
    relay.store.update_preferences(save).await?;
    relay.runs.prune_soon();
    Ok(Redirect::to("/settings?saved"))
}
