//! `login`, and the check of a key before anything saves it.

use crate::prelude::*;
use crate::support::sandbox::{BINARY, Ran};
use crate::support::terminal::Terminal;

const SAVED: &str = "home/.cursor-relay/.env";

async fn login(sandbox: &Sandbox, input: &str) -> Ran {
    sandbox.write("input", input);
    run(sandbox.command(BINARY).arg("login").stdin(std::fs::File::open(sandbox.path("input")).unwrap())).await
}

async fn without_key() -> Sandbox {
    Sandbox::new().await.without("CURSOR_API_KEY").with("CURSOR_RELAY_PORT", 0)
}

#[tokio::test]
async fn a_piped_key_is_saved_however_it_was_pasted() {
    let sandbox = without_key().await;
    for input in [format!("\u{feff}{CURSOR_KEY}\r\n"), format!("export CURSOR_API_KEY=\"{CURSOR_KEY}\"\n")] {
        sandbox.write(SAVED, "# mine\nCURSOR_API_KEY=mistyped\n");
        assert_lacks(login(&sandbox, &input).await.success(), CURSOR_KEY);
        assert_eq!(sandbox.read(SAVED), format!("# mine\nCURSOR_API_KEY={CURSOR_KEY}\n"));
    }
}

#[tokio::test]
async fn what_cursor_does_not_accept_is_not_saved() {
    let sandbox = without_key().await;
    for (input, words) in [("crsr_s3cret", "does not accept"), ("s3cret word", "no key"), ("\n", "standard input")] {
        let said = login(&sandbox, input).await.failure();
        assert_contains(&said, words);
        assert_lacks(&said, "s3cret");
    }
    assert_eq!(sandbox.read(SAVED), "");
}

#[tokio::test]
async fn the_gateway_in_the_background_gets_the_new_key() {
    let sandbox = without_key().await;
    sandbox.relay(&["start"]).await.success();
    let before = sandbox.status().await;
    assert_contains(&before["problem"], "cursor-relay login");
    login(&sandbox, CURSOR_KEY).await.success();
    let after = sandbox.status().await;
    assert_eq!((&after["problem"], &after["port"]), (&Value::Null, &before["port"]));
}

#[tokio::test]
async fn a_mistyped_key_stops_install_and_can_be_corrected() {
    let sandbox = Sandbox::new().await.without("CURSOR_API_KEY");
    sandbox.write("cwd/.env", "CURSOR_API_KEY=mistyped");
    let before = sandbox.everything_in("home");
    assert_contains(sandbox.relay(&["install", "codex"]).await.failure(), "does not accept");
    assert_eq!(sandbox.everything_in("home"), before);

    sandbox.write("cwd/.env", format!("CURSOR_API_KEY={CURSOR_KEY}"));
    assert_contains(sandbox.relay(&["install", "codex"]).await.success(), "Saved CURSOR_API_KEY");
}

#[tokio::test]
async fn a_typed_key_is_not_shown_and_a_wrong_one_is_asked_for_again() {
    let sandbox = without_key().await;
    let mut terminal = Terminal::open(&sandbox, &[BINARY, "login"]);
    terminal.wait_for("Paste it here").await;
    terminal.type_once_hidden("crsr_mistyped\r").await;
    terminal.wait_for("does not accept").await;
    terminal.wait_for("Paste it here").await;
    terminal.type_once_hidden(&format!("{CURSOR_KEY}\r")).await;
    terminal.wait_for("It is saved").await;
    assert_lacks(terminal.all_output(), "crsr_");
    assert_contains(sandbox.read(SAVED), CURSOR_KEY);
}

#[tokio::test]
async fn a_malformed_saved_key_is_replaced() {
    let sandbox = without_key().await;
    for line in ["CURSOR_API_KEY=two words", "CURSOR_API_KEY='clé'", "crsr_alone"] {
        sandbox.write(SAVED, line);
        login(&sandbox, CURSOR_KEY).await.success();
        assert_eq!(sandbox.read(SAVED), format!("CURSOR_API_KEY={CURSOR_KEY}\n"));
    }
}

#[tokio::test]
async fn a_gateway_that_would_lose_a_setting_is_not_restarted() {
    let sandbox = without_key().await;
    sandbox.write("cwd/own.env", "CURSOR_RELAY_MAX_RUNS=1\n");
    sandbox.relay(&["start", "--env-file", "own.env"]).await.success();
    let before = sandbox.status().await;
    assert_contains(login(&sandbox, CURSOR_KEY).await.stderr, "when you restart it");
    assert_eq!(sandbox.status().await["pid"], before["pid"]);
}
