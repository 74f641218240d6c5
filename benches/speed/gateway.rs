//! The `cloud` backend beside `codex-relay`, on the same deltas from one mock.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::json;

use crate::measure::{median, millis, prose, row, table, timed};
use crate::support::chat::user;
use crate::support::cloud::{Play, Step};
use crate::support::process::Process;
use crate::support::protocol::Protocol;
use crate::support::sandbox::{Sandbox, tool};
use crate::support::{CURSOR_KEY, RELAY_KEY, eventually};

/// The contenders take turns, so that a slow spell of the machine hits both.
pub const ROUNDS: usize = 5;

pub struct Contender<'a> {
    pub url: &'a str,
    pub process: Process,
    pub protocol: Protocol,
}

pub struct Work {
    pub label: &'static str,
    pub prompt_bytes: usize,
    /// Coding agents ask for their text not to be stored.
    pub store: bool,
    /// In each round.
    pub requests: usize,
    pub play: fn(&str) -> Play,
}

fn deltas(count: usize) -> impl Iterator<Item = Step> {
    (0..count).map(|n| Step::Say(format!("tok{n} ")))
}

pub const BURST: Work = Work {
    label: "1 KB prompt, 200 deltas at once",
    prompt_bytes: 1000,
    store: false,
    requests: 100,
    play: |_| Play::new(deltas(200)),
};

pub const LONG_PROMPT: Work = Work {
    label: "42 KB prompt, 5 deltas",
    prompt_bytes: 42_000,
    store: false,
    requests: 50,
    play: |_| Play::new(deltas(5)),
};
const HUGE_PROMPT: Work = Work { label: "1 MB prompt, 5 deltas", prompt_bytes: 1_000_000, requests: 20, ..LONG_PROMPT };

const WORK: [Work; 8] = [
    BURST,
    Work { label: "the same, stored", store: true, ..BURST },
    Work {
        label: "1 KB prompt, 200 deltas paced",
        prompt_bytes: 1000,
        store: false,
        requests: 6,
        play: |_| Play::new(deltas(200).flat_map(|delta| [Step::Pause(Duration::from_millis(1)), delta])),
    },
    Work {
        label: "1 KB prompt, 2,000 deltas at once",
        prompt_bytes: 1000,
        store: false,
        requests: 20,
        play: |_| Play::new(deltas(2000)),
    },
    LONG_PROMPT,
    Work { label: "the same, stored", store: true, ..LONG_PROMPT },
    HUGE_PROMPT,
    Work { label: "the same, stored", store: true, ..HUGE_PROMPT },
];

pub async fn run() {
    let sandbox = Sandbox::new().await;
    sandbox.serve().await.terminate().await;
    let (start_up, ours) = timed(sandbox.serve()).await;
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port().to_string();
    let mut peer = sandbox.command(tool("target/tools/venv/bin/codex-relay"));
    peer.args(["--port", &port, "--upstream", &format!("{}/v1", sandbox.cloud.url), "--api-key", CURSOR_KEY]);
    let peer = peer.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let peer_url = format!("http://127.0.0.1:{port}");
    eventually("the peer", async || ours.http.get(&peer_url).send().await.is_ok()).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    let contenders = [(&ours.url, Process::of(&ours.process)), (&peer_url, Process::of(&peer))];
    let idle = contenders.map(|(_, process)| process.megabytes("VmRSS"));

    table(&["Work", "Our CPU", "Peer's CPU", "Our time", "Peer's time", "Mock alone"]);
    for work in &WORK {
        let mut columns: [Vec<f64>; 5] = Default::default();
        for _ in 0..ROUNDS {
            for (column, (url, process)) in contenders.into_iter().enumerate() {
                let contender = Contender { url, process, protocol: Protocol::Responses };
                let (cpu, time) = cpu_and_time(&sandbox, &ours.http, &contender, work).await;
                columns[column].push(cpu);
                columns[column + 2].push(time);
            }
            columns[4].push(mock_alone(&sandbox, &ours.http, work).await);
        }
        row(work.label, &columns.map(median));
    }
    table(&["Memory, MB", "Ours", "Peer's"]);
    row("idle", &idle);
    row("peak", &contenders.map(|(_, process)| process.megabytes("VmHWM")));
    println!("\nListening after {start_up:.1} ms.");
}

/// Mean CPU, with the clean-up that follows a request, and median time to the end of the stream.
pub async fn cpu_and_time(
    sandbox: &Sandbox,
    http: &reqwest::Client,
    contender: &Contender<'_>,
    work: &Work,
) -> (f64, f64) {
    let Contender { url, process, protocol } = *contender;
    sandbox.cloud.account().improvise = work.play;
    let ask = async || {
        // A prompt that has been stored before would be cheaper.
        static SEED: AtomicUsize = AtomicUsize::new(0);
        let seed = SEED.fetch_add(1, Ordering::Relaxed);
        let history = [user(&prose(work.prompt_bytes, seed))];
        let body = json!({"model": "grok-4.6", protocol.history_field(): history, "stream": true, "store": work.store});
        let request = http.post(format!("{url}{}", protocol.path())).bearer_auth(RELAY_KEY).json(&body);
        let (time, body) = timed(async { request.send().await.unwrap().text().await.unwrap() }).await;
        assert!(
            ["response.completed", "[DONE]", "message_stop"].iter().any(|end| body.contains(end))
                && body.contains("tok4 "),
            "{body}"
        );
        time
    };
    ask().await;
    let (cpu_before, mut times) = (process.cpu(), Vec::new());
    for _ in 0..work.requests {
        times.push(ask().await);
    }
    tokio::time::sleep(Duration::from_millis(300)).await;
    (millis(process.cpu() - cpu_before) / work.requests as f64, median(times))
}

/// The least that any client of the Cloud API has to do: create an agent and read its stream.
async fn mock_alone(sandbox: &Sandbox, http: &reqwest::Client, work: &Work) -> f64 {
    let mut times = Vec::new();
    for seed in 0..work.requests {
        let (id, agents) = (format!("bc-{}", uuid::Uuid::new_v4()), format!("{}/v1/agents", sandbox.cloud.url));
        let create = http.post(&agents).json(
            &json!({"agentId": id, "prompt": {"text": prose(work.prompt_bytes, seed)}, "model": {"id": "default"}}),
        );
        let both = async {
            for request in [create, http.get(format!("{agents}/{id}/runs/run/stream"))] {
                request
                    .bearer_auth(CURSOR_KEY)
                    .send()
                    .await
                    .unwrap()
                    .error_for_status()
                    .unwrap()
                    .bytes()
                    .await
                    .unwrap();
            }
        };
        times.push(timed(both).await.0);
    }
    median(times)
}
