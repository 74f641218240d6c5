//! Models: the account's catalogue, and the choice of the two defaults.

use std::sync::Arc;

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::response::{Html, Redirect};
use serde::{Deserialize, Serialize};

use super::format::{Count, Params};
use super::page::{Page, render};
use crate::model::{Catalogue, Entry, Model, ModelRequest};
use crate::relay::Relay;
use crate::setup::checks::CodexSetup;
use crate::setup::clients::codex::ProfileState;
use crate::store::Preferences;
use crate::types::failure::Result;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Search {
    q: String,
}

#[derive(Template)]
#[template(path = "models.html")]
struct Models<'a> {
    page: Page,
    search: String,
    offers: Result<Vec<Offer<'a>>>,
    defaults: [(&'static str, Result<Model>); 2],
    preferences: Preferences,
    codex: Option<ProfileState>,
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

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Query(Search { q }): Query<Search>,
) -> Result<Html<String>> {
    let preferences = relay.store.preferences().await?;
    let catalogue = relay.cursor.catalogue().await;
    let catalogue = catalogue.as_ref().map_err(Clone::clone);
    let needle = q.trim().to_lowercase();
    let matches = |Offer { entry, .. }: &Offer| {
        let names = [&entry.id].into_iter().chain(&entry.display_name).chain(&entry.description).chain(&entry.aliases);
        names.into_iter().any(|name| name.to_lowercase().contains(&needle))
    };
    let resolved = |default| Ok(catalogue.clone()?.resolve(&ModelRequest::default(), default)?.model);
    render(&Models {
        offers: catalogue
            .clone()
            .map(|catalogue| offers(catalogue, &preferences.gateway_model).filter(matches).collect()),
        defaults: [
            ("Gateway", resolved(&preferences.gateway_model)),
            ("Delegated work", resolved(&preferences.delegate_model)),
        ],
        codex: CodexSetup::find(&relay, page.port).await.ok().map(|setup| setup.state),
        preferences: preferences.clone(),
        search: q,
        page,
    })
}

pub fn offers<'a>(catalogue: &'a Catalogue, default: &Model) -> impl Iterator<Item = Offer<'a>> {
    catalogue.items.iter().filter_map(move |entry| {
        let usual = entry.usual_variant(default)?;
        let listed =
            entry.variants.iter().map(|variant| Model { id: entry.id.clone(), params: variant.params.clone() });
        let all = listed.chain(entry.variants.is_empty().then(|| usual.clone()));
        let option = |model: Model| VariantOption {
            spec: model.to_string(),
            label: model.params.listed(),
            selected: model == usual,
        };
        Some(Offer { entry, variants: all.map(option).collect(), usual })
    })
}

pub async fn refresh(State(relay): State<Arc<Relay>>) -> Result<Redirect> {
    relay.cursor.refresh_catalogue().await?;
    Ok(Redirect::to("/models"))
}

#[derive(Deserialize)]
pub struct NewDefault {
    model: String,
    purpose: Purpose,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Purpose {
    Gateway,
    Delegate,
}

pub async fn save_default(State(relay): State<Arc<Relay>>, Form(choice): Form<NewDefault>) -> Result<Redirect> {
    let model = relay
        .cursor
        .resolve(&ModelRequest::named(Some(&choice.model))?, &Preferences::default().gateway_model)
        .await?
        .model;
    let save = |preferences: &mut Preferences| match choice.purpose {
        Purpose::Gateway => preferences.gateway_model = model,
        Purpose::Delegate => preferences.delegate_model = model,
    };
    relay.store.update_preferences(save).await?;
    Ok(Redirect::to("/models"))
}
