//! `cursor-relay codex` and `cursor-relay claude` become the client. A script stands in for it here.

use crate::prelude::*;
use crate::support::process::Process;
use crate::support::sandbox::BINARY;
use crate::support::terminal::Terminal;

async fn with_client(name: &str, script: &str) -> Sandbox {
    let sandbox = Sandbox::new().await.with("CURSOR_RELAY_PORT", 0).with_first_on_path("bin");
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    sandbox.script(&format!("bin/{name}"), script);
    sandbox
}

#[tokio::test]
async fn all_that_follows_the_word_goes_to_the_client() {
    let sandbox = with_client("codex", r#"printf '%s|' "$@""#).await;
    let said = sandbox.relay(&["--backend", "fake", "codex", "--help", "--port", "a b", "--", "", "codex"]).await;
    assert_eq!(said.success(), "-p|cursor|--help|--port|a b|--||codex|");
    assert_eq!(sandbox.status().await["backend"], "fake");
}

#[tokio::test]
async fn the_client_has_our_process_input_and_exit_status() {
    let sandbox = with_client("claude", "echo $$; cat; exit 42").await;
    sandbox.write("prompt", "piped");
    let mut command = sandbox.command(BINARY);
    command.arg("claude").stdin(std::fs::File::open(sandbox.path("prompt")).unwrap());
    let child = command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::null()).spawn().unwrap();
    let expected = format!("{}\npiped", Process::of(&child).0);
    let output = child.wait_with_output().await.unwrap();
    assert_eq!((String::from_utf8(output.stdout).unwrap(), output.status.code()), (expected, Some(42)));
}

#[tokio::test]
async fn the_client_gets_no_key() {
    let sandbox = with_client("codex", "env").await;
    assert_lacks(sandbox.relay(&["codex"]).await.success(), "secret_0123456789");
    assert_contains(sandbox.read("home/.cursor-relay/.env"), CURSOR_KEY);
}

#[tokio::test]
async fn a_key_for_one_launch_leaves_the_saved_one() {
    let sandbox = with_client("codex", "true").await;
    sandbox.write("home/.cursor-relay/.env", "CURSOR_API_KEY=saved\n");
    sandbox.relay(&["codex"]).await.success();
    assert_lacks(sandbox.read("home/.cursor-relay/.env"), CURSOR_KEY);
}

#[tokio::test]
async fn without_a_key_a_terminal_is_asked_for_it() {
    let sandbox = with_client("codex", "echo the client runs").await.without("CURSOR_API_KEY");
    let mut terminal = Terminal::open(&sandbox, &[BINARY, "codex"]);
    terminal.wait_for("Paste it here").await;
    terminal.type_once_hidden(&format!("{CURSOR_KEY}\r")).await;
    terminal.wait_for("the client runs").await;
    assert_eq!(sandbox.status().await["problem"], Value::Null);
}

#[tokio::test]
async fn what_would_make_the_client_fail_is_said_before_it_starts() {
    let client = async || with_client("claude", "echo the client runs").await;
    let refused_key = client().await.without("CURSOR_API_KEY");
    refused_key.write("home/.cursor-relay/.env", "CURSOR_API_KEY=revoked");
    for (sandbox, args, words) in [
        (client().await.without("CURSOR_API_KEY"), &["claude"][..], "cursor-relay login"),
        (refused_key, &["claude"], "Cursor refused"),
        (client().await.with("PATH", "/nowhere"), &["claude"], "npm install"),
        (client().await, &["claude", "--settings=mine.json"], "cursor.settings.json"),
    ] {
        let said = sandbox.relay(args).await.failure();
        assert_contains(&said, words);
        assert_lacks(&said, "the client runs");
    }
}

#[tokio::test]
async fn fake_in_the_folders_file_stops_a_launch_until_a_backend_is_named() {
    let sandbox = with_client("codex", "true").await;
    sandbox.write("cwd/.env", "CURSOR_BACKEND=fake\n");
    assert_contains(sandbox.relay(&["codex"]).await.failure(), "--backend fake codex");
    assert_eq!(sandbox.processes(), [""; 0]);
    sandbox.relay(&["--backend", "cursor", "codex"]).await.success();
}

#[tokio::test]
async fn a_read_only_config_is_left_alone() {
    let sandbox = with_client("codex", "true").await;
    sandbox.shell("chmod 444 ~/.codex/config.toml").await;
    let ran = sandbox.relay(&["codex"]).await;
    assert_contains(&ran.stderr, "cursor-relay codex resume");
    ran.success();
    assert_lacks(sandbox.read("home/.codex/config.toml"), "cursor_relay");
}

#[tokio::test]
async fn the_project_is_found_however_its_flag_is_written() {
    let sandbox = with_client("codex", r#"echo "$@""#).await;
    sandbox.write("cwd/app/.codex/config.toml", "web_search = 'live'\n");
    for flag in ["-Capp", "-C=app", "--cd=app"] {
        assert_contains(sandbox.relay(&["codex", flag]).await.success(), "-c web_search=");
    }
}
