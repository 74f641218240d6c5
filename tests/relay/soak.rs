//! Many requests under random faults. This is the short form; `scripts/soak` runs the long one.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};

use futures_util::{StreamExt, stream};

use crate::prelude::*;
use crate::support::chat::{Chat, calling, calls};
use crate::support::process::Process;
use crate::support::protocol::{Protocol, Turn};

fn size(short: usize, full: usize) -> usize {
    if std::env::var("SOAK").is_ok_and(|form| form == "full") { full } else { short }
}

/// A number below `limit` that depends only on the seed, the case and the purpose.
fn dice(case: usize, purpose: &str, limit: usize) -> usize {
    let seed = std::env::var("SOAK_SEED").unwrap_or_default();
    let digest = blake3::hash(format!("{seed} {case} {purpose}").as_bytes());
    usize::from_le_bytes(*digest.as_bytes().first_chunk().unwrap()) % limit
}

fn answer_to(case: usize) -> Vec<String> {
    (0..=dice(case, "length", 30)).map(|n| format!("é{case}.{n} ")).collect()
}

/// The right text, or an error that says so. Returns whether it completed.
fn is_right_or_honest(reply: &Reply, expected: &str) -> bool {
    assert_lacks(&reply.body, "secret_0123456789");
    let Turn { text, error, .. } = reply.turn();
    assert_ne!(error.as_deref(), Some(""), "{}", reply.body);
    assert!(if error.is_none() { text == expected } else { expected.starts_with(&text) }, "{}", reply.body);
    error.is_none()
}

fn protocol_of(case: usize) -> Protocol {
    Protocol::ALL[dice(case, "protocol", Protocol::ALL.len())]
}

async fn nothing_is_left(sandbox: &Sandbox, gateway: &Gateway) {
    eventually("no live run", async || gateway.get("/api/runs?status=live").await.ok()["data"] == json!([])).await;
    let check: String =
        sqlx::query_scalar("PRAGMA integrity_check").fetch_one(&mut sandbox.database().await).await.unwrap();
    assert_eq!(check, "ok");
    assert_lacks(
        sandbox.everything_in("home") + &sandbox.read("log") + &sandbox.processes().concat(),
        "secret_0123456789",
    );
    assert_lacks(sandbox.read("log"), "panicked");
}

fn cloud_play(prompt: &str) -> Play {
    let case = prompt.split_whitespace().next().unwrap().parse().unwrap();
    let mut play = Play::new(answer_to(case).into_iter().map(Step::Say));
    match dice(case, "fault", 20) {
        0 | 1 => play.cuts = (0..3).map(|cut| dice(case + cut, "cut", 3000)).collect(),
        2 => play.steps.insert(1, Step::Pause(Duration::from_millis(dice(case, "stall", 1500) as u64))),
        3 => play = Play { error: Some(CURSOR_KEY), ..play.ending("ERROR") },
        4 => play.steps.push(Step::Hang),
        _ => {}
    }
    play
}

async fn cloud_case(sandbox: &Sandbox, gateway: &Gateway, case: usize) -> bool {
    let routes =
        [Route::Create, Route::Stream, Route::GetRun, Route::Usage, Route::Cancel, Route::Archive, Route::Delete];
    let faults = [
        Fault::Reply(429, String::new(), "1"),
        Fault::error(500, "internal_error", CURSOR_KEY),
        Fault::LoseReply,
        Fault::SlowEffect(Duration::from_millis(300)),
    ];
    if dice(case, "trouble", 4) == 0 {
        // Faults must not pile up on a route that is seldom taken.
        let route = routes[dice(case, "route", routes.len())];
        sandbox
            .cloud
            .fail(route, (!sandbox.cloud.has_faults(route)).then(|| faults[dice(case, "kind", faults.len())].clone()));
    }
    let mut chat = Chat::without_tools(protocol_of(case), &case.to_string());
    chat.body["stream"] = (dice(case, "stream", 3) > 0).into();
    chat.body["store"] = case.is_multiple_of(2).into();
    let request = chat.send(gateway);
    let patience = if matches!(dice(case, "fault", 20), 4 | 5) { dice(case, "leave", 200) } else { 120_000 };
    match tokio::time::timeout(Duration::from_millis(patience as u64), request).await {
        Ok(reply) => is_right_or_honest(&reply, &answer_to(case).concat()),
        Err(_) => {
            assert!(patience < 200, "case {case} hangs");
            false
        }
    }
}

