//! The protocols under `/v1`, and the conversations behind them.

mod client_tools;
mod continuation;
mod real_clients;
mod responses;
