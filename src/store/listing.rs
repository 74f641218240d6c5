//! Finding runs, as quickly among a million as among ten.

use sqlx::types::Json;
use sqlx::{QueryBuilder, Sqlite};
use strum::IntoEnumIterator;

use super::runs::SELECT_RUNS;
use super::{Kind, RecordedRun, Status, Store, search};
use crate::types::failure::Result;
use crate::util::clock::Millis;

/// The index `runs_by_short_id` covers this much of the end of an id.
pub const SHORT_ID_BYTES: usize = 8;
const MAX_CANDIDATES: u16 = 1000;

#[derive(Debug, Default, Clone)]
pub struct RunFilter {
    /// Empty means any.
    pub statuses: Vec<Status>,
    pub kind: Option<Kind>,
    pub model: Option<String>,
    pub conversation: Option<String>,
    pub since: Option<Millis>,
    /// This picks the runs of the fake backend, or all others.
    pub is_fake: Option<bool>,
    /// This has words of the text, the start of an id, or the short form of one.
    pub search: Option<String>,
    /// The `next` of the page before.
    pub after: Option<i64>,
}

pub struct RunPage {
    pub runs: Vec<RecordedRun>,
    pub next: Option<i64>,
}

impl Store {
    /// Newest first.
    pub async fn runs(&self, filter: &RunFilter, limit: u16) -> Result<RunPage> {
        let mut filter = filter.clone();
        if let Some(typed) = &filter.search
            && let Some(id) = self.expand_short_id(typed).await?
        {
            filter.search = Some(id);
        }
        let mut query = QueryBuilder::new(SELECT_RUNS);
        query.push("WHERE seq IN (");
        filter.select_matches(&mut query, self.few_candidates(&filter).await?);
        query.push(" DESC LIMIT ").push_bind(i64::from(limit) + 1).push(") ORDER BY seq DESC");

        let mut runs: Vec<RecordedRun> = query.build_query_as().fetch_all(&self.readers).await?;
        let has_more = runs.len() > limit.into();
        runs.truncate(limit.into());
        Ok(RunPage { next: runs.last().filter(|_| has_more).map(|run| run.seq), runs })
    }

    /// Returns the runs that a search's other filters leave, if those are few.
    ///
    /// A common word would else have nearly every run read, only to be turned down.
    async fn few_candidates(&self, filter: &RunFilter) -> Result<Option<Vec<i64>>> {
        let is_narrowed = !filter.statuses.is_empty()
            || filter.kind.is_some()
            || filter.model.is_some()
            || filter.conversation.is_some();
        if filter.search.is_none() || !is_narrowed {
            return Ok(None);
        }
        let mut query = QueryBuilder::new("SELECT json_group_array(seq) FROM (");
        RunFilter { search: None, ..filter.clone() }.select_matches(&mut query, None);
        query.push(" DESC LIMIT ").push_bind(MAX_CANDIDATES).push(")");
        let Json::<Vec<i64>>(candidates) = query.build_query_scalar().fetch_one(&self.readers).await?;
        Ok((candidates.len() < MAX_CANDIDATES.into()).then_some(candidates))
    }

    pub async fn count_runs(&self, filter: &RunFilter) -> Result<i64> {
        let mut query = QueryBuilder::new("SELECT count(*) FROM (");
        filter.select_matches(&mut query, None);
        Ok(query.push(")").build_query_scalar().fetch_one(&self.readers).await?)
    }

    /// Returns the id of the newest run that the pages show as `typed`, with or without the ellipsis.
    pub async fn expand_short_id(&self, typed: &str) -> Result<Option<String>> {
        let end = typed.trim().trim_start_matches(['…', '.']).to_ascii_lowercase();
        if end.len() != SHORT_ID_BYTES {
            return Ok(None);
        }
        let sql = "SELECT id FROM runs WHERE substr(id, -8) = ? ORDER BY seq DESC LIMIT 1";
        Ok(sqlx::query_scalar(sql).bind(end).fetch_optional(&self.readers).await?)
    }

