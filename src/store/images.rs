//! Keeping a copy of a large document without the data of its images, which no page shows.

use memchr::memmem;

/// A smaller document is as quickly read whole.
pub const MIN_PREVIEWED_BYTES: usize = 64 * 1024;
/// An inline image's data follows this. It cannot occur inside a JSON string, where quotes are escaped.
const IMAGE_DATA: &str = r#""base64":""#;

/// Returns `None` if the document needs no preview.
pub fn without_image_data(document: &str) -> Option<String> {
    if document.len() < MIN_PREVIEWED_BYTES {
        return None;
    }
    let (mut preview, mut rest) = (String::new(), document);
    while let Some(found) = memmem::find(rest.as_bytes(), IMAGE_DATA.as_bytes()) {
        let (kept, data) = rest.split_at(found + IMAGE_DATA.len());
        preview.push_str(kept);
        rest = &data[memchr::memchr(b'"', data.as_bytes())?..];
    }
    (!preview.is_empty()).then(|| preview + rest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::types::content::{Content, Image};
    use crate::types::item::{Item, Role};

    fn message(image_data: &str) -> String {
        let image = Content::Image(Image::Inline { mime_type: "image/png".into(), base64: image_data.into() });
        let content = vec![image.clone(), Content::Text(r#"{"base64":"stays"}"#.into()), image];
        serde_json::to_string(&Item::Message { role: Role::User, content }).unwrap()
    }

    #[test]
    fn a_preview_lacks_only_the_data_of_images() {
        assert_eq!(without_image_data(&message(&"A".repeat(MIN_PREVIEWED_BYTES))), Some(message("")));
    }
}
