//! Signing in, by the one-time link or the relay key, and signing out.

use askama::Template;
use axum::Form;
use axum::extract::{Query, State};
use axum::http::{HeaderMap, Method, StatusCode, header};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::page::render;
use crate::gateway::sign_in::{Admission, require_same_origin};
use crate::gateway::state::Gateway;
use crate::types::failure::Result;
use crate::util::secrets;

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignInPage<'a> {
    next: &'a str,
    problem: Option<&'a str>,
    /// The browser has just signed in, and the page's script is to keep this.
    secret: Option<String>,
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
        let is_plain = self.next.chars().all(|c| c.is_ascii_graphic() && c != '\\');
        if is_path && is_plain && !self.next.starts_with("/sign-") { &self.next } else { "/" }
    }
}

pub async fn show(State(gateway): State<Gateway>, Query(fields): Query<Fields>) -> Result<Response> {
    let problem = match &fields.token {
        Some(token) if gateway.sign_in.redeem(token) => return admit(&gateway, &fields).await,
        Some(_) => Some("That link has been used, or a newer one has replaced it."),
        None => None,
    };
    Ok(render(&SignInPage { next: fields.next(), problem, secret: None })?.into_response())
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
    Ok((StatusCode::UNAUTHORIZED, render(&SignInPage { next: fields.next(), problem, secret: None })?).into_response())
}

pub async fn sign_out(State(gateway): State<Gateway>, headers: HeaderMap) -> Result<Response> {
    Ok(([(header::SET_COOKIE, gateway.sign_in.dismiss(&headers).await?)], Redirect::to("/sign-in")).into_response())
}

async fn admit(gateway: &Gateway, fields: &Fields) -> Result<Response> {
    let Admission { set_cookie, secret } = gateway.sign_in.admit().await?;
    let page = render(&SignInPage { next: fields.next(), problem: None, secret: Some(secret) })?;
    Ok(([(header::SET_COOKIE, set_cookie)], page).into_response())
}
