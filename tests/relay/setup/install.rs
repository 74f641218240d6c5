//! `install` and `uninstall`: our entries come and go, and the user's stay.

use std::os::unix::fs::PermissionsExt;

use crate::prelude::*;
use crate::support::sandbox::BINARY;

const PROFILE: &str = "home/.codex/cursor.config.toml";
const CONFIG: &str = "home/.codex/config.toml";

#[tokio::test]
async fn the_profile_is_the_example_and_holds_no_secret() {
    let sandbox = Sandbox::new().await.with_real_bridge();
    let said = sandbox.relay(&["install", "codex"]).await.success();
    for words in ["codex -p cursor resume", "Mode: tools", "target/", "Saved CURSOR_API_KEY"] {
        assert_contains(&said, words);
    }
    let settings = |text: String| {
        let lines = text.lines().map(|line| line.split('#').next().unwrap().trim().to_owned());
        lines.filter(|line| !line.is_empty()).collect::<Vec<_>>()
    };
    let example = std::fs::read_to_string(tool("integrations/codex/cursor.config.toml")).unwrap();
    assert_eq!(settings(sandbox.read(PROFILE).replace(BINARY, "cursor-relay")), settings(example));
    assert_lacks(said + &sandbox.everything_in("home/.codex"), "secret_0123456789");
    assert_eq!(sandbox.processes(), [""; 0]);
}

#[tokio::test]
async fn the_users_comments_and_settings_survive_both_ways() {
    let sandbox = Sandbox::new().await;
    let config = "# mine\r\nmodel_provider = \"openai\"\r\n\r\n[shell_environment_policy]\r\nexclude = [\"AWS_*\"]\r\n";
    let profile = "# my notes\nmodel_reasoning_effort = \"low\" # cheap\n\n[features]\ngoals = false\n";
    sandbox.write(CONFIG, config);
    sandbox.write(PROFILE, format!("\u{feff}{profile}"));

    assert_contains(sandbox.relay(&["install", "codex"]).await.success(), "cannot read or edit files");
    let installed = sandbox.read(PROFILE);
    assert_contains(&installed, "# my notes\nmodel_reasoning_effort = \"low\" # cheap\n");
    assert_lacks(&installed, "exclude");
    assert!(sandbox.read(CONFIG).starts_with(config));

    let own_model = installed.replace("model = \"grok-4.6\"", "model = \"composer-2.5\"");
    sandbox.write(PROFILE, &own_model);
    sandbox.relay(&["install", "codex"]).await.success();
    assert_eq!(sandbox.read(PROFILE), own_model);

    sandbox.relay(&["uninstall", "codex"]).await.success();
    assert_eq!((sandbox.read(CONFIG), sandbox.read(PROFILE)), (config.into(), profile.into()));
}

#[tokio::test]
async fn a_dry_run_changes_nothing_and_uninstall_leaves_no_file() {
    let sandbox = Sandbox::new().await.without("CURSOR_RELAY_API_KEY");
    let before = sandbox.everything_in("home");
    assert_contains(sandbox.relay(&["install", "codex", "--dry-run"]).await.success(), "wire_api");
    assert_eq!(sandbox.everything_in("home"), before);

    sandbox.relay(&["install", "codex"]).await.success();
    sandbox.relay(&["uninstall", "codex", "--dry-run"]).await.success();
    assert!(sandbox.path(PROFILE).exists());
    sandbox.relay(&["uninstall", "codex"]).await.success();
    assert_eq!(sandbox.everything_in("home/.codex"), before);
}

#[tokio::test]
async fn what_is_in_the_way_is_named_and_left_alone() {
    for (file, contents, words) in [
        (CONFIG, "[profiles.cursor]\n", "[profiles.cursor]"),
        (CONFIG, "\ntoken = s3cret\n", "line 2"),
        (PROFILE, "model_provider = \"other\"\n", "`other`"),
    ] {
        let sandbox = Sandbox::new().await;
        sandbox.write(file, contents);
        let before = sandbox.everything_in("home");
        let said = sandbox.relay(&["install", "codex"]).await.failure();
        assert_contains(&said, words);
        assert_lacks(&said, "s3cret");
        assert_eq!(sandbox.everything_in("home"), before);
    }
}

