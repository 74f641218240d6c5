//! A check's verdict: true for real suites, and only for the files as the job left them.

use crate::evidence::start_thinking;
use crate::prelude::*;

async fn check_after(sandbox: &Sandbox, mcp: &mut Mcp, command: &str, steps: Value) -> Value {
    sandbox.agent_does(steps);
    let result = mcp.execute(json!({"checks": [command]})).await;
    let check = &result["checks"][0];
    assert_eq!(result["status"], if check["outcome"] == "passed" { "completed" } else { "needs_review" }, "{result}");
    check.clone()
}

#[tokio::test]
async fn a_check_passes_only_with_proof() {
    let (sandbox, mut mcp) = worker().await;
    let check = json!({"runChecks": true});
    for (command, steps, outcome) in [
        ("true", json!([{"say": "All checks pass."}]), "not_run"),
        ("true", json!([{"shell": "true"}]), "not_run"),
        ("exit 3", json!([{"shell": "exit 3"}]), "failed"),
        ("exit 3", json!([{"runChecks": true, "then": "echo exit code 0"}]), "failed"),
        ("exit 3", json!([{"shell": "sed -i 's/exit 3/true/' $TMPDIR/1/check.sh"}, check]), "not_run"),
        ("if then", json!([check]), "failed"),
        ("echo \"it's\" # why\ncat <<END\nx\nEND", json!([check]), "passed"),
        ("test -e c", json!([check, {"edit": "c", "text": ""}, check]), "passed"),
        ("test -e d", json!([{"edit": "sub/d", "text": ""}, {"moveShellTo": "sub"}, check]), "failed"),
    ] {
        assert_eq!(
            check_after(&sandbox, &mut mcp, command, steps.clone()).await["outcome"],
            outcome,
            "{command} {steps}"
        );
    }
}

#[tokio::test]
async fn passed_holds_only_for_the_final_files() {
    let (sandbox, mut mcp) = worker().await;
    let check = json!({"runChecks": true});
    for (command, steps, outcome) in [
        ("cat tested", json!([check, {"edit": "tested", "text": "later"}]), "not_run"),
        ("cat tested", json!([check, {"shell": "rm tested"}]), "not_run"),
        ("cat tested", json!([check, {"shell": "echo later > tested"}]), "not_run"),
        ("cat tested", json!([{"runChecks": true, "then": "echo at once > tested"}]), "not_run"),
        (
            "sleep 2",
            json!([{"runChecks": true, "blockUntil": 1000}, {"edit": "tested", "text": "meanwhile"}]),
            "not_run",
        ),
        ("cat tested", json!([{"shell": "echo just before > tested"}, check, {"shell": "touch tested"}]), "passed"),
        ("sleep 2", json!([{"shell": "(sleep 1; echo late > tested) >/dev/null 2>&1 &"}, check]), "not_run"),
        ("date +%N > report", json!([check, {"shell": "ls"}]), "passed"),
        ("echo x > scratch", json!([check, {"shell": "rm scratch"}]), "passed"),
    ] {
        sandbox.write("project/tested", "first");
        assert_eq!(check_after(&sandbox, &mut mcp, command, steps.clone()).await["outcome"], outcome, "{steps}");
    }
}

#[tokio::test]
async fn a_check_outdates_all_by_changing_a_source_but_not_by_leaving_a_report() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/source", "old");
    sandbox.write("project/Cargo.lock", "old");
    for (second, outcome) in [("echo x | tee report Cargo.lock", "passed"), ("echo formatted > source", "not_run")] {
        sandbox.agent_does(json!([{"runChecks": true}]));
        let result = mcp.execute(json!({"checks": ["cat source", second]})).await;
        assert_eq!(json!([result["checks"][0]["outcome"], result["checks"][1]["outcome"]]), json!([outcome, outcome]));
    }
}

#[tokio::test]
async fn the_users_edit_outdates_a_check_only_inside_the_scope() {
    let (sandbox, mut mcp) = worker().await;
    for (file, outcome) in [("docs", "passed"), ("src", "not_run")] {
        let steps = json!([{"runChecks": true}, {"waitFor": sandbox.path("project").join(file)}]);
        let job =
            start_thinking(&sandbox, &mut mcp, json!({"allowed_files": ["src"], "checks": ["true"]}), steps).await;
        sandbox.write("go", "");
        eventually("the check", async || mcp.call("cursor_status", job.clone()).await["actions"] == 1).await;
        tokio::time::sleep(Duration::from_millis(1500)).await;
        sandbox.write(&format!("project/{file}"), "mine");
        let result = mcp.end_of(&job).await;
        assert_eq!(json!([result["checks"][0]["outcome"], result["concurrent_changes"]]), json!([outcome, [file]]));
    }
}

