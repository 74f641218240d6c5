//! Working out whether and how a request can be served.

use super::tools::ToolRegistry;
use super::{Conversations, FieldNames, Request};
use crate::config::Compat;
use crate::model::Model;
use crate::store::{Part, Status};
use crate::types::backend::Backend;
use crate::types::content::Image;
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{Item, Role};

const STRICT_REFUSAL: &str = "This request declares tools, which the compat mode `strict` refuses. Use `tools` for \
    real tool calls (it needs Cursor's SDK Bridge) or `codex-text` for an answer in text. Set the mode with \
    RESPONSES_COMPAT, or per request with the header x-relay-compat.";
const OWN_TOOLS_ASIDE: &str = "Answer directly in text, without using any of your own tools.";
const NO_TOOLS_RULE: &str = "No tools are available in this conversation, whatever other instructions say. You cannot \
    run commands or read or edit files, and must not claim to have done so. Answer in text, and show the user any \
    command or change that they should apply.";

/// A request that can be served, with its whole history in `request.items`.
pub(super) struct Prepared {
    pub request: Request,
    pub backend: Backend,
    pub model: Model,
    pub tool_registry: ToolRegistry,
    /// The client declared tools that the model does not get.
    pub tools_withheld: bool,
    /// The client's instructions, then ours.
    pub rules: Vec<String>,
    pub aside: Option<&'static str>,
    pub conversation: Option<String>,
    pub keeps_text: bool,
}

impl Conversations {
    pub(super) async fn prepare(&self, mut request: Request) -> Result<Prepared> {
        let (cursor, fields) = (&self.cursor, request.fields);
        let tools = std::mem::take(&mut request.tools);
        let declares_tools = !tools.is_empty();
        if declares_tools && request.compat == Compat::Strict {
            return Err(Code::ToolBridgeUnavailable.because(STRICT_REFUSAL).at(fields.tools));
        }
        let backend = cursor.backend().await?;
        if !backend.runs_a_model() && request.format.is_json() {
            return Err(Failure::unsupported(
                fields.format,
                &format!("The {backend} backend only echoes, so leave the format out."),
            ));
        }
        let wants_calls = declares_tools && request.compat != Compat::CodexText;
        let may_echo = request.compat == Compat::Tools && !backend.runs_a_model();
        if wants_calls && !backend.calls_client_tools() && !may_echo {
            return Err(self.tools_refusal(backend).await.at(fields.tools));
        }
        let gets_tools = wants_calls && request.may_call_tools && backend.calls_client_tools();
        let tool_registry = if gets_tools { ToolRegistry::new(tools) } else { ToolRegistry::default() };

        refuse_empty(&request.items, fields)?;
        let mut conversation = request.thread.clone();
        if let Some(id) = &request.previous_run {
            let (mut history, name) = self.history_of(id, fields).await?;
            history.append(&mut request.items);
            request.items = history;
            conversation.get_or_insert(name);
        }
        // Cursor cannot be given reasoning back, and no client depends on that.
        request.items.retain(|item| !matches!(item, Item::Reasoning(_)));
        check_images(&request.items, backend, fields)?;

        let preferences = self.store.preferences().await?;
        let resolved = cursor.resolve(&request.model, &preferences.gateway_model).await?;
        if resolved.effort_ignored {
            request.ignored.push(fields.effort.to_owned());
        }
        let tools_withheld = declares_tools && tool_registry.is_empty();
        if tools_withheld && request.may_call_tools {
            request.ignored.push(fields.tools.to_owned());
        }
        let tool_rule =
            if tools_withheld { Some(NO_TOOLS_RULE.to_owned()) } else { tool_registry.rule(request.parallel_calls) };
        let instructions = request.instructions.clone().filter(|text| !text.trim().is_empty());
        Ok(Prepared {
            rules: [instructions, tool_rule, request.format.rule()].into_iter().flatten().collect(),
            aside: backend.has_own_tools().then_some(OWN_TOOLS_ASIDE),
            keeps_text: request.store || preferences.keep_all_text,
            model: resolved.model,
            request,
            backend,
            tool_registry,
            tools_withheld,
            conversation,
        })
    }

    /// Returns all that a stored run was told and said, and the name of its conversation.
    async fn history_of(&self, id: &str, fields: &FieldNames) -> Result<(Vec<Item>, String)> {
        let unusable = |message| Code::PreviousResponseNotFound.because(message).at(fields.previous_run);
        let run = match self.stored_run(id, fields).await {
            Err(failure) if failure.code == Code::NotFound => return Err(unusable(failure.message)),
            found => found?,
        };
        if !matches!(run.status, Status::Completed | Status::Incomplete) {
            return Err(unusable(format!("`{id}` is {}, so it has no answer to continue from.", run.status)));
        }
        let mut history: Vec<Item> = self.store.part(id, Part::Input).await?;
        history.extend(self.store.part(id, Part::Output).await?);
        Ok((history, run.conversation))
    }

    async fn tools_refusal(&self, backend: Backend) -> Failure {
        let why = self.cursor.why_not_local().await;
        let message = format!(
            "Tool calls need the `local` backend, and this gateway is on `{backend}`. {why} The compat mode `codex-text` \
             answers in text without it."
        );
        Code::ToolBridgeUnavailable.because(message)
    }
}

fn refuse_empty(items: &[Item], fields: &FieldNames) -> Result<()> {
    if items.iter().all(|item| {
        matches!(item, Item::Message { .. }) && item.text().trim().is_empty() && item.images().next().is_none()
    }) {
        return Err(Failure::invalid(fields.items, "there is nothing to answer. Send a message."));
    }
    Ok(())
}

fn check_images(items: &[Item], backend: Backend, fields: &FieldNames) -> Result<()> {
    let newest_images = items.last().filter(|item| item.is_from(Role::User)).map_or(0, |item| item.images().count());
    if newest_images > Image::MAX_PER_PROMPT {
        let problem =
            format!("the last message has {newest_images} images, and Cursor takes {} at most.", Image::MAX_PER_PROMPT);
        return Err(Failure::invalid(fields.items, problem));
    }
    if !backend.takes_image_urls() && items.iter().flat_map(Item::images).any(|image| matches!(image, Image::Url(_))) {
        let message = format!(
            "An `{}` is a web address, and the `{backend}` backend fetches nothing. Send the image as a data: URL.",
            fields.image_url
        );
        return Err(Code::UnsupportedParameter.because(message).at(fields.items));
    }
    Ok(())
}
