//! An agent is continued when that is provably right, and rebuilt otherwise.

use crate::prelude::*;
use crate::support::chat::{Chat, calling};

async fn how(gateway: &Gateway, reply: Reply) -> String {
    gateway.run(reply.id()).await["continuation"].as_str().unwrap().into()
}

#[tokio::test]
async fn only_the_new_message_is_sent_also_after_a_tool_loop() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"think": "Hmm"}, calling("a"), {"say": "First answer"}]));
    let mut chat = Chat::new("First question");
    let held = chat.send(&gateway).await;
    chat.answer(&gateway, &held).await;
    assert_eq!(how(&gateway, chat.say(&gateway, "Second question").await).await, "continued");

    let prompt = sandbox.prompts_sent().pop().unwrap();
    assert!(prompt.contains("Second question") && !prompt.contains("First") && !prompt.contains("ran a"), "{prompt}");
    assert_eq!(sandbox.sdk_saw("create").len(), 1);
}

#[tokio::test]
async fn a_previous_response_id_continues_too() {
    let (sandbox, gateway) = on_local().await;
    let first = gateway.ask("One").await;
    assert_eq!(sandbox.prompts_sent(), ["One"]);
    assert_eq!(
        how(&gateway, gateway.create(json!({"input": "Two", "previous_response_id": first.id()})).await).await,
        "continued"
    );
}

#[tokio::test]
async fn a_fork_an_edit_or_another_setup_gets_the_whole_history() {
    let (sandbox, gateway) = on_local().await;
    let mut chat = Chat::new("Opening");
    chat.send(&gateway).await;
    let changed = |pointer: &str, value: Value| {
        let mut other = chat.clone();
        *other.body.pointer_mut(pointer).unwrap() = value;
        other
    };
    for (mut other, expected) in [
        (changed("/input/1/content/0/text", json!("Not what it said")), "rebuilt_unknown_history"),
        (changed("/tools/0/name", json!("z")), "rebuilt_changed_setup"),
        (Chat { thread: "sub-agent", ..chat.clone() }, "rebuilt_changed_setup"),
        (chat.clone(), "continued"),
        (chat.clone(), "rebuilt_unknown_history"),
    ] {
        assert_eq!(how(&gateway, other.say(&gateway, "Next").await).await, expected);
        assert_eq!(sandbox.prompts_sent().pop().unwrap().contains("Opening"), expected != "continued");
    }
}

#[tokio::test]
async fn a_sub_agent_does_not_disturb_its_parents_held_run() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([calling("a"), {"sayOutputs": true}]));
    let mut parent = Chat { thread: "parent", ..Chat::new("go") };
    let held = parent.send(&gateway).await;
    let mut child = Chat { thread: "child", ..parent.clone() };
    assert_eq!(child.answer(&gateway, &held).await.text(), "OK");
    assert_eq!(parent.answer(&gateway, &held).await.text(), "ran a");
}

#[tokio::test]
async fn a_stale_agent_is_replaced_once_and_silently() {
    let (sandbox, gateway) = on_local().await;
    let mut chat = Chat::new("Opening");
    chat.send(&gateway).await;
    for stale in [
        json!({"refuse": "AuthenticationError", "message": "Expired"}),
        json!({"fail": "Authentication error"}),
        json!({"fail": ""}),
    ] {
        sandbox.agent_does(json!([stale]));
        let reply = chat.say(&gateway, "Next").await;
        assert_eq!((reply.text().as_str(), how(&gateway, reply).await.as_str()), ("OK", "rebuilt_lost_agent"));
        assert_contains(sandbox.prompts_sent().pop().unwrap(), "Opening");
    }
}

#[tokio::test]
async fn an_agent_whose_turn_did_not_complete_is_retired() {
    let (sandbox, gateway) = on_local().await;
    sandbox.agent_does(json!([{"say": "Half"}, {"fail": "Overloaded"}]));
    let mut chat = Chat::new("Opening");
    assert_contains(&chat.send(&gateway).await.response()["error"]["message"], "Overloaded");
    assert_eq!(sandbox.prompts_sent().len(), 1);
    assert_eq!(how(&gateway, chat.say(&gateway, "Next").await).await, "rebuilt_unknown_history");
    sandbox.until_sdk_saw("delete", 1).await;
}
