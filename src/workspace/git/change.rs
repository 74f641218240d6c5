//! The change in a working tree since some commit, as text for a reviewer.

use std::path::Path;

use super::Git;
use crate::types::failure::{Code, Result};
use crate::util::text;

const MAX_QUOTED_BYTES: usize = 256 * 1024;
const MAX_LIST_BYTES: usize = 32 * 1024;
/// To see whether a submodule is dirty, git would run itself there, under that one's own configuration.
const PLAIN_DIFF: [&str; 8] = [
    "diff",
    "--no-color",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=dirty",
    "--find-renames",
    "--relative",
    "--no-prefix",
];

/// Returns what has changed in `folder` since its history left `reference`, uncommitted and new files included.
pub fn change_since(folder: &Path, reference: &str) -> Result<String> {
    let git = Git::open(folder, "`diff_against`")?;
    let base = git.base_for(reference)?;
    git.include_new_files()?;
    let diff = git.diff(&base, "--patch")?;
    if diff.is_empty() {
        let message = format!(
            "Nothing has changed since `{}` outside submodules, so no job was started.",
            text::excerpt(reference, 80)
        );
        return Err(Code::InvalidArgs.because(message).at("diff_against"));
    }
    if diff.len() <= MAX_QUOTED_BYTES {
        return Ok(diff);
    }

    // Each file is quoted whole or not at all, so that one generated file cannot crowd out the others.
    let (mut quoted, mut left_out) = (String::new(), 0);
    for file in format!("\n{diff}").split("\ndiff --git ").skip(1) {
        if quoted.len() + file.len() <= MAX_QUOTED_BYTES && file.len() <= MAX_QUOTED_BYTES / 4 {
            quoted += &format!("diff --git {file}\n");
        } else {
            left_out += 1;
        }
    }
    let list = git.diff(&base, "--numstat")?;
    Ok(format!(
        "{quoted}\nThe change is too large to quote whole, so at least {left_out} files are left out above. Read those \
         yourself. These are all the files, with the lines added and removed:\n{}",
        text::head(&list, MAX_LIST_BYTES)
    ))
}

impl Git {
    fn base_for(&self, reference: &str) -> Result<String> {
        let commit_of = |name: &str| {
            self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
        };
        let is_name = !reference.contains('\0') && !reference.starts_with('^');
        match if is_name { commit_of(reference)? } else { None } {
            // What others have added to that branch since is no part of this change.
            Some(commit) => Ok(self.ask(&["merge-base", &commit, "HEAD"])?.unwrap_or(commit)),
            None if reference == "HEAD" => Ok(self.ask(&["hash-object", "-t", "tree", "--stdin"])?.unwrap_or_default()),
            None => {
                let message = format!("`{}` is no branch, tag or commit here.", text::excerpt(reference, 80));
                Err(Code::InvalidArgs.because(message).at("diff_against"))
            }
        }
    }

    /// Only the private index learns of them. A new `.env` is left out, as it is full of secrets.
    pub(super) fn include_new_files(&self) -> Result<()> {
        let own_rules =
            self.setting("core.excludesFile")?.map(|file| self.repository.top.join(file)).filter(|file| file.is_file());
        let own_rules = own_rules.map(|file| format!("--exclude-from={}", file.display()));
        let mut arguments = vec![
            "ls-files",
            "--others",
            "-z",
            "--exclude-standard",
            "--exclude=.env",
            "--exclude=.env.*",
            "--exclude=!.env.example",
        ];
        arguments.extend(own_rules.as_deref());
        let listed = self.run(&arguments, &[])?;
        // A name that ends in a slash is a nested repository.
        let files: Vec<u8> = listed
            .split_inclusive(|byte| *byte == 0)
            .filter(|name| !name.ends_with(b"/\0"))
            .flatten()
            .copied()
            .collect();
        if !files.is_empty() {
            self.run(&["add", "--intent-to-add", "--pathspec-from-file=-", "--pathspec-file-nul"], &files)?;
        }
        Ok(())
    }

    pub(super) fn diff(&self, base: &str, form: &str) -> Result<String> {
        let output = self.run(&[&PLAIN_DIFF[..], &[form, base, "--"]].concat(), &[])?;
        Ok(String::from_utf8_lossy(&output).into_owned())
    }
}
