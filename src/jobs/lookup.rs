//! Finding jobs again.

use std::path::Path;

use super::Jobs;
use crate::delegated::project;
use crate::store::Run;
use crate::types::failure::{Code, Result};
use crate::util::{files, text};

impl Jobs {
    /// Returns the latest jobs whose project `folder` lies in, or of all projects. The newest comes first.
    pub async fn list(&self, folder: Option<&Path>, limit: u16) -> Result<Vec<Run>> {
        self.delegated.recover().await?;
        self.store.latest_jobs(folder.map(files::resolve).as_deref(), limit).await
    }

    /// `name` is the id of a job or a turn, a part of one, or `last` for the latest job in `folder`.
    pub async fn find(&self, name: &str, folder: &Path) -> Result<String> {
        if name == "last" {
            let none = || Code::UnknownJob.because(format!("No job has run in {}.", folder.display()));
            return Ok(self.list(Some(folder), 1).await?.pop().ok_or_else(none)?.id);
        }
        let shown = text::excerpt(name, 80);
        match self.store.delegated_ids_with(name, 2).await?.as_slice() {
            [id] if !name.is_empty() => Ok(id.clone()),
            [first, second] => Err(Code::UnknownJob
                .because(format!("`{shown}` is part of several ids, such as {first} and {second}. Give more of it."))),
            _ => Err(Code::UnknownJob
                .because(format!("There is no job `{shown}`. `cursor-relay job list` has the latest ones."))),
        }
    }

    /// Refuses unless `folder` is the job's project. A host that approves a call then sees where it will write.
    pub async fn check_project(&self, job_id: &str, folder: &Path) -> Result<()> {
        let record = self.ended(job_id).await?;
        let project = record.run.details.cwd().unwrap_or_default();
        if folder.is_absolute() && files::resolve(folder) == Path::new(project) {
            return project::resolve(&self.settings, folder).map(drop);
        }
        Err(Code::ScopeRejected.because(format!("`cwd` must be that job's project, which is {project}.")).at("cwd"))
    }
}
