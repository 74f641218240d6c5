//! Starting one bridge process, and making sure that it is safe to use.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use futures_util::StreamExt;
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::{ChildStderr, Command};
use tokio_util::codec::{FramedRead, LinesCodec};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::callbacks::Callbacks;
use super::connect::{CallError, Connect};
use super::{BridgeOptions, Purpose, START_TIMEOUT, unavailable, wire};
use crate::config::Setting;
use crate::supervisor::{self, Supervised, Tag};
use crate::types::failure::Result;
use crate::util::redact::Redactor;
use crate::util::{awake, private, text, trace};

const MAX_LOG_LINE_BYTES: usize = 64 * 1024;

pub struct Bridge {
    pub connect: Connect,
    pub callbacks: Callbacks,
    /// The key is passed with each agent, so that it is in no environment that a shell could read.
    pub key: SecretString,
    pub redactor: Redactor,
    /// An empty folder for agents that have no business with any files.
    pub empty_folder: PathBuf,
    pub private_home: Option<PathBuf>,
    /// This is cancelled when the process is gone, or to have it replaced.
    pub lost: CancellationToken,
    /// This marks the process and all that it starts.
    pub tag: Tag,
    _log_drain: AbortOnDropHandle<()>,
}

impl Bridge {
    pub async fn start(options: &BridgeOptions, purpose: &Purpose) -> Result<(Arc<Self>, Supervised)> {
        let program = find_program(options)?;
        let started = awake::timeout(START_TIMEOUT, Self::launch(&program, options, purpose)).await;
        let started = started.unwrap_or_else(|| Err(anyhow!("it was not ready within 30 s")));
        let refused =
            |error| unavailable(options.redactor.clean(format!("at {} cannot be used: {error:#}", program.display())));
        started.map_err(refused)
    }

    async fn launch(
        program: &Path,
        options: &BridgeOptions,
        purpose: &Purpose,
    ) -> anyhow::Result<(Arc<Self>, Supervised)> {
        // What an earlier bridge left is of no use to this one.
        let folder = options.scratch.join("bridge");
        tokio::fs::remove_dir_all(&folder).await.ok();
        let (empty_folder, home) = (folder.join("workspace"), folder.join("home"));
        private::create_dir(&empty_folder)?;
        let private_home = (!purpose.is_job).then_some(home);

        let mut command = command(program, options, &empty_folder);
        command.current_dir(purpose.folder.as_ref().unwrap_or(&empty_folder)).envs(purpose.environment.clone());
        if let Some(home) = &private_home {
            private::create_dir(home)?;
            command.envs(["HOME", "USERPROFILE"].map(|name| (name, home)));
        }
        let mut process = Supervised::spawn(&mut command)?;
        let stderr = process.child.stderr.take().context("it has no standard error")?;
        let mut lines = FramedRead::new(stderr, LinesCodec::new_with_max_length(MAX_LOG_LINE_BYTES));
        let ready = ready_line(&mut lines).await?;
        let drain = tokio::spawn(drain_log(lines));

        let token = take_token(&ready.auth_token_file).await.context("cannot read its token")?;
        let bridge = Self {
            connect: Connect::new(&ready.url, token)?,
            callbacks: Callbacks::listen().await?,
            key: options.key.clone(),
            redactor: options.redactor.clone(),
            empty_folder,
            private_home,
            lost: CancellationToken::new(),
            tag: process.tag.clone(),
            _log_drain: AbortOnDropHandle::new(drain),
        };
        bridge.probe_restrictions().await?;
        let callback = json!({"url": bridge.callbacks.url, "authToken": bridge.callbacks.token().expose_secret()});
        bridge.connect.call("SdkBridgeControlService/SetToolCallback", &callback).await?;
        Ok((Arc::new(bridge), process))
    }

    /// An old bridge accepts a tool list and ignores it, and reports the same version as a new one.
    async fn probe_restrictions(&self) -> anyhow::Result<()> {
        let nonsense = json!({"options": {"tools": {"names": ["no-such-tool"]}}});
        match self.connect.call("SdkAgentService/CreateAgent", &nonsense).await {
            Err(CallError::Refused(error)) if error.code == "invalid_argument" => Ok(()),
            Err(error) => Err(error).context("it failed the check of tool restrictions"),
            Ok(()) => bail!("it is too old and ignores tool restrictions, so a text-only agent would keep its shell"),
        }
    }
}

pub fn find_program(options: &BridgeOptions) -> Result<PathBuf> {
    which::which(&options.program)
        .map_err(|_| unavailable(format_args!("was not found (`{}`)", options.program.display())))
}

fn command(program: &Path, options: &BridgeOptions, workspace: &Path) -> Command {
    let mut command = supervisor::command(program, &options.hidden_variables);
    command.arg("--workspace").arg(workspace).stderr(Stdio::piped());
    // With the first of these the wheel's launcher would start itself for ever.
    let ours_to_decide =
        ["BRIDGE_BIN", "BRIDGE_HOST", "BRIDGE_PORT", "LOCAL_STORE", "TOOL_CALLBACK_URL", "TOOL_CALLBACK_AUTH_TOKEN"];
    for name in ours_to_decide {
        command.env_remove(format!("CURSOR_SDK_{name}"));
    }
    match &options.cursor_url {
        Some(url) => command.env(Setting::CursorUrl.name(), url.as_str().trim_end_matches('/')),
        None => command.env_remove(Setting::CursorUrl.name()),
    };
    command.env("CURSOR_SDK_CLIENT_LANGUAGE", "rust");
    command
}

async fn ready_line(lines: &mut FramedRead<ChildStderr, LinesCodec>) -> anyhow::Result<wire::Ready> {
    let mut last_line = "nothing".to_owned();
    while let Some(Ok(line)) = lines.next().await {
        if let Some(json) = line.strip_prefix("cursor-sdk-bridge ready ") {
            return serde_json::from_str(json).context("its ready line is not understood");
        }
        trace::record("local", "log", &line);
        if !line.trim().is_empty() {
            last_line = text::excerpt(&line, 300);
        }
    }
    bail!("it exited before it was ready, saying {last_line}")
}

/// Unread, the log would block the bridge. It can quote prompts, so only a trace keeps it.
async fn drain_log(lines: FramedRead<ChildStderr, LinesCodec>) {
    let parts = lines.into_parts();
    let mut log = BufReader::new(parts.read_buf.as_ref().chain(parts.io));
    let mut line = Vec::new();
    while (&mut log).take(MAX_LOG_LINE_BYTES as u64).read_until(b'\n', &mut line).await.is_ok_and(|read| read > 0) {
        trace::record("local", "log", line.trim_ascii_end());
        line.clear();
    }
}

/// The bridge would leave the file and its folder behind.
async fn take_token(file: &Path) -> std::io::Result<SecretString> {
    let token = tokio::fs::read_to_string(file).await?;
    tokio::fs::remove_file(file).await?;
    if let Some(folder) = file.parent() {
        tokio::fs::remove_dir(folder).await.ok();
    }
    Ok(token.trim().into())
}
