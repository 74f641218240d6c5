//! Figures, names and messages as people like to read them.

use crate::model::Param;
use crate::store::{Conversation, Kind, Run, SHORT_ID_BYTES, Totals};
use crate::types::origin::Purpose;
use crate::util::clock::Millis;
use crate::util::text;

pub trait Count {
    /// `12,345`
    fn exact(&self) -> String;
    /// `12.3k`
    fn rounded(&self) -> String;
    /// Milliseconds as `850 ms`, `4.2 s` or `3 min 5 s`.
    fn duration(&self) -> String;
}

impl Count for i64 {
    fn exact(&self) -> String {
        let digits = self.to_string();
        text::join(digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy), ",")
    }

    fn rounded(&self) -> String {
        let units = [(1e9, "B"), (1e6, "M"), (1e3, "k")];
        let Some((size, unit)) = units.into_iter().find(|(size, _)| *self as f64 >= size * 0.9995) else {
            return self.to_string();
        };
        let figure = *self as f64 / size;
        format!("{figure:.*}{unit}", usize::from(figure < 99.95)).replace(".0", "")
    }

    fn duration(&self) -> String {
        match *self {
            ..1000 => format!("{self} ms"),
            1000..60_000 => format!("{:.1} s", *self as f64 / 1000.0),
            60_000..3_600_000 => format!("{} min {} s", self / 60_000, self / 1000 % 60),
            _ => format!("{} h {} min", self / 3_600_000, self / 60_000 % 60),
        }
    }
}

pub trait Cents {
    fn dollars(&self) -> String;
}

impl Cents for f64 {
    fn dollars(&self) -> String {
        // A short run can cost less than a cent.
        format!("${:.*}", if *self > 0.0 && *self < 1.0 { 4 } else { 2 }, self / 100.0)
    }
}

pub trait Params {
    fn listed(&self) -> String;
}

impl Params for [Param] {
    fn listed(&self) -> String {
        if self.is_empty() { "no parameters".to_owned() } else { text::join(self, ", ") }
    }
}

impl Totals {
    /// A cost that leaves some runs out is a lower bound.
    pub(super) fn cost(&self) -> String {
        match self.cost_cents {
            Some(cents) if self.is_cost_partial() => format!("≥ {}", cents.dollars()),
            Some(cents) => cents.dollars(),
            None => "–".to_owned(),
        }
    }
}

impl Run {
    pub(super) fn short_id(&self) -> String {
        short_id(&self.id)
    }

    pub(super) fn noun(&self) -> &'static str {
        match self.kind {
            Kind::Response => "Run",
            Kind::Job => "Job",
            Kind::Session => "Turn",
        }
    }

    /// Says what the run was for, unless it is a step of its conversation.
    pub(super) fn side_purpose(&self) -> Option<String> {
        let response = self.details.response()?;
        let purpose = match (response.purpose, &response.subagent) {
            (Purpose::Turn, _) => return None,
            // Clients name their sub-agents by long ids.
            (Purpose::Subagent, Some(id)) => return Some(format!("sub-agent {}", short_id(id))),
            (Purpose::Subagent, None) => "sub-agent",
            (Purpose::Review, _) => "review",
            (Purpose::Compaction, _) => "compaction",
            (Purpose::Side, _) => "title or side request",
        };
        Some(purpose.to_owned())
    }

    pub(super) fn conversation_address(&self) -> String {
        conversation_address(&self.conversation)
    }
}

impl Conversation {
    pub(super) fn address(&self) -> String {
        match self.latest.kind {
            Kind::Job => format!("/runs/{}", self.latest.id),
            _ => conversation_address(&self.name),
        }
    }

    pub(super) fn last_active(&self) -> Millis {
        self.latest.ended_at.unwrap_or(self.latest.created_at)
    }

    /// Without its text, a conversation is known by who had it and where.
    pub(super) fn heading(&self) -> String {
        match (self.title.as_deref().filter(|title| !title.is_empty()), &self.client, &self.project) {
            (Some(title), ..) => title.to_owned(),
            (None, Some(client), Some(project)) => format!("{client} in {}", folder_name(project)),
            (None, Some(client), None) => format!("Conversation from {client}"),
            (None, None, _) => format!("Conversation {}", short_id(&self.name)),
        }
    }
}

fn conversation_address(name: &str) -> String {
    // A path has no `+` for a space.
    let encoded: String = form_urlencoded::byte_serialize(name.as_bytes()).collect();
    format!("/conversations/{}", encoded.replace('+', "%20"))
}

/// The random end of an id tells runs apart; its start is the time.
pub fn short_id(id: &str) -> String {
    format!("…{}", text::tail(id, SHORT_ID_BYTES))
}

/// The path comes from a client, and may be of another system's form.
pub fn folder_name(path: &str) -> &str {
    path.rsplit(['/', '\\']).find(|name| !name.is_empty()).unwrap_or(path)
}

/// Splits one of our messages at its backticks. The flag says that a piece was between two of them.
pub fn prose(message: &str) -> Vec<(&str, bool)> {
    let pieces: Vec<_> = message.split('`').collect();
    if pieces.len() % 2 == 0 {
        return vec![(message, false)];
    }
    pieces.into_iter().zip([false, true].into_iter().cycle()).collect()
}

/// Writes out the characters that could hide or reorder a part of a command or of a file.
pub fn visible(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        let is_hidden = matches!(c, '\u{200b}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}');
        match c {
            '\n' | '\t' => shown.push(c),
            '\r' => shown.push_str("‹CR›"),
            _ if is_hidden || c.is_control() => shown.push_str(&format!("‹U+{:04X}›", u32::from(c))),
            _ => shown.push(c),
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_well() {
        assert_eq!([0, 999, 1_234_567].map(|n: i64| n.exact()), ["0", "999", "1,234,567"]);
        assert_eq!(
            [999, 1000, 12_340, 123_400, 999_999].map(|n: i64| n.rounded()),
            ["999", "1k", "12.3k", "123k", "1M"]
        );
        assert_eq!([850, 4200, 185_000].map(|n: i64| n.duration()), ["850 ms", "4.2 s", "3 min 5 s"]);
        assert_eq!([0.0, 0.12, 1234.0].map(|cents: f64| cents.dollars()), ["$0.00", "$0.0012", "$12.34"]);
    }

    #[test]
    fn only_backticks_in_pairs_mark_code() {
        assert_eq!(prose("Run `a`."), [("Run ", false), ("a", true), (".", false)]);
        assert_eq!(prose("cut at `a…"), [("cut at `a…", false)]);
    }

    #[test]
    fn nothing_in_a_command_stays_invisible() {
        assert_eq!(visible("ls\r\u{1b}[2K\u{202e}rm\n\tx"), "ls‹CR›‹U+001B›[2K‹U+202E›rm\n\tx");
    }
}
