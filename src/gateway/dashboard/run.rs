//! One run: what was asked and answered, how it went, and what it cost.

use std::collections::HashSet;
use std::sync::Arc;

use askama::Template;
use axum::extract::{Path, RawQuery, State};
use axum::response::{Html, Redirect};
use serde::Deserialize;
use serde_json::Value;

use super::format::{Cents, Count, Params};
use super::markdown;
use super::page::{Page, render};
use crate::conversation::explain;
use crate::gateway::protocols;
use crate::jobs::{Applied, Contract};
use crate::relay::Relay;
use crate::runs::CANCEL_TIMEOUT;
use crate::store::{EventFilter, Kind, Part, PatchState, Run, RunEvent};
use crate::types::event::Usage;
use crate::types::failure::Result;
use crate::types::item::{Item, Role};
use crate::util::text;
use crate::workspace::evidence::Evidence;
use crate::workspace::undo::{self, Selection, Undone};

const MAX_FILES_SHOWN: usize = 300;
const MAX_FILES_UNFOLDED: usize = 3;
const MAX_SHOWN_BYTES: usize = 100_000;
const MAX_EARLIER_ITEMS: usize = 200;
/// A shell takes no longer command.
const MAX_CURL_BYTES: usize = 100_000;

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage {
    page: Page,
    run: Run,
    usage: Option<Usage>,
    events: Vec<RunEvent>,
    phases: Vec<Phase>,
    /// The instructions, and the history before what this run answers.
    earlier: Vec<Block>,
    blocks: Vec<Block>,
    curl: Option<String>,
    contract: Option<Contract>,
    evidence: Option<Evidence>,
    /// These paths have been reverted.
    undone: HashSet<String>,
}

/// A stretch of the timeline. `left` and `width` are percent.
struct Phase {
    name: &'static str,
    class: &'static str,
    millis: i64,
    left: f64,
    width: f64,
}

struct Block {
    label: String,
    text: String,
    style: Style,
}

#[derive(PartialEq)]
enum Style {
    Plain,
    Code,
    Folded,
    /// `text` is HTML from [`markdown::to_html`].
    Rendered,
}

pub async fn show(State(relay): State<Arc<Relay>>, page: Page, Path(id): Path<String>) -> Result<Html<String>> {
    let store = &relay.store;
    let recorded = store.existing_run(&id).await?;
    let events = store.events(&EventFilter { run_id: Some(&id), level: None }, u16::MAX).await?;
    let (request, input, output): (Vec<Arc<Value>>, Vec<Item>, Vec<Item>) = (
        store.part(&id, Part::Request).await?,
        store.part(&id, Part::Input).await?,
        store.part(&id, Part::Output).await?,
    );

    let run = recorded.run;
    let contract =
        request.first().filter(|_| run.kind == Kind::Job).and_then(|contract| Contract::deserialize(&**contract).ok());
    let is_request = run.kind == Kind::Response && !input.is_empty();
    let instructions = protocols::instructions(&request).map(|text| Item::said(Role::System, text));
    let curl = is_request.then(|| curl(page.port, protocols::replay(&run.variant(), &request, &input)));
    let is_output = |item: &&Item| matches!(item, Item::ToolOutput { .. });
    let (earlier, newest) =
        input.split_at(input.len().saturating_sub(input.iter().rev().take_while(is_output).count().max(1)));
    let earlier = &earlier[earlier.len().saturating_sub(MAX_EARLIER_ITEMS)..];
    render(&RunPage {
        usage: recorded.usage,
        events,
        phases: phases(&run),
        earlier: instructions.iter().chain(earlier).map(block).collect(),
        blocks: newest.iter().chain(&output).map(block).collect(),
        curl: curl.filter(|command| command.len() <= MAX_CURL_BYTES),
        contract,
        evidence: store.part(&id, Part::Evidence).await?.pop(),
        undone: undo::undone_paths(store, &id).await?.into_iter().collect(),
        page,
        run,
    })
}

pub async fn cancel(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    Ok(Redirect::to(&format!("/runs/{}", relay.runs.cancel(&id, CANCEL_TIMEOUT).await?.run.id)))
}