#[tokio::test]
async fn cloud_requests_under_faults() {
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_RELAY_MAX_RUNS", 48)).await;
    sandbox.cloud.account().improvise = cloud_play;
    let (process, per_round, mut completed, mut heaps) =
        (Process::of(&gateway.process), size(100, 2000), 0, Vec::new());
    for round in 0..4 {
        let cases =
            stream::iter(round * per_round..(round + 1) * per_round).map(|case| cloud_case(&sandbox, &gateway, case));
        completed += cases.buffer_unordered(48).filter(|is_completed| std::future::ready(*is_completed)).count().await;
        heaps.push(process.megabytes("RssAnon"));
    }
    sandbox.cloud.all_agents_are_deleted().await;
    nothing_is_left(&sandbox, &gateway).await;
    println!(
        "{completed} of {} completed; heap after each quarter, MB: {heaps:.1?}; {} sockets",
        4 * per_round,
        process.sockets()
    );

    let mut runs_per_prompt = HashMap::new();
    for agent in sandbox.cloud.account().agents.values() {
        *runs_per_prompt.entry(agent.request["prompt"].to_string()).or_insert(0) += 1;
        assert!(agent.cancelled || !agent.play.steps.iter().any(|step| matches!(step, Step::Hang)));
    }
    assert!(runs_per_prompt.values().all(|runs| *runs == 1) && completed > 3 * per_round);
    assert!(heaps[3] < heaps[1] + 8.0 && process.sockets() < 200, "{heaps:?}");

    // Every slot is free again.
    sandbox.cloud.forget_faults();
    let all_at_once = futures_util::future::join_all((0..48).map(|_| hanging_run(&sandbox, &gateway))).await;
    eventually("48 runs", async || gateway.get("/api/status").await.ok()["runs"]["running"] == all_at_once.len()).await;
}

async fn local_case(sandbox: &Sandbox, gateway: &Gateway, case: usize) -> bool {
    let (words, answer) = (format!("case {case}."), answer_to(case));
    let say: Vec<Value> = answer.iter().map(|delta| json!({"say": delta})).collect();
    let before = match dice(case, "fault", size(30, 150)) {
        0 => vec![json!({"crash": true})],
        1 | 2 => vec![json!({"fail": "Overloaded"})],
        3 | 4 => vec![json!({"hang": true})],
        fault if fault % 2 == 0 => vec![calling("ab")],
        _ => Vec::new(),
    };
    let hangs = before.iter().any(|step| step.get("hang").is_some());
    sandbox.agent_told_does(&words, [before, say.clone()].concat().into());
    // For the agents that replace one lost in a crash, this case's or another's.
    (0..3).for_each(|_| sandbox.agent_told_does(&words, say.clone().into()));

    let mut chat = Chat::speaking(protocol_of(case), &words);
    let converse = async {
        let mut reply = chat.send(gateway).await;
        if !calls(&reply).is_empty() {
            reply = chat.answer(gateway, &reply).await;
        }
        is_right_or_honest(&reply, &answer.concat())
    };
    let outcome = tokio::time::timeout(Duration::from_millis(if hangs { 200 } else { 120_000 }), converse).await;
    sandbox.forget_scripts(&words);
    assert!(outcome.is_ok() || hangs, "case {case} hangs");
    outcome.unwrap_or(false)
}

/// Only an agent that has died with its bridge may be replaced.
fn assert_no_repeat_within_one_bridge(sandbox: &Sandbox) {
    let mut seen = HashSet::new();
    for send in sandbox.sdk_saw("send") {
        let case = send["text"].as_str().unwrap().split("\ncase ").nth(1).unwrap().split('.').next().unwrap();
        assert!(seen.insert((send["bridge"].to_string(), case.to_owned())), "case {case} ran twice");
    }
}

#[tokio::test]
async fn local_requests_under_faults() {
    let (sandbox, gateway) = on_local().await;
    let (per_round, mut completed, mut heaps) = (size(20, 500), 0, Vec::new());
    for round in 0..4 {
        let cases =
            stream::iter(round * per_round..(round + 1) * per_round).map(|case| local_case(&sandbox, &gateway, case));
        completed += cases.buffer_unordered(4).filter(|is_completed| std::future::ready(*is_completed)).count().await;
        heaps.push(Process::of(&gateway.process).megabytes("RssAnon"));
    }
    nothing_is_left(&sandbox, &gateway).await;
    println!("{completed} of {} completed; heap after each quarter, MB: {heaps:.1?}", 4 * per_round);
    assert!(completed > 4 * per_round * 2 / 3);
    assert!(heaps[3] < heaps[1] + 8.0, "{heaps:?}");
    assert_no_repeat_within_one_bridge(&sandbox);
    gateway.terminate().await;
    eventually("the end of every bridge", async || sandbox.processes().is_empty()).await;
    assert_eq!(sandbox.everything_in("home/.cursor-relay/owners"), "");
}

