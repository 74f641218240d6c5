//! Starting up: settings, keys, and what is said when something is wrong.

use std::os::unix::fs::PermissionsExt;

use crate::prelude::*;
use crate::support::sandbox::{BINARY, files_in};

async fn without_keys() -> Sandbox {
    Sandbox::new().await.without("CURSOR_API_KEY").without("CURSOR_RELAY_API_KEY")
}

#[tokio::test]
async fn without_a_key_it_starts_and_says_what_to_do() {
    let (_sandbox, gateway) = serving(Sandbox::new().await.with("CURSOR_API_KEY", "")).await;
    gateway.get("/v1/models").await.error(503, "missing_cursor_api_key");
    let message = gateway.ask("x").await.error(503, "missing_cursor_api_key")["message"].to_string();
    for text in [message, gateway.get("/").await.body] {
        for words in ["https://cursor.com/dashboard/integrations", ".cursor-relay/.env", "CURSOR_BACKEND=fake"] {
            assert_contains(&text, words);
        }
    }
}

#[tokio::test]
async fn the_relay_key_is_made_once_and_kept_private() {
    let sandbox = without_keys().await;
    let keys = futures_util::future::join_all((0..4).map(async |_| sandbox.relay(&["key"]).await.success())).await;
    assert!(keys.iter().all(|key| key.len() > 32 && *key == keys[0]));

    let gateway = sandbox.serve().await;
    send(gateway.anonymous(Method::GET, "/api/runs").bearer_auth(keys[0].trim())).await.ok();
    let home = sandbox.path("home/.cursor-relay");
    for path in files_in(&home).into_iter().chain([home]) {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{}", path.display());
    }
}

#[tokio::test]
async fn the_example_env_file_works_once_the_key_is_filled_in() {
    let sandbox = Sandbox::new().await.without("CURSOR_API_KEY");
    let example = std::fs::read_to_string(tool(".env.example")).unwrap();
    let filled = example.replace("\nCURSOR_API_KEY=", &format!("\nCURSOR_API_KEY={CURSOR_KEY}")).replace('\n', "\r\n");
    // As Windows PowerShell saves it.
    sandbox
        .write("cwd/.env", format!("\u{feff}{filled}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    assert_eq!(sandbox.serve().await.ask("x").await.text(), "Hi there");
}

#[tokio::test]
async fn stronger_sources_win_and_key_ignores_the_folders_file() {
    let sandbox = without_keys().await;
    sandbox.write("home/.cursor-relay/.env", "CURSOR_RELAY_API_KEY=from-home");
    sandbox.write("cwd/.env", "CURSOR_RELAY_API_KEY=from-folder");
    assert_eq!(sandbox.relay(&["key"]).await.success(), "from-home\n");
    assert_eq!(sandbox.relay(&["key", "--env-file", ".env"]).await.success(), "from-folder\n");
    let sandbox = sandbox.with("CURSOR_RELAY_API_KEY", "from-environment");
    assert_eq!(sandbox.relay(&["key", "--env-file", ".env"]).await.success(), "from-environment\n");
}

#[tokio::test]
async fn a_bad_setting_stops_start_up_with_the_fix() {
    let sandbox = without_keys().await;
    sandbox.write("home/.cursor-relay/.env", "CURSOR_API_KEY=s3cret-one");
    for (file, words) in [
        ("CURSOR_BACKEND_URL=http://s3cret.example", "--env-file"),
        ("CURSOR_SDK_BRIDGE_BIN=./s3cret", "--env-file"),
        ("CURSOR_API_KEY=s3cret-two", "differs"),
        ("CURSOR_BACKEND=s3cret", "cursor, local, cloud or fake"),
        ("CURSOR_RELAY_MAX_RUNS=0", "from 1"),
        ("\nCURSOR_API_KEY=C:\\s3cret", "line 2"),
    ] {
        sandbox.write("cwd/.env", file);
        let said = sandbox.relay(&["serve", "--port", "0"]).await.failure();
        assert_contains(&said, words);
        assert_lacks(&said, "s3cret");
    }
}

#[tokio::test]
async fn a_busy_port_is_named() {
    let (sandbox, gateway) = on_cloud().await;
    let port = gateway.port().to_string();
    assert_contains(sandbox.relay(&["--port", &port]).await.failure(), &format!("port {port}: it is already in use"));
}

#[tokio::test]
async fn another_projects_env_file_does_not_stop_it() {
    let sandbox = Sandbox::new().await;
    sandbox.write("cwd/.env", "DEBUG\nCERT=\"one\ntwo\"\nCURSOR_BACKEND=fake\n");
    assert_eq!(sandbox.serve().await.get("/api/status").await.ok()["backend"], "fake");
}

#[tokio::test]
async fn a_tilde_in_a_setting_means_the_home_folder() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().without("CURSOR_SDK_BRIDGE_BIN");
    std::fs::rename(sandbox.path("bridge"), sandbox.path("home/bridge")).unwrap();
    sandbox.write("home/.cursor-relay/.env", "CURSOR_SDK_BRIDGE_BIN=~/bridge\n");
    assert_eq!(sandbox.serve().await.ask("x").await.text(), "OK");
}

#[tokio::test]
async fn the_bridge_beside_the_linked_program_goes_before_the_one_on_path() {
    let sandbox = Sandbox::new().await.with_scripted_bridge().without("CURSOR_SDK_BRIDGE_BIN");
    let layout = format!(
        "cd ..; mkdir bin tool; cp '{BINARY}' tool; mv bridge tool/cursor-sdk-bridge; ln -s ../tool/cursor-relay bin"
    );
    sandbox.shell(&layout).await;
    sandbox.script("bin/cursor-sdk-bridge", "exit 1");
    let sandbox = sandbox.with_first_on_path("bin");
    sandbox.shell("cursor-relay start --port 0").await;
    assert_eq!(sandbox.status().await["backend"], "local");
}

#[tokio::test]
async fn models_lists_the_account_without_a_gateway() {
    let sandbox = Sandbox::new().await;
    let models: Value = sandbox.relay(&["models", "--json"]).await.success().parse().unwrap();
    let default = models.as_array().unwrap().iter().find(|model| model["default"] == true).unwrap();
    assert_eq!(json!([default["id"], default["context_window"]]), json!(["grok-4.6", 176_000]));
    assert_contains(sandbox.relay(&["models"]).await.success(), "grok-4.6 *");
}

#[tokio::test]
async fn bash_completes_the_commands_that_are_for_people() {
    let sandbox = Sandbox::new().await;
    sandbox.write("cwd/completions", sandbox.relay(&["completions", "bash"]).await.success());
    let script = ". ./completions; COMP_WORDS=(cursor-relay ru); COMP_CWORD=1
        $(complete -p cursor-relay | grep -o '_cursor[^ ]*') cursor-relay ru cursor-relay; echo ${COMPREPLY[*]}";
    assert_eq!(run(sandbox.command("bash").args(["-c", script])).await.success(), "run\n");
}
