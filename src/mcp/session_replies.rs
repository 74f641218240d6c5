//! The replies of the session tools. Text for display is always `{text, truncated}`.

use serde_json::{Value, json};

use super::reply::{PAGE_BYTES, Reply};
use super::tool::Call;
use crate::delegated::Record;
use crate::sessions::{Phase, Session};
use crate::store::Status;
use crate::types::failure::{Code, Result};
use crate::types::question::{About, Choices, Question};
use crate::util::text;

/// A person has to see all of what they approve.
const REQUEST_BYTES: usize = 64_000;

const NO_SANDBOX: &str = "There is no sandbox. An approved command runs as the user, with the network, all their \
    files, and an environment that holds the Cursor key if one is set.";

fn display(whole: &str, max_bytes: usize) -> Value {
    json!({"text": text::head(whole, max_bytes), "truncated": whole.len() > max_bytes})
}

fn turn_status(call: &Call, record: &Record) -> &'static str {
    let is_pending = call.relay.delegated.pending(&record.run.id).map(|waiting| !waiting.is_empty());
    match record.run.status {
        status if status.is_live() && is_pending.unwrap_or(status == Status::Waiting) => "waiting_for_input",
        Status::Queued | Status::Running | Status::Waiting => "running",
        Status::Completed => "completed",
        Status::Cancelled => "cancelled",
        _ if record.run.error.as_ref().is_some_and(|error| error.code == Code::TimedOut) => "timed_out",
        Status::Failed | Status::Incomplete | Status::Interrupted => "failed",
    }
}

fn turn(call: &Call, record: &Record) -> Reply {
    let session_id = &record.run.conversation;
    let session_state = call.relay.sessions.get(session_id).map_or(Phase::Tombstone, |session| session.state().phase);
    Reply::default().with(json!({
        "session_id": session_id,
        "session_state": session_state,
        "turn_id": record.run.id,
        "turn_status": turn_status(call, record),
    }))
}

/// How a turn ended, and what it changed.
fn ending(reply: Reply, record: &Record) -> Reply {
    let error = record.run.error.as_ref();
    let reason = error.map(|error| display(&format!("{}: {error}", error.code), PAGE_BYTES));
    reply.with_any(json!({"terminal_reason": reason})).with_failure(error).with_changes(record.evidence.as_ref(), 0)
}

/// Returns the reply to a call that did something to a turn.
pub async fn action(call: &Call, session_id: &str, turn_id: &str) -> Result<Reply> {
    let record = call.relay.sessions.turn(session_id, turn_id).await?;
    if record.run.status.is_live() {
        return Ok(turn(call, &record));
    }
    let receipt =
        json!({"turn_id": turn_id, "turn_status": turn_status(call, &record), "result_bytes": record.answer.len()});
    Ok(ending(turn(call, &record).with(json!({"terminal_receipt": receipt})), &record))
}

pub async fn waited(call: &Call, session_id: &str, turn_id: &str) -> Result<Reply> {
    let record = call.relay.sessions.turn(session_id, turn_id).await?;
    let reply = turn(call, &record);
    if !record.run.status.is_live() {
        return Ok(ending(
            reply.with(json!({"wait_timeout": false, "result": display(&record.answer, PAGE_BYTES)})),
            &record,
        ));
    }
    let waiting = call.relay.delegated.pending(turn_id).unwrap_or_default();
    if !waiting.is_empty() {
        return Ok(
            reply.with(json!({"wait_timeout": false, "pending": waiting.iter().map(pending).collect::<Value>()}))
        );
    }
    let progress = call.relay.delegated.progress(turn_id).await;
    let excerpt = json!({"text": progress.excerpt, "truncated": progress.answer_bytes > progress.excerpt.len()});
    Ok(reply
        .with(json!({"wait_timeout": true, "progress_excerpt": excerpt}))
        .with_any(json!({"last_action": progress.last_action})))
}

fn pending(Question { id, title, about }: &Question) -> Value {
    let show = |text: &str| display(text, REQUEST_BYTES);
    let mut context = match about {
        About::Plan { body } => json!({"body": show(body)}),
        About::Permission { command, tool_kind, reason, locations } => {
            json!({
                "command": show(command),
            "tool_kind": tool_kind,
                "reason": show(reason),
                "choices": ["allow-once", "reject-once"],
                "locations": locations,
            })
        }
        About::Choices(questions) => {
            let question = |Choices { id, prompt, options, allow_multiple }: &Choices| {
                let options: Value =
                    options.iter().map(|(id, label)| json!({"id": id, "label": show(label)})).collect();
                json!({"id": id, "prompt": show(prompt), "options": options, "allow_multiple": allow_multiple})
            };
            json!({"questions": questions.iter().map(question).collect::<Value>()})
        }
    };
    context["title"] = show(title);
    json!({"request_id": id, "kind": about.kind(), "context": context})
}

pub async fn status(call: &Call, session: &Session) -> Result<Reply> {
    let state = session.state();
    let brief = async |turn_id: Option<String>| {
        let Some(turn_id) = turn_id else { return Value::Null };
        let record = call.relay.sessions.turn(&session.id, &turn_id).await;
        let waiting = call.relay.delegated.pending(&turn_id).unwrap_or_default();
        // The user may have deleted it from the history.
        let fields = json!({
            "turn_id": turn_id,
            "turn_status": record.ok().map(|record| turn_status(call, &record)),
            "pending": waiting.iter().map(pending).collect::<Value>(),
        });
        Reply::default().with_any(fields).into_value()
    };
    let reply = Reply::default().with(json!({
        "session_id": session.id,
        "session_state": state.phase,
        "cwd": session.cwd,
        "mode": state.mode,
        "plugin_dirs": session.plugin_dirs,
        "failure_kind": state.failure_kind,
        "terminal_reason": state.terminal_reason.as_ref().map(|why| display(&why.message, PAGE_BYTES)),
        "active_turn": brief(session.active_turn()).await,
        "last_terminal_turn": brief(state.last_turn).await,
    }));
    Ok(with_settings(reply, session))
}

/// A start that failed is a status without a turn, and an error too.
pub async fn launched(call: &Call, session: &Session) -> Result<Reply> {
    let (reply, failure) = (status(call, session).await?, session.state().terminal_reason);
    let mut reply =
        if failure.is_some() { reply.with_failure(failure.as_ref()) } else { with_launch_facts(reply, session) };
    reply.is_error = failure.is_some();
    Ok(reply)
}

pub fn with_launch_facts(reply: Reply, session: &Session) -> Reply {
    let ignored =
        (!session.plugin_dirs.is_empty()).then(|| "Current versions of Cursor's CLI ignore `plugin_dirs`.".to_owned());
    let warnings: Vec<_> = [NO_SANDBOX.to_owned()].into_iter().chain(ignored).chain(session.state().notes).collect();
    with_settings(reply, session).with(json!({"warnings": warnings}))
}

fn with_settings(reply: Reply, session: &Session) -> Reply {
    let state = session.state();
    let model = state.model.as_ref();
    reply.with(json!({
        "cursor_session_id": state.cursor_session_id,
        "model": model.map(|model| &model.id),
        "effort": model.and_then(|model| model.effort()),
        "fast": model.map(|model| model.is_fast()),
        "optimize_for": model.and_then(|model| model.param("optimize_for")),
    }))
}
