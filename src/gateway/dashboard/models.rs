//! Models: the account's catalogue, and the choice of the two defaults.

use std::sync::Arc;
use std::time::Duration;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::response::{Html, Redirect};
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::format::{Count, Params};
use super::page::{Page, render};
use crate::model::{Catalogue, Entry, Model, ModelRequest};
use crate::relay::Relay;
use crate::store::Preferences;
use crate::types::failure::{Code, Result};

/// Just after start-up, a page waits this long for the catalogue. It fills itself in later.
const START_TIMEOUT: Duration = Duration::from_millis(200);
/// A slower refresh goes on in the background.
const REFRESH_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
    /// This default has just been saved.
    saved: Option<Purpose>,
}

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    page: Page,
    search: String,
    offers: Option<Vec<Offer<'a>>>,
    defaults: Vec<DefaultModel>,
}

struct DefaultModel {
    purpose: &'static str,
    /// This is `None` if the account lacks it.
    model: Option<Model>,
}

/// A model with the combinations of parameters that can be chosen for it.
pub struct Offer<'a> {
    pub entry: &'a Entry,
    /// What its bare id means.
    pub usual: Model,
    pub variants: Vec<VariantOption>,
}

#[derive(Serialize)]
pub struct VariantOption {
    pub spec: String,
    pub label: String,
    pub selected: bool,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Query(search): Query<Search>) -> Result<Html<String>> {
    let Preferences { gateway_model, delegate_model, .. } = relay.store.preferences().await?;
    let catalogue = known_catalogue(&relay).await;
    let resolve = |saved| Some(catalogue.as_ref()?.resolve(&ModelRequest::default(), saved).ok()?.model);
    let defaults = vec![
        DefaultModel { purpose: "gateway", model: resolve(&gateway_model) },
        DefaultModel { purpose: "delegated work", model: resolve(&delegate_model) },
    ];
    let mut chosen: Vec<Model> = defaults.iter().filter_map(|default| default.model.clone()).collect();
    // A model can be both defaults, and its row then shows the one that was saved last.
    if matches!(search.saved, Some(Purpose::Delegate)) {
        chosen.reverse();
    }

    let needle = search.q.trim().to_lowercase();
    let matches = |Offer { entry, .. }: &Offer| {
        let names = [&entry.id].into_iter().chain(&entry.display_name).chain(&entry.description).chain(&entry.aliases);
        names.into_iter().any(|name| name.to_lowercase().contains(&needle))
    };
    let offers =
        catalogue.as_ref().map(|catalogue| offers(catalogue, &gateway_model, &chosen).filter(matches).collect());
    render(&Models { page, search: search.q.clone(), offers, defaults })
}

/// Never asks Cursor. The banner says why there is no catalogue.
pub async fn known_catalogue(relay: &Relay) -> Option<Arc<Catalogue>> {
    timeout(START_TIMEOUT, relay.cursor.last_catalogue()).await.ok();
    relay.cursor.known_catalogue()
}

/// A model's selected variant is the first of `chosen` that is one of it, or else what its bare id means.
pub fn offers<'a>(catalogue: &'a Catalogue, default: &Model, chosen: &[Model]) -> impl Iterator<Item = Offer<'a>> {
    catalogue.items.iter().filter_map(move |entry| {
        let usual = entry.usual_variant(default)?;
        let selected = chosen.iter().find(|model| model.id == entry.id).unwrap_or(&usual);
        let listed =
            entry.variants.iter().map(|variant| Model { id: entry.id.clone(), params: variant.params.clone() });
        let all = listed.chain(entry.variants.is_empty().then(|| selected.clone()));
        let option = |model: Model| VariantOption {
            spec: model.to_string(),
            label: label(&model),
            selected: model == *selected,
        };
        Some(Offer { entry, variants: all.map(option).collect(), usual })
    })
}

/// A narrow box cuts the end off a label, so the parameter that doubles the price comes first.
fn label(variant: &Model) -> String {
    let mut params = variant.params.clone();
    params.sort_by_key(|param| param.id != "fast");
    params.listed()
}

/// The banner shows a failure.
pub async fn refresh(State(relay): State<Arc<Relay>>) -> Redirect {
    let (done, finished) = tokio::sync::oneshot::channel();
    let (cursor, runs) = (relay.cursor.clone(), relay.runs.clone());
    relay.runs.spawn_until_closed(async move {
        let (key, catalogue) = tokio::join!(cursor.check_key(), cursor.refresh_catalogue());
        if key.and(catalogue).is_err() {
            runs.recheck_account();
        }
        done.send(()).ok();
    });
    timeout(REFRESH_TIMEOUT, finished).await.ok();
    Redirect::to("/models")
}

#[derive(Deserialize)]
pub struct NewDefault {
    model: String,
    purpose: Purpose,
}

#[derive(Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
enum Purpose {
    Gateway,
    Delegate,
}

pub async fn save_default(State(relay): State<Arc<Relay>>, Form(choice): Form<NewDefault>) -> Result<Redirect> {
    let unknown = || Code::Starting.because("Cursor has not listed its models yet, so the choice cannot be checked.");
    let catalogue = known_catalogue(&relay).await.ok_or_else(unknown)?;
    let requested = ModelRequest::named(Some(&choice.model))?;
    let model = catalogue.resolve(&requested, &Preferences::default().gateway_model)?.model;
    let save = |preferences: &mut Preferences| match choice.purpose {
        Purpose::Gateway => preferences.gateway_model = model,
        Purpose::Delegate => preferences.delegate_model = model,
    };
    relay.store.update_preferences(save).await?;
    Ok(Redirect::to(&format!("/models?saved={}", choice.purpose)))
}
