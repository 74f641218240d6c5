//! A tool: a name, a typed handler, and the schema that follows from the handler's argument.

use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use rmcp::RoleServer;
use rmcp::model::{JsonObject, ProgressNotificationParam, ToolAnnotations};
use rmcp::service::RequestContext;
use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::{Instant, interval};

use super::reply::Reply;
use crate::relay::Relay;
use crate::types::failure::{Code, Result};
use crate::util::{json, text};

const PROGRESS_EVERY: Duration = Duration::from_secs(2);

/// Decides whether a host asks its user first.
#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    /// Changes only our own state, such as by stopping something.
    Harmless,
    /// Spends money, or lets an agent act on the user's files.
    Acts,
}

type Handler = Box<dyn Fn(Call, JsonObject) -> BoxFuture<'static, Result<Reply>> + Send + Sync>;

pub struct Tool {
    definition: rmcp::model::Tool,
    handler: Handler,
    pub effect: Effect,
}

/// What a handler has besides its arguments.
pub struct Call {
    pub relay: Arc<Relay>,
    pub host: RequestContext<RoleServer>,
    /// `--max-wait` after the call came in.
    pub deadline: Instant,
    pub waiters: Arc<Semaphore>,
}

impl Tool {
    pub fn new<Args, Answer>(
        name: &'static str,
        effect: Effect,
        description: &'static str,
        handle: fn(Call, Args) -> Answer,
    ) -> Self
    where
        Args: DeserializeOwned + JsonSchema + Send + 'static,
        Answer: Future<Output = Result<Reply>> + Send + 'static,
    {
        let annotations = match effect {
            Effect::Reads => ToolAnnotations::new().read_only(true),
            Effect::Harmless | Effect::Acts => {
                ToolAnnotations::new().destructive(effect == Effect::Acts).open_world(effect == Effect::Acts)
            }
        };
        let handler = move |call, arguments| {
            let arguments = serde_path_to_error::deserialize(Value::Object(arguments));
            let arguments =
                arguments.map_err(|error| Code::InvalidArgs.because(text::excerpt(&error.to_string(), 500)));
            async move { handle(call, arguments?).await }.boxed()
        };
        Self {
            definition: rmcp::model::Tool::new(name, description, schema::<Args>()).with_annotations(annotations),
            handler: Box::new(handler),
            effect,
        }
    }

    /// This is for a tool whose fields another tool describes already.
    pub fn without_field_descriptions(mut self) -> Self {
        let mut schema = Schema::from((*self.definition.input_schema).clone());
        RecursiveTransform(|schema: &mut Schema| {
            schema.remove("description");
        })
        .transform(&mut schema);
        self.definition.input_schema = Arc::new(std::mem::take(schema.ensure_object()));
        self
    }

    pub fn name(&self) -> &str {
        &self.definition.name
    }

    pub fn definition(&self) -> rmcp::model::Tool {
        self.definition.clone()
    }

    pub async fn call(&self, call: Call, mut arguments: JsonObject) -> Result<Reply> {
        // A misspelt `allowed_files` must not pass for no limit at all. Serde cannot check this through `flatten`.
        let properties = self.definition.input_schema.get("properties").and_then(Value::as_object);
        let known = || properties.into_iter().flat_map(JsonObject::keys);
        if let Some(unknown) = arguments.keys().find(|name| known().all(|known| known != *name)) {
            let (unknown, known) = (text::excerpt(unknown, 80), text::join(known(), ", "));
            return Err(
                Code::InvalidArgs.because(format!("{} has no argument `{unknown}`. It has: {known}.", self.name()))
            );
        }
        decode_strings(&mut arguments, &self.definition.input_schema);
        (self.handler)(call, arguments).await
    }
}

/// Hosts' models send lists, numbers and booleans as JSON inside a string, and one path where a list belongs.
fn decode_strings(fields: &mut JsonObject, schema: &JsonObject) {
    for (name, value) in fields {
        if let Some(schema) = schema.get("properties").and_then(|properties| properties.get(name)) {
            decode_string(value, schema);
        }
    }
}

fn decode_string(value: &mut Value, schema: &Value) {
    if let (Some(text), Some(wanted)) = (value.as_str(), schema["type"].as_str()) {
        let decoded = match (wanted, json::parse(text)) {
            ("boolean", _) => text.trim().to_lowercase().parse().ok().map(Value::Bool),
            ("number" | "integer", Ok(number @ Value::Number(_))) => Some(number),
            ("object", Ok(object @ Value::Object(_))) => Some(object),
            ("array", Ok(list @ Value::Array(_))) => Some(list),
            // A list that is not valid JSON must not pass for one odd path or command.
            ("array", _) if !text.trim_start().starts_with("[\"") && !text.trim_start().starts_with("['") => {
                Some(vec![text].into())
            }
            _ => None,
        };
        if let Some(decoded) = decoded {
            *value = decoded;
        }
    }
    match (value, schema.as_object()) {
        (Value::Array(items), _) => items.iter_mut().for_each(|item| decode_string(item, &schema["items"])),
        (Value::Object(fields), Some(schema)) => decode_strings(fields, schema),
        _ => {}
    }
}

/// The schema is as short as it can be, since every byte is in each of the host's prompts.
fn schema<Args: JsonSchema>() -> JsonObject {
    let trim = |schema: &mut Schema| {
        for unneeded in ["title", "format", "minimum", "default"] {
            schema.remove(unneeded);
        }
        for key in ["type", "enum"] {
            if let Some(Value::Array(allowed)) = schema.get_mut(key) {
                allowed.retain(|value| !value.is_null() && value != "null");
            }
        }
        if let Some([only]) = schema.get("type").and_then(Value::as_array).map(Vec::as_slice) {
            schema.insert("type".to_owned(), only.clone());
        }
    };
    let mut settings = SchemaSettings::draft2020_12().with_transform(RecursiveTransform(trim));
    (settings.inline_subschemas, settings.meta_schema) = (true, None);
    std::mem::take(settings.into_generator().into_root_schema_for::<Args>().ensure_object())
}

impl Call {
    /// Waits for these turns, but never past `--max-wait`, and tells the host how they are doing.
    /// Returns `false` if the host has cancelled the call, or has gone.
    pub async fn wait_for(&self, ids: &[&str], max_wait: Duration) -> bool {
        let delegated = &self.relay.delegated;
        let waits = ids
            .iter()
            .map(|id| delegated.wait(id, max_wait.min(self.deadline.saturating_duration_since(Instant::now()))));
        tokio::select! {
            biased;
            () = self.host.ct.cancelled() => false,
            () = self.relay.runs.closing() => false,
            _ = futures_util::future::join_all(waits) => true,
            () = self.report_progress(ids) => true,
        }
    }

    async fn report_progress(&self, ids: &[&str]) {
        let Some(token) = self.host.meta.get_progress_token() else { return std::future::pending().await };
        let (began, mut ticks) = (Instant::now(), interval(PROGRESS_EVERY));
        loop {
            ticks.tick().await;
            let mut doing = Vec::new();
            for id in ids {
                doing.push(format!("{id}: {}", self.relay.delegated.progress(id).await.last_action));
            }
            let progress = ProgressNotificationParam::new(token.clone(), began.elapsed().as_secs_f64())
                .with_message(text::join(doing, "; "));
            self.host.peer.notify_progress(progress).await.ok();
        }
    }
}
