//! One conversation: its steps as a thread, with the runs that its client made beside them.

use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, Query, State};
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;

use super::format::{Cents, Count, folder_name};
use super::markdown;
use super::page::{Page, render};
use crate::conversation::explain;
use crate::gateway::query::page_start;
use crate::relay::Relay;
use crate::store::{Continuation, Conversation, Kind, RecordedRun, Run, RunFilter};
use crate::types::event::Usage;
use crate::types::failure::Result;
use crate::types::item::{Item, Role};
use crate::types::origin::Purpose;
use crate::util::text;

const RUNS_PER_PAGE: u16 = 100;
const MAX_ANSWER_BYTES: usize = 1500;
const MAX_ARGUMENT_BYTES: usize = 200;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Paging {
    after: String,
}

#[derive(Template)]
#[template(path = "conversation.html")]
struct ConversationPage {
    page: Page,
    conversation: Conversation,
    entries: Vec<Entry>,
    earlier: Option<i64>,
    is_latest: bool,
}

/// One run in the thread.
struct Entry {
    run: Run,
    usage: Option<Usage>,
    /// This says what a side run was for. A step has none.
    side_purpose: Option<String>,
    /// The user said this since the step before.
    question: Option<String>,
    answer_html: Option<String>,
    last_arguments: Option<String>,
}

pub async fn show(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Path(id): Path<String>,
    Query(paging): Query<Paging>,
) -> Result<Response> {
    let conversation = relay.store.conversation(&id).await?;
    if conversation.latest.kind == Kind::Job {
        return Ok(Redirect::to(&conversation.address()).into_response());
    }
    let filter = RunFilter { conversation: Some(id), after: page_start(&paging.after)?, ..RunFilter::default() };
    let found = relay.store.runs(&filter, RUNS_PER_PAGE).await?;
    let outputs = relay.store.last_outputs(&found.runs.iter().map(|run| run.seq).collect::<Vec<_>>()).await?;

    let mut entries = Vec::new();
    // A step that brings tool outputs still has the question before them as its title.
    let mut open_question = None;
    for recorded in found.runs.into_iter().rev() {
        let output = outputs.get(&recorded.seq).and_then(|document| serde_json::from_str(document).ok());
        let mut entry = Entry::new(recorded, output);
        if entry.side_purpose.is_none() {
            entry.question.take_if(|question| open_question.as_ref() == Some(question));
            open_question = entry.run.title.clone().filter(|_| !entry.run.details.tool_calls().is_empty());
        }
        entries.push(entry);
    }
    let is_latest = filter.after.is_none();
    Ok(render(&ConversationPage { page, conversation, entries, earlier: found.next, is_latest })?.into_response())
}

impl Entry {
    fn new(RecordedRun { run, usage, .. }: RecordedRun, output: Option<Item>) -> Self {
        let side_purpose = run.side_purpose();
        let answer = output.as_ref().filter(|item| item.is_from(Role::Assistant)).map(Item::text);
        let arguments = output.as_ref().filter(|item| matches!(item, Item::ToolCall(_))).map(Item::text);
        Self {
            question: run.title.clone().filter(|title| side_purpose.is_none() && !title.is_empty()),
            answer_html: answer.map(|whole| {
                let start = text::head(&whole, MAX_ANSWER_BYTES);
                markdown::to_html(&format!("{start}{}", if start.len() < whole.len() { "…" } else { "" }))
            }),
            last_arguments: arguments.map(|whole| text::excerpt(&whole, MAX_ARGUMENT_BYTES)),
            side_purpose,
            run,
            usage,
        }
    }

    fn what_it_did(&self) -> String {
        match self.run.details.tool_calls() {
            [] if self.run.status.is_live() => "Answering".to_owned(),
            [] if self.run.error.is_some() => "No answer".to_owned(),
            [] => "Answered".to_owned(),
            names => format!("Called {}", names.join(", ")),
        }
    }

    /// Returns why the whole history was sent again, if it was.
    fn why_rebuilt(&self) -> Option<&'static str> {
        let how = self.run.details.response()?.continuation?;
        let has_sent_history = !matches!(how, Continuation::New | Continuation::Continued | Continuation::Resumed);
        (has_sent_history && self.run.details.purpose() == Purpose::Turn).then(|| explain(&how).why)
    }
}
