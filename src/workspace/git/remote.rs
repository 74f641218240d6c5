//! The remote branch that a checkout follows, for an agent that can see only that.

use std::path::Path;

use reqwest::Url;
use serde::{Deserialize, Serialize};

use super::Git;
use crate::types::failure::{Code, Failure, Result};
use crate::util::{files, text};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Remote {
    /// This is the checkout's name for it, such as `origin`.
    pub name: String,
    /// This has no credentials.
    pub url: String,
    pub branch: String,
    /// The project is this folder of the repository.
    pub folder: String,
}

impl Remote {
    /// Also returns notes on how the remote branch differs from the checkout.
    pub fn of(folder: &Path) -> Result<(Self, Vec<String>)> {
        let git = Git::open(folder, "`placement: cloud`")?;
        let setting = |key: String| git.setting(&key);

        let local_branch = git.ask(&["symbolic-ref", "--quiet", "HEAD"])?;
        let local_branch = local_branch.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
        let local_branch =
            local_branch.ok_or_else(|| refusal("No branch is checked out. Switch to one, and push it."))?;
        let name = setting(format!("branch.{local_branch}.remote"))?
            .filter(|name| name != ".")
            .unwrap_or_else(|| "origin".into());
        let address = setting(format!("remote.{name}.url"))?;
        let address =
            address.ok_or_else(|| refusal(format!("There is no remote `{name}`. Add one, and push the branch.")))?;
        let url = web_address(&address)
            .ok_or_else(|| refusal(format!("The remote `{name}` is not on a git host that Cursor could reach.")))?;

        // A branch that was made from `origin/main` follows that one, even after a push under its own name.
        let followed = setting(format!("branch.{local_branch}.merge"))?;
        let followed = followed.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
        let count = |range: String| {
            Ok::<_, Failure>(
                git.ask(&["rev-list", "--count", &range, "--"])?.and_then(|count| count.parse::<u64>().ok()),
            )
        };
        let mut pushed = None;
        for branch in [local_branch].into_iter().chain(followed) {
            if pushed.is_none() && count(format!("refs/remotes/{name}/{branch}..HEAD"))? == Some(0) {
                pushed = Some(branch.to_owned());
            }
        }
        let unpushed = || {
            refusal(format!(
                "`{local_branch}` has commits that a cloud agent would not find on `{name}`. Push it first."
            ))
        };
        let branch = pushed.ok_or_else(unpushed)?;

        let mut notes = Vec::new();
        git.include_new_files()?;
        let uncommitted = git.diff("HEAD", "--name-only")?;
        if !uncommitted.is_empty() {
            notes.push(format!("Uncommitted work is not included: {}.", text::some_of(uncommitted.lines().collect())));
        }
        if count(format!("HEAD..refs/remotes/{name}/{branch}"))? != Some(0) {
            notes.push(format!("It started from `{name}/{branch}`, which is ahead of the checkout."));
        }
        let folder = files::show(folder.strip_prefix(&git.repository.top).unwrap_or(Path::new("")));
        Ok((Self { name, url, branch, folder }, notes))
    }

    pub fn fetch_command(&self, branch: &str) -> Option<String> {
        let words = shlex::try_join(["git", "fetch", &self.name, branch]).ok();
        words.filter(|_| !self.name.starts_with('-') && !branch.starts_with('-'))
    }
}

fn refusal(message: impl Into<String>) -> Failure {
    Code::NotPushed.because(message).at("placement")
}

/// Cursor takes only the form `https://host/owner/repository`.
fn web_address(address: &str) -> Option<String> {
    let url = match address.split_once(':') {
        Some((host, path)) if !path.starts_with("//") && host.len() > 1 && !host.contains('/') => {
            Url::parse(&format!("ssh://{host}/{}", path.trim_start_matches('/')))
        }
        _ => Url::parse(address),
    };
    let url = url.ok().filter(|url| ["https", "http", "ssh", "git"].contains(&url.scheme()))?;
    let path = url.path().trim_matches('/').trim_end_matches(".git");
    let port = url.port().filter(|_| url.scheme() == "https").map(|port| format!(":{port}")).unwrap_or_default();
    Some(match (url.host_str()?, path.split('/').collect::<Vec<_>>().as_slice()) {
        ("ssh.dev.azure.com", ["v3", owner, project, name]) => {
            format!("https://dev.azure.com/{owner}/{project}/_git/{name}")
        }
        ("ssh.github.com", _) => format!("https://github.com/{path}"),
        (host, _) => format!("https://{host}{port}/{path}"),
    })
}

#[cfg(test)]
mod tests {
    use super::web_address;

    #[test]
    fn every_form_of_address_loses_its_credentials() {
        for address in [
            "https://git.example.com/me/app",
            "https://me:s3cret@git.example.com/me/app.git/",
            "https://s3cret@git.example.com/me/app.git?token=s3cret#s3cret",
            "git@git.example.com:me/app.git",
            "ssh://git@git.example.com:2222/me/app.git",
        ] {
            assert_eq!(web_address(address).as_deref(), Some("https://git.example.com/me/app"), "{address}");
        }
        for address in ["/srv/app.git", "../app", "file:///srv/app", r"C:\code\app"] {
            assert_eq!(web_address(address), None, "{address}");
        }
    }
}
