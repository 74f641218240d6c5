//! The types that every layer speaks in. They belong to no client's protocol and to none of Cursor's.

pub mod backend;
pub mod content;
pub mod event;
pub mod failure;
pub mod item;
pub mod origin;
pub mod placement;
pub mod question;
