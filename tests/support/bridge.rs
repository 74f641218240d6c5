//! Cursor's real bridge, with its SDK replaced by `tests/programs/scripted_sdk.js`.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use super::eventually;
use super::sandbox::{Sandbox, files_in, tool};

impl Sandbox {
    /// Unmodified. It gets as far as a run, which then fails for want of Cursor.
    pub fn with_real_bridge(self) -> Self {
        self.with("CURSOR_SDK_BRIDGE_BIN", tool("target/tools/venv/bin/cursor-sdk-bridge").display())
    }

    pub fn with_scripted_bridge(self) -> Self {
        std::fs::create_dir(self.path("sdk")).unwrap();
        let (hook, bridge) =
            (tool("tests/programs/use_scripted_sdk.js"), tool("target/tools/venv/bin/cursor-sdk-bridge"));
        let launch = format!(
            "export NODE_OPTIONS='--import={}' SCRIPTED_SDK='{}'\nexec '{}' \"$@\"",
            hook.display(),
            self.path("sdk").display(),
            bridge.display()
        );
        let launcher = self.script("bridge", &launch);
        self.with("CURSOR_SDK_BRIDGE_BIN", launcher)
    }

    /// From now on the scripted SDK runs commands through the sandbox helper of Cursor's package.
    pub fn use_real_sandbox(&self) {
        let is_helper = |file: &PathBuf| file.file_name().is_some_and(|name| name == "cursorsandbox");
        let helper = files_in(&tool("target/tools/venv/lib")).into_iter().find(is_helper).expect("no sandbox helper");
        self.write("sdk/sandbox-helper", helper.display().to_string());
    }

    /// The steps of the next run. A run with no script says "OK".
    pub fn agent_does(&self, steps: Value) {
        self.agent_told_does("", steps);
    }

    /// The steps of the next run whose prompt has these words.
    pub fn agent_told_does(&self, words: &str, steps: Value) {
        static NUMBER: AtomicUsize = AtomicUsize::new(0);
        let name = format!("sdk/{:08}", NUMBER.fetch_add(1, Ordering::Relaxed));
        self.write(&name, json!({"words": words, "steps": steps}).to_string());
        std::fs::rename(self.path(&name), self.path(&format!("{name}.json"))).unwrap();
    }

    /// Removes the scripts for these words that no run has taken.
    pub fn forget_scripts(&self, words: &str) {
        let scripts = files_in(&self.path("sdk")).into_iter().filter(|file| file.extension().is_some());
        for script in scripts.filter(|file| std::fs::read_to_string(file).is_ok_and(|text| text.contains(words))) {
            std::fs::remove_file(script).ok();
        }
    }

    /// What the SDK has been asked to do: `create`, `resume`, `send`, `result`, `cancel`, `close` or `delete`.
    pub fn sdk_saw(&self, kind: &str) -> Vec<Value> {
        self.sdk_log().into_iter().filter(|entry| entry["kind"] == kind).collect()
    }

    pub fn sdk_log(&self) -> Vec<Value> {
        self.read("sdk/log").lines().filter_map(|line| line.parse().ok()).collect()
    }

    pub async fn until_sdk_saw(&self, kind: &str, count: usize) {
        eventually(kind, async || self.sdk_saw(kind).len() >= count).await;
    }

    pub fn prompts_sent(&self) -> Vec<String> {
        self.sdk_saw("send").iter().map(|send| send["text"].as_str().unwrap().to_owned()).collect()
    }
}
