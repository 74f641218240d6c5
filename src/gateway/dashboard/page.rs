//! What every page shares: the need to be signed in, the frame around it, and how it fails.

use std::convert::Infallible;

use askama::Template;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Uri};
use axum::middleware::Next;
use axum::response::{Html, IntoResponse, Redirect, Response};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::banner::Banner;
use crate::gateway::query::encode;
use crate::gateway::state::Gateway;
use crate::gateway::{error, sign_in};
use crate::types::failure::{Code, Failure, Result};
use crate::util::clock::Millis;

/// Our script sets this, since no header tells the viewer's time zone.
const ZONE_COOKIE: &str = "cursor_relay_zone";

const NAVIGATION: [(&str, &str); 9] = [
    ("/", "Overview"),
    ("/conversations", "Conversations"),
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
    pub banner: Option<Banner>,
    pub port: u16,
    /// The page is only the frame, which its script fills.
    pub is_shell: bool,
}

impl FromRequestParts<Gateway> for Page {
    type Rejection = Infallible;

    async fn from_request_parts(parts: &mut Parts, gateway: &Gateway) -> Result<Self, Infallible> {
        let zone = sign_in::cookie(&parts.headers, ZONE_COOKIE).and_then(|name| TimeZone::get(name).ok());
        Ok(Self { zone: zone.unwrap_or_else(TimeZone::system), ..Self::new(gateway, &parts.uri).await })
    }
}

impl Page {
    async fn new(gateway: &Gateway, address: &Uri) -> Self {
        Self {
            is_fake: !gateway.relay.settings.backend.reaches_cursor(),
            banner: Banner::current(&gateway.relay).await,
            is_shell: false,
            ..Self::shell(gateway, address)
        }
    }

    /// Anyone may see this, so it says nothing about the gateway's state.
    fn shell(gateway: &Gateway, address: &Uri) -> Self {
        Self {
            path: address.path().to_owned(),
            zone: TimeZone::UTC,
            is_fake: false,
            banner: None,
            port: gateway.port,
            is_shell: true,
        }
    }

    /// Returns each link, and whether this page is under it.
    pub fn navigation(&self) -> impl Iterator<Item = (&str, &str, bool)> {
        let section = self.path.split('/').nth(1).unwrap_or_default();
        let section = if section == "refusals" { "runs" } else { section };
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

/// This is a page with nothing of its own.
#[derive(Template)]
#[template(path = "base.html")]
struct Bare {
    page: Page,
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage {
    page: Page,
    failure: Failure,
}

/// A page that does not change asks for this one, to keep its banner current.
pub async fn show_banner(page: Page) -> Result<Html<String>> {
    render(&Bare { page })
}

/// Asks a stranger to sign in, and shows a handler's failure as a page.
pub async fn frame(State(gateway): State<Gateway>, request: Request, next: Next) -> Response {
    let address = request.uri().clone();
    if let Err(failure) = gateway.sign_in.authorise(request.method(), request.headers()).await {
        return match failure.code {
            Code::InvalidApiKey if request.method().is_safe() => let_in(&gateway, &address, request.headers()),
            Code::InvalidApiKey => Redirect::to("/sign-in").into_response(),
            _ => failure.into_response(),
        };
    }
    let response = error::from_rejection(next.run(request).await).await;
    match response.extensions().get::<Failure>().cloned() {
        Some(failure) => {
            let page = Page::new(&gateway, &address).await;
            (response.status(), render(&ErrorPage { page, failure })).into_response()
        }
        None => response,
    }
}

/// A browser sends only its cookie when it follows a link. The shell's script then asks again, with the secret.
fn let_in(gateway: &Gateway, wanted: &Uri, headers: &HeaderMap) -> Response {
    if gateway.sign_in.has_only_cookie(headers) {
        return render(&Bare { page: Page::shell(gateway, wanted) }).into_response();
    }
    let next = wanted.path_and_query().map_or("", |wanted| wanted.as_str());
    let target = if next == "/" { "/sign-in".to_owned() } else { format!("/sign-in?{}", encode([("next", next)])) };
    Redirect::to(&target).into_response()
}
