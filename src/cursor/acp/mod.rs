//! Cursor's command-line agent, over the Agent Client Protocol. One process serves one session,
//! since the choice of model is process-wide.

mod config;
mod errors;
mod incoming;
mod lines;
mod options;
mod prompt;
mod questions;

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::time::timeout;

use crate::config::{Setting, Settings};
use crate::supervisor::{self, Supervised, Tag};
use crate::types::failure::{Code, Failure, Result};
use crate::util::redact::Redactor;
use crate::util::text;
use crate::util::trace;
use incoming::Incoming;
use lines::Output;

const AUTH_TOKEN: &str = "CURSOR_AUTH_TOKEN";
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, schemars::JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Mode {
    Ask,
    Plan,
    Agent,
}

impl Mode {
    pub fn may_write(self) -> bool {
        self == Self::Agent
    }
}

pub struct SpawnOptions<'a> {
    pub settings: &'a Settings,
    pub scratch: &'a Path,
    pub cwd: &'a Path,
    /// Fixed for the life of the process, as it is a rule in its configuration.
    pub may_write: bool,
    pub plugin_dirs: &'a [PathBuf],
    /// A session of Cursor's to load, in place of a new one.
    pub resume: Option<&'a str>,
}

pub struct Connection {
    /// Cursor's own.
    pub session_id: String,
    pub may_write: bool,
    process: Supervised,
    input: ChildStdin,
    output: Output,
    last_request_id: u64,
    /// The session's `configOptions`.
    options: Value,
    redactor: Redactor,
    _config: tempfile::TempDir,
}

impl Connection {
    pub fn spawn(spawn: &SpawnOptions) -> Result<Self> {
        let (settings, redactor) = (spawn.settings, spawn.settings.redactor());
        let program = find_program(settings)?;
        let cannot_start = |error| unusable(format!("at {} cannot be started: {error}", program.display()));
        let config = config::prepare(spawn)
            .map_err(|error| unusable(format!("cannot be given a configuration of its own: {error:#}")))?;

        let mut command = command(&program, settings);
        // A repository's own configuration could approve commands, and its .envrc would be run.
        command.arg("--disable-project-configs").envs([("DIRENV_DISABLE", "1"), ("NO_OPEN_BROWSER", "1")]);
        command.env("CURSOR_CONFIG_DIR", config.path()).current_dir(spawn.cwd);
        if let Some(key) = &settings.cli_key {
            // Any other store would write the key to disk.
            command.env(Setting::CursorKey.name(), key.expose_secret()).env("AGENT_CLI_CREDENTIAL_STORE", "memory");
        }
        for folder in spawn.plugin_dirs {
            command.arg("--plugin-dir").arg(folder);
        }
        command.arg("acp").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = Supervised::spawn(&mut command).map_err(cannot_start)?;
        let child = &mut process.child;
        let (Some(input), Some(stdout), Some(stderr)) = (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(unusable("has no standard streams".to_owned()));
        };
        let (output, may_write) = (Output::read(stdout, stderr, redactor.clone()), spawn.may_write);
        Ok(Self {
            session_id: String::new(),
            may_write,
            process,
            input,
            output,
            last_request_id: 0,
            options: Value::Null,
            redactor,
            _config: config,
        })
    }

    /// Skips `authenticate`, which would open a browser. A replayed history is discarded.
    pub async fn open(&mut self, spawn: &SpawnOptions<'_>) -> Result<()> {
        let hello = json!({
            "protocolVersion": 1,
            "clientInfo": {"name": "cursor-relay", "version": env!("CARGO_PKG_VERSION")},
            "clientCapabilities": {
                "fs": {"readTextFile": false, "writeTextFile": false},
                "terminal": false,
                // Without the second, a sub-agent's edits are invisible and it can outlast the turn.
                "_meta": {"parameterizedModelPicker": true, "subagents": true},
            },
        });
        let greeting = self
            .call("initialize", hello)
            .await
            .map_err(|failure| unusable(format!("does not speak ACP. {failure}")))?;
        if greeting["protocolVersion"] != 1 {
            return Err(unusable(format!(
                "speaks version {} of ACP, and we speak 1",
                text::excerpt(&greeting["protocolVersion"].to_string(), 20)
            )));
        }

        let mut params = json!({"cwd": spawn.cwd.to_string_lossy(), "mcpServers": []});
        let method = if spawn.resume.is_some() { "session/load" } else { "session/new" };
        if let Some(id) = spawn.resume {
            params["sessionId"] = id.into();
        }
        let mut opened = self.call(method, params.clone()).await;
        // This also stands for a passing fault.
        if opened.as_ref().is_err_and(|failure| failure.message.contains(errors::SERVICES_FAILED)) {
            opened = self.call(method, params).await;
        }
        let opened = opened?;
        let id = spawn
            .resume
            .or(opened["sessionId"].as_str())
            .ok_or_else(|| unusable("opened a session without an id".to_owned()))?;
        self.session_id = id.to_owned();
        self.options = opened["configOptions"].clone();
        Ok(())
    }

