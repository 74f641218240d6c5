//! Jobs from a terminal or a script, with no gateway and no MCP host.

use std::process::Stdio;

use crate::prelude::*;
use crate::support::process::Process;
use crate::support::sandbox::BINARY;

async fn with_bridge() -> Sandbox {
    Sandbox::new().await.with_scripted_bridge()
}

#[tokio::test]
async fn in_a_pipe_the_result_is_plain_and_the_exit_code_is_true() {
    let sandbox = with_bridge().await;
    sandbox.agent_does(json!([{"edit": "a", "text": "x\n"}, {"runChecks": true}, {"say": "All \u{1b}[2Jdone."}]));
    let ran =
        sandbox.in_project(&["run", "Do it", "--allow", "a", "--check", "cat a", "--check", "echo oops; exit 3"]).await;
    assert_eq!(ran.stderr, "");
    let said = ran.failure();
    for words in
        ["All ?[2Jdone.", "added    a +1 -0", "passed   cat a", "(exit code 3)", "| oops", "needs_review after"]
    {
        assert_contains(&said, words);
    }
    assert_contains(sandbox.in_project(&["run", "Again"]).await.success(), "completed after");
}

#[tokio::test]
async fn json_is_the_mcp_result_also_for_a_refusal() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"edit": "a", "text": "x"}]));
    let printed: Value = sandbox.shell(&format!("echo From a pipe | '{BINARY}' run - --json")).await.parse().unwrap();
    assert_eq!(printed, mcp.end_of(&json!({"job_id": printed["job_id"]})).await);
    assert_contains(&sandbox.prompts_sent()[0], "From a pipe");

    let refused = sandbox.in_project(&["run", "x", "--model", "gpt-9", "--json"]).await;
    assert!(!refused.ok);
    assert_eq!(refused.stdout.parse::<Value>().unwrap()["error_code"], "model_not_found");
}

#[tokio::test]
async fn in_a_terminal_progress_is_shown_live() {
    let sandbox = with_bridge().await;
    sandbox.agent_does(json!([{"read": "a"}, {"waitFor": sandbox.path("go")}]));
    let mut terminal = sandbox.command("script");
    terminal.args(["-qefc", &format!("'{BINARY}' run x"), "../screen"]).current_dir(sandbox.path("project"));
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    eventually("its progress", async || sandbox.read("screen").contains(" read ")).await;
    sandbox.write("go", "");
    assert!(terminal.wait().await.unwrap().success());
    assert_contains(sandbox.read("screen"), "completed after");
}

#[tokio::test]
async fn ctrl_c_cancels_and_so_does_the_commands_death() {
    let sandbox = with_bridge().await;
    for signal in ["INT", "KILL"] {
        sandbox.agent_does(json!([{"edit": signal, "text": "x"}, {"hang": true}]));
        let mut command = sandbox.command(BINARY);
        let command = command
            .args(["run", "x"])
            .current_dir(sandbox.path("project"))
            .stdout(Stdio::piped())
            .stderr(Stdio::null());
        let running = command.spawn().unwrap();
        sandbox.until_exists(&format!("project/{signal}")).await;
        Process::of(&running).signal(signal);
        let output = running.wait_with_output().await.unwrap();
        assert!(!output.status.success());
        assert_eq!(String::from_utf8_lossy(&output.stdout).contains("cancelled after"), signal == "INT");
        let shown = sandbox.in_project(&["job", "show", "last", "--wait"]).await.failure();
        assert!(shown.contains("cancelled after") && shown.contains(signal), "{shown}");
    }
}

#[tokio::test]
async fn a_detached_job_is_found_by_a_part_of_its_id_or_as_the_last_in_its_folder() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.agent_does(json!([{"waitFor": sandbox.path("go")}]));
    let id = sandbox.in_project(&["run", "Mine", "--detach"]).await.success().trim().to_owned();
    assert_contains(sandbox.in_project(&["job", "show", &id[20..30]]).await.success(), "is running");
    sandbox.until_sdk_saw("send", 1).await;
    sandbox.relay(&["run", "Elsewhere"]).await.success();
    sandbox.write("go", "");
    assert_contains(sandbox.in_project(&["job", "show", "last", "--wait"]).await.success(), &id);
    assert_contains(sandbox.in_project(&["job", "show", "job_"]).await.failure(), "several ids");
    assert_contains(sandbox.in_project(&["job", "show", "%"]).await.failure(), "There is no job");

    let listed: Value = sandbox.in_project(&["job", "list", "--json"]).await.success().parse().unwrap();
    assert_eq!(listed, mcp.call("cursor_jobs", json!({"cwd": mcp.project})).await);
    assert_eq!(json!([listed["jobs"][0]["objective"], listed["jobs"][1]]), json!(["Mine", null]));
    assert_eq!(sandbox.in_project(&["job", "list", "--all"]).await.success().lines().count(), 2);

    sandbox.in_project(&["job", "followup", "last", "More"]).await.success();
    assert_contains(&sandbox.prompts_sent()[2], "Mine");
}

#[tokio::test]
async fn git_apply_takes_the_diff_and_gives_the_same_files() {
    let (sandbox, mut mcp) = worker().await;
    sandbox
        .shell(
            "git init -q; mkdir app; cd app; printf 'a\\r\\nb' > crlf; printf 'a\\rb\\n' > lone; seq 30 | tee text moved removed tool to-link
             head -c 5000 /dev/urandom | tee binary > removed.bin; echo moved >> moved; touch was-empty; ln -s text link; cp -a .. ../../twin",
        )
        .await;
    let work = "printf 'a\\r\\nc' > crlf; printf 'a\\rc\\n' > lone; sed -i s/^15$/x/ text; mv moved 'a \"new\" é'; rm removed removed.bin was-empty
                chmod +x tool; ln -sf text to-link; ln -sf tool link; head -c 70000 /dev/urandom > binary; printf '\\377' > 'with space'; touch empty; echo x > 'text too'";
    sandbox.agent_does(json!([{"shell": work}]));
    let job = mcp.execute(json!({"cwd": sandbox.path("project/app")})).await;
    let patch = sandbox.relay(&["job", "diff", job["job_id"].as_str().unwrap()]).await.success();
    sandbox.write("patch", &patch);
    sandbox
        .shell("cd ../twin/app; git apply ../../patch; diff -r --no-dereference . ../../project/app; test -x tool")
        .await;

    let (mut paged, mut offset) = (String::new(), json!(0));
    while offset.is_u64() {
        let mut page =
            mcp.call("cursor_result", json!({"job_id": job["job_id"], "diff": true, "offset": offset})).await;
        paged += page["diff"].as_str().unwrap();
        offset = page["next_offset"].take();
    }
    assert_eq!(paged, patch);
}