#[tokio::test]
async fn many_streams_at_once_with_readers_that_stop() {
    let count = size(100, 500);
    let (sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_RELAY_MAX_RUNS", count)).await;
    // The answers are larger than a socket's buffer only where the reader stops.
    sandbox.cloud.account().improvise = |prompt| {
        let deltas = vec![Step::Say("x".repeat(if prompt.starts_with("stop") { 10_000 } else { 10 })); 100];
        Play::new([Step::Say("x".into()), Step::Pause(Duration::from_secs(3))].into_iter().chain(deltas))
    };
    let open = |case: usize| {
        gateway.post(&json!({"input": if case.is_multiple_of(25) { "stop" } else { "read" }, "stream": true})).send()
    };
    let streams = futures_util::future::try_join_all((0..count).map(open)).await.unwrap();
    let (stopped, read): (Vec<_>, Vec<_>) =
        streams.into_iter().enumerate().partition(|(case, _)| case.is_multiple_of(25));
    for (_, response) in read {
        assert_contains(response.text().await.unwrap(), "event: response.completed");
    }
    sandbox.cloud.all_agents_are_deleted().await;
    nothing_is_left(&sandbox, &gateway).await;
    println!(
        "{count} streams, {} never read; peak {:.0} MB",
        stopped.len(),
        Process::of(&gateway.process).megabytes("VmHWM")
    );
    assert_eq!(sandbox.cloud.agents_made(), count);
}

#[tokio::test]
async fn kills_under_load_lose_nothing_that_completed() {
    let sandbox = Sandbox::new().await;
    let (completed, mut kills) = (RefCell::new(Vec::new()), 0);
    let on_fake = ["--backend", "fake"];
    while kills < size(6, 50) {
        let (gateway, mut mcp) = (sandbox.serve().await, sandbox.mcp(&on_fake).await);
        let victims = [Process::of(&gateway.process), Process::of(&mcp.process)];
        let requests = stream::repeat(()).for_each_concurrent(4, async |()| {
            // Once the kill has come, there is nothing more to do.
            let Ok(response) = gateway.post(&json!({"input": "x"})).send().await else {
                return std::future::pending().await;
            };
            if let Ok(body) = response.json::<Value>().await {
                completed.borrow_mut().push(body["id"].as_str().unwrap().to_owned());
            }
        });
        let jobs = async {
            loop {
                let result = mcp.execute(json!({})).await;
                assert_eq!(result["status"], "completed");
                completed.borrow_mut().push(result["job_id"].as_str().unwrap().to_owned());
            }
        };
        tokio::select! {
            _ = async { tokio::join!(requests, jobs) } => {}
            () = tokio::time::sleep(Duration::from_millis(100 + dice(kills, "kill", 400) as u64)) => {}
        }
        victims.into_iter().for_each(|victim| victim.signal("KILL"));
        kills += 1;
    }

    let gateway = sandbox.serve().await;
    let completed = completed.take();
    for id in &completed {
        assert_eq!(gateway.run(id).await["status"], "completed");
    }
    sandbox.cloud.all_agents_are_deleted().await;
    nothing_is_left(&sandbox, &gateway).await;
    println!("{kills} kills each of a gateway and an MCP server; {} completed runs, none lost", completed.len());
}

#[tokio::test]
async fn bombs_and_endless_lines_are_refused_under_a_memory_cap() {
    let (sandbox, gateway) = on_cloud().await;
    let process = Process::of(&gateway.process);
    run(sandbox.command("prlimit").args([format!("--pid={}", process.0), format!("--data={}", 512 << 20)]))
        .await
        .success();
    let post = async |body: Vec<u8>| {
        let body = zstd::encode_all(&body[..], 1).unwrap();
        send(gateway.request(Method::POST, "/v1/responses").header("content-encoding", "zstd").body(body)).await
    };
    post(vec![b' '; 200 << 20]).await.error(413, "request_too_large");
    post(format!(r#"{{"input": "x", "metadata": {{"a": {}"#, "[".repeat(100_000)).into())
        .await
        .error(400, "invalid_request");
    post(format!(r#"{{"input": "x", "metadata": {{"a": [{}0]}}}}"#, "0,".repeat(30 << 20)).into())
        .await
        .error(413, "request_too_large");
    post(format!(r#"{{"input": [{}{{}}]}}"#, "{},".repeat(20 << 20)).into()).await.error(413, "request_too_large");

    sandbox.cloud.play(Play::saying(&["a"]).then(Step::EndlessLine).then(Step::Say("b".into())));
    assert_eq!(gateway.ask("x").await.text(), "ab");
    println!("peak {:.0} MB", process.megabytes("VmHWM"));
}