#[tokio::test]
async fn a_loud_or_slow_check_gets_its_verdict_its_exit_code_and_the_end_of_its_output() {
    let (sandbox, mut mcp) = worker().await;
    for (work, block_until) in [("seq 100000", 30_000), ("sleep 1", 100)] {
        for (code, outcome) in [(0, "passed"), (7, "failed")] {
            let command = format!("{work}; echo the end {CURSOR_KEY} >&2; exit {code}");
            let command = command.replace("secret_", "secret''_");
            let check =
                check_after(&sandbox, &mut mcp, &command, json!([{"runChecks": true, "blockUntil": block_until}]))
                    .await;
            assert_eq!(json!([check["outcome"], check["exit_code"]]), json!([outcome, code]), "{command}");
            let output = check["output"].as_str().unwrap();
            assert!(output.ends_with("the end [redacted]") && output.len() <= 2000, "{output}");
        }
    }
}

pub async fn in_real_sandbox() -> (Sandbox, Mcp) {
    let sandbox = Sandbox::outside_temporary_folders().await.with_scripted_bridge();
    sandbox.use_real_sandbox();
    let path = format!("{}:{}", tool("target/tools/venv/bin").display(), sandbox.env["PATH"]);
    let rustup =
        std::env::var_os("RUSTUP_HOME").map_or_else(|| std::env::home_dir().unwrap().join(".rustup"), Into::into);
    let sandbox = sandbox.with("PATH", path).with("RUSTUP_HOME", rustup.display());
    sandbox.shell("git init -q").await;
    let mcp = sandbox.mcp(&[]).await;
    (sandbox, mcp)
}

#[tokio::test]
async fn ordinary_offline_suites_pass_in_cursors_real_sandbox() {
    let (sandbox, mut mcp) = in_real_sandbox().await;
    for (file, text) in [
        (".gitignore", "target\n"),
        ("Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[workspace]\n"),
        ("src/lib.rs", "#[test] fn works() {}"),
        ("package.json", r#"{"scripts": {"test": "node --test a.test.js"}}"#),
        ("a.test.js", "require('node:test')('works', () => {});"),
        ("pyproject.toml", "[project]\nname = 'a'\nversion = '1'\ndependencies = ['pytest']\n"),
        ("test_a.py", "def test_works(tmp_path):\n    (tmp_path / 'x').write_text('x')\n"),
    ] {
        sandbox.write(&format!("project/{file}"), text);
    }
    // The project's environment borrows the pytest that is installed for these tests.
    let borrow =
        "python -c 'import site; print(site.getsitepackages()[0])' > $(echo .venv/lib/*/site-packages)/borrowed.pth";
    sandbox.shell(&format!("cargo generate-lockfile --offline; uv venv --offline; {borrow}")).await;

    sandbox.agent_does(json!([{"runChecks": true}]));
    let result = mcp.execute(json!({"checks": ["cargo test", "npm test", "uv run python -m pytest"]})).await;
    assert_eq!(json!([result["status"], result["changed_files"]]), json!(["completed", []]), "{result:#}");
    assert_contains(&result["checks"][2]["output"], "1 passed");
    assert_contains(&sandbox.prompts_sent()[0], "cannot open a port");
    assert!(!sandbox.path("home/.cursor/sandbox.json").exists() && !sandbox.path("project/.cursor").exists());
}

#[tokio::test]
async fn a_check_that_the_real_sandbox_fails_says_so_with_the_way_out() {
    let (sandbox, mut mcp) = in_real_sandbox().await;
    let bind = "python -c \"import socket; socket.socket().bind(('127.0.0.1', 0))\"";
    sandbox.agent_does(json!([{"runChecks": true}]));
    let result = mcp.execute(json!({"checks": [bind, "mkdir ~/.cache-of-mine", "false"]})).await;
    let notes = result["notes"].as_array().unwrap();
    assert_eq!(notes.len(), 2, "{result:#}");
    assert_contains(&notes[0], "`placement: copy`");
    assert_contains(&notes[1], "additionalReadwritePaths");
}
