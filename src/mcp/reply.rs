//! What replies of both tool sets have in common.

use rmcp::model::CallToolResult;
use serde_json::{Map, Value, json};

use crate::types::failure::{Code, Failure, Result};
use crate::util::redact::Redactor;
use crate::util::text;
use crate::workspace::evidence::{Evidence, Listed};

pub const PAGE_BYTES: usize = 8000;
const FILES_PER_PAGE: usize = 40;

#[derive(Default)]
pub struct Reply {
    fields: Map<String, Value>,
    pub is_error: bool,
}

impl Reply {
    /// Adds the fields of a JSON object.
    pub fn with(mut self, fields: Value) -> Self {
        if let Value::Object(fields) = fields {
            self.fields.extend(fields);
        }
        self
    }

    /// Leaves out what is null or empty, which keeps the usual reply short.
    pub fn with_any(self, mut fields: Value) -> Self {
        if let Value::Object(fields) = &mut fields {
            fields.retain(|_, value| !value.is_null() && *value != json!([]) && *value != "");
        }
        self.with(fields)
    }

    /// Codex drops `isError`, so the fields themselves have to say that something failed.
    pub fn with_failure(self, failure: Option<&Failure>) -> Self {
        let Some(failure) = failure else { return self };
        self.with(json!({"error_code": failure.code, "message": failure.cause(), "recovery": failure.code.advice()}))
    }

    /// The changed files from `offset` on.
    pub fn with_changes(self, evidence: Option<&Evidence>, offset: usize) -> Self {
        let Some(evidence) = evidence else { return self };
        let listed = evidence.listed();
        let page: Vec<_> = listed.iter().skip(offset).take(FILES_PER_PAGE).map(changed_file).collect();
        let longest_list = listed.len().max(evidence.concurrent_changes.len()).max(evidence.out_of_scope.len());
        let has_more = longest_list > offset.saturating_add(FILES_PER_PAGE);
        self.with(json!({"changed_files": page})).with_any(json!({
            "concurrent_changes": page_of(&evidence.concurrent_changes, offset),
            "changed_files_total": has_more.then_some(listed.len()),
            "next_files_offset": has_more.then(|| offset + FILES_PER_PAGE),
            "notes": evidence.notes,
        }))
    }

    pub fn into_value(self) -> Value {
        self.fields.into()
    }
}

pub fn page_of(paths: &[String], offset: usize) -> Vec<&String> {
    paths.iter().skip(offset).take(FILES_PER_PAGE).collect()
}

fn changed_file(Listed { change, kind, renamed_from, lines }: &Listed) -> Value {
    let fields = json!({
        "path": change.path,
        "kind": kind,
        "from": renamed_from,
        "added": lines.map(|lines| lines.added),
        "removed": lines.map(|lines| lines.removed),
        "attribution": change.attribution(),
    });
    Reply::default().with_any(fields).into_value()
}

/// A page of `whole`, with the offset of the next one.
pub fn page(whole: &str, offset: usize, size: usize) -> Result<(&str, Option<usize>)> {
    let misplaced = || {
        Code::InvalidArgs
            .because(format!("`offset` must be 0 or a `next_offset`. The text has {} bytes.", whole.len()))
            .at("offset")
    };
    let page = text::head(whole.get(offset..).ok_or_else(misplaced)?, size);
    Ok((page, Some(offset + page.len()).filter(|end| *end < whole.len())))
}

/// The same JSON goes as structured content and as text, since each host shows its model only one of them.
pub fn to_result(reply: Result<Reply>, redactor: &Redactor) -> CallToolResult {
    let reply =
        reply.unwrap_or_else(|failure| Reply { is_error: true, ..Reply::default().with_failure(Some(&failure)) });
    let is_error = reply.is_error;
    let mut value = reply.into_value();
    redactor.clean_json(&mut value);
    if is_error { CallToolResult::structured_error(value) } else { CallToolResult::structured(value) }
}
