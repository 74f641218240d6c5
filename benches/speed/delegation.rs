//! Every MCP tool. The stand-ins do their part at once, so what is left is our cost and the bridge's.

use serde_json::{Value, json};

use crate::measure::{median, median_time, millis, prose, side_by_side, timed, wall_clock};
use crate::support::eventually;
use crate::support::mcp::{Mcp, merged, turn_of};
use crate::support::process::Process;
use crate::support::sandbox::{Sandbox, run};

const REPEATS: usize = 7;

/// The times of each labelled step, in the order of their first appearance.
#[derive(Default)]
struct Times(Vec<(String, Vec<f64>)>);

impl Times {
    fn add(&mut self, label: &str, time: f64) {
        match self.0.iter_mut().find(|(known, _)| known == label) {
            Some((_, times)) => times.push(time),
            None => self.0.push((label.to_owned(), vec![time])),
        }
    }

    async fn call(&mut self, mcp: &mut Mcp, tool: &str, arguments: Value) -> Value {
        let (time, reply) = timed(mcp.call(tool, arguments)).await;
        assert!(reply["error_code"].is_null() || reply["error_code"] == "cancelled", "{tool}: {reply}");
        self.add(&format!("`{tool}`"), time);
        reply
    }

    fn medians(self) -> Vec<(String, f64)> {
        self.0.into_iter().map(|(label, times)| (label, median(times))).collect()
    }
}

async fn fill_repository(sandbox: &Sandbox, files: usize) {
    sandbox.write("project/.gitignore", "target/\n*.log\n");
    for number in 0..files {
        sandbox.write(
            &format!("project/crate{}/module{}/file{number}.rs", number / 1000, number / 20),
            prose(4000, number),
        );
    }
    run(sandbox.command("sh").args(["-c", "git init -q && git add ."]).current_dir(sandbox.path("project")))
        .await
        .success();
}

pub async fn worker() {
    side_by_side(&["Time", "5,000 files", "50,000 files"], &[worker_among(5000).await, worker_among(50_000).await]);
    let sandbox = Sandbox::new().await;
    let list = async || sandbox.mcp(&[]).await.request("tools/list", json!({})).await.to_string().len();
    let (bytes, time) = (list().await, median_time(REPEATS, async |_| assert!(list().await > 0)).await);
    println!("\n`tools/list` is answered {time:.1} ms after the process is started, in {bytes} bytes.");
}

async fn worker_among(files: usize) -> Vec<(String, f64)> {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    fill_repository(&sandbox, files).await;
    let (mut mcp, mut times) = (sandbox.mcp(&[]).await, Times::default());
    times.add("first job: reads every file", timed(mcp.execute(json!({}))).await.0);
    for repeat in 0..REPEATS {
        let edit = |file: &str| json!([{"edit": file, "text": prose(4000, repeat + files)}]);
        let task = |file: &str| mcp.task(json!({"objective": file, "allowed_files": [file]}));
        let (one, three) = (task("crate0/module0/file0.rs"), ["file-a", "file-b", "file-c"].map(task));
        sandbox.agent_does(edit("crate0/module0/file0.rs"));
        let job = json!({"job_id": times.call(&mut mcp, "cursor_execute", one.clone()).await["job_id"]});
        times.call(&mut mcp, "cursor_status", job.clone()).await;
        times.call(&mut mcp, "cursor_result", job.clone()).await;
        times.call(&mut mcp, "cursor_followup", merged(job.clone(), json!({"prompt": "More"}))).await;
        times.add("`cursor-relay undo`", timed(sandbox.relay(&["undo", job["job_id"].as_str().unwrap()])).await.0);
        ["file-a", "file-b", "file-c"].into_iter().for_each(|file| sandbox.agent_told_does(file, edit(file)));
        times.call(&mut mcp, "cursor_batch_execute", json!({"tasks": three})).await;

        times.call(&mut mcp, "cursor_jobs", json!({})).await;
        let sent = sandbox.prompts_sent().len();
        sandbox.agent_does(json!([{"hang": true}]));
        let job = json!({"job_id": times.call(&mut mcp, "cursor_start", one).await["job_id"]});
        sandbox.until_sdk_saw("send", sent + 1).await;
        times.add("a job's process, peak MB", sandbox.job_processes()[0].megabytes("VmHWM"));
        times.call(&mut mcp, "cursor_cancel", job).await;
        times.call(&mut mcp, "cursor_models", json!({})).await;
    }
    times.add("the server, peak MB", Process::of(&mcp.process).megabytes("VmHWM"));
    times.medians()
}

pub async fn copies() {
    side_by_side(&["Time", "5,000 files", "50,000 files"], &[copies_among(5000).await, copies_among(50_000).await]);
}

