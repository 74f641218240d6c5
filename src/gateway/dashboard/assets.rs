//! The static files, built into the binary.

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;

use crate::types::failure::{Code, Result};

macro_rules! files {
    ($($name:literal),* $(,)?) => {
        &[$(($name, include_str!(concat!("../../../static/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files![
    "aim.js",
    "chat.js",
    "dom.js",
    "forms.js",
    "icon.svg",
    "live.js",
    "main.js",
    "morph.js",
    "pages.js",
    "place.js",
    "playground.js",
    "reply.js",
    "session.js",
    "sign_in.js",
    "style.css",
    "turn.js",
];

pub async fn serve(Path(file): Path<String>) -> Result<impl IntoResponse> {
    let found = FILES.iter().find(|(name, _)| *name == file);
    let (name, contents) = found.ok_or_else(|| Code::NotFound.because("There is no such file."))?;
    let media_type = match name.rsplit('.').next() {
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Ok(([(header::CONTENT_TYPE, media_type)], *contents))
}
