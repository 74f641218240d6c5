//! Settings: the budget, the choices about the history, and what is in effect and why.

use std::num::NonZeroU16;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::{Html, Redirect};
use axum::{Form, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use super::format::Count;
use super::page::{Page, render};
use crate::config::{Setting, Settings};
use crate::relay::Relay;
use crate::runs::retention_cutoff;
use crate::store::Preferences;
use crate::types::failure::{Code, Failure, Result};
use crate::util::clock;

const MAX_BUDGET: f64 = 1e15;

#[derive(Template)]
#[template(path = "settings.html")]
struct SettingsPage<'a> {
    page: Page,
    settings: &'a Settings,
    preferences: Preferences,
    tokens_today: i64,
    /// This names the form that has just been saved.
    saved: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Saved {
    saved: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct HistoryForm {
    /// A browser leaves an unticked box out.
    keep_all_text: Option<String>,
    retention_days: String,
}

#[derive(Deserialize)]
pub struct BudgetForm {
    daily_tokens: String,
}

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Query(Saved { saved }): Query<Saved>,
) -> Result<Html<String>> {
    let preferences = relay.store.preferences().await?;
    let tokens_today = relay.store.tokens_on_day_of(clock::now(), page.is_fake).await?;
    render(&SettingsPage { page, settings: &relay.settings, preferences, tokens_today, saved })
}

pub async fn save_history(State(relay): State<Arc<Relay>>, Form(form): Form<HistoryForm>) -> Result<Redirect> {
    let days = form.retention_days()?;
    let save = |preferences: &mut Preferences| {
        preferences.keep_all_text = form.keep_all_text.is_some();
        preferences.retention_days = days;
    };
    relay.store.update_preferences(save).await?;
    relay.runs.prune_soon();
    Ok(Redirect::to("/settings?saved=history"))
}

/// Returns what the user has to agree to before the form is saved, if anything.
pub async fn question(State(relay): State<Arc<Relay>>, Query(form): Query<HistoryForm>) -> Result<Json<Value>> {
    let count = match form.retention_days()? {
        Some(days) => relay.store.count_prunable(retention_cutoff(days)).await?,
        None => 0,
    };
    let runs = if count == 1 { "1 run".to_owned() } else { format!("{} runs", count.exact()) };
    let question = format!("Saving deletes {runs} at once, with any text and any way to undo a job. Go on?");
    Ok(Json(json!({"question": (count > 0).then_some(question)})))
}

pub async fn save_budget(State(relay): State<Arc<Relay>>, Form(form): Form<BudgetForm>) -> Result<Redirect> {
    let typed = Some(form.daily_tokens.trim()).filter(|typed| !typed.is_empty());
    let unreadable = || {
        let advice = "Give the budget as a number of tokens, such as `5,000,000` or `5M`, or nothing for no limit.";
        Code::InvalidRequest.because(advice).at("daily_tokens")
    };
    let budget = typed.map(|typed| parse_tokens(typed).ok_or_else(unreadable)).transpose()?;
    relay.store.update_preferences(|preferences| preferences.daily_token_budget = budget).await?;
    Ok(Redirect::to("/settings?saved=budget"))
}

impl HistoryForm {
    fn retention_days(&self) -> Result<Option<NonZeroU16>> {
        let days = Some(self.retention_days.trim()).filter(|days| !days.is_empty()).map(str::parse).transpose();
        days.map_err(|_| {
            Failure::invalid("retention_days", "give a number of days from 1 up, or nothing to keep every run.")
        })
    }
}

/// A comma counts only between thousands, so that `1,5M` is refused and not read as fifteen million.
fn parse_tokens(typed: &str) -> Option<i64> {
    let typed = typed.replace([' ', '_'], "").to_ascii_lowercase();
    let units = [('k', 1e3), ('m', 1e6), ('b', 1e9)];
    let with_unit = units.into_iter().find_map(|(letter, unit)| Some((typed.strip_suffix(letter)?, unit)));
    let (figure, unit) = with_unit.unwrap_or((&typed, 1.0));
    let is_ambiguous = figure.split(',').skip(1).any(|group| group.len() != 3) || unit == 1.0 && figure.contains('.');
    let tokens = figure.replace(',', "").parse::<f64>().ok()? * unit;
    (!is_ambiguous && (1.0..=MAX_BUDGET).contains(&tokens)).then_some(tokens.round() as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_is_read_as_people_write_it() {
        for typed in ["1500000", "1,500,000", "1 500 000", "1.5M", "1.5 m", "1500k"] {
            assert_eq!(parse_tokens(typed), Some(1_500_000), "{typed}");
        }
        for typed in ["0", "-5", "1,5M", "500.000", "many", "inf", "NaN", "M"] {
            assert_eq!(parse_tokens(typed), None, "{typed}");
        }
    }
}