    pub async fn used_models(&self) -> Result<Vec<String>> {
        Ok(sqlx::query_scalar("SELECT model FROM used_models").fetch_all(&self.readers).await?)
    }
}

impl RunFilter {
    /// Starts from the narrowest index there is, and ends with `ORDER BY` its column.
    fn select_matches(&self, query: &mut QueryBuilder<Sqlite>, candidates: Option<Vec<i64>>) {
        let search = self.search.as_deref().map(str::trim).filter(|search| !search.is_empty());
        let id = search.filter(|search| looks_like_id(search));
        let seq = if search.is_some() && id.is_none() { "run_search.rowid" } else { "seq" };
        query.push("SELECT seq FROM ");
        match (id, search, &self.conversation) {
            (Some(id), ..) => {
                query.push("runs WHERE id >= ").push_bind(id).push(" AND id < ").push_bind(format!("{id}~"))
            }
            (_, Some(words), _) => query
                .push("run_search CROSS JOIN runs ON seq = run_search.rowid WHERE run_search MATCH ")
                .push_bind(search::query(words)),
            (.., Some(_)) => query.push("runs INDEXED BY runs_by_conversation WHERE true"),
            (.., None) => query.push("runs INDEXED BY runs_by_facets WHERE true"),
        };

        if let Some(candidates) = candidates {
            // The lower bound also ends the search early, and at once if there is no candidate.
            query.push(format_args!(" AND {seq} >= ")).push_bind(candidates.iter().min().copied().unwrap_or(i64::MAX));
            query.push(format_args!(" AND +{seq} IN (SELECT value FROM json_each(")).push_bind(Json(candidates));
            query.push("))");
        }

        // That index is of use only if all its columns are named. Elsewhere the `+` keeps SQLite from choosing it.
        let uses_facets = search.is_none() && self.conversation.is_none();
        let among = |column: &str| {
            format!(" AND {}{column} IN (SELECT value FROM json_each(", if uses_facets { "" } else { "+" })
        };
        if uses_facets || !self.statuses.is_empty() {
            let statuses = Status::iter().filter(|status| self.statuses.is_empty() || self.statuses.contains(status));
            query.push(among("status")).push_bind(Json(statuses.collect::<Vec<_>>())).push("))");
        }
        if let Some(kind) = self.kind {
            query.push(" AND kind = ").push_bind(kind);
        } else if uses_facets {
            query.push(among("kind")).push_bind(Json(Kind::iter().collect::<Vec<_>>())).push("))");
        }
        match &self.model {
            Some(model) => {
                query.push(" AND model = ").push_bind(model);
            }
            None if uses_facets => {
                query.push(" AND model IN used_models");
            }
            None => {}
        }
        if let Some(conversation) = &self.conversation {
            query.push(" AND conversation = ").push_bind(conversation);
        }
        if let Some(is_fake) = self.is_fake {
            query.push(" AND (backend = 'fake') = ").push_bind(is_fake);
        }
        if let Some(since) = self.since {
            query
                .push(format_args!(" AND {seq} >= ifnull((SELECT seq FROM runs WHERE created_at >= "))
                .push_bind(since);
            query.push(" ORDER BY created_at LIMIT 1), 1 << 62)");
        }
        if let Some(after) = self.after {
            query.push(format_args!(" AND {seq} < ")).push_bind(after);
        }
        // Ids begin with their time.
        query.push(" ORDER BY ").push(if id.is_some() { "id" } else { seq });
    }
}

fn looks_like_id(search: &str) -> bool {
    search.split_once('_').is_some_and(|(prefix, digits)| {
        Kind::iter().any(|kind| kind.id_prefix() == prefix)
            && !digits.is_empty()
            && digits.bytes().all(|b| b.is_ascii_hexdigit())
    })
}
