//! The gateway in the background: `start`, `stop`, `status`, `open` and `key --start`.

use crate::prelude::*;
use crate::support::process::Process;
use crate::support::sandbox::BINARY;

async fn on_any_port() -> Sandbox {
    Sandbox::new().await.with("CURSOR_RELAY_PORT", 0)
}

/// Returns the path of a copy of our program that was built a day before it.
async fn older_program(sandbox: &Sandbox) -> String {
    let copy = sandbox.path("older").display().to_string();
    run(sandbox.command("cp").args([BINARY, &copy])).await.success();
    let built = std::fs::metadata(BINARY).unwrap().modified().unwrap();
    std::fs::File::open(&copy).unwrap().set_modified(built - Duration::from_secs(86_400)).unwrap();
    copy
}

#[tokio::test]
async fn it_starts_answers_and_stops_with_its_bridge() {
    let sandbox = on_any_port().await.with_scripted_bridge();
    assert_contains(sandbox.relay(&["status"]).await.failure(), "No gateway");
    assert_contains(sandbox.relay(&["start"]).await.success(), "Started");
    let status = sandbox.status().await;
    assert_eq!(json!([status["backend"], status["tools"], status["background"]]), json!(["local", true, true]));
    assert_eq!(send(sandbox.post_to_gateway(&json!({"input": "Hi"})).await).await.text(), "OK");

    assert_contains(sandbox.relay(&["stop"]).await.success(), "Stopped");
    assert_contains(sandbox.relay(&["status", "--json"]).await.failure(), r#""running": false"#);
    eventually("the end of every process", async || sandbox.processes().is_empty()).await;
    let log = sandbox.read("home/.cursor-relay/gateway.log");
    assert_contains(&log, "is listening");
    assert_lacks(&log, "sign-in?token");
}

#[tokio::test]
async fn starts_at_once_give_one_gateway() {
    let sandbox = on_any_port().await;
    let starts = (0..5).map(async |_| sandbox.relay(&["key", "--start"]).await.success());
    assert_eq!(futures_util::future::join_all(starts).await, vec![format!("{RELAY_KEY}\n"); 5]);
    assert_eq!(sandbox.background_gateways().len(), 1);
}

#[tokio::test]
async fn plain_key_starts_nothing() {
    let sandbox = on_any_port().await;
    sandbox.relay(&["key"]).await.success();
    assert_eq!(sandbox.processes(), [""; 0]);
}

#[tokio::test]
async fn it_takes_nothing_from_the_folder_where_it_started() {
    let sandbox = on_any_port().await;
    sandbox.write("cwd/.env", "CURSOR_BACKEND=fake\n");
    sandbox.relay(&["start"]).await.success();
    let status = sandbox.status().await;
    assert_eq!(status["backend"], "cloud");
    let folder = std::fs::read_link(format!("/proc/{}/cwd", status["pid"])).unwrap();
    assert_eq!(folder, sandbox.path("home/.cursor-relay"));
}

#[tokio::test]
async fn a_killed_gateway_is_not_taken_for_a_running_one() {
    let sandbox = on_any_port().await;
    sandbox.relay(&["start"]).await.success();
    sandbox.kill_everything().await;
    sandbox.relay(&["status"]).await.failure();
    assert_contains(sandbox.relay(&["start"]).await.success(), "Started");
}

#[tokio::test]
async fn a_stranger_on_the_port_is_named_and_sent_nothing() {
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    stranger.set_nonblocking(true).unwrap();
    let sandbox = Sandbox::new().await.with("CURSOR_RELAY_PORT", stranger.local_addr().unwrap().port());
    for command in [&["key", "--start"][..], &["start"], &["status"], &["open"]] {
        let said = sandbox.relay(command).await.failure();
        assert_contains(said.to_lowercase(), "something else");
        assert_lacks(&said, RELAY_KEY);
    }
    assert!(stranger.accept().is_err());
}

#[tokio::test]
async fn an_older_gateway_is_replaced_only_once_its_run_has_ended() {
    let sandbox = on_any_port().await;
    run(sandbox.command(older_program(&sandbox).await).arg("start")).await.success();
    let older = sandbox.status().await["pid"].take();
    sandbox.cloud.play(Play::saying(&["So"]).then(Step::Hang));
    let stream = sandbox.post_to_gateway(&json!({"input": "hang", "stream": true})).await.send().await.unwrap();
    assert_contains(sandbox.relay(&["start"]).await.success(), "has a run going");
    assert_eq!(sandbox.status().await["pid"], older);

    drop(stream);
    eventually("the run's end", async || sandbox.status().await["busy"] == false).await;
    sandbox.relay(&["key", "--start"]).await.success();
    assert_ne!(sandbox.status().await["pid"], older);
    assert_eq!(sandbox.background_gateways().len(), 1);
}

#[tokio::test]
async fn a_gateway_that_holds_a_run_for_a_tool_is_kept() {
    let sandbox = on_any_port().await.with_scripted_bridge();
    sandbox.relay(&["start"]).await.success();
    sandbox.agent_does(json!([{"calls": [{"name": "wait"}]}]));
    let request = json!({"input": "Go", "tools": [{"type": "function", "name": "wait"}]});
    assert_eq!(send(sandbox.post_to_gateway(&request).await).await.output()[0]["type"], "function_call");
    assert_contains(sandbox.relay(&["start", "--compat", "strict"]).await.success(), "has a run going");
    assert_eq!(sandbox.sdk_saw("cancel").len(), 0);
}

#[tokio::test]
async fn a_gateway_in_a_terminal_is_never_replaced() {
    let sandbox = on_any_port().await;
    let gateway = sandbox.serve().await;
    assert_contains(sandbox.relay(&["start", "--compat", "strict"]).await.success(), "runs in a terminal");
    assert_eq!(sandbox.status().await["pid"], Process::of(&gateway.process).0);
}

#[tokio::test]
async fn a_trial_on_fake_never_gets_a_gateway_that_bills() {
    let sandbox = on_any_port().await;
    let gateway = sandbox.serve().await;
    let said = sandbox.relay(&["key", "--start", "--backend", "fake"]).await.failure();
    assert_contains(&said, "not on the backend `fake`");
    assert_lacks(&said, RELAY_KEY);

    gateway.terminate().await;
    sandbox.relay(&["start"]).await.success();
    sandbox.relay(&["key", "--start", "--backend", "fake"]).await.success();
    assert_eq!(sandbox.status().await["backend"], "fake");
}

#[tokio::test]
async fn a_client_without_the_users_variables_leaves_their_gateway_alone() {
    let sandbox = on_any_port().await;
    sandbox.relay(&["start", "--compat", "strict"]).await.success();
    let started = sandbox.status().await["pid"].take();
    sandbox.write("home/.cursor-relay/.env", "CURSOR_API_KEY=another");
    run(sandbox.command(BINARY).args(["key", "--start"]).env_remove("CURSOR_API_KEY")).await.success();
    assert_eq!(sandbox.status().await["pid"], started);
}

#[tokio::test]
async fn only_our_own_commands_can_stop_it() {
    let (sandbox, gateway) = on_cloud().await;
    send(gateway.anonymous(Method::POST, "/control/stop")).await.error(403, "forbidden");
    sandbox.relay(&["status"]).await.success();
}

#[tokio::test]
async fn open_hands_the_browser_a_link_that_signs_in() {
    let sandbox = on_any_port().await;
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    sandbox.script("bin/xdg-open", &format!("echo \"$1\" > '{}'", sandbox.path("opened").display()));
    let sandbox = sandbox.with_first_on_path("bin");
    let link = sandbox.relay(&["open"]).await.success();
    eventually("the browser's start", async || sandbox.read("opened") == link).await;
    let http = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    assert_ne!(send(http.get(link.trim())).await.header("set-cookie"), "");
}

#[tokio::test]
async fn a_wrong_value_in_the_home_file_does_not_hinder_stop() {
    let sandbox = on_any_port().await;
    for line in ["CURSOR_BACKEND=other", "CURSOR_RELAY_PORT=two words"] {
        sandbox.write("home/.cursor-relay/.env", "");
        sandbox.relay(&["start"]).await.success();
        sandbox.write("home/.cursor-relay/.env", line);
        assert_contains(sandbox.relay(&["stop"]).await.success(), "Stopped");
    }
}

#[tokio::test]
async fn a_gateway_without_tools_by_choice_says_how_to_get_them() {
    let sandbox = on_any_port().await;
    sandbox.relay(&["start", "--backend", "cloud"]).await.success();
    assert_contains(sandbox.relay(&["status"]).await.success(), "`cursor-relay stop`");
}
