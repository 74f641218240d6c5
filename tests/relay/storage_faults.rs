//! When the disk or the database fails, the message is clear and nothing is destroyed.

use crate::prelude::*;
use crate::support::sandbox::BINARY;

#[tokio::test]
async fn a_damaged_or_newer_database_is_left_as_it_is() {
    let (sandbox, gateway) = on_cloud().await;
    gateway.terminate().await;
    let from_the_future = "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time) VALUES (999, '', 1, x'', 0)";
    sqlx::query(from_the_future).execute(&mut sandbox.database().await).await.unwrap();
    assert_contains(sandbox.relay(&["--port", "0"]).await.failure(), "a newer cursor-relay");

    let (sandbox, garbage) = (Sandbox::new().await, "not a database ".repeat(500));
    sandbox.write("home/.cursor-relay/relay.db", &garbage);
    assert_contains(sandbox.relay(&["--port", "0"]).await.failure(), "move it away");
    assert_eq!(sandbox.read("home/.cursor-relay/relay.db"), garbage);
}

#[tokio::test]
async fn a_locked_database_starts_no_run_and_recovers() {
    let (sandbox, gateway) = on_cloud().await;
    let mut other_program = sandbox.database().await;
    sqlx::query("BEGIN IMMEDIATE").execute(&mut other_program).await.unwrap();
    assert_contains(&gateway.ask("x").await.error(503, "storage_failed")["message"], "locked");
    assert_eq!(sandbox.cloud.agents_made(), 0);
    sqlx::query("ROLLBACK").execute(&mut other_program).await.unwrap();
    assert_eq!(gateway.ask("x").await.text(), "Hi there");
}

/// Runs a script in a mount namespace of its own, where it may mount a small or read-only disk.
async fn with_own_mounts(sandbox: &Sandbox, script: &str) -> String {
    let mut unshare = sandbox.command("unshare");
    let ran =
        run(unshare.args(["--mount", "--map-root-user", "sh", "-ec", script, BINARY]).env("KEY", RELAY_KEY)).await;
    let stderr = ran.stderr.clone();
    ran.success() + &stderr
}

#[tokio::test]
async fn a_full_disk_fails_requests_and_loses_no_earlier_run() {
    let sandbox = Sandbox::new().await;
    let script = r#"
        mkdir disk; mount -t tmpfs -o size=2m tmpfs disk
        "$0" --home disk --port 0 > started 2> /dev/null & trap "kill $!" EXIT
        until url=$(grep -om1 'http://127.0.0.1:[0-9]*' started); do sleep 0.05; done
        call() { path=$1; shift; curl -s -H "Authorization: Bearer $KEY" "$url$path" "$@"; echo; }
        call /v1/responses -d '{"input": "before"}' > /dev/null
        cat /dev/zero > disk/filler 2> /dev/null || true
        call /v1/responses -d '{"input": "during"}'
        rm disk/filler
        call /v1/responses -d '{"input": "after"}' > /dev/null
        call /api/runs"#;
    let said = with_own_mounts(&sandbox, script).await;
    let [during, runs] = [0, 1].map(|line| said.lines().nth(line).unwrap().parse::<Value>().unwrap());
    assert_contains(&during["error"]["message"], "disk is full");
    let outcomes: Value =
        runs["data"].as_array().unwrap().iter().map(|run| json!([run["title"], run["status"]])).collect();
    assert_eq!((outcomes, sandbox.cloud.agents_made()), (json!([["after", "completed"], ["before", "completed"]]), 2));
}

#[tokio::test]
async fn a_read_only_home_folder_is_named() {
    let (sandbox, gateway) = on_cloud().await;
    gateway.ask("x").await.ok();
    gateway.terminate().await;
    let before = sandbox.everything_in("home");
    let said = with_own_mounts(&sandbox, r#"mount --bind -o ro "$HOME" "$HOME"; ! "$0" --port 0"#).await;
    assert!(said.contains("Read-only file system") && said.contains("writable"), "{said}");
    assert!(sandbox.everything_in("home") == before);
}
