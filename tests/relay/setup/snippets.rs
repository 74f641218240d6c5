//! What the Setup page shows to paste works as it stands, with the gateway stopped.

use crate::prelude::*;
use crate::support::sandbox::free_port;

async fn pasted(id: &str, file: &str) -> Sandbox {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    let gateway = sandbox.serve_on(free_port()).await;
    let page = gateway.get("/setup/clients").await.body;
    gateway.terminate().await;
    let block = page.split(&format!("<pre id=\"{id}\"")).nth(1).unwrap();
    let html = block.split(['<', '>']).nth(1).unwrap();
    sandbox.write(file, html.replace("&#34;", "\"").replace("&#39;", "'"));
    sandbox
}

#[tokio::test]
async fn pi_answers() {
    let sandbox = pasted("pi", "home/.pi/agent/models.json").await.with("PI_OFFLINE", 1);
    assert_eq!(run(&mut sandbox.host("pi", &["--model", "cursor/grok-4.6", "-p", "Hi"])).await.success(), "OK\n");
}

#[tokio::test]
async fn both_python_sdks_answer() {
    for id in ["openai", "anthropic"] {
        let sandbox = pasted(id, "cwd/hello.py").await;
        let mut python = sandbox.command(tool("target/tools/venv/bin/python"));
        assert_eq!(run(python.arg("hello.py")).await.success(), "OK\n");
    }
}

#[tokio::test]
async fn the_ai_sdk_answers() {
    let sandbox = pasted("ai-sdk", "cwd/hello.mjs").await;
    std::os::unix::fs::symlink(tool("tests/node_modules"), sandbox.path("cwd/node_modules")).unwrap();
    assert_eq!(run(sandbox.command("node").arg("hello.mjs")).await.success(), "OK\n");
}
