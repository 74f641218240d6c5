//! The session tools: follow Cursor's agent, answer it, and continue it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use sha2::{Digest, Sha256};

use super::reply::{self, PAGE_BYTES, Reply};
use super::session_replies as replies;
use super::tool::{Call, Effect, Tool};
use crate::model::{ModelRequest, Param};
use crate::sessions::{self, Mode, NewSession, Phase, Session};
use crate::store::Kind;
use crate::types::failure::{Code, Result};
use crate::types::question::Decision;
use crate::util::text;

const DEFAULT_WAIT_MS: u64 = 30_000;
const MAX_WAIT_MS: u64 = 180_000;

pub fn tools() -> Vec<Tool> {
    vec![
        Tool::new(
            "cursor_delegate",
            Effect::Acts,
            "Start a session with Cursor's agent and send its first prompt. Returns at once; go on with cursor_wait.",
            delegate,
        ),
        Tool::new(
            "cursor_wait",
            Effect::Reads,
            "Wait until a turn needs an answer or has ended, or for the timeout. Repeat it freely.",
            wait,
        ),
        Tool::new(
            "cursor_answer_question",
            Effect::Acts,
            "Answer a pending question with ids of its options.",
            answer_question,
        ),
        Tool::new(
            "cursor_answer_plan",
            Effect::Acts,
            "Accept or reject a pending plan. Accepting does not carry it out: set the mode `agent` and prompt again.",
            answer_plan,
        ),
        Tool::new(
            "cursor_answer_permission",
            Effect::Acts,
            "Allow or reject a pending action, once. Repeat its command, so that the user sees what they approve. \
             Ask the user first if it is destructive, external, uses credentials or is out of scope.",
            answer_permission,
        ),
        Tool::new(
            "cursor_send_prompt",
            Effect::Acts,
            "Start the next turn of a session, optionally on another model. Refused during a turn.",
            send_prompt,
        ),
        Tool::new("cursor_set_mode", Effect::Acts, "Change a session's mode between turns.", set_mode),
        Tool::new(
            "cursor_read_result",
            Effect::Reads,
            "Read an ended turn's whole text, a page at a time.",
            read_result,
        ),
        Tool::new(
            "cursor_resume_session",
            Effect::Acts,
            "Reopen an earlier session by its cursor_session_id, also after a restart. Gives a new session_id.",
            resume,
        ),
        Tool::new(
            "cursor_close_session",
            Effect::Harmless,
            "Cancel any turn and end the session's process. It can be resumed later.",
            close,
        ),
        Tool::new("cursor_start_session", Effect::Acts, "Start a session without a prompt.", start),
        Tool::new(
            "cursor_session_status",
            Effect::Reads,
            "A session's state and settings, with its current and last turn.",
            status,
        ),
        Tool::new(
            "cursor_cancel",
            Effect::Harmless,
            "Stop a turn and report what had changed. The session stays open.",
            cancel,
        ),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct ModelFields {
    /// Default: the user's saved choice. `auto` lets Cursor pick
    model: Option<String>,
    /// Such as low, medium, high or xhigh
    effort: Option<String>,
    /// Costs about double
    fast: Option<bool>,
    /// Only for auto-smart: cost, balanced or intelligence
    optimize_for: Option<String>,
}

impl ModelFields {
    fn requested(self) -> Result<ModelRequest> {
        let given = [
            ("effort", self.effort),
            ("fast", self.fast.map(|fast| fast.to_string())),
            ("optimize_for", self.optimize_for),
        ];
        let params = given.into_iter().filter_map(|(id, value)| Some(Param::new(id, &value?))).collect();
        Ok(ModelRequest { params, ..ModelRequest::named(self.model.as_deref())? })
    }
}

#[derive(Deserialize, JsonSchema)]
struct SessionFields {
    /// Absolute path of the project
    cwd: PathBuf,
    mode: Mode,
    #[serde(flatten)]
    model: ModelFields,
    /// Current CLIs ignore these
    plugin_dirs: Option<Vec<PathBuf>>,
    /// A subagent definition, by name
    agent: Option<String>,
}

async fn launch(call: &Call, fields: SessionFields, resume: Option<String>) -> Result<Arc<Session>> {
    let SessionFields { cwd, mode, model, plugin_dirs, agent } = fields;
    let new = NewSession {
        cwd,
        mode,
        model: model.requested()?,
        plugin_dirs: plugin_dirs.unwrap_or_default(),
        subagent: agent,
        resume,
    };
    let session = call.relay.sessions.start(new).await?;
    // The host would never learn its id.
    if call.host.ct.is_cancelled() {
        session.close(None).await;
    }
    Ok(session)
}

async fn start(call: Call, fields: SessionFields) -> Result<Reply> {
    replies::launched(&call, &*launch(&call, fields, None).await?).await
}

#[derive(Deserialize, JsonSchema)]
struct Resume {
    cursor_session_id: String,
    #[serde(flatten)]
    launch: SessionFields,
}

async fn resume(call: Call, Resume { cursor_session_id, launch: fields }: Resume) -> Result<Reply> {
    replies::launched(&call, &*launch(&call, fields, Some(cursor_session_id)).await?).await
}

#[derive(Deserialize, JsonSchema)]
struct Delegate {
    prompt: String,
    #[serde(flatten)]
    launch: SessionFields,
}

async fn delegate(call: Call, Delegate { prompt, launch: fields }: Delegate) -> Result<Reply> {
    sessions::check_prompt(&prompt)?;
    let session = launch(&call, fields, None).await?;
    if session.state().phase != Phase::Live {
        return replies::launched(&call, &session).await;
    }
    match call.relay.sessions.send_prompt(&session, prompt, ModelRequest::default()).await {
        Ok(turn_id) => Ok(replies::with_launch_facts(replies::action(&call, &session.id, &turn_id).await?, &session)),
        Err(failure) => {
            session.close(None).await;
            Err(failure)
        }
    }
}

#[derive(Deserialize, JsonSchema)]
struct SendPrompt {
    session_id: String,
    prompt: String,
    #[serde(flatten)]
    model: ModelFields,
}

async fn send_prompt(call: Call, SendPrompt { session_id, prompt, model }: SendPrompt) -> Result<Reply> {
    let sessions = &call.relay.sessions;
    let turn_id = sessions.send_prompt(&sessions.get(&session_id)?, prompt, model.requested()?).await?;
    replies::action(&call, &session_id, &turn_id).await
}

#[derive(Deserialize, JsonSchema)]
struct SetMode {
    session_id: String,
    mode: Mode,
}

async fn set_mode(call: Call, SetMode { session_id, mode }: SetMode) -> Result<Reply> {
    let session = call.relay.sessions.get(&session_id)?;
    call.relay.sessions.set_mode(&session, mode).await?;
    replies::status(&call, &session).await
}

#[derive(Deserialize, JsonSchema)]
struct SessionId {
    session_id: String,
}

async fn status(call: Call, SessionId { session_id }: SessionId) -> Result<Reply> {
    replies::status(&call, &*call.relay.sessions.get(&session_id)?).await
}

async fn close(call: Call, SessionId { session_id }: SessionId) -> Result<Reply> {
    let session = call.relay.sessions.get(&session_id)?;
    let cut_turn = session.active_turn();
    session.close(None).await;
    match cut_turn {
        Some(turn_id) => replies::action(&call, &session_id, &turn_id).await,
        None => replies::status(&call, &session).await,
    }
}

#[derive(Deserialize, JsonSchema)]
pub struct TurnId {
    pub session_id: String,
    pub turn_id: String,
}

pub async fn cancel(call: Call, TurnId { session_id, turn_id }: TurnId) -> Result<Reply> {
    call.relay.sessions.turn(&session_id, &turn_id).await?;
    call.relay.delegated.cancel(&turn_id, Kind::Session).await?;
    replies::action(&call, &session_id, &turn_id).await
}

#[derive(Deserialize, JsonSchema)]
struct Wait {
    #[serde(flatten)]
    turn: TurnId,
    /// Default 30000, at most 180000
    timeout_ms: Option<u64>,
}

async fn wait(call: Call, Wait { turn: TurnId { session_id, turn_id }, timeout_ms }: Wait) -> Result<Reply> {
    let timeout_ms = timeout_ms.unwrap_or(DEFAULT_WAIT_MS);
    if timeout_ms > MAX_WAIT_MS {
        return Err(Code::InvalidArgs
            .because("`timeout_ms` is at most 180000. Call again to wait longer.")
            .at("timeout_ms"));
    }
    call.relay.sessions.turn(&session_id, &turn_id).await?;
    let _waiter = call
        .waiters
        .try_acquire()
        .map_err(|_| Code::ResourceLimit.because("8 calls of cursor_wait are waiting already."))?;
    call.wait_for(&[&turn_id], Duration::from_millis(timeout_ms)).await;
    replies::waited(&call, &session_id, &turn_id).await
}

#[derive(Deserialize, JsonSchema)]
struct ReadResult {
    #[serde(flatten)]
    turn: TurnId,
    /// A next_offset
    offset: Option<usize>,
    /// A next_files_offset, to list more changed files
    files_offset: Option<usize>,
}

async fn read_result(call: Call, ReadResult { turn, offset, files_offset }: ReadResult) -> Result<Reply> {
    let record = call.relay.sessions.turn(&turn.session_id, &turn.turn_id).await?;
    if record.run.status.is_live() {
        return Err(Code::ProtocolError.because("The turn has not ended, so it has no result yet."));
    }
    let offset = offset.unwrap_or(0);
    let (text, next_offset) = reply::page(&record.answer, offset, PAGE_BYTES)?;
    let page = json!({
        "text": text,
        "offset": offset,
        "next_offset": next_offset,
        "eof": next_offset.is_none(),
        "total_bytes": record.answer.len(),
        "sha256": text::hex(&Sha256::digest(&record.answer)),
    });
    Ok(Reply::default().with(page).with_changes(files_offset.and(record.evidence.as_ref()), files_offset.unwrap_or(0)))
}

#[derive(Deserialize, JsonSchema)]
struct Answering<Fields> {
    #[serde(flatten)]
    turn: TurnId,
    request_id: String,
    #[serde(flatten)]
    fields: Fields,
}

impl<Fields> Answering<Fields> {
    async fn answer(
        self,
        call: &Call,
        kind: &str,
        command: Option<&str>,
        decide: fn(Fields) -> Decision,
    ) -> Result<Reply> {
        let (sessions, TurnId { session_id, turn_id }) = (&call.relay.sessions, &self.turn);
        sessions.turn(session_id, turn_id).await?;
        sessions.get(session_id)?.answer(turn_id, &self.request_id, kind, command, decide(self.fields))?;
        replies::action(call, session_id, turn_id).await
    }
}

#[derive(Deserialize, JsonSchema)]
struct PermissionFields {
    decision: Permission,
    /// The request's `command`, exactly
    command: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct PlanFields {
    decision: PlanVerdict,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Permission {
    AllowOnce,
    RejectOnce,
}

async fn answer_permission(call: Call, answering: Answering<PermissionFields>) -> Result<Reply> {
    let command = answering.fields.command.clone();
    let decide = |fields: PermissionFields| match fields.decision {
        Permission::AllowOnce => Decision::Yes,
        Permission::RejectOnce => Decision::No,
    };
    answering.answer(&call, "permission", command.as_deref(), decide).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PlanVerdict {
    Accept,
    Reject,
}

async fn answer_plan(call: Call, answering: Answering<PlanFields>) -> Result<Reply> {
    let decide =
        |PlanFields { decision }| if matches!(decision, PlanVerdict::Accept) { Decision::Yes } else { Decision::No };
    answering.answer(&call, "plan", None, decide).await
}

#[derive(Deserialize, JsonSchema)]
struct QuestionFields {
    outcome: QuestionOutcome,
    /// One for each question, if answered
    answers: Option<Vec<Selection>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum QuestionOutcome {
    Answered,
    Skipped,
    Cancelled,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Selection {
    question_id: String,
    selected_option_ids: Vec<String>,
}

async fn answer_question(call: Call, answering: Answering<QuestionFields>) -> Result<Reply> {
    let decide = |QuestionFields { outcome, answers }| match outcome {
        QuestionOutcome::Answered => Decision::Chosen(
            answers.into_iter().flatten().map(|answer| (answer.question_id, answer.selected_option_ids)).collect(),
        ),
        QuestionOutcome::Skipped => Decision::Skipped,
        QuestionOutcome::Cancelled => Decision::Cancelled,
    };
    answering.answer(&call, "question", None, decide).await
}
