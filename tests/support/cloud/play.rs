//! What a mock agent does, and how that looks on the wire.

use std::io;
use std::iter::repeat_n;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::Agent;

pub const MOMENT: &str = "2026-11-01T10:00:00.000Z";

#[derive(Clone)]
pub enum Step {
    Say(String),
    Think(&'static str),
    Tool(&'static str),
    /// A finished call, with its name, its arguments and what it gave.
    Call(&'static str, Value, Value),
    /// Runs the prompt's first check, which prints this and exits with this code.
    Check(&'static str, i32),
    /// An `interaction_update` of its own.
    Update(Value),
    Raw(&'static str),
    Pause(Duration),
    /// The run stays live until it is cancelled.
    Hang,
    /// The stream goes on for ever without a line break.
    EndlessLine,
}

#[derive(Clone)]
pub struct Play {
    pub steps: Vec<Step>,
    pub status: &'static str,
    pub error: Option<&'static str>,
    /// Without the cache, as the usage endpoint counts.
    pub input_tokens: u64,
    /// Its streams are cut after this many bytes, one each.
    pub cuts: Vec<usize>,
    pub has_ids: bool,
    pub line_end: &'static str,
}

enum Piece {
    Frames(String),
    Pause(Duration),
    Endless,
}

impl Play {
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Self {
        Self {
            steps: steps.into_iter().collect(),
            status: "FINISHED",
            error: None,
            input_tokens: 12,
            cuts: Vec::new(),
            has_ids: true,
            line_end: "\n",
        }
    }

    pub fn saying(deltas: &[&str]) -> Self {
        Self::new(deltas.iter().map(|delta| Step::Say((*delta).into())))
    }

    pub fn then(mut self, step: Step) -> Self {
        self.steps.push(step);
        self
    }

    pub fn ending(self, status: &'static str) -> Self {
        Self { status, ..self }
    }

    pub(super) fn usage_json(&self, lags: bool) -> Value {
        if lags {
            let zeros = json!({
                "inputTokens": 0,
                "outputTokens": 0,
                "cacheWriteTokens": 0,
                "cacheReadTokens": 0,
                "totalTokens": 0,
            });
            return json!({"totalUsage": zeros, "runs": [{"id": "run", "usage": zeros}]});
        }
        let usage = json!({
            "inputTokens": self.input_tokens, "outputTokens": 80, "cacheWriteTokens": 400, "cacheReadTokens": 15000,
            "totalTokens": self.input_tokens + 15480,
        });
        json!({
            "totalUsage": usage,
            "cost": {"rawCostCents": 1.5, "chargedCents": 0},
            "runs": [{"id": "run", "usageUuid": "u", "usage": usage}],
        })
    }

    pub(super) fn as_chat_completion(&self) -> Response {
        let chunk = |delta: Value, finish: Value| {
            let choice = json!({"index": 0, "delta": delta, "finish_reason": finish});
            format!(
                "data: {}\n\n",
                json!({"id": "chat-1", "object": "chat.completion.chunk", "model": "m", "choices": [choice]})
            )
        };
        let mut pieces = Vec::new();
        for step in &self.steps {
            match step {
                Step::Say(text) => Piece::Frames(chunk(json!({"content": text}), Value::Null)).add_to(&mut pieces),
                Step::Pause(pause) => Piece::Pause(*pause).add_to(&mut pieces),
                _ => {}
            }
        }
        Piece::Frames(chunk(json!({}), json!("stop")) + "data: [DONE]\n\n").add_to(&mut pieces);
        ([("content-type", "text/event-stream")], body_of(pieces, usize::MAX)).into_response()
    }

    /// Only the last message, as Cursor has it.
    fn result_text(&self) -> Option<String> {
        let last_message =
            self.steps.rsplit(|step| matches!(step, Step::Tool(_) | Step::Call(..) | Step::Check(..))).next().unwrap();
        let deltas =
            last_message.iter().filter_map(|step| if let Step::Say(text) = step { Some(text.as_str()) } else { None });
        (self.status == "FINISHED").then(|| deltas.collect())
    }
}

impl Agent {
    pub(super) fn has_ended(&self) -> bool {
        self.cancelled || !self.play.steps.iter().any(|step| matches!(step, Step::Hang))
    }

    pub(super) fn run_json(&self, agent_id: &str) -> Value {
        let status = match (self.cancelled, self.has_ended()) {
            (true, _) => "CANCELLED",
            (false, true) => self.play.status,
            (false, false) => "WAITING_FOR_BACKGROUND_WORK",
        };
        let mut run = json!({
            "id": self.run_id(agent_id),
            "agentId": agent_id,
            "status": status,
            "createdAt": MOMENT,
            "updatedAt": MOMENT,
        });
        if let Some(text) = self.play.result_text().filter(|_| status == "FINISHED") {
            run["result"] = text.into();
        }
        if let Some(message) = self.play.error {
            run["error"] = json!({"message": message});
        }
        // A branch is listed whether or not anything was pushed to it.
        if let Some(url) = self.request["repos"][0]["url"].as_str() {
            let pull_request = (self.request["autoCreatePR"] == true).then(|| format!("{url}/pull/7"));
            let branch = json!({"repoUrl": url.trim_start_matches("https://"), "branch": "cursor/work-1", "prUrl": pull_request});
            run["git"] = json!({"branches": [branch]});
        }
        run
    }

    pub(super) fn stream(&self, agent_id: &str, resume_after: Option<&str>, cut_at: usize) -> Body {
        let resume_after = resume_after.map_or(0, |id| id.trim_end_matches("-0").parse().unwrap());
        body_of(self.pieces(&self.run_id(agent_id), resume_after), cut_at)
    }

    fn pieces(&self, run_id: &str, resume_after: usize) -> Vec<Piece> {
        let play = &self.play;
        let frame = |id: Option<usize>, name: &str, data: Value| {
            let id = id.filter(|_| play.has_ids).map(|id| format!("id: {id}-0{}", play.line_end)).unwrap_or_default();
            format!("{id}event: {name}{end}data: {data}{end}{end}", end = play.line_end)
        };
        let status = |status: &str| frame(None, "status", json!({"runId": run_id, "status": status}));
        let echo = json!({
            "type": "user-message-appended",
            "userMessage": {"type": "user_message", "session_id": run_id, "text": self.request["prompt"]["text"]},
        });
        let opening = [Step::Update(json!({"type": "step-started", "stepId": 0})), Step::Update(echo)];
        let closing = [Step::Update(json!({"type": "turn-ended"}))];

        let mut pieces = vec![Piece::Frames(status("RUNNING"))];
        let mut push = |piece: Piece| piece.add_to(&mut pieces);
        let steps = opening.iter().chain(&play.steps).chain(&closing);
        for (id, step) in (1..).map(Some).zip(steps).skip(resume_after) {
            let twins = |name, twin: &str, text: &str| {
                Piece::Frames(
                    frame(id, name, json!({"text": text}))
                        + &frame(id, "interaction_update", json!({"type": twin, "text": text})),
                )
            };
            let call = |name: &str, args: &Value, success: &Value| {
                let call_id = format!("call\n{id:?}");
                let running = json!({"callId": call_id, "name": name, "status": "running"});
                let completed = json!({"callId": call_id, "name": name, "status": "completed", "args": args, "result": {"success": success}});
                Piece::Frames(frame(None, "tool_call", running) + &frame(id, "tool_call", completed))
            };
            push(match step {
                Step::Call(name, args, success) => call(name, args, success),
                Step::Check(output, code) => {
                    let prompt = self.request["prompt"]["text"].as_str().unwrap();
                    let line = prompt.split("```sh\n").nth(1).unwrap().split("\n```").next().unwrap();
                    let marker = line.rsplit("echo \"").next().unwrap().trim_end_matches("$code\"");
                    call(
                        "run_terminal_cmd",
                        &json!({"command": line}),
                        &json!({"stdout": format!("{output}\n{marker}{code}\n")}),
                    )
                }
                Step::Say(text) => twins("assistant", "text-delta", text),
                Step::Think(text) => twins("thinking", "thinking-delta", text),
                Step::Tool(name) => Piece::Frames(frame(
                    id,
                    "tool_call",
                    json!({"callId": "call\n1", "name": name, "status": "completed"}),
                )),
                Step::Update(update) => Piece::Frames(frame(id, "interaction_update", update.clone())),
                Step::Raw(text) => Piece::Frames((*text).into()),
                Step::Pause(pause) => Piece::Pause(*pause),
                Step::EndlessLine => Piece::Endless,
                Step::Hang => Piece::Pause(Duration::from_secs(3600)),
            });
        }
        let mut result = json!({"runId": run_id, "status": play.status, "durationMs": 5});
        if let Some(text) = play.result_text() {
            result["text"] = text.into();
        }
        if let Some(message) = play.error {
            result["error"] = json!({"message": message});
        }
        // Even a cancelled run says FINISHED here.
        let id = Some(play.steps.len() + 4);
        push(Piece::Frames(status("FINISHED") + &frame(id, "result", result) + &frame(id, "done", json!({}))));
        pieces
    }
}

impl Piece {
    /// Frames with no pause between them go out in one write.
    fn add_to(self, pieces: &mut Vec<Self>) {
        match (pieces.last_mut(), self) {
            (Some(Self::Frames(earlier)), Self::Frames(frames)) => earlier.push_str(&frames),
            (_, piece) => pieces.push(piece),
        }
    }
}

fn body_of(pieces: Vec<Piece>, cut_at: usize) -> Body {
    let mut room = cut_at;
    let chunks = pieces.into_iter().flat_map(move |piece| match piece {
        Piece::Pause(pause) => repeat_n((Bytes::new(), if room == 0 { Duration::ZERO } else { pause }), 1),
        Piece::Endless => repeat_n((Bytes::from(vec![b'x'; 1 << 16]), Duration::ZERO), usize::MAX),
        Piece::Frames(frames) => {
            let mut bytes = Bytes::from(frames);
            bytes.truncate(room);
            room -= bytes.len();
            repeat_n((bytes, Duration::ZERO), 1)
        }
    });
    // The pause lets the bytes leave before the connection is torn down.
    let cut = (cut_at != usize::MAX).then_some(None);
    Body::from_stream(stream::iter(chunks.map(Some).chain(cut)).then(async |chunk| {
        let pause = chunk.as_ref().map_or(Duration::from_millis(1), |(_, pause)| *pause);
        if !pause.is_zero() {
            tokio::time::sleep(pause).await;
        }
        chunk.map(|(bytes, _)| bytes).ok_or_else(|| io::Error::other("cut"))
    }))
}
