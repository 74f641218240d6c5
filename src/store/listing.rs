//! Finding runs, as quickly among a million as among ten.

use sqlx::types::Json;
use sqlx::{QueryBuilder, Sqlite};
use strum::IntoEnumIterator;

use super::runs::SELECT_RUNS;
use super::{Batch, Kind, RecordedRun, Status, Store};
use crate::clock::Millis;
use crate::failure::Result;
use crate::text;

/// How much of a prompt, and of an answer, can be searched.
const SEARCHABLE_BYTES: usize = 4000;
const MOST_SEARCH_WORDS: usize = 12;

#[derive(Debug, Default, Clone)]
pub struct RunFilter {
    /// Empty means any.
    pub statuses: Vec<Status>,
    pub kind: Option<Kind>,
    pub model: Option<String>,
    pub conversation: Option<String>,
    pub since: Option<Millis>,
    /// Words of the text, or the start of an id.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub after: Option<i64>,
}

pub struct RunPage {
    pub runs: Vec<RecordedRun>,
    pub next: Option<i64>,
}

impl Batch {
    pub fn make_searchable(&mut self, run_id: &str, prompt: &str, answer: &str) -> &mut Self {
        let words = [prompt, answer].map(|text| text::head(text, SEARCHABLE_BYTES)).join("\n");
        self.sql("INSERT OR REPLACE INTO run_search (rowid, words) VALUES ((SELECT seq FROM runs WHERE id = ?), ?);");
        self.bind(run_id).bind(words)
    }
}

impl Store {
    /// Newest first.
    pub async fn runs(&self, filter: &RunFilter, limit: u16) -> Result<RunPage> {
        let mut query = QueryBuilder::new(SELECT_RUNS);
        query.push("WHERE seq IN (");
        filter.select_matches(&mut query);
        query.push(" DESC LIMIT ").push_bind(i64::from(limit) + 1).push(") ORDER BY seq DESC");

        let mut runs: Vec<RecordedRun> = query.build_query_as().fetch_all(&self.readers).await?;
        let has_more = runs.len() > limit.into();
        runs.truncate(limit.into());
        Ok(RunPage { next: runs.last().filter(|_| has_more).map(|run| run.seq), runs })
    }

    pub async fn used_models(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT model FROM used_models").fetch_all(&self.readers).await?)
    }
}

impl RunFilter {
    /// Starts from the narrowest index there is, and ends with `ORDER BY` its column.
    fn select_matches(&self, query: &mut QueryBuilder<Sqlite>) {
        let search = self.search.as_deref().map(str::trim).filter(|search| !search.is_empty());
        let mut order = "seq";
        query.push("SELECT seq FROM ");
        match search {
            Some(id) if looks_like_id(id) => {
                query.push("runs INDEXED BY sqlite_autoindex_runs_1 WHERE id >= ").push_bind(id);
                query.push(" AND id < ").push_bind(format!("{id}~"));
            }
            Some(words) => {
                order = "run_search.rowid";
                query.push("run_search CROSS JOIN runs ON seq = run_search.rowid WHERE run_search MATCH ");
                query.push_bind(all_words(words));
            }
            None if self.conversation.is_some() => drop(query.push("runs INDEXED BY runs_by_conversation WHERE true")),
            None => drop(query.push("runs INDEXED BY runs_by_facets WHERE true")),
        }

        let statuses = Status::iter().filter(|status| self.statuses.is_empty() || self.statuses.contains(status));
        let kinds = Kind::iter().filter(|kind| self.kind.is_none_or(|wanted| wanted == *kind));
        query.push(" AND status IN (SELECT value FROM json_each(").push_bind(Json(statuses.collect::<Vec<_>>()));
        query
            .push(")) AND kind IN (SELECT value FROM json_each(")
            .push_bind(Json(kinds.collect::<Vec<_>>()))
            .push("))");
        match &self.model {
            Some(model) => query.push(" AND model = ").push_bind(model),
            None => query.push(" AND model IN used_models"),
        };
        if let Some(conversation) = &self.conversation {
            query.push(" AND conversation = ").push_bind(conversation);
        }
        if let Some(since) = self.since {
            query
                .push(format_args!(" AND {order} >= ifnull((SELECT seq FROM runs WHERE created_at >= "))
                .push_bind(since);
            query.push(" ORDER BY created_at LIMIT 1), 1 << 62)");
        }
        if let Some(after) = self.after {
            query.push(format_args!(" AND {order} < ")).push_bind(after);
        }
        query.push(" ORDER BY ").push(order);
    }
}

fn looks_like_id(search: &str) -> bool {
    search.split_once('_').is_some_and(|(prefix, digits)| {
        ["resp", "job", "turn"].contains(&prefix) && !digits.is_empty() && digits.bytes().all(|b| b.is_ascii_hexdigit())
    })
}

/// Each word is quoted, so that nothing a user types is FTS5 syntax. The last may be unfinished.
fn all_words(search: &str) -> String {
    let words: Vec<_> = search.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
    let is_prefix = words.last().is_some_and(|word| word.len() >= 3);
    let words = text::join(words.iter().take(MOST_SEARCH_WORDS), "\" \"");
    format!("\"{words}\"{}", if is_prefix { "*" } else { "" })
}
