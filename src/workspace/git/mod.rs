//! Reading a repository without running anything that it configures.
//!
//! Filters, diff drivers, hooks and file monitors are all named in its `config`. So git only ever sees a private git
//! folder, which has the repository's refs and index, borrows its objects, and has a configuration of ours.

mod change;
mod remote;

use std::fs;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub use change::change_since;
pub use remote::Remote;

use crate::types::failure::{Code, Failure, Result};
use crate::util::{files, text};

/// These settings say how to read the files, and none of them names a program.
const HARMLESS_SETTINGS: [(&str, &[&str]); 2] = [
    (
        "core",
        &["repositoryformatversion", "filemode", "symlinks", "ignorecase", "precomposeunicode", "autocrlf", "eol"],
    ),
    ("extensions", &["objectformat", "refstorage"]),
];
const UNFINISHED_OPERATIONS: [&str; 5] =
    ["MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply"];
const MAX_OUTPUT_BYTES: u64 = 16 * 1024 * 1024;

pub struct Repository {
    top: PathBuf,
    /// These two differ in a linked worktree.
    own_folder: PathBuf,
    common_folder: PathBuf,
}

impl Repository {
    pub fn at(top: &Path) -> Option<Self> {
        // In a worktree or a submodule, `.git` is a file that names the real folder.
        let pointer = read_small(&top.join(".git"));
        let own_folder = top.join(pointer.strip_prefix("gitdir:").map_or(".git", str::trim));
        let common_folder = files::resolve(&own_folder.join(read_small(&own_folder.join("commondir")).trim()));
        own_folder.is_dir().then(|| Self { top: top.to_owned(), own_folder, common_folder })
    }

    pub fn index_file(&self) -> PathBuf {
        self.own_folder.join("index")
    }

    pub fn exclude_file(&self) -> PathBuf {
        self.common_folder.join("info").join("exclude")
    }

    pub fn is_linked_worktree(&self) -> bool {
        self.own_folder.join("commondir").exists()
    }

    /// Whether a merge, a rebase or the like has stopped halfway.
    pub fn is_in_operation(&self) -> bool {
        UNFINISHED_OPERATIONS.iter().any(|name| self.own_folder.join(name).exists())
    }

    /// Makes `private` a git folder in the same state as this one, without its remotes, hooks and programs.
    pub fn write_private_folder(&self, private: &Path) -> io::Result<()> {
        write_empty_folder(private)?;
        for name in ["refs", "reftable", "packed-refs", "shallow", "info/exclude"] {
            copy_tree(&self.common_folder.join(name), &private.join(name))?;
        }
        for entry in fs::read_dir(&self.own_folder)?.flatten() {
            let name = entry.file_name();
            if name == "HEAD" || name == "index" || name.to_string_lossy().starts_with("sharedindex.") {
                copy_tree(&entry.path(), &private.join(name))?;
            }
        }
        // Git trusts the index's entries only for files that are older than the index.
        if let Ok(written_at) = self.index_file().metadata().and_then(|metadata| metadata.modified()) {
            fs::File::options().write(true).open(private.join("index"))?.set_modified(written_at)?;
        }
        fs::write(private.join("objects/info/alternates"), files::show(&self.common_folder.join("objects")) + "\n")?;
        fs::write(private.join("config"), self.harmless_settings())
    }

    fn harmless_settings(&self) -> String {
        let theirs = read_small(&self.common_folder.join("config")).to_lowercase();
        let assignments =
            theirs.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| (key.trim(), value.trim()));
        let plain: Vec<_> = assignments.filter(|(_, value)| value.chars().all(|c| c.is_ascii_alphanumeric())).collect();
        let section = |(name, keys): (&str, &[&str])| {
            let lines =
                plain.iter().filter(|(key, _)| keys.contains(key)).map(|(key, value)| format!("\t{key} = {value}\n"));
            format!("[{name}]\n{}", text::join(lines, ""))
        };
        text::join(HARMLESS_SETTINGS.map(section), "")
    }
}

/// Makes `private` the git folder of a repository without commits.
pub fn write_empty_folder(private: &Path) -> io::Result<()> {
    for folder in ["refs", "info", "objects/info"] {
        fs::create_dir_all(private.join(folder))?;
    }
    fs::write(private.join("HEAD"), "ref: refs/heads/main\n")
}

