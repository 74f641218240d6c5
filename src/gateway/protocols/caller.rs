//! Telling from a request which client sent it, from which folder, and what for.

use std::path::Path;

use axum::http::HeaderMap;
use serde::Deserialize;

use crate::conversation::{Caller, Request};
use crate::types::item::{Item, Role};
use crate::types::origin::{Origin, Purpose};
use crate::util::text;

pub const CODEX: &str = "codex";
pub const PI: &str = "pi";
const CLAUDE_CODE: &str = "claude-code";
pub const OPENCODE: &str = "opencode";

const MAX_NAME_BYTES: usize = 200;
const MAX_CLIENT_BYTES: usize = 40;
const MAX_FOLDER_BYTES: usize = 1000;
/// A coding agent describes its folder in one of its first messages.
const OPENING_ITEMS: usize = 6;

pub fn from_headers(headers: &HeaderMap) -> Caller {
    let header = |name| headers.get(name)?.to_str().ok().filter(|value| !value.is_empty());
    let name = |header_name| header(header_name).map(|value| text::head(value, MAX_NAME_BYTES).to_owned());
    let mut caller = Caller::default();
    if let Some(thread) = name("thread-id") {
        let root = name("session-id").or(name("x-codex-parent-thread-id")).unwrap_or(thread.clone());
        caller.subagent = Some(thread).filter(|thread| *thread != root);
        caller.conversation = Some(root);
        caller.purpose = codex_purpose(header("x-codex-turn-metadata"), header("x-openai-subagent"));
    } else if let Some(session) = name("x-claude-code-session-id") {
        caller.conversation = Some(session);
        caller.subagent = name("x-claude-code-agent-id");
        caller.resends_refused_messages = true;
        caller.purpose = match header("x-claude-code-request-class") {
            Some("auxiliary") => Purpose::Side,
            Some("compaction") => Purpose::Compaction,
            _ => Purpose::Turn,
        };
    } else {
        caller.conversation = name("x-session-id");
    }
    if caller.purpose == Purpose::Turn && caller.subagent.is_some() {
        caller.purpose = Purpose::Subagent;
    }
    let is_codex = headers.contains_key("x-codex-turn-metadata");
    caller.origin.client = if is_codex { Some(CODEX.to_owned()) } else { header("user-agent").and_then(client_name) };
    caller
}

/// Adds what only the text of a request shows.
pub fn refine(origin: &mut Origin, request: &Request) {
    let messages = request.items.iter().take(OPENING_ITEMS).filter(|item| is_from_client(item));
    let opening: Vec<_> = request.instructions.iter().map(Into::into).chain(messages.map(Item::text)).collect();
    // pi sends the user agent of the SDK that it is built on.
    if opening.first().is_some_and(|prompt| text::head(prompt, 200).contains("operating inside pi,")) {
        origin.client = Some(PI.to_owned());
    }
    let (before, after) = match origin.client.as_deref() {
        Some(CODEX) => ("<cwd>", "</cwd>"),
        Some(CLAUDE_CODE) => ("\n - Primary working directory: ", "\n"),
        Some(PI) => ("\nCurrent working directory: ", "\n"),
        Some(OPENCODE) => ("Working directory: ", "\n"),
        _ => return,
    };
    // A user's own message may have these words too, and is not to be kept.
    let is_folder = |text: &&str| text.len() <= MAX_FOLDER_BYTES && !text.contains('\n') && Path::new(text).has_root();
    let mut folders = opening.iter().filter_map(|text| text.rsplit_once(before)?.1.split(after).next());
    origin.project = folders.find(is_folder).map(str::to_owned);
}

fn is_from_client(item: &Item) -> bool {
    matches!(item, Item::Message { role, .. } if *role != Role::Assistant)
}

fn codex_purpose(metadata: Option<&str>, subagent_kind: Option<&str>) -> Purpose {
    #[derive(Deserialize, Default)]
    #[serde(default)]
    struct Metadata {
        request_kind: String,
        thread_source: String,
    }

    let metadata: Metadata = metadata.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    match (metadata.request_kind.as_str(), metadata.thread_source.as_str(), subagent_kind) {
        ("compaction", ..) => Purpose::Compaction,
        (_, _, Some("review" | "guardian")) => Purpose::Review,
        (_, "system" | "thread_title", _) => Purpose::Side,
        _ => Purpose::Turn,
    }
}

/// A user agent begins with `product/version`, but OpenAI's and Anthropic's SDKs put their language there.
fn client_name(user_agent: &str) -> Option<String> {
    let first_word = text::head(user_agent, MAX_CLIENT_BYTES).split(' ').next()?.to_ascii_lowercase();
    let (product, version) = first_word.split_once('/').unwrap_or((&first_word, ""));
    let name = match product.trim_start_matches("async") {
        "claude-cli" => CLAUDE_CODE.to_owned(),
        "ai" | "ai-sdk" => "ai-sdk".to_owned(),
        "mozilla" => "browser".to_owned(),
        codex if codex.starts_with(CODEX) => CODEX.to_owned(),
        sdk @ ("openai" | "anthropic") => format!("{sdk}-{version}"),
        _ => product.to_owned(),
    };
    Some(name).filter(|name| !name.is_empty())
}
