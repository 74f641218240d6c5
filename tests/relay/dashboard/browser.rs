//! The pages in Chromium. Each test here prepares a gateway for its namesake in `tests/browser/`.

use crate::prelude::*;

const MARKUP: &str = r#"<img src=x onerror="document.title='pwned'"><b id="injected">markup</b>"#;

/// This is a gateway to visit, with what has to stay alive meanwhile.
struct Scene {
    sandbox: Sandbox,
    gateway: Gateway,
    run_id: String,
    _host: Option<Mcp>,
}

macro_rules! browser_tests {
    ($($file:ident { $($name:ident: $scene:expr,)* })*) => {
        const NAMES: &[&str] = &[$($(stringify!($name),)*)*];

        $(mod $file {
            use super::*;

            $(#[tokio::test]
            async fn $name() {
                $scene.await.visit(stringify!($file), stringify!($name)).await;
            })*
        })*
    };
}

browser_tests! {
    access {
        a_page_on_another_local_port_can_read_and_change_nothing: plain(),
        what_a_server_on_another_local_port_receives_is_useless: plain(),
        saving_after_a_sign_out_in_another_tab_leads_to_the_sign_in_page: plain(),
        an_open_page_leaves_when_its_sign_in_ends: plain(),
    }
    lists {
        runs_appear_live_and_are_filtered_and_cancelled_in_place: plain(),
        a_double_click_cancels_one_run: plain(),
        a_new_row_does_not_take_the_click_of_another: plain(),
        a_row_that_slides_under_the_pointer_is_not_cancelled: plain(),
        updates_go_on_while_a_filter_or_a_word_is_selected: plain(),
        updates_keep_the_focus_and_the_place: plain(),
        back_returns_to_the_place_in_a_list: plain(),
        the_short_id_that_is_shown_finds_its_run: plain(),
        the_count_of_failed_runs_leads_to_the_same_runs: with_each_kind_of_failure(),
        a_conversation_is_one_row_and_one_thread: plain(),
    }
    looks {
        empty_pages_are_accessible: plain(),
        markup_stays_text_and_full_pages_are_accessible_in_both_themes: plain(),
        pages_are_readable_at_every_width: after(&["old"], "UPDATE runs SET created_at = created_at - 3 * 86400000"),
        messages_show_no_raw_backticks: with_a_run_that_cursor_failed(),
    }
    playground {
        an_answer_is_streamed_or_whole: plain(),
        the_chat_and_its_model_survive_back_and_reload: plain(),
        a_stopped_turn_is_sent_as_far_as_it_got: plain(),
        a_failed_turn_is_marked_as_left_out: plain(),
        stop_stays_put_and_the_view_follows_a_long_answer: plain(),
        escape_stops_an_answer: plain(),
    }
    run {
        the_curl_command_is_copied_as_it_is_shown: after(&["otter"], ""),
        a_run_with_large_images_is_a_small_page: with_large_images(),
        a_pending_command_is_shown_whole:
            waiting_turn(json!({"run": format!("echo `date` {}\n  rm -rf build\rls", "x".repeat(290))})),
        a_pending_plan_is_shown_whole:
            waiting_turn(json!({"ask": "cursor/create_plan", "params": {"plan": "1. Read it\n2. Drop the table"}})),
        a_long_command_is_shown_while_it_runs: job_in_a_long_command(),
        a_failed_check_shows_its_output:
            ended_job(json!({"checks": ["echo expected $((1 + 1)); false"]}), json!({"runChecks": true})),
        a_change_that_a_diff_cannot_show_is_put_in_words:
            ended_job(json!({}), json!({"shell": r"chmod 755 script; printf 'line\r\n' > notes"})),
        the_file_outside_the_scope_comes_first_among_many: ended_job(
            json!({"allowed_files": ["many"]}),
            json!({"shell": "mkdir many; for n in $(seq 350); do echo $n > many/$n; done; echo stray > zzz"}),
        ),
        an_undo_says_what_it_did: ended_job(json!({}), json!({"edit": "notes", "text": "new\n"})),
    }
    settings {
        a_saved_default_model_is_used: plain(),
        the_row_of_a_delegated_default_shows_its_saved_parameters: plain(),
        a_wrong_key_is_on_every_page: with_wrong_key(),
        a_key_that_is_revoked_later_is_on_every_page: with_key_revoked_after_start(),
        no_page_waits_for_a_hanging_cursor: with_cursor_hanging(),
        a_used_up_budget_is_on_every_page_until_it_is_raised: plain(),
        a_form_that_is_refused_keeps_what_was_typed: plain(),
        shortening_retention_says_how_many_runs_it_deletes:
            after(&["a", "b", "c"], "UPDATE runs SET created_at = created_at - 3 * 86400000 WHERE seq < 3"),
    }
}

#[test]
fn no_browser_test_is_left_out() {
    let sources = crate::support::sandbox::files_in(&tool("tests/browser")).into_iter().map(std::fs::read_to_string);
    assert_eq!(sources.map(|source| source.unwrap().matches("\ntest(").count()).sum::<usize>(), NAMES.len());
}

impl Scene {
    async fn of(sandbox: Sandbox) -> Self {
        Self { gateway: sandbox.serve().await, sandbox, run_id: String::new(), _host: None }
    }

    async fn visit(&self, file: &str, name: &str) {
        let mut node = self.sandbox.command("node");
        node.args(["--test", "--test-reporter=tap", &format!("--test-name-pattern=^{}$", name.replace('_', " "))]);
        node.arg(tool(&format!("tests/browser/{file}.test.js")));
        node.envs([("GATEWAY", self.gateway.url.as_str()), ("RELAY_KEY", RELAY_KEY), ("RUN", &self.run_id)]);
        node.envs(std::env::var("CHROMIUM").map(|path| ("CHROMIUM", path)));
        assert_contains(run(&mut node).await.success(), "# pass 1\n");
    }

