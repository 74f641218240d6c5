//! Signing in, by the one-time link or the relay key, and signing out.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use crate::gateway::sign_in::require_same_origin;

use super::page::render;
use crate::gateway::state::Gateway;
use crate::types::failure::Result;
use crate::util::secrets;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    problem: Option<&'a str>,
    /// The browser came from another origin, so its sign-in was not honoured.
    is_signed_in: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Fields {
    token: Option<String>,
    key: String,
    next: String,
}

impl Fields {
    /// Returns a path of ours, whatever was sent.
    fn next(&self) -> &str {
        let is_path = self.next.starts_with('/') && !self.next.starts_with("//");
        if is_path && self.next.chars().all(|c| c.is_ascii_graphic() && c != '\\') { &self.next } else { "/" }
    }
}

pub async fn show(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    Query(fields): Query<Fields>,
) -> Result<Response> {
    let is_signed_in = gateway.sign_in.has_signed_in(&headers).await?;
    let problem = match &fields.token {
        Some(token) if gateway.sign_in.redeem(token) => return admit(&gateway, &fields).await,
        Some(_) if !is_signed_in => Some("That link has been used, or is from an earlier start."),
        _ => None,
    };
    Ok(render(&SignInPage { next: fields.next(), problem, is_signed_in })?.into_response())
}

pub async fn submit(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    Form(fields): Form<Fields>,
) -> Result<Response> {
    // Without `Origin` it is no browser, and knowing the key is all that counts.
    if headers.contains_key(header::ORIGIN) {
        require_same_origin(&Method::POST, &headers)?;
    }
    if secrets::matches(&gateway.relay.settings.relay_key, fields.key.trim()) {
        return admit(&gateway, &fields).await;
    }
    let problem = Some("That is not the relay key. Note that it is not your Cursor key.");
    Ok((StatusCode::UNAUTHORIZED, render(&SignInPage { next: fields.next(), problem, is_signed_in: false })?)
        .into_response())
}

pub async fn sign_out(State(gateway): State<Gateway>, headers: HeaderMap) -> Result<Response> {
    Ok(([(header::SET_COOKIE, gateway.sign_in.dismiss(&headers).await?)], Redirect::to("/sign-in")).into_response())
}

async fn admit(gateway: &Gateway, fields: &Fields) -> Result<Response> {
    Ok(([(header::SET_COOKIE, gateway.sign_in.admit().await?)], Redirect::to(fields.next())).into_response())
}
