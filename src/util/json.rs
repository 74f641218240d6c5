//! Reading JSON that JavaScript wrote.
//!
//! It cuts text by UTF-16 units, which can leave half a character. That is valid JSON but no valid Rust string, so
//! the half is replaced.

use serde::de::DeserializeOwned;

pub fn parse<T: DeserializeOwned>(json: impl AsRef<[u8]>) -> serde_json::Result<T> {
    let json = json.as_ref();
    serde_json::from_slice(json).or_else(|_| serde_json::from_slice(&without_lone_surrogates(json)))
}

pub fn without_lone_surrogates(json: &[u8]) -> Vec<u8> {
    let mut mended = json.to_vec();
    let unit_at =
        |at: usize| u16::from_str_radix(str::from_utf8(json.get(at..at + 6)?.strip_prefix(b"\\u")?).ok()?, 16).ok();
    let mut escape_end = 0;
    for at in memchr::memchr_iter(b'\\', json) {
        if at < escape_end {
            continue;
        }
        escape_end = match unit_at(at) {
            Some(0xD800..0xDC00) if matches!(unit_at(at + 6), Some(0xDC00..0xE000)) => at + 12,
            Some(0xD800..0xE000) => {
                mended[at..at + 6].copy_from_slice(b"\\ufffd");
                at + 6
            }
            _ => at + 2,
        };
    }
    mended
}

#[cfg(test)]
mod tests {
    #[test]
    fn half_a_character_does_not_spoil_a_message() {
        let text: String = super::parse(r#""\ud83d\ude00 \\ud83d \ude00\ud83d""#).unwrap();
        assert_eq!(text, "😀 \\ud83d \u{fffd}\u{fffd}");
    }
}
