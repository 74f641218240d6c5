//! A copy's checks test the copy, under Cursor's real sandbox.

use crate::checks::in_real_sandbox;
use crate::prelude::*;

/// The check fails on the original, and passes only with the agent's edit. A second job in the same copy makes none.
async fn tests_the_copy(sandbox: &Sandbox, mcp: &mut Mcp, check: &str, file: &str, fixed: &str) {
    sandbox.shell(&format!("! {check}")).await;
    for (edits, outcome) in [(true, "passed"), (false, "failed")] {
        let edit = if edits { json!({"edit": file, "text": fixed}) } else { json!({"read": file}) };
        sandbox.agent_does(json!([edit, {"runChecks": true}]));
        let result = mcp.execute(json!({"placement": "copy", "checks": [check]})).await;
        assert_eq!(result["checks"][0]["outcome"], outcome, "{result:#}");
        mcp.on_job("cursor_apply", &result, json!({"discard": true})).await;
        eventually("its exit", async || sandbox.job_processes().is_empty()).await;
    }
    assert_eq!(sandbox.shell("ls -d ../home/.cursor-relay/copies/*/ | wc -l").await, "1\n");
}

#[tokio::test]
async fn in_an_npm_workspace() {
    let (sandbox, mut mcp) = in_real_sandbox().await;
    sandbox.write("project/.gitignore", "node_modules\n");
    sandbox.write("project/package.json", r#"{"workspaces": ["packages/*"], "scripts": {"test": "node test.js"}}"#);
    sandbox.write("project/test.js", "require('assert').equal(require('answer'), 42);");
    sandbox.write("project/packages/answer/package.json", r#"{"name": "answer", "version": "1.0.0"}"#);
    sandbox.write("project/packages/answer/index.js", "module.exports = 0;");
    sandbox.shell("npm install --offline --no-audit --no-fund --no-update-notifier").await;
    tests_the_copy(&sandbox, &mut mcp, "npm test", "packages/answer/index.js", "module.exports = 42;").await;
}

/// A build backend that needs no download. It gives what the usual ones do: a path file and a launcher.
const BACKEND: &str = r#"
import os, zipfile
def build_editable(folder, config_settings=None, metadata_directory=None):
    files = {
        "answer.pth": os.path.abspath("src"),
        "answer-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: answer\nVersion: 1\n",
        "answer-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "answer-1.dist-info/entry_points.txt": "[console_scripts]\ncheck-answer = answer:check\n",
        "answer-1.dist-info/RECORD": "",
    }
    with zipfile.ZipFile(os.path.join(folder, "answer-1-py3-none-any.whl"), "w") as wheel:
        for name, text in files.items():
            wheel.writestr(name, text)
    return "answer-1-py3-none-any.whl"
"#;

async fn install_editable(sandbox: &Sandbox, environment: &str) {
    let build = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
    sandbox.write("project/pyproject.toml", format!("[project]\nname = 'answer'\nversion = '1'\n{build}"));
    sandbox.write("project/backend.py", BACKEND);
    sandbox.write("project/.gitignore", "__pycache__\n");
    sandbox.write("project/src/answer.py", "def check():\n    return 1\n");
    sandbox
        .shell(&format!(
            "uv venv --offline {environment}; uv pip install --offline --python {environment} --editable ."
        ))
        .await;
}

#[tokio::test]
async fn with_an_editable_python_install_whose_environment_is_active() {
    let (sandbox, _) = in_real_sandbox().await;
    install_editable(&sandbox, ".venv").await;
    let environment = sandbox.path("project/.venv").display().to_string();
    let path = format!("{environment}/bin:{}", sandbox.env["PATH"]);
    let sandbox = sandbox.with("PATH", path).with("VIRTUAL_ENV", environment);
    let mut mcp = sandbox.mcp(&[]).await;
    tests_the_copy(&sandbox, &mut mcp, "check-answer", "src/answer.py", "def check():\n    return 0\n").await;
}

#[tokio::test]
async fn with_an_editable_install_outside_the_project_a_check_is_not_passed() {
    let (sandbox, mut mcp) = in_real_sandbox().await;
    install_editable(&sandbox, "$HOME/.virtualenvs/answer").await;
    sandbox.agent_does(json!([{"edit": "src/answer.py", "text": "broken ("}, {"runChecks": true}]));
    let checks = ["$HOME/.virtualenvs/answer/bin/python -c 'import answer'", "node --version"];
    let result = mcp.execute(json!({"placement": "copy", "checks": checks})).await;
    let [python, node] =
        [0, 1].map(|index| json!([result["checks"][index]["outcome"], result["checks"][index]["exit_code"]]));
    assert_eq!(json!([result["status"], python, node]), json!(["needs_review", ["not_run", 0], ["passed", 0]]));
    assert_contains(&result["notes"], "answer.pth makes Python import the original");
}

#[tokio::test]
async fn in_a_cargo_project_with_a_shared_target_folder() {
    let (sandbox, _) = in_real_sandbox().await;
    let shared = sandbox.path("shared-target");
    let sandbox = sandbox.with("CARGO_TARGET_DIR", shared.display());
    let mut mcp = sandbox.mcp(&[]).await;
    sandbox.write("project/.gitignore", "target\n");
    sandbox.write("project/Cargo.toml", "[package]\nname = 'a'\nedition = '2021'\n[workspace]\n");
    let test =
        r#"#[test] fn works() { assert_eq!(ANSWER, 42); assert!(env!("CARGO_MANIFEST_DIR").contains("copies")); }"#;
    sandbox.write("project/src/lib.rs", format!("pub const ANSWER: u8 = 0;\n{test}"));
    tests_the_copy(
        &sandbox,
        &mut mcp,
        "cargo test --offline --lib",
        "src/lib.rs",
        &format!("pub const ANSWER: u8 = 42;\n{test}"),
    )
    .await;
}

#[tokio::test]
async fn a_check_whose_output_names_the_original_is_not_passed() {
    let (sandbox, mut mcp) = worker().await;
    sandbox.write("project/test.sh", format!("cd '{}'; pwd", mcp.project));
    sandbox.agent_does(json!([{"runChecks": true}]));
    let result = mcp.execute(json!({"placement": "copy", "checks": ["sh test.sh"]})).await;
    assert_eq!(result["checks"][0]["outcome"], "not_run");
    assert_contains(&result["notes"], "its output names the original");
}

#[tokio::test]
async fn a_check_can_use_its_own_ports_but_reaches_neither_our_gateway_nor_the_project() {
    let (sandbox, mut mcp) = in_real_sandbox().await;
    let gateway = sandbox.serve().await;
    let own_port =
        "import socket; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname())";
    sandbox.write("project/own_port.py", own_port);
    sandbox.write("project/escape.sh", format!("touch '{}/escaped'", mcp.project));
    let mut checks = vec!["python own_port.py".to_owned(), "sh escape.sh".to_owned()];
    for host in ["127.0.0.1", "localhost"] {
        let url = format!("http://{host}:{}/healthz", gateway.port());
        sandbox.shell(&format!("curl -sf {url}")).await;
        checks.extend(
            ["", "--noproxy '' -x $HTTP_PROXY", "--noproxy '' -x $SOCKS_PROXY"]
                .map(|way| format!("curl -sf -m 5 {way} {url}")),
        );
    }
    sandbox.agent_does(json!([{"runChecks": true}]));
    let result = mcp.execute(json!({"placement": "copy", "checks": checks})).await;
    let outcomes: Vec<_> =
        result["checks"].as_array().unwrap().iter().map(|check| check["outcome"].as_str().unwrap()).collect();
    assert_eq!(outcomes, [&["passed"][..], &["failed"; 7]].concat(), "{result:#}");
}
