//! The dashboard and `/api`: who may look, and what they see.

mod access;
mod history;
mod pages;