pub async fn delete(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    relay.runs.delete(&id).await?;
    Ok(Redirect::to("/runs"))
}

#[derive(Template)]
#[template(path = "undone.html")]
struct UndonePage {
    page: Page,
    id: String,
    undone: Undone,
}

pub async fn undo(
    State(relay): State<Arc<Relay>>,
    page: Page,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
) -> Result<Html<String>> {
    let selection = Selection { includes_unattributed: query.as_deref() == Some("all"), ..Selection::default() };
    let undone = undo::undo(&relay.store, &relay.settings.home, &id, selection).await?;
    render(&UndonePage { page, id, undone })
}

#[derive(Template)]
#[template(path = "applied.html")]
struct AppliedPage {
    page: Page,
    id: String,
    applied: Applied,
}

pub async fn apply(State(relay): State<Arc<Relay>>, page: Page, Path(id): Path<String>) -> Result<Html<String>> {
    render(&AppliedPage { page, applied: relay.jobs.apply(&id).await?, id })
}

pub async fn discard(State(relay): State<Arc<Relay>>, Path(id): Path<String>) -> Result<Redirect> {
    relay.jobs.discard(&id).await?;
    Ok(Redirect::to(&format!("/runs/{id}")))
}

impl RunPage {
    fn is_patch_waiting(&self) -> bool {
        self.run.details.patch() == Some(PatchState::Waiting)
    }

    fn has_changes_left(&self, observed: bool) -> bool {
        let is_in_place = self.run.details.job().is_none_or(|job| job.placement.is_in_place());
        if !is_in_place && self.run.details.patch() != Some(PatchState::Applied) {
            return false;
        }
        self.evidence
            .iter()
            .flat_map(|evidence| &evidence.changes)
            .any(|change| change.observed == observed && !self.undone.contains(&change.path))
    }
}

fn phases(run: &Run) -> Vec<Phase> {
    let total = run.elapsed().max(1);
    let ends = [
        ("In our queue", "queue", run.admitted_at),
        ("Cursor starting", "starting", run.started_at),
        ("To first token", "thinking", run.first_token_at),
        ("Answering", "answering", None),
    ];
    let mut phases = Vec::new();
    let mut start = 0;
    for (name, class, end) in ends {
        let millis = end.map_or(total, |end| end - run.created_at).clamp(start, total) - start;
        let percent = |millis| 100.0 * millis as f64 / total as f64;
        phases.push(Phase { name, class, millis, left: percent(start), width: percent(millis) });
        start += millis;
        // The run never got past this phase.
        if end.is_none() {
            break;
        }
    }
    phases
}

fn block(item: &Item) -> Block {
    let whole = item.text();
    let mut text = text::head(&whole, MAX_SHOWN_BYTES).to_owned();
    if text.len() < whole.len() {
        text += &format!("\n\n[{} more bytes are stored, but not shown]", whole.len() - text.len());
    }
    let (label, style) = match item {
        Item::Message { role: Role::Assistant, .. } => ("assistant".to_owned(), Style::Rendered),
        Item::Message { role, .. } => (role.to_string(), Style::Plain),
        Item::Reasoning(_) => ("reasoning".to_owned(), Style::Folded),
        Item::ToolCall(call) => {
            (format!("tool call: {}", text::join(call.namespace.iter().chain([&call.name]), ".")), Style::Code)
        }
        Item::ToolOutput { .. } => ("tool output".to_owned(), Style::Code),
    };
    let label = match item.images().count() {
        0 => label,
        1 => format!("{label}, with an image"),
        images => format!("{label}, with {images} images"),
    };
    Block { label, text: if style == Style::Rendered { markdown::to_html(&text) } else { text }, style }
}

fn curl(port: u16, (path, body): (&str, Value)) -> String {
    let quoted = text::shell_quoted(&body.to_string());
    format!(
        "curl http://127.0.0.1:{port}/v1{path} \\\n  -H \"Authorization: Bearer $(cursor-relay key)\" \\\n  \
         -H 'Content-Type: application/json' \\\n  -d {quoted}"
    )
}
