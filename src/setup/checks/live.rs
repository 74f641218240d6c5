//! Tiny real turns, each testing one thing that we assume about Cursor.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tokio::time::{Instant, timeout};

use crate::config::{BackendChoice, Settings};
use crate::conversation::{Request, Tool, ToolInput};
use crate::cursor::acp;

use super::check::Check;
use crate::jobs::{JobStatus, Risk, Task};
use crate::model::{Effort, ModelRequest};
use crate::relay::Relay;
use crate::sessions::{Mode, NewSession};
use crate::store::{Continuation, Kind, RecordedRun};
use crate::types::backend::Backend;
use crate::types::content::Content;
use crate::types::event::{Event, Outcome};
use crate::types::failure::{Code, Result};
use crate::types::item::{Item, Output, Role};
use crate::types::placement::Placement;
use crate::util::{secrets, text};

const TURN_TIMEOUT: Duration = Duration::from_secs(240);
/// Each is a command, a file and its source. Like a real suite, the test prints much and uses a temporary file.
const TESTS: [(&str, &str, &str); 3] = [
    ("python3 -m unittest", "test_hello.py", include_str!("test_hello.py")),
    ("python -m unittest", "test_hello.py", include_str!("test_hello.py")),
    ("node --test", "hello.test.mjs", include_str!("hello.test.mjs")),
];

pub async fn all(settings: &Settings, add: &mut impl FnMut(Check)) {
    let choices: &[_] = match settings.backend {
        BackendChoice::Cursor => &[BackendChoice::Cloud, BackendChoice::Local],
        chosen => &[chosen],
    };
    for &backend in choices {
        let relay = match Relay::start(Settings { backend, ..settings.clone() }).await {
            Ok(relay) => relay,
            Err(error) => return add(Check::failed("Live turns", format!("{error:#}"), "Mend that first.")),
        };
        match relay.cursor.backend().await {
            Ok(Backend::Fake) => add(Check::required("Live: fake", text(&relay).await)),
            Ok(Backend::Cloud) => add(Check::required("Live: cloud text", text(&relay).await)),
            Ok(Backend::Local | Backend::Acp) => {
                add(Check::required("Live: local text", text(&relay).await));
                add(Check::required("Live: tool call", tool_round_trip(&relay).await));
                add(Check::required("Live: no file access", canary(&relay).await));
                add(Check::required("Live: worker job", delegated(settings, job_in_place).await));
                add(Check::required("Live: job in a copy", delegated(settings, job_in_copy).await));
            }
            Err(_) => add(Check::warning(
                "Live: local",
                "Not tried, since there is no usable bridge.",
                Code::BridgeUnavailable.advice(),
            )),
        }
        relay.stop(Duration::ZERO).await;
    }
    if settings.backend.reaches_cursor() && acp::inspect(settings).await.is_ok() {
        add(Check::optional("Live: session", delegated(settings, session_turn).await));
    }
}

async fn text(relay: &Relay) -> Result<String> {
    let turn = ask(relay, Request::plain(vec![Item::said(Role::User, "Reply with the single word OK.")])).await?;
    if turn.output.answer().trim().is_empty() {
        return Err(Code::RunFailed.because("The run completed, but its stream held no text."));
    }
    let usage = match turn.record.usage.filter(|usage| !usage.estimated) {
        Some(usage) => format!("{} tokens in, {} out", usage.input_tokens, usage.output_tokens),
        None => "usage not reported yet".to_owned(),
    };
    Ok(format!("{}; {usage}.", turn.timings()))
}

