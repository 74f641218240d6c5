//! Making sure that a fitting gateway runs, by starting one in the background if need be.

use std::net::{Ipv4Addr, TcpListener};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;

use super::record::Record;
use super::remote::RunningGateway;
use crate::config::{Setting, Settings};
use crate::supervisor;
use crate::util::{awake, private, text};

/// The hidden subcommand that is a gateway in the background. It writes an empty line once it serves.
pub const COMMAND: &str = "run-gateway";
/// A migration of a large history may take this long.
const START_TIMEOUT: Duration = Duration::from_secs(120);

/// How closely a running gateway has to match the caller's settings.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// The user has typed the command, so every setting that they gave counts.
    Exact,
    /// A client has run the command. It lacks the user's variables, and must not undo what they started.
    Usable,
}

pub enum Outcome {
    Started,
    Found,
    /// The text says what was wrong with the earlier one.
    Replaced(String),
    /// It is outdated in this way, but is busy or in the foreground.
    Kept(String),
}

#[derive(PartialEq)]
enum Mismatch {
    /// Using it would fail, or would be billed against the user's wish.
    Unusable(String),
    Outdated(String),
}

pub async fn ensure_running(settings: &Settings, fit: Fit) -> Result<(RunningGateway, Outcome)> {
    let folder = settings.home.gateways();
    private::create_dir(&folder).with_context(|| format!("cannot write to {}", folder.display()))?;
    let _one_at_a_time = private::lock(&folder.join("start.lock")).await?;

    let Some(running) = RunningGateway::on_port(&settings.home, settings.port) else {
        return Ok((start(settings).await?, Outcome::Started));
    };
    let Some(mismatch) = mismatch(&running.record, settings, fit) else { return Ok((running, Outcome::Found)) };
    let has_stopped = running.record.is_background && running.stop_if_idle().await?;
    let obstacle = if running.record.is_background { "has a run going" } else { "runs in a terminal" };
    match mismatch {
        Mismatch::Unusable(how) | Mismatch::Outdated(how) if has_stopped => {
            Ok((start(settings).await?, Outcome::Replaced(how)))
        }
        Mismatch::Outdated(how) => Ok((running, Outcome::Kept(format!("{how}, and is kept because it {obstacle}")))),
        Mismatch::Unusable(how) => bail!(
            "the gateway on port {} {how}, and {obstacle}. End it with `cursor-relay stop`, or choose another --port.",
            running.record.port
        ),
    }
}

fn mismatch(record: &Record, settings: &Settings, fit: Fit) -> Option<Mismatch> {
    let differences = record.differences(settings);
    let wants_cursor = settings.backend.reaches_cursor();
    let outdated = |how: &str| Some(Mismatch::Outdated(how.to_owned()));
    if record.reaches_cursor && !wants_cursor {
        Some(Mismatch::Unusable("is not on the backend `fake`".to_owned()))
    } else if differences.contains(&Setting::RelayKey) {
        Some(Mismatch::Unusable("has another relay key".to_owned()))
    } else if settings.lacks_cursor_key() && (record.has(Setting::CursorKey) || !record.reaches_cursor) {
        // This one answers, and a new one would not.
        None
    } else if wants_cursor && !record.reaches_cursor {
        outdated("is on the backend `fake`")
    } else if wants_cursor && settings.cursor_key.is_some() && !record.has(Setting::CursorKey) {
        outdated("has no Cursor key")
    } else if record.is_older_than_this_program() {
        outdated("is older than this program")
    } else if fit == Fit::Exact && !differences.is_empty() {
        outdated(&format!("has another {}", text::join(differences, ", ")))
    } else {
        None
    }
}

async fn start(settings: &Settings) -> Result<RunningGateway> {
    // It reads the same flags and variables for itself, so that its Settings page can say where each came from.
    let flags = settings.sources.arguments();
    let arguments: Vec<_> = [COMMAND].into_iter().chain(flags.iter().map(String::as_str)).collect();
    let mut child = supervisor::spawn_independent(&arguments, &[]).context("cannot start the gateway")?;
    let mut output = child.stdout.take().context("the gateway has no standard output")?;
    if let Some(Ok(b'\n')) = awake::timeout(START_TIMEOUT, output.read_u8()).await {
        return RunningGateway::on_port(&settings.home, settings.port).context("the gateway has stopped at once");
    }
    child.start_kill().ok();
    let last_words = String::from_utf8_lossy(&child.wait_with_output().await?.stderr).into_owned();
    bail!("the gateway did not start: {}", text::excerpt(last_words.trim_start_matches("cursor-relay:"), 600))
}

/// Finds out by listening for a moment, so that whatever has the port is sent nothing.
pub fn is_port_taken(port: u16) -> bool {
    TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_err()
}
