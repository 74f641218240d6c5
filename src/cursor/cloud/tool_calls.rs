//! What a cloud agent's tool calls do. Cursor drops `args` or `result` whole if it is large.

use serde::Deserialize;
use serde_json::Value;

use crate::cursor::updates::shell_action;
use crate::types::event::{Action, Activity, EditSummary};
use crate::util::redact::Redactor;
use crate::util::text;

#[derive(Deserialize, Default)]
#[serde(default, rename_all = "camelCase")]
pub struct ToolCall {
    call_id: String,
    name: String,
    status: String,
    args: Value,
    result: Value,
}

impl ToolCall {
    pub fn into_activity(self, redactor: &Redactor) -> Activity {
        // A call that failed says `completed` too.
        let (finished, success) = (self.status == "completed", &self.result["success"]);
        let path = self.args["path"].as_str().or(success["path"].as_str());
        let is_deletion = self.name == "delete_file";
        let action = match (self.name.as_str(), path) {
            ("edit_file" | "delete_file", Some(path)) => Action::Write(vec![path.into()]),
            ("run_terminal_cmd", _) if self.args["command"].is_string() => {
                shell_action(&self.args, if success.is_null() { &self.result["failure"] } else { success })
            }
            ("edit_file" | "delete_file" | "run_terminal_cmd" | "task", _) => Action::Unknown,
            _ => Action::Look(path.unwrap_or_default().to_owned()),
        };
        let count = |field: &str| success[field].as_u64().unwrap_or(0).min(u32::MAX.into()) as usize;
        let may_have_edited =
            finished && matches!(action, Action::Write(_)) && (success.is_object() || self.result.is_null());
        let edit = may_have_edited.then(|| EditSummary {
            is_deletion,
            is_new: !is_deletion && success.is_object() && success["beforeFullFileContent"].is_null(),
            lines: (!is_deletion && success.is_object()).then(|| (count("linesAdded"), count("linesRemoved"))),
            diff: success["diffString"].as_str().unwrap_or_default().to_owned(),
        });
        Activity { tool: text::excerpt(&redactor.clean(self.name), 80), call_id: self.call_id, finished, action, edit }
    }
}
