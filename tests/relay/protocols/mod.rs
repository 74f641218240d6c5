//! The protocols under `/v1`, and the conversations behind them.

mod answers;
mod chat;
mod client_tools;
mod codex;
mod continuation;
mod failures;
mod messages;
mod real_clients;
mod responses;
mod tool_choice;
mod working_day;
