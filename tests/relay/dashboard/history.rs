//! What is stored, what is not, and reading it back.

use crate::prelude::*;

async fn number(sandbox: &Sandbox, sql: &'static str) -> i64 {
    sqlx::query_scalar(sql).fetch_one(&mut sandbox.database().await).await.unwrap()
}

#[tokio::test]
async fn a_chain_survives_the_deletion_of_its_start_and_leaves_nothing_at_the_end() {
    let (sandbox, gateway) = on_cloud().await;
    let delete =
        async |reply: &Reply| send(gateway.request(Method::DELETE, &format!("/v1/responses/{}", reply.id()))).await;
    let first = gateway.create(json!({"input": "zebracake", "instructions": "Rhyme."})).await;
    let second = gateway.create(json!({"input": "two", "previous_response_id": first.id()})).await;
    assert_eq!(delete(&first).await.ok()["deleted"], true);
    gateway.get(&format!("/v1/responses/{}", first.id())).await.error(404, "not_found");

    let third = gateway.create(json!({"input": "three", "previous_response_id": second.id()})).await;
    let prompt = sandbox.cloud.last_prompt();
    assert!(["zebracake", "Hi there", "two", "three"].map(|words| prompt.find(words).unwrap()).is_sorted());
    assert_lacks(prompt, "Rhyme.");
    assert_eq!(gateway.run(third.id()).await["conversation"], first.id());

    delete(&second).await.ok();
    delete(&third).await.ok();
    assert_eq!(number(&sandbox, "SELECT (SELECT count(*) FROM documents) + (SELECT count(*) FROM links)").await, 0);
    assert_lacks(sandbox.everything_in("home"), "zebracake");
    assert_eq!(gateway.get("/api/usage").await.ok()["total"]["runs"], 3);
}

#[tokio::test]
async fn store_false_keeps_no_text_unless_the_user_wants_it() {
    let (sandbox, gateway) = on_cloud().await;
    let private =
        json!({"input": "zebra one", "instructions": "zebra two", "metadata": {"k": "zebra"}, "store": false});
    sandbox.cloud.play(Play::new([Step::Think("zebra three"), Step::Say("zebra four".into())]));
    let reply = gateway.create(private.clone()).await;
    assert_eq!(gateway.run(reply.id()).await["status"], "completed");
    assert_lacks(sandbox.everything_in(""), "zebra");

    gateway.submit("/settings", "keep_all_text=on").await;
    let reply = gateway.create(private).await;
    assert_contains(gateway.get(&format!("/runs/{}", reply.id())).await.body, "zebra one");
    gateway.get(&format!("/v1/responses/{}", reply.id())).await.error(404, "not_found");
}

#[tokio::test]
async fn a_key_in_a_prompt_is_not_stored() {
    let (sandbox, gateway) = on_cloud().await;
    sandbox.cloud.play(Play::saying(&[&CURSOR_KEY[..9], &CURSOR_KEY[9..]]));
    gateway.ask(&format!("My keys are {CURSOR_KEY} and {RELAY_KEY}")).await.ok();
    assert_lacks(sandbox.everything_in(""), "secret_0123456789");
}

#[tokio::test]
async fn a_resent_history_is_stored_once() {
    let (sandbox, gateway) = on_cloud().await;
    let mut input = Vec::new();
    for turn in 0..30 {
        input.push(user(&format!("{turn:1000}")));
        input.extend(gateway.create(json!({"input": input, "instructions": "x".repeat(5000)})).await.output());
    }
    assert!(number(&sandbox, "SELECT sum(length(body)) FROM documents").await < 40_000);
    assert!(number(&sandbox, "SELECT count(*) FROM links").await < 70);
}

