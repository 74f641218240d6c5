//! Markdown with front matter between `---` lines.
//!
//! The front matter looks like YAML, and in real files often is not. So it is read as `key: value` lines, with YAML's
//! quotes, comments and indented continuations.

use super::text;

/// Claude Code writes examples into a description without indenting them.
const SPEAKERS: [&str; 5] = ["user", "assistant", "context", "example", "examples"];

pub struct Document {
    pub fields: Vec<Field>,
    pub body: String,
}

pub struct Field {
    /// This is as [`squeeze`] leaves it.
    pub key: String,
    /// The first is the rest of the key's own line.
    pub lines: Vec<String>,
}

impl Document {
    /// Returns `None` if the text does not start with front matter.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
            return None;
        }
        let fields = fields(lines.by_ref().take_while(|line| !is_fence(line)));
        Some(Self { fields, body: text::join(lines, "\n").trim().to_owned() })
    }

    /// The last one wins, as in Cursor. An empty value is none.
    pub fn value(&self, key: &str) -> Option<String> {
        self.field(key).map(Field::value).filter(|value| !value.is_empty())
    }

    /// Reads `a, b`, `[a, b]`, or lines that start with `-`. A comma in brackets or braces is part of its item.
    pub fn list(&self, key: &str) -> Option<Vec<String>> {
        self.value(key)?;
        let lines = self.field(key)?.content().map(|line| without_comment(line.trim_start_matches("- ")));
        let joined = text::join(lines, ",");
        let inner = joined.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).unwrap_or(&joined);
        let mut depth = 0;
        let items = inner.split(|c| {
            depth += i32::from("({".contains(c)) - i32::from(")}".contains(c));
            c == ',' && depth == 0
        });
        Some(items.map(|item| item.trim_matches([' ', '"', '\'']).to_owned()).filter(|item| !item.is_empty()).collect())
    }

    fn field(&self, key: &str) -> Option<&Field> {
        self.fields.iter().rfind(|field| field.key == key)
    }
}

impl Field {
    pub fn value(&self) -> String {
        let joined = text::join(self.content(), " ");
        let is_block = self.lines.first().is_some_and(|first| is_block_sign(first));
        if is_block && self.key == "description" {
            return joined;
        }
        // In prose, `#12` is no comment.
        let is_prose = self.key == "description" && !joined.contains(" # ") && !joined.starts_with(['"', '\'']);
        let bare = if is_prose { &joined } else { without_comment(&joined) };
        let unquoted = |quote| bare.strip_prefix(quote)?.strip_suffix(quote);
        let double = || unquoted('"').map(|inner| serde_json::from_str(bare).unwrap_or_else(|_| inner.to_owned()));
        double().or_else(|| Some(unquoted('\'')?.replace("''", "'"))).unwrap_or_else(|| bare.to_owned())
    }

    fn content(&self) -> impl Iterator<Item = &String> {
        self.lines.iter().skip_while(|line| line.is_empty() || is_block_sign(line))
    }
}

fn is_block_sign(line: &str) -> bool {
    without_comment(line).len() <= 3 && line.starts_with(['|', '>'])
}

/// A `#` inside quotes is text. Outside them, one that stands alone is likelier to start the comment.
fn without_comment(value: &str) -> &str {
    let mut cuts = value.match_indices(" #").map(|(at, _)| value[..at].trim_end());
    let kept = match value.chars().next() {
        Some(quote @ ('"' | '\'')) => cuts.find(|before| before.len() > 1 && before.ends_with(quote)),
        _ => value.split_once(" # ").map(|(before, _)| before).or_else(|| cuts.next()),
    };
    kept.unwrap_or(value).trim()
}

fn fields<'a>(front: impl Iterator<Item = &'a str>) -> Vec<Field> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let mut fields: Vec<Field> = Vec::new();
    let mut margin = None;
    for line in front.filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#')) {
        let is_top_level = indent(line) <= *margin.get_or_insert(indent(line));
        let is_in_description = fields.last().is_some_and(|field| field.key == "description");
        let is_key = |key: &str| {
            let is_speaker = is_in_description && SPEAKERS.contains(&squeeze(key).as_str());
            is_top_level && !is_speaker && !key.trim().contains(['{', ' ', '=', '<'])
        };
        match (line.split_once(':').filter(|(key, _)| is_key(key)), fields.last_mut()) {
            (Some((key, value)), _) => fields.push(Field { key: squeeze(key), lines: vec![value.trim().to_owned()] }),
            (None, Some(field)) => field.lines.push(line.trim().to_owned()),
            (None, None) => {
                fields.push(Field { key: String::new(), lines: vec![String::new(), line.trim().to_owned()] })
            }
        }
    }
    fields
}

/// Returns the letters and digits in lower case, so that `read_only` and `"ReadOnly"` are one key.
pub fn squeeze(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}
