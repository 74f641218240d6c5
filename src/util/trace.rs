//! An opt-in record of what passes between us and Cursor, for a bug report. It has one JSON object on each line.
//!
//! There is one for the whole process, as there is one log. It never holds a key, and holds text only on request.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::OnceLock;

use serde::Serialize;
use serde_json::{Value, json};

use super::redact::Redactor;
use super::{clock, json, private, text};

const MAX_FILE_BYTES: u64 = 100 * 1024 * 1024;
const MAX_LINE_OUTLINE_BYTES: usize = 500;
const SECRET_FIELDS: [&str; 2] = ["apiKey", "authToken"];
/// These say what a message is, and hold no words of the user's or the model's.
const STRUCTURAL_FIELDS: [&str; 17] = [
    "type",
    "kind",
    "status",
    "code",
    "errorCode",
    "sdkErrorCode",
    "errorMessage",
    "method",
    "jsonrpc",
    "sessionUpdate",
    "stopReason",
    "id",
    "agentId",
    "runId",
    "callId",
    "toolCallId",
    "offset",
];
/// Even the names of the fields in these can be the user's.
const USER_FIELDS: [&str; 6] = ["args", "rawInput", "rawOutput", "customTools", "env", "userId"];

static TRACE: OnceLock<Trace> = OnceLock::new();

struct Trace {
    file: File,
    redactor: Redactor,
    has_text: bool,
}

/// Adds to the file, so that a job's process can share it. The first start in a process counts.
pub fn start(path: &Path, redactor: Redactor, has_text: bool) -> io::Result<()> {
    private::open(path)?;
    let file = File::options().append(true).open(path)?;
    TRACE.set(Trace { file, redactor, has_text }).ok();
    Ok(())
}

pub fn is_on() -> bool {
    TRACE.get().is_some()
}

/// `message` is JSON, or else a line of a log.
pub fn record(backend: &str, what: &str, message: impl AsRef<[u8]>) {
    if let Some(trace) = TRACE.get() {
        trace.write(backend, what, message.as_ref());
    }
}

pub fn record_json(backend: &str, what: &str, message: &impl Serialize) {
    if is_on() {
        record(backend, what, serde_json::to_vec(message).unwrap_or_default());
    }
}

impl Trace {
    fn write(&self, backend: &str, what: &str, message: &[u8]) {
        if self.file.metadata().is_ok_and(|file| file.len() > MAX_FILE_BYTES) {
            return;
        }
        let mut entry = json!({"at": clock::now(), "process": std::process::id(), "backend": backend, "what": what});
        match json::parse::<Value>(message) {
            Ok(mut value) if value.is_object() => {
                self.leave_out(&mut value);
                entry["json"] = value;
            }
            _ if message.is_empty() => {}
            _ => {
                let line = self.redactor.clean(String::from_utf8_lossy(message));
                entry["line"] = if self.has_text { line } else { outline(&line) }.into();
            }
        }
        let line = self.redactor.to_clean_json(&entry).unwrap_or_default() + "\n";
        // A full disk must not fail the run that is being traced.
        (&self.file).write_all(line.as_bytes()).ok();
    }

    fn leave_out(&self, value: &mut Value) {
        match value {
            Value::String(text) if !self.has_text => *text = format!("<{} bytes>", text.len()),
            Value::Array(items) => items.iter_mut().for_each(|item| self.leave_out(item)),
            Value::Object(fields) => {
                let is_error = fields.contains_key("code");
                for (name, field) in fields {
                    match name.as_str() {
                        name if SECRET_FIELDS.contains(&name) => *field = "[redacted]".into(),
                        name if USER_FIELDS.contains(&name) && !self.has_text => *field = "<left out>".into(),
                        name if STRUCTURAL_FIELDS.contains(&name) && field.is_string() => {}
                        "message" if is_error && field.is_string() => {}
                        name if name.ends_with("Tokens") => {}
                        _ => self.leave_out(field),
                    }
                }
            }
            _ => {}
        }
    }
}

/// A log can quote a prompt. This keeps the names of errors and the places in code, and the shape of the rest.
fn outline(line: &str) -> String {
    let word = |word: &str| {
        let name = word.trim_matches(|c: char| !c.is_ascii_alphanumeric());
        let is_error_code = name.starts_with('E') && name.bytes().all(|b| b.is_ascii_uppercase() || b == b'_');
        let file = name.rsplit(['/', '\\']).next().unwrap_or_default();
        if name.ends_with("Error") && name.bytes().all(|b| b.is_ascii_alphabetic()) || is_error_code {
            word.to_owned()
        } else if file.contains(".js:") {
            file.to_owned()
        } else {
            word.replace(char::is_alphanumeric, "x")
        }
    };
    text::join(text::head(line, MAX_LINE_OUTLINE_BYTES).split(' ').map(word), " ")
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_outline_keeps_what_locates_a_fault() {
        let line = "TypeError: no plan 9 (ECONNRESET) at run (/home/me/dist/server.js:12:3)";
        assert_eq!(super::outline(line), "TypeError: xx xxxx x (ECONNRESET) xx xxx server.js:12:3");
    }
}