/// Git, set up to work in `folder` through a private git folder.
struct Git {
    repository: Repository,
    folder: PathBuf,
    private: TempDir,
}

impl Git {
    fn open(folder: &Path, needed_for: &str) -> Result<Self> {
        let outside = || {
            Code::InvalidArgs
                .because(format!("{needed_for} needs a git repository, and {} is in none.", folder.display()))
        };
        let repository = folder.ancestors().find_map(Repository::at).ok_or_else(outside)?;
        let private = tempfile::tempdir().map_err(unusable)?;
        repository.write_private_folder(private.path()).map_err(unusable)?;
        // Its attributes could pick one of the user's own filters, or pass a source file off as binary.
        fs::write(private.path().join("info/attributes"), "* !filter !diff\n").map_err(unusable)?;
        Ok(Self { repository, folder: folder.to_owned(), private })
    }

    /// Reads one of the repository's own settings, which runs nothing.
    fn setting(&self, key: &str) -> Result<Option<String>> {
        self.ask(&[
            "config",
            "--file",
            &files::show(&self.repository.common_folder.join("config")),
            "--path",
            "--get",
            key,
        ])
    }

    /// Returns the first line that git prints, or `None` if it fails.
    fn ask(&self, arguments: &[&str]) -> Result<Option<String>> {
        let output = self.try_run(arguments, &[]).map_err(unusable)?.ok();
        Ok(output.map(|output| String::from_utf8_lossy(&output).lines().next().unwrap_or_default().to_owned()))
    }

    fn run(&self, arguments: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        self.try_run(arguments, input).map_err(unusable)?.map_err(|said| unusable(io::Error::other(said)))
    }

    /// The inner error is what git said. A very long output is cut.
    fn try_run(&self, arguments: &[&str], input: &[u8]) -> io::Result<Result<Vec<u8>, String>> {
        let (mut input_file, mut errors) = (tempfile::tempfile()?, tempfile::tempfile()?);
        input_file.write_all(input).and_then(|()| input_file.rewind())?;
        let mut git = Command::new(which::which("git").map_err(|_| io::Error::other("git is not installed"))?);
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("GIT_")) {
            git.env_remove(name);
        }
        git.env("GIT_DIR", self.private.path()).env("GIT_WORK_TREE", &self.repository.top).current_dir(&self.folder);
        // The user's own configuration may name a hook folder or a monitor inside the repository.
        let no_hooks = format!("core.hooksPath={}", files::show(&self.private.path().join("hooks")));
        git.args(["-c", &no_hooks, "-c", "core.fsmonitor=false", "-c", "core.quotePath=false", "--literal-pathspecs"]);
        let mut child =
            git.args(arguments).stdin(input_file).stdout(Stdio::piped()).stderr(errors.try_clone()?).spawn()?;

        let mut output = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output)?;
        }
        if child.wait()?.success() || output.len() as u64 == MAX_OUTPUT_BYTES {
            return Ok(Ok(output));
        }
        let mut said = Vec::new();
        errors.rewind().and_then(|()| errors.read_to_end(&mut said))?;
        Ok(Err(text::excerpt(&String::from_utf8_lossy(&said), 400)))
    }
}

fn unusable(error: io::Error) -> Failure {
    Code::GitFailed.because(format!("Cannot read the repository: {error}."))
}

/// Anything but an ordinary, small file reads as empty.
fn read_small(path: &Path) -> String {
    let is_fit = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= 1024 * 1024);
    is_fit.then(|| files::read_text(path).ok().flatten()).flatten().unwrap_or_default()
}

/// Copies ordinary files only. One that is missing, or goes missing meanwhile, is left out.
fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    let copied = match from.symlink_metadata() {
        Ok(metadata) if metadata.is_dir() => fs::create_dir_all(to).and_then(|()| {
            fs::read_dir(from)?.flatten().try_for_each(|entry| copy_tree(&entry.path(), &to.join(entry.file_name())))
        }),
        Ok(metadata) if metadata.is_file() => fs::copy(from, to).map(drop),
        _ => Ok(()),
    };
    files::unless_missing(copied)
}
