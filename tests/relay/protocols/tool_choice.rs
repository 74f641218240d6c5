//! Cursor cannot be made to call a tool, so a demanded call is asked for and checked.

use crate::prelude::*;
use crate::support::chat::{Chat, calling, names};
use crate::support::protocol::Protocol;

crate::for_each_protocol!(
    a_required_call_holds_its_run,
    a_named_call_ends_its_run,
    an_answer_without_the_call_is_an_error_that_costs_one_run,
    a_demand_that_cannot_be_met_costs_nothing,
);

fn demanding(protocol: Protocol, name: Option<&str>) -> Chat {
    let mut chat = Chat::speaking(protocol, "go");
    chat.body["tool_choice"] = protocol.demand(name);
    chat
}

async fn a_required_call_holds_its_run(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), calling("b"), {"sayOutputs": true}]));
    let mut chat = demanding(protocol, None);
    let first = chat.send(&gateway).await;
    assert_contains(&sandbox.prompts_sent()[0], "you must call at least one of your tools");

    let second = chat.answer(&gateway, &first).await;
    assert_contains(&sandbox.sdk_saw("result")[0], "you must call at least one of your tools");
    chat.body["tool_choice"].take();
    assert_eq!(chat.answer(&gateway, &second).await.turn().text, "ran b");
    assert_eq!(sandbox.prompts_sent().len(), 1);
}

async fn a_named_call_ends_its_run(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("ab"), {"hang": true}]));
    assert_eq!(names(&demanding(protocol, Some("b")).send(&gateway).await), "b");
    assert_contains(&sandbox.prompts_sent()[0], "you must call the tool b,");
    sandbox.until_sdk_saw("cancel", 1).await;
    assert_eq!(gateway.runs().await[0]["status"], "completed");
}

async fn an_answer_without_the_call_is_an_error_that_costs_one_run(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    for (name, step) in [(None, json!({"say": "No."})), (Some("b"), json!({"say": "No."})), (Some("b"), calling("a"))] {
        sandbox.agent_does(json!([step]));
        let mut chat = demanding(protocol, name);
        chat.body["stream"] = false.into();
        chat.send(&gateway).await.error(424, "tool_not_called");
    }
    assert_eq!(sandbox.prompts_sent().len(), 3);
}

async fn a_demand_that_cannot_be_met_costs_nothing(protocol: Protocol) {
    let (sandbox, gateway) = on_local().await;
    assert_eq!(
        demanding(protocol, Some("z")).send(&gateway).await.error(400, "invalid_request")["param"],
        "tool_choice"
    );
    let mut in_text = Chat { headers: vec![("x-relay-compat", "codex-text")], ..demanding(protocol, None) };
    assert_eq!(in_text.send(&gateway).await.error(400, "unsupported_parameter")["param"], "tool_choice");
    assert_eq!(sandbox.prompts_sent().len(), 0);
}
