//! What an earlier release stored still opens, whole.

use crate::prelude::*;
use crate::support::mcp::merged;

#[test]
fn no_released_migration_has_been_edited() {
    let migrator = sqlx::migrate!();
    let checksums: Vec<_> = migrator.iter().map(|migration| *migration.checksum.first_chunk().unwrap()).collect();
    assert_eq!(checksums[..2], [0x3a37_aa56_6a1b_62c4, 0xa7ea_c92a_ff1d_2e60].map(u64::to_be_bytes));
}

#[tokio::test]
async fn a_history_of_schema_2_opens() {
    let sandbox = Sandbox::new().await;
    sandbox.write("home/.cursor-relay/relay.db", "");
    let mut database = sandbox.database().await;
    sqlx::migrate!().run_to(2, &mut database).await.unwrap();
    sqlx::raw_sql(include_str!("stored_by_schema_2.sql")).execute(&mut database).await.unwrap();
    drop(database);

    let gateway = sandbox.serve().await;
    let [job, failed, answer, call] = <[Value; 4]>::try_from(gateway.runs().await).unwrap();
    assert_eq!(json!([failed["error"]["code"], answer["usage"]["input_tokens"]]), json!(["run_failed", 900]));
    for (run, words) in [(&call, "Look it up."), (&job, "Be kind"), (&job, "passed"), (&job, "<del>-old")] {
        assert_contains(gateway.get(&format!("/runs/{}", run["id"].as_str().unwrap())).await.body, words);
    }

    gateway.create(json!({"input": "And tomorrow?", "previous_response_id": answer["id"]})).await.ok();
    let request = sandbox.cloud.last_request();
    assert_eq!(request["model"]["id"], "composer-2.5");
    for words in ["Weather here?", "iVBORw0KGgo=", "Oslo", "wet", "Rain."] {
        assert_contains(&request["prompt"], words);
    }
}

/// The binary of 0.1.0 wrote this home folder on 2 January 2027, for a project in `/srv/project`. Never rewrite it.
///
/// Its times move up to today, and its project into the sandbox.
async fn with_home_of_0_1_0() -> Sandbox {
    let sandbox = Sandbox::new().await.with_scripted_bridge();
    sandbox.write("home/.cursor-relay/relay.db", include_bytes!("home_of_0.1.0/relay.db"));
    sandbox.write("project/edited", "new\n");
    sandbox.write("project/added", "added\n");
    let mut database = sandbox.database().await;
    let days_since = "SELECT (unixepoch() * 1000 - max(created_at)) / 86400000 FROM runs";
    let days: i64 = sqlx::query_scalar(days_since).fetch_one(&mut database).await.unwrap();
    let project = sandbox.path("project").display().to_string();
    let relocate = "
        UPDATE runs SET created_at = created_at + ?1, admitted_at = admitted_at + ?1, started_at = started_at + ?1,
            first_token_at = first_token_at + ?1, ended_at = ended_at + ?1,
            details = replace(details, '/srv/project', ?2);
        UPDATE agents SET created_at = created_at + ?1, workspace = ?2;
        UPDATE upstream_runs SET created_at = created_at + ?1;
        UPDATE totals SET bucket = bucket + ?1 / 900000;
        UPDATE sign_ins SET expires_at = expires_at + ?1;
        UPDATE documents SET body = replace(body, '/srv/project', ?2);";
    sqlx::query(relocate).bind(days * 86_400_000).bind(project).execute(&mut database).await.unwrap();
    sandbox
}

const JOB_OF_0_1_0: &str = "job_01a2d7a7be8b76b9ac804cb5c46b4752";

