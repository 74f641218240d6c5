//! What an earlier release stored still opens, whole.

use crate::prelude::*;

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
