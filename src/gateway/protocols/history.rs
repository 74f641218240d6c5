//! Gathering a request's items, among them what Cursor cannot be given.
//!
//! A history comes again with every request, so refusing one old item would end its conversation for good. Such an
//! item becomes a note. Only the user's newest message is refused, as the user can still change that.

use super::ignored::Ignored;
use crate::conversation::Request;
use crate::types::content::{Content, Image};
use crate::types::failure::{Failure, Result};
use crate::types::item::{self, Item, Role};
use crate::util::text;

const MAX_KIND_BYTES: usize = 64;

pub struct History<'a> {
    /// This is the protocol's name for the list.
    field: &'static str,
    items: Vec<Item>,
    ignored: &'a mut Ignored,
    /// These say why a part of the item at that index could not be read.
    refusals: Vec<(usize, Failure)>,
    unreadable_items: usize,
}

impl<'a> History<'a> {
    pub fn new(field: &'static str, ignored: &'a mut Ignored) -> Self {
        Self { field, items: Vec::new(), ignored, refusals: Vec::new(), unreadable_items: 0 }
    }

    pub fn next_index(&self) -> usize {
        self.items.len()
    }

    pub fn push(&mut self, item: Item) {
        self.items.push(item);
    }

    /// Adds nothing for a message with no parts.
    pub fn push_message(&mut self, role: Role, content: Vec<Content>) {
        if !content.is_empty() {
            self.push(Item::Message { role, content });
        }
    }

    pub fn ignore(&mut self, kind: &str) {
        self.ignored.add(&format!("{}.{kind}", self.field));
    }

    /// Passes on what is readable in an item of a kind that we do not know.
    pub fn push_foreign_item(&mut self, kind: &str, mut content: Vec<Content>) {
        self.ignore(kind);
        self.excuse_next_item();
        let kind = text::excerpt(kind, MAX_KIND_BYTES);
        if content.is_empty() {
            self.unreadable_items += 1;
            content.push(note(&kind));
        } else {
            content.insert(0, Content::Text(format!("[An item of type `{kind}` follows.]")));
        }
        self.push_message(Role::User, content);
    }

    /// Returns the note for a part of the next item. `place` is the field that a refusal names.
    pub fn unreadable_part(&mut self, kind: &str, place: String) -> Content {
        let way_out = format!(
            "Cursor takes text and images, not `{}`, and has no file store. Send the text itself, or an image in base64.",
            text::excerpt(kind, MAX_KIND_BYTES)
        );
        self.leave_out(kind, Failure::unsupported(place, &way_out))
    }

    /// Takes what [`image`](super::image) made of a part of the next item.
    pub fn image(&mut self, image: Result<Image, String>, place: impl FnOnce() -> String) -> Content {
        match image {
            Ok(image) => Content::Image(image),
            Err(problem) => self.leave_out("image", Failure::invalid(place(), problem)),
        }
    }

    /// The next item is not the user's own, so its notes stand even if it is the newest.
    pub fn excuse_next_item(&mut self) {
        while self.refusals.pop_if(|(index, _)| *index == self.items.len()).is_some() {}
    }

    /// Returns a request that has nothing but these items so far.
    pub fn finish(self) -> Result<Request> {
        if self.unreadable_items > 0 && self.unreadable_items == self.items.len() {
            return Err(Failure::unsupported(self.field, "Cursor can be given none of its items. Send a message."));
        }
        let newest = item::newest_user_message(&self.items);
        let refusal = self.refusals.into_iter().find(|(index, _)| Some(*index) == newest);
        Ok(Request { unreadable_part: refusal.map(|(_, refusal)| refusal), ..Request::plain(self.items) })
    }

    fn leave_out(&mut self, kind: &str, refusal: Failure) -> Content {
        self.ignore(kind);
        self.refusals.push((self.items.len(), refusal));
        note(&text::excerpt(kind, MAX_KIND_BYTES))
    }
}

pub fn note(kind: &str) -> Content {
    Content::Text(format!("[Something of type `{kind}` was here. It cannot be shown to you.]"))
}
