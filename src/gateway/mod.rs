//! The HTTP server: the clients' protocols under `/v1`, our own routes under `/api`, and the dashboard.

mod api;
mod auth;
mod control;
mod dashboard;
mod error;
mod limits;
mod protocols;
mod query;
mod router;
mod sign_in;
mod state;

pub use router::router;
pub use state::Gateway;