    async fn execute(&self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&mut self.sandbox.database().await).await.unwrap();
    }
}

fn improvise(prompt: &str) -> Play {
    match prompt {
        _ if prompt.contains("break") => Play { error: Some(MARKUP), ..Play::saying(&["Half"]).ending("ERROR") },
        _ if prompt.contains("hang") => Play::saying(&["So far"]).then(Step::Hang),
        _ if prompt.contains("ramble") => {
            Play::new((0..200).map(|number| Step::Say(format!("Paragraph {number}\n\n")))).then(Step::Hang)
        }
        _ if prompt.contains("tabulate") => {
            let row = |cell: &str| format!("|{}\n", format!("{cell}|").repeat(12));
            Play::saying(&[&row("Heading"), &row("-"), &row("incomprehensible")])
        }
        _ if prompt.contains("markup") => {
            Play::new([Step::Think(MARKUP), Step::Tool(MARKUP), Step::Say(format!("{MARKUP} [a](javascript:x)"))])
        }
        _ if prompt.contains("recall") && prompt.contains("first question") => {
            Play::saying(&["You asked the first question"])
        }
        _ => Play::new([Step::Think("Pondering"), Step::Say("Some **bo".into()), Step::Say("ld** text".into())]),
    }
}

async fn plain() -> Scene {
    let sandbox = Sandbox::new().await;
    let marked_up = json!({"id": MARKUP, "displayName": MARKUP, "description": MARKUP});
    sandbox.cloud.account().models["items"].as_array_mut().unwrap().push(marked_up);
    sandbox.cloud.account().improvise = improvise;
    Scene::of(sandbox).await
}

/// The history has these questions, and has then been changed by `sql`.
async fn after(questions: &[&str], sql: &'static str) -> Scene {
    let mut scene = plain().await;
    for question in questions {
        scene.run_id = scene.gateway.ask(question).await.id().to_owned();
    }
    scene.execute(sql).await;
    scene
}

/// Of today's runs, one has failed, one was interrupted, and one has failed and is deleted. Another failed earlier.
async fn with_each_kind_of_failure() -> Scene {
    let scene = after(&["break", "break", "break", "fine"], "").await;
    let history = "
        DELETE FROM runs WHERE seq = 1;
        UPDATE runs SET status = 'interrupted' WHERE seq = 2;
        INSERT INTO runs (seq, id, kind, backend, model, status, owner, conversation, created_at, ended_at, details)
        SELECT 1, 'resp_old', kind, backend, model, 'failed', owner, 'old', 1, 2, details FROM runs LIMIT 1;";
    scene.execute(history).await;
    scene
}

async fn with_large_images() -> Scene {
    let scene = plain().await;
    let image = json!({"type": "input_image", "image_url": PNG.replace('=', &"A".repeat(1_000_001))});
    let content = json!([{"type": "input_text", "text": "What is this?"}, image, image, image]);
    let reply = scene.gateway.create(json!({"input": [{"role": "user", "content": content}]})).await;
    Scene { run_id: reply.id().to_owned(), ..scene }
}

async fn with_a_run_that_cursor_failed() -> Scene {
    let scene = plain().await;
    scene.sandbox.cloud.fail(Route::Create, vec![Fault::error(500, "internal", "Oops"); 100]);
    scene.gateway.ask("hello").await;
    scene
}

async fn with_wrong_key() -> Scene {
    Scene::of(Sandbox::new().await.with("CURSOR_API_KEY", "key_that_is_wrong_0123456789")).await
}

async fn with_key_revoked_after_start() -> Scene {
    let scene = plain().await;
    scene.gateway.get("/api/status").await.ok();
    for route in [Route::Me, Route::Create] {
        scene.sandbox.cloud.fail(route, vec![Fault::error(401, "unauthorized", "Invalid API key"); 100]);
    }
    scene
}

async fn with_cursor_hanging() -> Scene {
    let sandbox = Sandbox::new().await;
    for route in [Route::Me, Route::Models] {
        sandbox.cloud.fail(route, vec![Fault::SlowReply(Duration::from_secs(600)); 100]);
    }
    Scene::of(sandbox).await
}

async fn waiting_turn(step: Value) -> Scene {
    let (sandbox, mut host) = sessions().await;
    let turn = host.delegate("agent", json!([step])).await;
    let scene = delegated(sandbox, host, &turn["turn_id"]).await;
    scene.gateway.newest_run_is("waiting").await;
    scene
}

async fn job_in_a_long_command() -> Scene {
    let (sandbox, mut host) = worker().await;
    sandbox.agent_does(json!([{"shell": format!("echo {}\nsleep 600", "x".repeat(290)), "blockUntil": 600_000}]));
    let job = host.start(json!({})).await;
    delegated(sandbox, host, &job["job_id"]).await
}

async fn ended_job(task: Value, step: Value) -> Scene {
    let (sandbox, mut host) = worker().await;
    sandbox.shell("echo line > notes; echo true > script; chmod 644 script").await;
    sandbox.agent_does(json!([step]));
    let job = host.execute(task).await;
    delegated(sandbox, host, &job["job_id"]).await
}

async fn delegated(sandbox: Sandbox, host: Mcp, run_id: &Value) -> Scene {
    Scene { run_id: run_id.as_str().unwrap().to_owned(), _host: Some(host), ..Scene::of(sandbox).await }
}
