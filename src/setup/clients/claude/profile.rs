//! The settings file that runs stock Claude Code on Cursor's models. What the user adds to it stays.

use anyhow::{Result, bail};
use indexmap::IndexSet;
use serde_json::{Map, Value, json};

use super::{Claude, DEFAULT_MODEL_VARIABLE, HOOK_COMMAND};
use crate::config::{BackendChoice, Compat, Setting};
use crate::setup::clients::json_file::{JsonFile, replace_in_list};
use crate::setup::clients::profile::{KEY_REFRESH_MS, LOOPBACK};
use crate::setup::clients::{FileChange, Invocation, Profile, ProfileState};
use crate::util::text;

const ADDRESS: &str = "ANTHROPIC_BASE_URL";
const HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";
const KEY_REFRESH: &str = "CLAUDE_CODE_API_KEY_HELPER_TTL_MS";
const PROXY_EXEMPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Claude Code obeys the first for a model that it does not know, and the second for one that it does.
const CONTEXT_WINDOWS: [&str; 2] = ["CLAUDE_CODE_MAX_CONTEXT_TOKENS", "CLAUDE_CODE_AUTO_COMPACT_WINDOW"];
/// Subagents and skills name their model by these aliases.
const ALIASES: [&str; 4] = [
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "ANTHROPIC_DEFAULT_FABLE_MODEL",
];
const SWITCHES: [(&str, &str); 12] = [
    // The gateway learns from these which requests are not part of the conversation.
    ("CLAUDE_CODE_GATEWAY_HINT_HEADERS", "1"),
    // Tools that appear in the middle of a run would need a new agent.
    ("ENABLE_TOOL_SEARCH", "false"),
    ("CLAUDE_CODE_ATTRIBUTION_HEADER", "0"),
    ("CLAUDE_CODE_DISABLE_1M_CONTEXT", "1"),
    // Each repeated request and each side request would be a billed run.
    ("CLAUDE_CODE_MAX_RETRIES", "0"),
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    ("CLAUDE_STREAM_IDLE_TIMEOUT_MS", "1800000"),
    ("CLAUDE_CODE_DISABLE_TERMINAL_TITLE", "1"),
    ("CLAUDE_CODE_DISABLE_AGENT_PROGRESS_SUMMARIES", "1"),
    ("CLAUDE_CODE_ENABLE_AWAY_SUMMARY", "0"),
    ("CLAUDE_CODE_ENABLE_PROMPT_SUGGESTION", "false"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
];
/// The user may have set these for another provider, and they would win over our entries.
const OTHER_PROVIDERS: [&str; 15] = [
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_OAUTH_TOKEN",
    "ANTHROPIC_UNIX_SOCKET",
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_MODEL",
    "ANTHROPIC_SMALL_FAST_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD",
    "CLAUDE_CODE_USE_GATEWAY",
];

impl Claude {
    pub fn install_profile(&self, profile: &Profile) -> Result<FileChange> {
        let mut file = JsonFile::read(self.profile_path())?;
        if !file.get("apiKeyHelper").is_null() && !is_ours(&file) {
            bail!("{} already holds the settings for another gateway. Rename that file first.", file.path());
        }
        write(&mut file, profile, &self.proxy_exemptions()?)?;
        file.into_change()
    }

    /// Returns the profile alone, without anything that the user has added to the file.
    pub fn profile_text(&self, profile: &Profile) -> Result<String> {
        let mut file = JsonFile::blank(self.profile_path());
        write(&mut file, profile, &self.proxy_exemptions()?)?;
        Ok(file.into_change()?.after.unwrap_or_default())
    }

    pub fn uninstall_profile(&self) -> Result<Vec<FileChange>> {
        let mut file = JsonFile::read(self.profile_path())?;
        if !is_ours(&file) {
            return Ok(Vec::new());
        }
        for key in ["apiKeyHelper", "model", "modelPicker"] {
            file.set(key, Value::Null)?;
        }
        file.edit("env", |variables| {
            let chosen = chosen_models(variables);
            variables.retain(|name, _| !is_our_variable(name) || chosen.contains_key(name));
            Some(())
        })?;
        set_permissions(&mut file, false)?;
        set_hooks(&mut file, None)?;
        let is_emptied = file.is_empty();
        let change = file.into_change()?;
        Ok(vec![if is_emptied { change.removing() } else { change }, FileChange::read(self.note_path())?.removing()])
    }

    pub fn profile_state(&self, profile: &Profile) -> Result<ProfileState> {
        let mut file = JsonFile::read(self.profile_path())?;
        if !is_ours(&file) {
            return Ok(ProfileState::Missing);
        }
        let (variables, helper) = (file.get("env"), file.get("apiKeyHelper"));
        let mode = variables[HEADERS].as_str().and_then(|header| header.rsplit(' ').next());
        if let Some(outdated) = ProfileState::comparing(&[
            ("mode", mode, &profile.offer.compat().to_string()),
            ("address", variables[ADDRESS].as_str(), &profile.address()),
            ("default model", variables[DEFAULT_MODEL_VARIABLE].as_str(), &profile.offer.default_model),
            ("key command", helper.as_str(), &profile.key_command()?.command_line()),
        ]) {
            return Ok(outdated);
        }
        // The exemptions came from the shell in which it was installed, which this process need not share.
        write(&mut file, profile, variables[PROXY_EXEMPTIONS[0]].as_str().unwrap_or(LOOPBACK))?;
        Ok(if file.into_change()?.is_needed() {
            ProfileState::Outdated("its list of models or its switches are not the current ones".to_owned())
        } else {
            ProfileState::Current
        })
    }

    /// Whether the user has switched off the hooks that keep a pick in `/model` from plain `claude`.
    pub fn has_hooks_off(&self) -> Result<bool> {
        Ok(self.user_settings()?.get("disableAllHooks") == true)
    }

    /// Our value replaces the user's, so it has to repeat theirs.
    fn proxy_exemptions(&self) -> Result<String> {
        let in_settings = self.user_settings()?.get("env");
        let lists = PROXY_EXEMPTIONS.map(|name| match in_settings[name].as_str() {
            Some(list) => list.to_owned(),
            None => std::env::var(name).unwrap_or_default(),
        });
        let theirs = lists.iter().flat_map(|list| list.split([',', ' '])).filter(|host| !host.is_empty());
        let hosts: IndexSet<_> = theirs.chain([LOOPBACK]).collect();
        // A star counts only when it stands alone.
        Ok(if hosts.contains("*") { "*".to_owned() } else { text::join(hosts, ",") })
    }
}

fn is_ours(file: &JsonFile) -> bool {
    file.get("apiKeyHelper").as_str().is_some_and(|helper| helper.contains(" key --start"))
}

fn write(file: &mut JsonFile, profile: &Profile, proxy_exemptions: &str) -> Result<()> {
    let offer = profile.offer;
    file.set("apiKeyHelper", profile.key_command()?.command_line().into())?;
    let model = file.get("model");
    if model.is_null() || model == file.get("env")[DEFAULT_MODEL_VARIABLE] {
        file.set("model", offer.default_model.as_str().into())?;
    }
    // While Cursor cannot be asked, the earlier list is better than none.
    let knows_models = !offer.models.is_empty();
    if knows_models {
        let rows = offer.models.iter().map(|it| json!({"model": it.id, "label": it.name, "description": it.id}));
        file.set("modelPicker", json!({"replaceBuiltInOptions": true, "options": rows.collect::<Value>()}))?;
    }
    set_permissions(file, true)?;
    set_hooks(file, Some(&Invocation::without_home(&[HOOK_COMMAND])?))?;

    file.edit("env", |variables| {
        let chosen = chosen_models(variables);
        let lacks_window = !variables.contains_key(CONTEXT_WINDOWS[0]);
        let mut set = |names: &[&str], value: &str| {
            variables.extend(names.iter().map(|name| ((*name).to_owned(), value.into())));
        };
        set(&[ADDRESS], &profile.address());
        set(&[HEADERS], &headers(profile));
        set(&[KEY_REFRESH], &KEY_REFRESH_MS.to_string());
        set(&PROXY_EXEMPTIONS, proxy_exemptions);
        set(&[DEFAULT_MODEL_VARIABLE], &offer.default_model);
        set(&ALIASES, &offer.default_model);
        if knows_models || lacks_window {
            set(&CONTEXT_WINDOWS, &offer.smallest_context_window().to_string());
        }
        for (name, value) in SWITCHES {
            set(&[name], value);
        }
        set(&OTHER_PROVIDERS, "");
        // The model's shell gets Claude Code's environment.
        set(&Setting::KEYS.map(Setting::name), "");
        variables.extend(chosen);
        Some(())
    })
}

/// Returns the variables that name a model, and that hold something other than what we wrote.
fn chosen_models(variables: &Map<String, Value>) -> Map<String, Value> {
    let is_chosen = |name: &str, value: &Value| {
        if ALIASES.contains(&name) {
            Some(value) != variables.get(DEFAULT_MODEL_VARIABLE)
        } else {
            OTHER_PROVIDERS.contains(&name) && name.ends_with("_MODEL")
        }
    };
    variables.clone().into_iter().filter(|(name, value)| value != "" && is_chosen(name, value)).collect()
}

/// The mode comes last, where [`Claude::profile_state`] looks for it.
fn headers(profile: &Profile) -> String {
    let mode = format!("{}: {}", Compat::HEADER, profile.offer.compat());
    if profile.settings.backend.reaches_cursor() {
        mode
    } else {
        format!("{}: 1\n{mode}", BackendChoice::FAKE_ONLY_HEADER)
    }
}

fn is_our_variable(name: &str) -> bool {
    let groups: [&[&str]; 7] = [
        &[ADDRESS, HEADERS, KEY_REFRESH, DEFAULT_MODEL_VARIABLE],
        &PROXY_EXEMPTIONS,
        &ALIASES,
        &CONTEXT_WINDOWS,
        &SWITCHES.map(|(name, _)| name),
        &OTHER_PROVIDERS,
        &Setting::KEYS.map(Setting::name),
    ];
    groups.concat().contains(&name)
}

/// Auto mode would have a model judge each action, and web search needs a tool that only Anthropic hosts.
fn set_permissions(file: &mut JsonFile, is_installed: bool) -> Result<()> {
    file.edit("permissions", |permissions| {
        if is_installed {
            permissions.insert("disableAutoMode".to_owned(), "disable".into());
        } else {
            permissions.shift_remove("disableAutoMode");
        }
        replace_in_list(permissions, "deny", |rule| rule == "WebSearch", is_installed.then(|| "WebSearch".into()))
    })
}

fn set_hooks(file: &mut JsonFile, hook: Option<&Invocation>) -> Result<()> {
    let entry = hook.map(|hook| json!({"hooks": [{"type": "command", "command": hook.program, "args": hook.args}]}));
    let is_ours = |entry: &Value| entry["hooks"][0]["args"][0] == HOOK_COMMAND;
    file.edit("hooks", |hooks| {
        replace_in_list(hooks, "PreModelSwitch", is_ours, entry.clone())?;
        replace_in_list(hooks, "PostModelSwitch", is_ours, entry)
    })
}