#[tokio::test]
async fn a_server_installed_on_fake_stays_on_it_until_the_next_install() {
    let sandbox = Sandbox::new().await;
    sandbox.relay(&["install", "codex", "--backend", "fake"]).await.success();
    assert_contains(sandbox.read(CONFIG), r#""--backend", "fake""#);
    sandbox.relay(&["install", "codex"]).await.success();
    assert_lacks(sandbox.read(CONFIG), "fake");
}

#[tokio::test]
async fn the_list_that_release_0_1_wrote_gives_way_to_the_users_own_rules() {
    let sandbox = Sandbox::new().await;
    sandbox.write(CONFIG, "[shell_environment_policy.filters]\n'SHOP_*' = 'exclude'\n");
    for (list, left) in
        [(r#"["CURSOR_*"]"#, None), (r#"["MINE", "CURSOR_*"]"#, Some(r#"exclude = ["SHOP_*", "MINE"]"#))]
    {
        sandbox
            .write(PROFILE, format!("model_provider = 'cursor_relay'\n[shell_environment_policy]\nexclude = {list}\n"));
        sandbox.relay(&["install", "codex"]).await.success();
        assert_eq!(sandbox.read(PROFILE).lines().find(|line| line.starts_with("exclude")), left);
    }
}

#[tokio::test]
async fn an_override_lasts_as_long_as_the_setting_that_it_answers() {
    let sandbox = Sandbox::new().await;
    sandbox.write(PROFILE, "features = { goals = false }\nservice_tier = 'flex'\n");
    sandbox.write(CONFIG, "features.memories = true\nservice_tier = 'fast'\n");
    sandbox.relay(&["install", "codex"]).await.success();
    assert_contains(sandbox.read(PROFILE), "\nmemories = false");

    sandbox.write(CONFIG, "");
    sandbox.relay(&["install", "codex"]).await.success();
    assert_lacks(sandbox.read(PROFILE), "memories");
    assert_contains(sandbox.read(PROFILE), "service_tier = 'flex'");
}

#[tokio::test]
async fn half_a_character_in_claude_codes_own_file_is_left_as_it_is() {
    let sandbox = Sandbox::new().await;
    sandbox.write("home/.claude.json", r#"{"history": ["cut \ud83d"]}"#);
    sandbox.relay(&["install", "claude"]).await.success();
    let written = sandbox.read("home/.claude.json");
    assert_contains(&written, r#"["cut \ud83d"]"#);
    assert_contains(&written, "mcpServers");
}

#[tokio::test]
async fn what_the_user_adds_to_claude_codes_profile_survives_both_ways() {
    let (sandbox, file) = (Sandbox::new().await, "home/.claude/cursor.settings.json");
    let own = json!({"theme": "dark", "env": {"MINE": "1"}, "permissions": {"deny": ["Bash"]}});
    sandbox.write(file, own.to_string());
    sandbox.relay(&["install", "claude"]).await.success();
    assert_lacks(sandbox.read(file), "secret_0123456789");
    assert_contains(sandbox.read(file), "ANTHROPIC_BASE_URL");
    sandbox.relay(&["uninstall", "claude"]).await.success();
    assert_eq!(sandbox.read(file).parse::<Value>().unwrap(), own);
}

#[tokio::test]
async fn the_users_own_models_in_claude_codes_profile_survive_both_ways() {
    let (sandbox, file) = (Sandbox::new().await, "home/.claude/cursor.settings.json");
    sandbox.relay(&["install", "claude"]).await.success();
    let own = json!({"ANTHROPIC_DEFAULT_HAIKU_MODEL": "small", "CLAUDE_CODE_SUBAGENT_MODEL": "helper"});
    let mut settings: Value = sandbox.read(file).replace("grok-4.6", "earlier-default").parse().unwrap();
    settings["env"].as_object_mut().unwrap().extend(own.as_object().unwrap().clone());
    sandbox.write(file, settings.to_string());

    sandbox.relay(&["install", "claude"]).await.success();
    assert_lacks(sandbox.read(file), "earlier-default");
    sandbox.relay(&["uninstall", "claude"]).await.success();
    assert_eq!(sandbox.read(file).parse::<Value>().unwrap(), json!({"env": own}));
}

#[tokio::test]
async fn a_folders_relay_key_replaces_the_generated_one_only_if_its_file_is_named() {
    let sandbox = Sandbox::new().await.without("CURSOR_RELAY_API_KEY");
    let own = sandbox.relay(&["key"]).await.success();
    sandbox.write("cwd/.env", "CURSOR_RELAY_API_KEY=from-folder");
    assert_contains(sandbox.relay(&["install", "codex"]).await.failure(), "--env-file .env");
    assert_eq!(sandbox.relay(&["key"]).await.success(), own);
    sandbox.relay(&["install", "codex", "--env-file", ".env"]).await.success();
    assert_eq!(sandbox.relay(&["key"]).await.success(), "from-folder\n");
}

#[tokio::test]
async fn a_folders_relay_key_is_saved_if_it_is_the_first() {
    let sandbox = Sandbox::new().await.without("CURSOR_RELAY_API_KEY");
    sandbox.write("cwd/.env", "CURSOR_RELAY_API_KEY=from-folder");
    sandbox.relay(&["install", "codex"]).await.success();
    assert_eq!(sandbox.relay(&["key"]).await.success(), "from-folder\n");
}

#[tokio::test]
async fn the_key_command_names_the_default_backend_if_the_home_file_has_another() {
    let sandbox = Sandbox::new().await;
    sandbox.write("home/.cursor-relay/.env", "CURSOR_BACKEND=fake\n");
    sandbox.relay(&["install", "codex", "--backend", "cursor"]).await.success();
    assert_contains(sandbox.read(PROFILE), r#""--backend", "cursor""#);
}

#[tokio::test]
async fn a_linked_file_keeps_its_link_and_its_mode_both_ways() {
    let sandbox = Sandbox::new().await;
    sandbox.shell("touch linked; chmod 640 linked; ln -sf \"$PWD/linked\" ~/.codex/config.toml").await;
    sandbox.relay(&["install", "codex"]).await.success();
    assert_contains(sandbox.read("project/linked"), "cursor_relay");
    sandbox.relay(&["uninstall", "codex"]).await.success();
    assert_eq!(sandbox.read("project/linked"), "");
    assert!(sandbox.path(CONFIG).is_symlink());
    assert_eq!(sandbox.path(CONFIG).metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

#[tokio::test]
async fn a_file_in_another_encoding_is_named_and_left_alone() {
    let (sandbox, file, latin_1) = (Sandbox::new().await, "home/.codex/.env", b"NAME=Jos\xe9\n");
    sandbox.write(file, latin_1);
    assert_contains(sandbox.relay(&["install", "codex"]).await.failure(), ".env is not valid UTF-8");
    assert_eq!(std::fs::read(sandbox.path(file)).unwrap(), latin_1);
    assert!(!sandbox.path(PROFILE).exists());
}
