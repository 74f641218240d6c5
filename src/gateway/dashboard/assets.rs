//! The static files, built into the binary.

use axum::extract::Path;
use axum::http::header;
use axum::response::IntoResponse;

use crate::types::failure::{Code, Result};

pub async fn serve(Path(file): Path<String>) -> Result<impl IntoResponse> {
    let (media_type, contents) = match file.as_str() {
        "style.css" => ("text/css; charset=utf-8", include_str!("../../../static/style.css")),
        "live.js" => ("text/javascript; charset=utf-8", include_str!("../../../static/live.js")),
        "playground.js" => ("text/javascript; charset=utf-8", include_str!("../../../static/playground.js")),
        "icon.svg" => ("image/svg+xml", include_str!("../../../static/icon.svg")),
        _ => return Err(Code::NotFound.because("There is no such file.")),
    };
    Ok(([(header::CONTENT_TYPE, media_type)], contents))
}