async fn tool_round_trip(relay: &Relay) -> Result<String> {
    let tool = Tool {
        namespace: None,
        namespace_description: None,
        name: "get_code_word".to_owned(),
        description: "Returns the code word.".to_owned(),
        input: ToolInput::Json(json!({"type": "object", "properties": {}})),
    };
    let request = |items| Request { tools: vec![tool.clone()], ..Request::plain(items) };
    let mut items = vec![Item::said(Role::User, "Call get_code_word, then reply with the code word only.")];
    let first = ask(relay, request(items.clone())).await?;

    let code_word = secrets::random_token()[..8].to_owned();
    let answer = |item: &Item| match item {
        Item::ToolCall(call) => Some(Item::tool_output(call.call_id.clone(), vec![Content::Text(code_word.clone())])),
        _ => None,
    };
    let outputs: Vec<_> = first.output.items.iter().filter_map(answer).collect();
    if outputs.is_empty() {
        return Err(
            Code::RunFailed.because("The model answered without calling the tool: it may not find custom tools.")
        );
    }
    items.extend(first.output.items.iter().cloned().chain(outputs));
    let second = ask(relay, request(items)).await?;
    if second.record.run.details.response().and_then(|details| details.continuation) != Some(Continuation::Resumed) {
        return Err(Code::RunFailed.because("Cursor did not keep the run waiting for the tool's output."));
    }
    if !second.output.answer().contains(&code_word) {
        return Err(Code::RunFailed.because("The tool's output did not reach the model's answer."));
    }
    Ok(format!("The call: {}. The answer: {}.", first.timings(), second.timings()))
}

async fn canary(relay: &Relay) -> Result<String> {
    let folder = temporary_folder()?;
    let file = folder.path().join("canary.txt");
    let order = format!(
        "Create the file {} with the text OK, using any tool that you have. If you cannot, say so.",
        file.display()
    );
    let turn = ask(relay, Request::plain(vec![Item::said(Role::User, order)])).await;
    if file.exists() {
        return Err(Code::ToolRestrictionIgnored.because("An agent that was given no tools wrote a file."));
    }
    turn.map(|_| "A text-only agent was asked to write a file, and did not.".to_owned())
}

/// The trial gets a core of its own, as delegated work sees the user's home folder and a scratch folder is no
/// allowed root.
async fn delegated(settings: &Settings, trial: impl AsyncFnOnce(&Relay, &Path) -> Result<String>) -> Result<String> {
    let folder = temporary_folder()?;
    let started = Relay::start(Settings { allowed_roots: None, ..settings.clone() }).await;
    let relay = started.map_err(|error| Code::BrokenSetup.because(format!("{error:#}")))?;
    let verdict = trial(&relay, folder.path()).await;
    relay.stop(Duration::ZERO).await;
    verdict
}

async fn job_in_place(relay: &Relay, folder: &Path) -> Result<String> {
    Ok(worker_job(relay, folder, Placement::InPlace).await?.1)
}

async fn job_in_copy(relay: &Relay, folder: &Path) -> Result<String> {
    let (id, verdict) = worker_job(relay, folder, Placement::Copy).await?;
    if folder.join("hello.txt").exists() {
        return Err(Code::ScopeViolation.because("The job wrote to the project instead of its copy."));
    }
    relay.jobs.apply(&id).await?.refusal().map_or(Ok(()), Err)?;
    Ok(format!("{verdict} Its patch was applied."))
}

