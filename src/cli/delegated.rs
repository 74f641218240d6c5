//! The commands around delegated work: `mcp`, `agents`, and a job's own process.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, value_parser};
use rmcp::ServiceExt;

use super::say;
use crate::config::{Settings, ToolSet};
use crate::jobs::process::Starter;
use crate::mcp::{self, Server};
use crate::relay::Relay;
use crate::subagents::{self, Subagent};
use crate::supervisor;
use crate::types::failure::Code;
use crate::util::text;

#[derive(Args)]
pub struct Mcp {
    /// Which tools to offer
    #[arg(long, default_value = "worker")]
    tools: ToolSet,
    /// How long a call may block before it hands back a job id. Keep it under the host's tool timeout
    #[arg(long, default_value_t = 50, value_name = "SECONDS", value_parser = value_parser!(u64).range(0..=86_400))]
    max_wait: u64,
}

pub async fn mcp(settings: Result<Settings>, options: &Mcp) -> Result<()> {
    let stop_signal = supervisor::stop_signal(true)?;
    let relay = async { Relay::start(settings?).await }.await;
    let relay = relay.map_err(|error| Code::BrokenSetup.because(format!("cursor-relay could not start: {error:#}")));
    let server = Server::new(relay.clone(), options.tools, Duration::from_secs(options.max_wait));

    // Read through a pipe of our own: at the end of input rmcp first waits for open calls, and their jobs would run on.
    let (mut feed, input) = tokio::io::duplex(64 * 1024);
    let serving = async { anyhow::Ok(server.serve((input, tokio::io::stdout())).await?.waiting().await?) };
    let host_input = mcp::input::forward(tokio::io::stdin(), &mut feed);
    let mut serving = std::pin::pin!(serving);
    let is_serving = tokio::select! {
        _ = &mut serving => false,
        () = stop_signal => false,
        _ = host_input => true,
    };
    let stop = async {
        if let Ok(relay) = relay {
            relay.stop(Duration::ZERO).await;
        }
    };
    let last_replies = async {
        if is_serving {
            tokio::time::timeout(Duration::from_secs(2), serving).await.ok();
        }
    };
    tokio::join!(stop, last_replies);
    Ok(())
}

pub async fn run_job(job_id: &str, owner: &str) -> Result<()> {
    let (starter, settings) = Starter::connect().await?;
    let relay = Relay::start_for_one_job(settings).await?;
    let result = relay.jobs.run_here(job_id, owner, starter).await;
    relay.stop(Duration::ZERO).await;
    result
}

pub fn agents(json: bool) -> Result<()> {
    let found = subagents::discover(Some(&std::env::current_dir()?));
    if json {
        say(serde_json::to_string_pretty(&found)?);
        return Ok(());
    }
    for Subagent { definition, source, shadows } in &found {
        let traits = text::join(definition.traits(), ", ");
        let labelled =
            |label: &str, lines: &[String]| lines.iter().map(|line| format!("{label}: {line}")).collect::<Vec<_>>();
        let lines = [
            vec![definition.description.clone(), format!("from: {source}")],
            labelled("shadows", shadows),
            labelled("warning", &definition.warnings),
            labelled("error", definition.error.as_slice()),
        ];
        // The files may be a stranger's, so nothing in them reaches the terminal as a control sequence.
        say(text::excerpt(&format!("{} ({traits})", definition.name), 200));
        lines
            .concat()
            .iter()
            .filter(|line| !line.is_empty())
            .for_each(|line| say(format_args!("  {}", text::excerpt(line, 400))));
    }
    Ok(())
}
