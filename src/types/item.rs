//! What a conversation is made of, in no client's format. The store keeps these as JSON.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::types::content::{Content, Image};
use crate::types::event::{Event, ToolCall, Usage};

/// About what a screenshot costs.
const TOKENS_PER_IMAGE: i64 = 1500;
const TOKENS_PER_ITEM: i64 = 4;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    System,
    Developer,
    User,
    Assistant,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    Message {
        role: Role,
        content: Vec<Content>,
    },
    Reasoning(String),
    ToolCall(ToolCall),
    ToolOutput {
        call_id: String,
        content: Vec<Content>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
}

impl Item {
    pub fn said(role: Role, text: impl Into<String>) -> Self {
        Self::Message { role, content: vec![Content::Text(text.into())] }
    }

    pub fn tool_output(call_id: String, content: Vec<Content>) -> Self {
        Self::ToolOutput { call_id, content, is_error: false }
    }

    pub fn is_from(&self, speaker: Role) -> bool {
        matches!(self, Self::Message { role, .. } if *role == speaker)
    }

    pub fn content(&self) -> &[Content] {
        match self {
            Self::Message { content, .. } | Self::ToolOutput { content, .. } => content,
            Self::Reasoning(_) | Self::ToolCall(_) => &[],
        }
    }

    pub fn content_mut(&mut self) -> &mut [Content] {
        match self {
            Self::Message { content, .. } | Self::ToolOutput { content, .. } => content,
            Self::Reasoning(_) | Self::ToolCall(_) => &mut [],
        }
    }

    /// Returns the id of the call that this is the output of.
    pub fn answered_call(&self) -> Option<&str> {
        if let Self::ToolOutput { call_id, .. } = self { Some(call_id) } else { None }
    }

    pub fn images(&self) -> impl Iterator<Item = &Image> {
        self.content().iter().filter_map(|part| if let Content::Image(image) = part { Some(image) } else { None })
    }

    pub fn text(&self) -> Cow<'_, str> {
        match (self, self.content()) {
            (Self::Reasoning(text) | Self::ToolCall(ToolCall { arguments: text, .. }), _)
            | (_, [Content::Text(text)]) => text.into(),
            (_, content) => content.iter().filter_map(Content::text).collect::<Vec<_>>().join("\n").into(),
        }
    }

    /// This is the length of [`Self::text`], without joining its parts.
    pub fn text_bytes(&self) -> usize {
        match self {
            Self::Reasoning(text) | Self::ToolCall(ToolCall { arguments: text, .. }) => text.len(),
            Self::Message { content, .. } | Self::ToolOutput { content, .. } => Content::text_bytes(content),
        }
    }

    pub fn image_bytes(&self) -> usize {
        self.images().map(|image| image.data().len()).sum()
    }

    pub fn estimated_tokens(&self) -> i64 {
        TOKENS_PER_ITEM + Usage::tokens_in(self.text_bytes()) + self.images().map(|_| TOKENS_PER_IMAGE).sum::<i64>()
    }
}

/// Finds what the user has just sent. A message that follows a tool's output does not count: clients put a tool's
/// images and files there.
pub fn newest_user_message(items: &[Item]) -> Option<usize> {
    let is_model_turn = |item: &Item| item.is_from(Role::Assistant) || !matches!(item, Item::Message { .. });
    let last_turn = items.iter().rposition(is_model_turn);
    if last_turn.is_some_and(|index| items[index].answered_call().is_some()) {
        return None;
    }
    items.iter().rposition(|item| item.is_from(Role::User)).filter(|index| Some(*index) > last_turn)
}

/// The items that a run's events add up to.
#[derive(Debug, Default)]
pub struct Output {
    pub items: Vec<Item>,
    /// More text would start a new message.
    is_message_closed: bool,
}

impl Output {
    pub fn add(&mut self, event: &Event) {
        match (event, self.items.last_mut()) {
            (Event::Text(more), Some(Item::Message { content, .. })) if !self.is_message_closed => {
                if let Some(Content::Text(text)) = content.last_mut() {
                    text.push_str(more);
                }
            }
            (Event::Text(text), _) => {
                self.is_message_closed = false;
                self.items.push(Item::said(Role::Assistant, text));
            }
            (Event::Reasoning(more), Some(Item::Reasoning(text))) => text.push_str(more),
            (Event::Reasoning(text), _) => self.items.push(Item::Reasoning(text.clone())),
            (Event::ToolCalls(calls), _) => self.items.extend(calls.iter().cloned().map(Item::ToolCall)),
            (Event::MessageEnd, _) => self.is_message_closed = true,
            _ => {}
        }
    }

    pub fn messages(&self) -> impl DoubleEndedIterator<Item = Cow<'_, str>> {
        self.items.iter().filter(|item| item.is_from(Role::Assistant)).map(Item::text)
    }

    pub fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.items.iter().filter_map(|item| if let Item::ToolCall(call) = item { Some(call) } else { None })
    }

    pub fn answer(&self) -> String {
        self.messages().collect::<Vec<_>>().join("\n\n")
    }
}
