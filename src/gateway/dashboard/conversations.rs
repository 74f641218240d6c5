//! Conversations: the history with one row for each conversation or job.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Query, State};
use axum::response::Html;

use super::format::{Count, folder_name};
use super::page::{Page, render};
use super::refusals;
use crate::gateway::query::{ConversationQuery, UNKNOWN};
use crate::relay::Relay;
use crate::store::{Conversation, Refusal};
use crate::types::failure::Result;

#[derive(Template)]
#[template(path = "conversations.html")]
struct Conversations {
    page: Page,
    query: ConversationQuery,
    clients: BTreeSet<String>,
    projects: BTreeSet<String>,
    conversations: Vec<Conversation>,
    refusals: Vec<Refusal>,
    newest: Option<String>,
    older: Option<String>,
}

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Query(query): Query<ConversationQuery>,
) -> Result<Html<String>> {
    let found = relay.store.conversations(&query.filter()?, query.limit()?).await?;
    let choice = |name: String| if name.is_empty() { UNKNOWN.to_owned() } else { name };
    let origins = relay.store.used_origins().await?.into_iter();
    let (clients, projects) = origins.map(|(client, project)| (choice(client), choice(project))).unzip();
    let link = |after| format!("/conversations?{}", ConversationQuery { after, ..query.clone() }.to_query_string());
    render(&Conversations {
        page,
        clients,
        projects,
        conversations: found.conversations,
        refusals: refusals::recent(&relay).await?,
        newest: (!query.after.is_empty()).then(|| link(String::new())),
        older: found.next.map(|seq| link(seq.to_string())),
        query,
    })
}
