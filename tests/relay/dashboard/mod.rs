//! The dashboard and `/api`: who may look, and what they see.

mod access;
mod browser;
mod costs;
mod curl;
mod history;
mod pages;
mod refusals;
