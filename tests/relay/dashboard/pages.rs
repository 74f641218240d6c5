//! The pages, as the gateway sends them.

use crate::prelude::*;

#[tokio::test]
async fn no_page_shows_a_secret_and_each_has_the_policy() {
    let (_sandbox, gateway) = on_cloud().await;
    let run = format!("/runs/{}", gateway.ask("x").await.id());
    for path in [
        "/",
        "/conversations",
        &run.replace("/runs", "/conversations"),
        "/refusals",
        "/runs",
        &run,
        "/playground",
        "/models",
        "/agents",
        "/logs",
        "/setup",
        "/setup/codex",
        "/setup/claude",
        "/setup/clients",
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

#[tokio::test]
async fn an_incomplete_run_says_why() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.play(Play::saying(&[&"word ".repeat(100)]));
    let reply = gateway.create(json!({"input": "x", "max_output_tokens": 16})).await;
    assert_contains(gateway.get(&format!("/runs/{}", reply.id())).await.body, "reached the limit on output tokens");
}

#[tokio::test]
async fn a_run_is_shown_without_a_look_at_its_images() {
    let (sandbox, gateway) = on_cloud().await;
    let image =
        json!({"type": "input_image", "image_url": format!("{}{}", PNG.trim_end_matches('='), "A".repeat(400_001))});
    let content = json!([{"type": "input_text", "text": "What is this?"}, image, image]);
    let reply = gateway.create(json!({"input": [{"role": "user", "content": content}]})).await;
    reply.ok();

    let spoil =
        sqlx::query("UPDATE documents SET body = printf('%.*c', length(body), '!') WHERE length(body) > 100000");
    assert_eq!(spoil.execute(&mut sandbox.database().await).await.unwrap().rows_affected(), 1);
    let page = gateway.get(&format!("/runs/{}", reply.id())).await.body;
    assert_contains(&page, "user, with 2 images");
    assert_contains(&page, "What is this?");
}

#[tokio::test]
async fn a_page_shows_only_the_end_of_a_long_history() {
    let (_sandbox, gateway) = on_cloud().await;
    let input: Vec<_> = (0..40).map(|turn| user(&format!("turn {turn}: {}", "x".repeat(90_000)))).collect();
    let page = gateway.get(&format!("/runs/{}", gateway.create(json!({"input": input})).await.id())).await.body;
    assert_contains(&page, "35 older items are stored");
    assert_contains(&page, "turn 39: ");
    assert!(page.len() < 600_000);
}
