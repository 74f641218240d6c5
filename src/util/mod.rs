//! Small helpers that know nothing of the product.

pub mod awake;
pub mod clock;
pub mod files;
pub mod front_matter;
pub mod json;
pub mod private;
pub mod redact;
pub mod secrets;
pub mod text;
pub mod threads;
pub mod trace;