#[tokio::test]
async fn runs_are_paged_and_filtered() {
    let (sandbox, gateway) = on_cloud().await;
    let apple = gateway.ask("red apples").await;
    let pear = gateway.create(json!({"input": "green \"pears\"", "model": "composer"})).await;
    sandbox.cloud.play(Play::saying(&["a red herring"]).ending("ERROR"));
    let failed = gateway.ask("fish").await;
    let (apple, pear, failed) = (apple.id(), pear.id(), failed.id());

    let list = async |query: &str| {
        let page = gateway.get(&format!("/api/runs?{query}")).await.ok();
        let ids: Vec<_> =
            page["data"].as_array().unwrap().iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect();
        (ids, page["next"].as_str().map(str::to_owned))
    };
    let (ids, next) = list("limit=2").await;
    assert_eq!(ids, [failed, pear]);
    assert_eq!(list(&format!("limit=2&after={}", next.unwrap())).await, (vec![apple.to_owned()], None));
    for (query, expected) in [
        ("status=failed", vec![failed]),
        ("status=live", vec![]),
        ("kind=worker", vec![]),
        ("model=composer-2.5&since=1h&status=", vec![pear]),
        ("q=RED", vec![failed, apple]),
        ("q=red+app", vec![apple]),
        ("q=red&status=failed", vec![failed]),
        ("q=red&kind=session", vec![]),
        (&format!("q=…{}&status=completed", &pear[pear.len() - 8..]), vec![pear]),
        ("status=unsuccessful&since=2020-01-01T00:00:00Z&fake=false", vec![failed]),
        ("q=%22pears%22+*", vec![pear]),
        ("q=%22", vec![]),
        (&format!("q={pear}"), vec![pear]),
        (&format!("conversation={apple}"), vec![apple]),
    ] {
        assert_eq!(list(query).await.0, expected, "{query}");
    }
    for query in ["limit=0", "after=x", "status=done", "since=soon"] {
        gateway.get(&format!("/api/runs?{query}")).await.error(400, "invalid_request");
    }
}

#[tokio::test]
async fn days_follow_the_time_zone_and_pruning_keeps_the_totals() {
    let (sandbox, gateway) = on_cloud().await;
    let (old, recent) = (gateway.ask("old").await, gateway.ask("recent").await);
    sandbox.cloud.all_agents_are_deleted().await;
    for zone in ["Pacific/Kiritimati", "Asia/Kathmandu", "Etc/GMT+12"] {
        let usage = gateway.get(&format!("/api/usage?days=2&tz={}", zone.replace('+', "%2B"))).await.ok();
        let made_at =
            jiff::Timestamp::from_millisecond(gateway.run(recent.id()).await["created_at"].as_i64().unwrap()).unwrap();
        let busy = usage["days"].as_array().unwrap().iter().rfind(|day| day["runs"] != 0).unwrap();
        assert_eq!(busy["date"], made_at.in_tz(zone).unwrap().date().to_string());
    }

    let age = sqlx::query("UPDATE runs SET created_at = created_at - 3 * 86400000 WHERE id = ?").bind(old.id());
    age.execute(&mut sandbox.database().await).await.unwrap();
    gateway.submit("/settings", "retention_days=2").await;
    eventually("pruning", async || gateway.runs().await.len() == 1).await;
    assert_eq!(gateway.runs().await[0]["id"], recent.id());
    assert_eq!(gateway.get("/api/usage").await.ok()["total"]["output_tokens"], 160);
}

#[tokio::test]
async fn search_finds_words_in_any_script_and_takes_no_syntax() {
    let (_sandbox, gateway) = on_cloud().await;
    let id = gateway.ask("Über die 数据库迁移, \"NEAR\" snake_case").await.id().to_owned();
    for (typed, is_found) in
        [("über", true), ("迁移", true), ("near\" sna", true), (&id[..20], true), ("die OR none", false)]
    {
        let query = form_urlencoded::Serializer::new(String::new()).append_pair("q", typed).finish();
        let page = gateway.get(&format!("/runs?{query}")).await.body;
        assert_eq!(page.contains(&format!("/runs/{id}")), is_found, "{typed}");
    }
}