#[tokio::test]
async fn the_history_totals_and_preferences_of_0_1_0_are_kept() {
    let sandbox = with_home_of_0_1_0().await;
    let gateway = sandbox.serve().await;

    let titles: Value = gateway.runs().await.iter().map(|run| run["title"].clone()).collect();
    assert_eq!(titles, json!(["Renew the files", "How is the weather?"]));
    let found = gateway.get("/api/runs?q=rainy").await.ok()["data"].take();
    assert_eq!(found.as_array().unwrap().len(), 1);
    let id = found[0]["id"].as_str().unwrap();
    assert_eq!(gateway.get(&format!("/v1/responses/{id}")).await.text(), "Oslo is rainy.");
    assert_contains(gateway.get(&format!("/runs/{id}")).await.body, "Be brief.");

    let total = gateway.get("/api/usage").await.ok()["total"].take();
    assert_eq!(json!([total["runs"], total["input_tokens"], total["output_tokens"]]), json!([2, 2900, 140]));

    assert_eq!(gateway.ask("x").await.ok()["model"], "composer-2.5");
    assert_contains(gateway.get("/settings").await.body, r#"value="400""#);
}

#[tokio::test]
async fn a_cookie_of_0_1_0_which_other_servers_may_have_seen_is_void() {
    let (_sandbox, gateway) = serving(with_home_of_0_1_0().await).await;
    let cookie = format!("cursor_relay_{}=df577654628b4233b952e597da785770", gateway.port());
    send(gateway.anonymous(Method::GET, "/api/status").header("cookie", cookie)).await.error(401, "invalid_api_key");
}

#[tokio::test]
async fn every_total_of_0_1_0_is_unchanged_by_the_upgrade() {
    let sandbox = with_home_of_0_1_0().await;
    let totals = async || -> Vec<String> {
        let sql = "SELECT json_array(is_fake, model, bucket, runs, failed_runs, input_tokens, cached_tokens,
                   output_tokens, estimated_runs, costed_runs, cost_cents, charged_cents) FROM totals";
        sqlx::query_scalar(sql).fetch_all(&mut sandbox.database().await).await.unwrap()
    };
    let before = totals().await;
    let gateway = sandbox.serve().await;
    assert!(!before.is_empty());
    assert_eq!(totals().await, before);

    let usage = gateway.get("/api/usage").await.ok();
    assert_eq!(usage["total"]["billed_runs"], 2);
    assert_eq!(usage["projects"], json!([merged(usage["total"].clone(), json!({"project": null}))]));
}

#[tokio::test]
async fn the_runs_of_0_1_0_become_conversations() {
    let (sandbox, gateway) = serving(with_home_of_0_1_0().await).await;
    let rows = gateway.get("/api/conversations").await.ok()["data"].take();
    let facts = |row: &Value| json!([row["title"], row["project"], row["latest"]["protocol"], row["steps"]]);
    assert_eq!(facts(&rows[0]), json!(["Renew the files", sandbox.path("project"), null, 1]));
    assert_eq!(facts(&rows[1]), json!(["How is the weather?", null, "responses", 1]));
    assert_eq!([0, 1].map(|index| rows[index]["usage"]["input_tokens"].as_i64().unwrap()).iter().sum::<i64>(), 2900);
}

#[tokio::test]
async fn a_job_of_0_1_0_can_be_read_followed_up_and_undone() {
    let sandbox = with_home_of_0_1_0().await;
    let mut mcp = sandbox.mcp(&[]).await;
    let result = mcp.call("cursor_result", json!({"job_id": JOB_OF_0_1_0})).await;
    assert_eq!(json!([result["status"], result["summary"]]), json!(["completed", "Renewed."]));
    assert_eq!(result["checks"], json!([{"command": "grep new edited", "outcome": "passed"}]));
    assert_eq!(result["changed_files"].as_array().unwrap().len(), 3);

    sandbox.agent_does(json!([{"runChecks": true}]));
    let followed = mcp.call("cursor_followup", json!({"job_id": JOB_OF_0_1_0, "prompt": "Check again"})).await;
    assert_eq!(followed["status"], "completed", "{followed}");
    assert_eq!(sandbox.sdk_saw("resume").len(), 1);
    assert_contains(&sandbox.prompts_sent()[0], "Be kind");

    sandbox.write("patch", sandbox.relay(&["job", "diff", JOB_OF_0_1_0]).await.success());
    sandbox.shell("git apply --check --reverse ../patch").await;
    sandbox.relay(&["undo", JOB_OF_0_1_0, "--all"]).await.success();
    assert_eq!(sandbox.read("project/edited"), "old\n");
    assert_eq!(sandbox.read("project/removed"), "kept\n");
    assert!(!sandbox.path("project/added").exists());
}
