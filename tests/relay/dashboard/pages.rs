//! The pages, mostly in Chromium through `tests/browser/`.

use crate::prelude::*;

const MARKUP: &str = r#"<img src=x onerror="document.title='pwned'"><b id="injected">markup</b>"#;

#[tokio::test]
async fn in_a_browser() {
    let sandbox = Sandbox::new().await;
    sandbox.cloud.account().models["items"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": MARKUP, "displayName": MARKUP, "description": MARKUP}));
    sandbox.cloud.account().improvise = |prompt| match prompt {
        _ if prompt.contains("break") => Play { error: Some(MARKUP), ..Play::saying(&["Half"]).ending("ERROR") },
        _ if prompt.contains("hang") => Play::saying(&["So far"]).then(Step::Hang),
        _ if prompt.contains("markup") => {
            Play::new([Step::Think(MARKUP), Step::Tool(MARKUP), Step::Say(format!("{MARKUP} [a](javascript:x)"))])
        }
        _ if prompt.contains("recall") && prompt.contains("first question") => {
            Play::saying(&["You asked the first question"])
        }
        _ => Play::new([Step::Think("Pondering"), Step::Say("Some **bo".into()), Step::Say("ld** text".into())]),
    };
    let gateway = sandbox.serve().await;
    sandbox.relay(&["install", "codex", "--port", &gateway.port().to_string()]).await.success();

    let mut node = sandbox.command("node");
    node.arg("--test")
        .arg(tool("tests/browser/dashboard.test.js"))
        .env("GATEWAY", &gateway.url)
        .env("RELAY_KEY", RELAY_KEY);
    assert_contains(run(node.envs(std::env::var("CHROMIUM").map(|path| ("CHROMIUM", path)))).await.success(), "pass 7");
}

#[tokio::test]
async fn no_page_shows_a_secret_and_each_has_the_policy() {
    let (_sandbox, gateway) = on_cloud().await;
    let run = format!("/runs/{}", gateway.ask("x").await.id());
    for path in [
        "/",
        "/runs",
        &run,
        "/playground",
        "/models",
        "/agents",
        "/logs",
        "/setup",
        "/setup/codex",
        "/settings",
        "/nothing",
    ] {
        let page = gateway.get(path).await;
        assert_eq!(page.status, if path == "/nothing" { 404 } else { 200 }, "{path}");
        assert_contains(page.header("content-security-policy"), "default-src 'none'");
        assert_contains(&page.body, "<h1>");
        assert_lacks(&page.body, "secret_0123456789");
    }
}

#[tokio::test]
async fn codex_setup_shows_what_install_writes() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.relay(&["install", "codex", "--port", &gateway.port().to_string()]).await.success();
    let page = gateway.get("/setup/codex").await.body.replace("&#34;", "\"").replace("&#39;", "'");
    assert_contains(&page, &sandbox.read("home/.codex/cursor.config.toml"));
    assert_contains(&page, "is installed, and fits");
}

#[tokio::test]
async fn only_a_valid_combination_can_be_saved() {
    let (_sandbox, gateway) = on_cloud().await;
    assert_eq!(gateway.submit("/models/default", "purpose=gateway&model=grok-4.6[effort=max]").await.status, 400);
    assert_eq!(gateway.get("/api/status").await.ok()["default_model"], "grok-4.6[effort=high,fast=false]");
}
