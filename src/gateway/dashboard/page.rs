//! What every page shares: the need to be signed in, the frame around it, and how it fails.

use std::convert::Infallible;

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::Uri;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::gateway::query::encode;
use crate::gateway::state::Gateway;
use crate::gateway::{error, sign_in};
use crate::types::failure::{Code, Failure, Result};
use crate::util::clock::Millis;

/// Our script sets this, since no header tells the viewer's time zone.
const ZONE_COOKIE: &str = "cursor_relay_zone";

const NAVIGATION: [(&str, &str); 8] = [
    ("/", "Overview"),
    ("/runs", "Runs"),
    ("/playground", "Playground"),
    ("/models", "Models"),
    ("/agents", "Agents"),
    ("/logs", "Logs"),
    ("/setup", "Setup"),
    ("/settings", "Settings"),
];

pub struct Page {
    path: String,
    pub zone: TimeZone,
    pub is_fake: bool,
    pub missing_key_help: Option<String>,
    pub port: u16,
}

impl FromRequestParts<Gateway> for Page {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Infallible> {
        let settings = &gateway.relay.settings;
        let is_fake = !settings.backend.reaches_cursor();
        let zone = sign_in::cookie(&parts.headers, ZONE_COOKIE).and_then(|name| TimeZone::get(name).ok());
        Ok(Self {
            path: parts.uri.path().to_owned(),
            zone: zone.unwrap_or_else(TimeZone::system),
            is_fake,
            missing_key_help: (settings.cursor_key.is_none() && !is_fake).then(|| settings.missing_key_help()),
            port: gateway.port,
        })
    }
}

impl Page {
    /// Each link, and whether this page is under it.
    pub fn navigation(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let section = self.path.split('/').nth(1).unwrap_or_default();
        NAVIGATION.into_iter().map(move |(path, name)| (path, name, path[1..] == *section))
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("local time")
    }

    /// The date is given only if that is not today.
    pub fn time(&self, moment: &Millis) -> String {
        let local = self.zone.to_datetime(Timestamp::from_millisecond(*moment).unwrap_or_default());
        let today = self.zone.to_datetime(Timestamp::now()).date();
        local.strftime(if local.date() == today { "%H:%M:%S" } else { "%Y-%m-%d %H:%M" }).to_string()
    }
}

pub fn render(template: &impl Template) -> Result<Html<String>> {
    template
        .render()
        .map(Html)
        .map_err(|error| Code::InvalidRequest.because(format!("The page cannot be shown: {error}")))
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    page: Page,
    failure: Failure,
}

/// Asks a stranger to sign in, and shows a handler's failure as a page.
pub async fn frame(State(gateway): State<Gateway>, page: Page, request: Request, next: Next) -> Response {
    let response = match gateway.sign_in.authorise(request.method(), request.headers()).await {
        Ok(()) => next.run(request).await,
        Err(failure) if request.method().is_safe() && failure.code != Code::StorageFailed => {
            return redirect_to_sign_in(request.uri());
        }
        Err(failure) => return failure.into_response(),
    };
    let response = error::from_rejection(response).await;
    match response.extensions().get::<Failure>().cloned() {
        Some(failure) => (response.status(), render(&ErrorPage { page, failure })).into_response(),
        None => response,
    }
}

fn redirect_to_sign_in(wanted: &Uri) -> Response {
    let next = wanted.path_and_query().map_or("", |wanted| wanted.as_str());
    let target = if next == "/" { "/sign-in".to_owned() } else { format!("/sign-in?{}", encode([("next", next)])) };
    Redirect::to(&target).into_response()
}