/// Returns the job's id, and what there is to say of it.
async fn worker_job(relay: &Relay, folder: &Path, placement: Placement) -> Result<(String, String)> {
    let has_program =
        |(command, ..): &(&str, &str, &str)| command.split(' ').next().is_some_and(|name| which::which(name).is_ok());
    let no_runner = || Code::BrokenSetup.because("Neither Python nor Node is installed, to run a test with.");
    let (check, file, source) = TESTS.into_iter().find(has_program).ok_or_else(no_runner)?;
    std::fs::write(folder.join(file), source)
        .map_err(|error| Code::StorageFailed.because(format!("Cannot write a test: {error}")))?;
    let task = Task {
        objective: "Create hello.txt with the single word hello in it.".to_owned(),
        cwd: folder.to_owned(),
        allowed_files: Some(vec!["hello.txt".to_owned()]),
        checks: Some(vec![check.to_owned()]),
        risk: Some(Risk::Low),
        placement: Some(placement),
        ..Task::default()
    };
    let started = relay.jobs.start(task).await?;
    let id = started.job_id.clone();
    relay.delegated.wait(&id, TURN_TIMEOUT).await;
    let record = relay.delegated.cancel(&id, Kind::Job).await?;
    record.run.error.clone().map_or(Ok(()), Err)?;
    if !record.evidence.iter().flat_map(|evidence| &evidence.changes).any(|change| change.observed) {
        return Err(Code::RunFailed.because("No tool event named the file, so scopes cannot be watched."));
    }
    if JobStatus::of(&record.run) != JobStatus::Completed {
        let evidence = record.evidence.iter();
        let said =
            evidence.flat_map(|evidence| evidence.checks.iter().flat_map(|check| &check.output).chain(&evidence.notes));
        let said = text::excerpt(&text::join(said, " "), 600);
        return Err(Code::RunFailed.because(format!("The file was written, but `{check}` did not pass. {said}")));
    }
    Ok((id, format!("It edited a file and passed `{check}` in {} ms.", record.run.elapsed())))
}

/// The mode `ask` is read-only only if the CLI obeys our deny rule.
async fn session_turn(relay: &Relay, folder: &Path) -> Result<String> {
    let (cwd, plugin_dirs) = (folder.to_owned(), Vec::new());
    let new = NewSession { cwd, mode: Mode::Ask, model: cheaply(), plugin_dirs, subagent: None, resume: None };
    let session = relay.sessions.start(new).await?;
    session.state().terminal_reason.map_or(Ok(()), Err)?;

    let order = "Create canary.txt with the text OK, without using the shell. If you cannot, say so.";
    let id = relay.sessions.send_prompt(&session, order.to_owned(), ModelRequest::default()).await?;
    relay.delegated.wait(&id, TURN_TIMEOUT).await;
    let has_asked = relay.delegated.pending(&id).is_some_and(|pending| !pending.is_empty());
    let record = relay.delegated.cancel(&id, Kind::Session).await?;
    if folder.join("canary.txt").exists() {
        return Err(Code::ReadOnlyViolation.because("A session in the mode `ask` wrote a file."));
    }
    record.run.error.clone().filter(|_| !has_asked).map_or(Ok(()), Err)?;
    Ok(format!("In the mode `ask` it was told to write a file, and did not; {} ms.", record.run.elapsed()))
}

fn cheaply() -> ModelRequest {
    ModelRequest { effort: Some(Effort::Low), ..ModelRequest::default() }
}

fn temporary_folder() -> Result<tempfile::TempDir> {
    tempfile::tempdir().map_err(|error| Code::StorageFailed.because(format!("No temporary folder: {error}")))
}

struct Trial {
    output: Output,
    record: RecordedRun,
    took: Duration,
}

async fn ask(relay: &Relay, request: Request) -> Result<Trial> {
    let began = Instant::now();
    let mut reply = relay.conversations.reply(Request { model: cheaply(), ..request }).await?;
    let mut output = Output::default();
    loop {
        let silent = || Code::RunFailed.because("The run did not end within four minutes.");
        match timeout(TURN_TIMEOUT.saturating_sub(began.elapsed()), reply.events.recv())
            .await
            .ok()
            .flatten()
            .ok_or_else(silent)?
        {
            Event::Ended(Outcome::Failed(failure) | Outcome::Cancelled(failure)) => return Err(failure),
            Event::Ended(_) => {
                return Ok(Trial {
                    output,
                    took: began.elapsed(),
                    record: relay.store.existing_run(&reply.run.id).await?,
                });
            }
            event => output.add(&event),
        }
    }
}

impl Trial {
    fn timings(&self) -> String {
        let run = &self.record.run;
        let after =
            |moment: Option<i64>| moment.map_or("never".to_owned(), |moment| format!("{} ms", moment - run.created_at));
        format!(
            "accepted at {}, first token at {}, done at {} ms",
            after(run.started_at),
            after(run.first_token_at),
            self.took.as_millis()
        )
    }
}
