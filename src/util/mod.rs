//! Small helpers that know nothing of the product.

pub mod clock;
pub mod files;
pub mod private;
pub mod redact;
pub mod secrets;
pub mod text;