async fn copies_among(files: usize) -> Vec<(String, f64)> {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    fill_repository(&sandbox, files).await;
    sandbox.shell("git -c gc.auto=0 commit -qm first && git gc -q").await;
    let (mut mcp, mut times) = (sandbox.mcp(&[]).await, Times::default());
    for repeat in 0..=REPEATS {
        // The user has worked on since the last job.
        sandbox.shell(&format!("for file in crate1/module5[0-5]/*; do echo {repeat} >> $file; done")).await;
        sandbox.agent_does(json!([{"edit": "crate0/module0/file0.rs", "text": prose(4000, repeat + files)}]));
        let (whole, result) = timed(mcp.execute(json!({"placement": "copy"}))).await;
        let id = result["job_id"].as_str().unwrap();
        let ready = "SELECT at - admitted_at FROM run_events JOIN runs ON runs.seq = run_seq WHERE id = ? AND run_events.kind = 'copy'";
        let ready: i64 = sqlx::query_scalar(ready).bind(id).fetch_one(&mut sandbox.database().await).await.unwrap();
        times.add(
            if repeat == 0 { "a first copy is ready" } else { "a kept copy is ready, after 120 changes" },
            ready as f64,
        );
        times.add(if repeat == 0 { "a whole job in a first copy" } else { "a whole job in a kept copy" }, whole);
        eventually("its exit", async || sandbox.job_processes().is_empty()).await;
        times.add(
            "`git worktree add`",
            timed(sandbox.shell(&format!("git worktree add -q --detach ../tree{repeat}"))).await.0,
        );
        times.add(
            "`cursor-relay job diff`",
            timed(async { sandbox.relay(&["job", "diff", id]).await.success() }).await.0,
        );
        let in_project = json!({"job_id": id, "cwd": mcp.project});
        for tool in ["cursor_apply", "cursor_undo", "cursor_apply"] {
            times.call(&mut mcp, tool, in_project.clone()).await;
        }
        times.add("`cursor-relay review`", timed(async { sandbox.in_project(&["review"]).await.success() }).await.0);
    }
    times.medians()
}

pub async fn session() {
    side_by_side(&["Time", "500 files", "5,000 files"], &[session_among(500).await, session_among(5000).await]);

    let sandbox = Sandbox::new().await.with_scripted_cli();
    let mut mcp = sandbox.mcp(&["--tools", "session"]).await;
    let session = mcp.call("cursor_start_session", json!({"cwd": mcp.project, "mode": "ask"})).await;
    let (process, mut cpu) = (Process::of(&mcp.process), Vec::new());
    for _ in 0..5 {
        let before = process.cpu();
        let turn = mcp.prompt(&session, json!([{"repeat": "word", "times": 250_000}])).await;
        assert_eq!(mcp.wait(&turn).await["turn_status"], "completed");
        cpu.push(millis(process.cpu() - before));
    }
    println!("\nA 1 MB result in 250,000 chunks takes {:.0} ms of our CPU.", median(cpu));
}

async fn session_among(files: usize) -> Vec<(String, f64)> {
    let sandbox = Sandbox::new().await.with_scripted_cli();
    fill_repository(&sandbox, files).await;
    let (mut mcp, mut times) = (sandbox.mcp(&["--tools", "session"]).await, Times::default());
    let launch = json!({"cwd": mcp.project, "mode": "ask"});
    let pause = json!({"sleep": 30});
    let steps = json!([pause, {"ask": "cursor/create_plan"}, pause, {"ask": "cursor/ask_question"}, pause, {"run": "make"}, pause, {"think": "done"}]);
    for _ in 0..REPEATS {
        let started =
            times.call(&mut mcp, "cursor_delegate", merged(launch.clone(), json!({"prompt": steps.to_string()}))).await;
        let (turn, session) = (turn_of(&started), json!({"session_id": started["session_id"]}));
        let since_last_line = |now: f64| now - sandbox.read("cli/wrote-at").parse::<f64>().unwrap();
        for (tool, answer) in [
            ("cursor_answer_plan", json!({"decision": "accept"})),
            ("cursor_answer_question", json!({"outcome": "skipped"})),
            ("cursor_answer_permission", json!({"decision": "allow-once"})),
        ] {
            let request = json!({"request_id": mcp.wait(&turn).await["pending"][0]["request_id"]});
            times.add("`cursor_wait`, after a request", since_last_line(wall_clock()));
            times.call(&mut mcp, tool, merged(merged(turn.clone(), request), answer)).await;
        }
        mcp.wait(&turn).await;
        times.add("`cursor_wait`, after the end: includes a snapshot", since_last_line(wall_clock()));
        times.call(&mut mcp, "cursor_read_result", turn).await;
        times.call(&mut mcp, "cursor_session_status", session.clone()).await;
        times.call(&mut mcp, "cursor_set_mode", merged(session.clone(), json!({"mode": "plan"}))).await;
        let next = turn_of(
            &times
                .call(&mut mcp, "cursor_send_prompt", merged(session.clone(), json!({"prompt": r#"[{"run": "x"}]"#})))
                .await,
        );
        mcp.wait(&next).await;
        times.call(&mut mcp, "cursor_cancel", next).await;
        times.call(&mut mcp, "cursor_close_session", session).await;

        let resume = merged(launch.clone(), json!({"cursor_session_id": started["cursor_session_id"]}));
        for (tool, arguments) in [("cursor_resume_session", resume), ("cursor_start_session", launch.clone())] {
            let opened = times.call(&mut mcp, tool, arguments).await;
            mcp.call("cursor_close_session", json!({"session_id": opened["session_id"]})).await;
        }
    }
    times.medians()
}
