//! Small helpers for text that people read.

use std::fmt::Display;

/// The start of `text`, at most `max_bytes` long and cut between characters.
pub fn head(text: &str, max_bytes: usize) -> &str {
    &text[..text.floor_char_boundary(max_bytes)]
}

pub fn tail(text: &str, max_bytes: usize) -> &str {
    &text[text.ceil_char_boundary(text.len().saturating_sub(max_bytes))..]
}

/// Leaves out the middle of a text that is too long, and adds a line that says so.
///
/// The end of a command or of its output matters as much as the start.
pub fn keep_ends(whole: &str, max_bytes: usize) -> String {
    if whole.len() <= max_bytes {
        return whole.to_owned();
    }
    let (start, end) = (head(whole, max_bytes / 2), tail(whole, max_bytes / 2));
    format!("{start}\n[{} bytes were cut here, as the whole is too long]\n{end}", whole.len() - start.len() - end.len())
}

/// The longest end of `text` that `sought` begins with. More text may complete it.
pub fn end_that_begins<'a>(text: &'a str, sought: &str) -> &'a str {
    let mut ends = (text.len().saturating_sub(sought.len())..text.len()).filter_map(|start| text.get(start..));
    ends.find(|end| sought.starts_with(end)).unwrap_or_default()
}

/// The start of `text` on one line, with an ellipsis if there is more.
pub fn excerpt(text: &str, max_bytes: usize) -> String {
    let text = text.trim();
    let start = head(text, max_bytes);
    let line = join(start.split_whitespace(), " ").replace(char::is_control, "");
    if start.len() < text.len() { line + "…" } else { line }
}

/// Lists the first few, and counts the others.
pub fn some_of(items: Vec<impl Display>) -> String {
    const SHOWN: usize = 10;
    let rest = (items.len() > SHOWN).then(|| format!(" and {} more", items.len() - SHOWN));
    join(items.iter().take(SHOWN), ", ") + &rest.unwrap_or_default()
}

pub fn hex(bytes: &[u8]) -> String {
    join(bytes.iter().map(|byte| format!("{byte:02x}")), "")
}

/// Returns the text as one word of a POSIX shell.
pub fn shell_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Returns the text as one word of PowerShell, where typographic quotes end a string too.
pub fn powershell_quoted(text: &str) -> String {
    let doubled = |c: char| c.to_string().repeat(if "'‘’‚‛".contains(c) { 2 } else { 1 });
    format!("'{}'", join(text.chars().map(doubled), ""))
}

pub fn join(items: impl IntoIterator<Item = impl Display>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
