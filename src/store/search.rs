//! The words that a run can be found by.
//!
//! Text and query are split here, by one rule, and SQLite only matches the pieces. So they agree
//! in every script, and nothing that a user types is FTS5 syntax.

use super::Transaction;
use crate::util::text;

/// How much of a prompt, and of an answer, can be searched.
const SEARCHABLE_BYTES: usize = 2000;
const MAX_QUERY_WORDS: usize = 16;
/// A shorter beginning would match most of the index.
const MIN_PREFIX_CHARS: usize = 3;

impl Transaction {
    pub fn make_searchable(&mut self, run_id: &str, prompt: &str, answer: &str) -> &mut Self {
        let words = [prompt, answer].map(|whole| spaced(text::head(whole, SEARCHABLE_BYTES))).join(" ");
        self.sql("INSERT OR REPLACE INTO run_search (rowid, words) VALUES ((SELECT seq FROM runs WHERE id = ?), ?);");
        self.bind(run_id).bind(words)
    }
}

/// Matches the runs that have all the words. The last may be unfinished.
pub fn query(typed: &str) -> String {
    let spaced = spaced(typed);
    let words: Vec<_> = spaced.split_whitespace().take(MAX_QUERY_WORDS).collect();
    let is_prefix = words.last().is_some_and(|word| word.chars().count() >= MIN_PREFIX_CHARS);
    format!("\"{}\"{}", words.join("\" \""), if is_prefix { "*" } else { "" })
}

/// Returns the text in lower case, with nothing but spaces between words.
fn spaced(text: &str) -> String {
    let mut spaced = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            _ if !c.is_alphanumeric() => spaced.push(' '),
            // Thai, Chinese and Japanese put no spaces between words, so each character counts as one.
            '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}' => spaced.extend([' ', c, ' ']),
            _ if c.is_ascii() => spaced.push(c.to_ascii_lowercase()),
            _ => spaced.extend(c.to_lowercase()),
        }
    }
    spaced
}
