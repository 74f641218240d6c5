//! The history with one row for each conversation or job, which the database keeps up by itself.

use serde::Serialize;
use sqlx::{QueryBuilder, Sqlite};

use super::{Run, Store, Totals};
use crate::types::failure::{Code, Result};
use crate::util::clock::Millis;
use crate::util::text;

#[derive(Debug, Serialize, sqlx::FromRow)]
pub struct Conversation {
    #[serde(skip)]
    last_seq: i64,
    /// This is the `conversation` of its runs, or the id of a job.
    #[serde(rename = "id")]
    pub name: String,
    pub client: Option<String>,
    pub project: Option<String>,
    /// This is the start of its first prompt, where text is kept.
    #[sqlx(rename = "first_title")]
    pub title: Option<String>,
    #[sqlx(rename = "first_created_at")]
    pub created_at: Millis,
    pub steps: i64,
    /// These are the runs for its titles, reviews, compactions and sub-agents.
    pub side_runs: i64,
    /// So many steps needed a new agent, which was sent the whole history.
    pub rebuilds: i64,
    #[sqlx(json)]
    pub usage: Totals,
    /// This is its latest step, unless a later run of it is still going.
    #[sqlx(flatten)]
    pub latest: Run,
}

/// An empty client or project stands for an unknown one.
#[derive(Debug, Default)]
pub struct ConversationFilter {
    pub client: Option<String>,
    pub project: Option<String>,
    /// This is the `next` of the page before.
    pub after: Option<i64>,
}

pub struct ConversationPage {
    pub conversations: Vec<Conversation>,
    pub next: Option<i64>,
}

/// A job, and a conversation of side runs only, has no step to be found under its name. Its last run stands in.
const SELECT_CONVERSATIONS: &str = "
    SELECT latest.*, first.title AS first_title, first.created_at AS first_created_at,
        last_seq, name, nullif(client, '') AS client, nullif(project, '') AS project, steps, side_runs, rebuilds,
        json_array(
            runs, failed_runs, billed_runs, input_tokens, cached_tokens, output_tokens,
            json(iif(estimated_runs, 'true', 'false')), costed_runs,
            iif(costed_runs, cost_cents, NULL), iif(costed_runs, charged_cents, NULL)) AS usage
    FROM conversations
    CROSS JOIN runs first ON first.seq = ifnull((
        SELECT seq FROM runs JOIN run_origins USING (seq)
        WHERE steps > 0 AND runs.conversation = name AND is_step ORDER BY seq LIMIT 1), last_seq)
    CROSS JOIN runs latest ON latest.seq = ifnull((
        SELECT seq FROM runs JOIN run_origins USING (seq)
        WHERE steps > 0 AND runs.conversation = name AND (is_step OR ended_at IS NULL)
        ORDER BY seq DESC LIMIT 1), last_seq)
    WHERE true";

impl Store {
    /// Returns the most recently active first.
    pub async fn conversations(&self, filter: &ConversationFilter, limit: u16) -> Result<ConversationPage> {
        let mut query = QueryBuilder::<Sqlite>::new(SELECT_CONVERSATIONS);
        if let Some(client) = &filter.client {
            query.push(" AND conversations.client = ").push_bind(client);
        }
        if let Some(project) = &filter.project {
            query.push(" AND conversations.project = ").push_bind(project);
        }
        if let Some(after) = filter.after {
            query.push(" AND last_seq < ").push_bind(after);
        }
        query.push(" ORDER BY last_seq DESC LIMIT ").push_bind(i64::from(limit) + 1);

        let mut conversations: Vec<Conversation> = query.build_query_as().fetch_all(&self.readers).await?;
        let has_more = conversations.len() > limit.into();
        conversations.truncate(limit.into());
        let next = conversations.last().filter(|_| has_more).map(|conversation| conversation.last_seq);
        Ok(ConversationPage { conversations, next })
    }

    pub async fn conversation(&self, name: &str) -> Result<Conversation> {
        let mut query = QueryBuilder::<Sqlite>::new(SELECT_CONVERSATIONS);
        let found = query.push(" AND name = ").push_bind(name).build_query_as().fetch_optional(&self.readers).await?;
        found.ok_or_else(|| Code::NotFound.because(format!("There is no conversation `{}`.", text::excerpt(name, 80))))
    }

    /// Returns each client with each project that it has worked in. Either is empty where it is unknown.
    pub async fn used_origins(&self) -> Result<Vec<(String, String)>> {
        Ok(sqlx::query_as("SELECT client, project FROM used_origins").fetch_all(&self.readers).await?)
    }
}
