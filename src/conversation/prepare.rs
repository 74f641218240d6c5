//! Working out whether and how a request can be served.

use super::tool_rule;
use super::tools::ToolRegistry;
use super::{Conversations, FieldNames, Request, ToolChoice};
use crate::config::Compat;
use crate::model::Model;
use crate::types::backend::Backend;
use crate::types::content::{Content, Image};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{self, Item};

const STRICT_REFUSAL: &str = "This request declares tools, which the compat mode `strict` refuses. Use `tools` for \
    real tool calls (it needs Cursor's SDK Bridge) or `codex-text` for an answer in text. Set the mode with \
    RESPONSES_COMPAT, or per request with the header x-relay-compat.";
const MAX_TEXT_BYTES: usize = 8 * 1024 * 1024;
const OWN_TOOLS_ASIDE: &str = "Answer directly in text, without using any of your own tools.";

/// A request that can be served, with its whole history in `request.items` and its tools in `tool_registry`.
pub(super) struct Prepared {
    pub request: Request,
    pub backend: Backend,
    pub model: Model,
    pub tool_registry: ToolRegistry,
    /// The client declared tools that the model does not get.
    pub tools_withheld: bool,
    pub estimated_tokens: i64,
    pub conversation: Option<String>,
}

impl Prepared {
    /// Returns what a new agent is told before the history: the client's instructions, then ours.
    pub fn rules(&self) -> Vec<String> {
        let Self { request, tool_registry, .. } = self;
        let instructions = request.instructions.clone().filter(|text| !text.trim().is_empty());
        let tool_rule = if self.tools_withheld {
            Some(tool_rule::NO_TOOLS.to_owned())
        } else {
            tool_rule::where_tools_are(tool_registry, request)
        };
        [instructions, tool_rule, request.format.rule()].into_iter().flatten().collect()
    }

    /// Returns what holds for this reply alone.
    pub fn reply_rule(&self) -> Option<String> {
        tool_rule::demand(&self.tool_registry, &self.request.tool_choice)
    }

    pub fn aside(&self) -> Option<&'static str> {
        self.backend.has_own_tools().then_some(OWN_TOOLS_ASIDE)
    }
}

impl Conversations {
    pub(super) async fn prepare(&self, mut request: Request) -> Result<Prepared> {
        let (cursor, fields) = (&self.cursor, request.fields);
        if let Some(refusal) = request.unreadable_part.take().filter(|_| !request.caller.resends_refused_messages) {
            return Err(refusal);
        }
        let declares_tools = !request.tools.is_empty();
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
        if !wants_calls || !backend.calls_client_tools() || request.tool_choice == ToolChoice::None {
            request.tools.clear();
        }
        check_tool_choice(&request, declares_tools)?;

        self.fill_in_references(&mut request).await?;
        refuse_empty(&request.items, fields)?;
        let earlier_conversation = self.put_previous_run_first(&mut request).await?;
        // Cursor cannot be given reasoning back, and no client depends on that.
        request.items.retain(|item| !matches!(item, Item::Reasoning(_)));
        check_images(&mut request, backend)?;
        refuse_huge(&request)?;
        let estimated_tokens = request.estimated_tokens();

        let preferences = self.store.preferences().await?;
        let resolved = cursor.resolve(&request.model, &preferences.gateway_model).await?;
        if resolved.effort_ignored {
            request.ignored.push(fields.effort.to_owned());
        }
        let tools_withheld = declares_tools && request.tools.is_empty();
        if tools_withheld && request.tool_choice != ToolChoice::None {
            request.ignored.push(fields.tools.to_owned());
        }
        Ok(Prepared {
            estimated_tokens,
            tool_registry: ToolRegistry::new(std::mem::take(&mut request.tools)),
            conversation: request.caller.conversation.clone().or(earlier_conversation),
            model: resolved.model,
            request,
            backend,
            tools_withheld,
        })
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

/// A run that could not make the demanded call would be billed for nothing.
fn check_tool_choice(request: &Request, declares_tools: bool) -> Result<()> {
    let field = request.fields.tool_choice;
    match &request.tool_choice {
        ToolChoice::Auto | ToolChoice::None => Ok(()),
        _ if !declares_tools => Err(Failure::invalid(field, "it demands a call, but no tool is declared.")),
        _ if request.tools.is_empty() => {
            Err(Failure::unsupported(field, "This request is answered in text, so leave the choice to the model."))
        }
        ToolChoice::Named(name) if request.tools.iter().all(|tool| tool.name != *name) => {
            Err(Failure::invalid(field, "it names a tool that is not declared."))
        }
        ToolChoice::Required | ToolChoice::Named(_) => Ok(()),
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

/// No model takes this much, and Cursor's bridge would spend seconds on it while every other run waits.
fn refuse_huge(request: &Request) -> Result<()> {
    let instruction_bytes = request.instructions.as_ref().map_or(0, String::len);
    if instruction_bytes + request.items.iter().map(Item::text_bytes).sum::<usize>() > MAX_TEXT_BYTES {
        let message = "The prompt is too long: it has more than 8 MB of text. Send less history.";
        return Err(Code::RequestTooLarge.because(message).at(request.fields.items));
    }
    Ok(())
}

/// Only the newest message is refused. An older one comes again with every request, so it gets a note.
fn check_images(request: &mut Request, backend: Backend) -> Result<()> {
    let fields = request.fields;
    let newest = item::newest_user_message(&request.items).filter(|_| !request.caller.resends_refused_messages);
    let newest_images: Vec<_> = newest.into_iter().flat_map(|index| request.items[index].images()).collect();
    if newest_images.len() > Image::MAX_PER_PROMPT {
        let (count, limit) = (newest_images.len(), Image::MAX_PER_PROMPT);
        let problem = format!("the last message has {count} images, and Cursor takes {limit} at most.");
        return Err(Failure::invalid(fields.items, problem));
    }
    if backend.takes_image_urls() {
        return Ok(());
    }
    if newest_images.iter().any(|image| matches!(image, Image::Url(_))) {
        let message = format!(
            "An `{}` is a web address, and the `{backend}` backend fetches nothing. Send the image itself, in base64.",
            fields.image_url
        );
        return Err(Code::UnsupportedParameter.because(message).at(fields.items));
    }
    let mut has_replaced = false;
    for part in request.items.iter_mut().flat_map(Item::content_mut) {
        if let Content::Image(Image::Url(url)) = part {
            *part = Content::Text(format!("[An image that could not be fetched: {url}]"));
            has_replaced = true;
        }
    }
    request.ignored.extend(has_replaced.then(|| fields.image_url.to_owned()));
    Ok(())
}
