//! `tests/programs/scripted_cli.js` in place of Cursor's CLI. A prompt is the JSON list of its steps.

use serde_json::Value;

use super::sandbox::{Sandbox, tool};

impl Sandbox {
    pub fn with_scripted_cli(self) -> Self {
        self.with_cli("scripted_cli.js")
    }

    pub fn with_cli(self, program: &str) -> Self {
        std::fs::create_dir(self.path("cli")).unwrap();
        let (folder, program) = (self.path("cli"), tool(&format!("tests/programs/{program}")));
        let launcher = self.script(
            "cursor-agent",
            &format!("SCRIPTED_CLI='{}' exec node '{}' \"$@\"", folder.display(), program.display()),
        );
        self.with("CURSOR_AGENT_COMMAND", launcher)
    }

    /// How it behaves outside a turn; see the top of the program.
    pub fn cli_has_quirks(&self, quirks: Value) {
        self.write("cli/quirks.json", quirks.to_string());
    }

    /// The messages that it got. Each start is logged as the method `launch`.
    pub fn cli_log(&self) -> Vec<Value> {
        self.read("cli/log").lines().filter_map(|line| line.parse().ok()).collect()
    }

    /// The parameters of each message with this method.
    pub fn cli_got(&self, method: &str) -> Vec<Value> {
        self.cli_log()
            .into_iter()
            .filter(|message| message["method"] == method)
            .map(|mut message| message["params"].take())
            .collect()
    }
}
