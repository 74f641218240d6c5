//! Getting a user set up: the checks of `doctor` and the Setup page, and the edits to clients' configuration.

pub mod checks;
pub mod clients;
