//! Agents: the subagent definitions that delegated work can use.

use std::path::PathBuf;

use askama::Template;
use axum::extract::Query;
use axum::response::Html;
use serde::Deserialize;

use super::page::{Page, render};
use crate::subagents::{self, Subagent};
use crate::types::failure::{Code, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Project {
    cwd: String,
}

#[derive(Template)]
#[template(path = "agents.html")]
struct Agents {
    page: Page,
    project: PathBuf,
    subagents: Vec<Subagent>,
}

pub async fn show(page: Page, Query(Project { cwd }): Query<Project>) -> Result<Html<String>> {
    let project =
        std::path::absolute(if cwd.trim().is_empty() { "." } else { cwd.trim() }).ok().filter(|folder| folder.is_dir());
    let project = project.ok_or_else(|| Code::NotFound.because("There is no such folder."))?;
    render(&Agents { page, subagents: subagents::discover(Some(&project)), project })
}