    pub async fn set_mode(&mut self, mode: Mode) -> Result<()> {
        self.call("session/set_mode", json!({"sessionId": self.session_id, "modeId": mode})).await.map(drop)
    }

    /// Discards what has come outside a turn. An error means that the process is of no more use.
    pub fn tidy(&mut self) -> Result<()> {
        while self.output.try_next()?.is_some() {}
        Ok(())
    }

    pub fn process_tag(&self) -> &Tag {
        &self.process.tag
    }

    /// Closing its input would not stop it.
    pub async fn stop(self) {
        self.process.stop().await;
    }

    async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let id = self.request(method, params).await?;
        self.reply_to(id).await
    }

    async fn reply_to(&mut self, id: u64) -> Result<Value> {
        loop {
            let Incoming::Message(message) = self.output.next().await? else { continue };
            match self.result_of(id, &message) {
                Some(result) => return result,
                None => self.dismiss(&message).await?,
            }
        }
    }

    async fn request(&mut self, method: &str, params: Value) -> Result<u64> {
        self.last_request_id += 1;
        self.write(json!({"id": self.last_request_id, "method": method, "params": params})).await?;
        Ok(self.last_request_id)
    }

    /// The agent numbers its own requests from 0, so an equal id alone does not make a reply.
    fn result_of(&self, id: u64, message: &Value) -> Option<Result<Value>> {
        (message["id"] == id && message.get("method").is_none()).then(|| match message.get("error") {
            Some(error) => Err(errors::of_error(error, &self.redactor)),
            None => Ok(message["result"].clone()),
        })
    }

    /// Answers a request that no person will see.
    async fn dismiss(&mut self, message: &Value) -> Result<()> {
        let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else { return Ok(()) };
        self.write(match method {
            _ if questions::needs_a_person(method) => json!({"id": id, "result": questions::cancelled()}),
            "cursor/update_todos" | "cursor/task" | "cursor/generate_image" => json!({"id": id, "result": {}}),
            _ => json!({"id": id, "error": {"code": -32601, "message": "Method not found"}}),
        })
        .await
    }

    async fn write(&mut self, mut message: Value) -> Result<()> {
        message["jsonrpc"] = "2.0".into();
        trace::record_json("acp", "sent", &message);
        match timeout(WRITE_TIMEOUT, self.input.write_all(format!("{message}\n").as_bytes())).await {
            // If it has died, the next read says how.
            Ok(_) => Ok(()),
            Err(_) => Err(self.output.give_up(Code::CliFailed.because("Cursor's CLI has stopped reading."))),
        }
    }
}

/// The CLI itself needs its own token, and the way through a proxy.
fn command(program: &Path, settings: &Settings) -> Command {
    let mut hidden = supervisor::hidden_variables(settings);
    hidden.retain(|name| name != AUTH_TOKEN && !name.to_string_lossy().to_uppercase().ends_with("_PROXY"));
    supervisor::command(program, &hidden)
}

fn find_program(settings: &Settings) -> Result<PathBuf> {
    which::which(&settings.agent_program)
        .map_err(|_| unusable(format!("was not found (`{}`)", settings.agent_program.display())))
}

/// What the CLI says of its version, and whether it has a way to sign in. Starts no session.
pub async fn inspect(settings: &Settings) -> Result<String> {
    let program = find_program(settings)?;
    let ask = async |args: &[&str]| {
        let mut command = command(&program, settings);
        command.args(args).stdout(Stdio::piped()).kill_on_drop(true);
        let output = timeout(Duration::from_secs(15), command.output()).await.ok()?.ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    };
    let version =
        ask(&["--version"]).await.ok_or_else(|| unusable(format!("at {} does not run", program.display())))?;
    let has_key = settings.cli_key.is_some() || std::env::var_os(AUTH_TOKEN).is_some();
    let has_login = async || {
        ask(&["status", "--format", "json"])
            .await
            .and_then(|json| json.parse::<Value>().ok())
            .is_some_and(|status| status["isAuthenticated"] == true)
    };
    if !has_key && !has_login().await {
        return Err(errors::signed_out());
    }
    Ok(text::excerpt(&version, 60))
}

fn unusable(problem: String) -> Failure {
    Code::CliUnavailable.because(format!("Cursor's CLI {}.", problem.trim_end_matches('.')))
}
