//! Playground: a conversation through the same handler as `/v1/responses`.

use std::sync::Arc;

use askama::Template;
use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, header};
use axum::response::Html;
use serde_json::{Value, json};

use super::markdown;
use super::models::{Offer, known_catalogue, offers};
use super::page::{Page, render as render_page};
use crate::relay::Relay;
use crate::types::failure::Result;

#[derive(Template)]
#[template(path = "playground.html")]
struct Playground<'a> {
    page: Page,
    default_id: &'a str,
    offers: Option<Vec<Offer<'a>>>,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page) -> Result<Html<String>> {
    let default = relay.store.preferences().await?.gateway_model;
    let catalogue = known_catalogue(&relay).await;
    let offers = catalogue.as_ref().map(|catalogue| offers(catalogue, &default, &[]).collect());
    render_page(&Playground { page, default_id: &default.id, offers })
}

/// The history names a client by this header, which a page's script cannot set.
pub async fn name_client(mut request: Request) -> Request {
    request.headers_mut().insert(header::USER_AGENT, HeaderValue::from_static("playground"));
    request
}

/// The reply is JSON, so that it is never a page of its own.
pub async fn render(text: String) -> Json<Value> {
    Json(json!({"html": markdown::to_html(&text)}))
}

impl Offer<'_> {
    fn variants_json(&self) -> String {
        json!(self.variants).to_string()
    }
}
