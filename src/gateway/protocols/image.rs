//! Reading an image from a request, within what Cursor takes.

use std::sync::Arc;

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD_INDIFFERENT;

use crate::types::content::Image;

/// Reads a `data:` URL or a web address. An error says what is wrong with it.
pub fn from_url(url: &str) -> Result<Image, String> {
    if url.starts_with("https://") || url.starts_with("http://") {
        return Ok(Image::Url(url.to_owned()));
    }
    let inline = url.strip_prefix("data:").and_then(|rest| rest.split_once(";base64,"));
    let (media_type, base64) = inline.ok_or("expected `data:image/png;base64,...` or a web address.")?;
    from_base64(media_type, base64)
}

pub fn from_base64(media_type: &str, base64: &str) -> Result<Image, String> {
    let mime_type = media_type.split(';').next().unwrap_or_default().to_ascii_lowercase().replace("/jpg", "/jpeg");
    if !Image::TYPES.contains(&mime_type.as_str()) {
        return Err(format!("Cursor takes only {}.", Image::TYPES.join(", ")));
    }
    // The `base64` command wraps its lines.
    let is_wrapped = memchr::memchr2(b'\r', b'\n', base64.as_bytes()).is_some();
    let base64: Arc<str> = if is_wrapped { base64.replace(['\r', '\n'], "").into() } else { base64.into() };
    match Simd::standard(PAD_INDIFFERENT).decode(&*base64).map(|bytes| bytes.len()) {
        Ok(0) | Err(_) => Err("the image is not valid base64.".to_owned()),
        Ok(size) if size > Image::MAX_BYTES => {
            Err("Cursor takes images of up to 15 MB. Send a smaller one.".to_owned())
        }
        Ok(_) => Ok(Image::Inline { mime_type, base64 }),
    }
}

pub fn to_url(image: &Image) -> String {
    match image {
        Image::Url(url) => url.clone(),
        Image::Inline { mime_type, base64 } => format!("data:{mime_type};base64,{base64}"),
    }
}
