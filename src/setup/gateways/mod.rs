//! The gateways that run on this home folder: finding, asking, starting and replacing them.
//!
//! A gateway is known by the record that it keeps while it listens, and never by what answers on a port. So a
//! stranger on our port is sent nothing.

mod record;
mod remote;
mod start;

pub use record::Registration;
pub use remote::{RunningGateway, Status};
pub use start::{COMMAND, Fit, Outcome, ensure_running, is_port_taken};
