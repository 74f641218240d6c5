//! Getting a user set up: the checks of `doctor` and the Setup page, the edits to clients' configuration, and the
//! gateway in the background.

pub mod checks;
pub mod clients;
pub mod gateways;
pub mod keys;
mod offer;

pub use offer::Offer;
