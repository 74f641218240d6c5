//! A program at a terminal of its own, which a test reads and types at.

use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::Child;

use super::eventually;
use super::process::Process;
use super::sandbox::{Sandbox, run, tool};

/// Python's `pty` gives the program a terminal, and copies between that and its own pipes.
const ON_TERMINAL: &str =
    "import pty, sys; pty.spawn(['sh', '-c', 'stty rows 50 cols 160; exec \"$@\"', 'sh', *sys.argv[1:]])";

pub struct Terminal<'a> {
    sandbox: &'a Sandbox,
    child: Child,
    /// The output up to here has been waited for.
    seen: usize,
}

impl<'a> Terminal<'a> {
    /// Runs the command in the project folder.
    pub fn open(sandbox: &'a Sandbox, words: &[&str]) -> Self {
        let mut command = sandbox.command(tool("target/tools/venv/bin/python"));
        command.args(["-c", ON_TERMINAL]).args(words).env("TERM", "xterm").current_dir(sandbox.path("project"));
        // An earlier program may still be writing to its own.
        std::fs::remove_file(sandbox.path("screen")).ok();
        let screen = std::fs::File::create(sandbox.path("screen")).unwrap();
        Self { sandbox, child: command.stdin(Stdio::piped()).stdout(screen).spawn().unwrap(), seen: 0 }
    }
    /// It has no control sequences and no white space, since programs move the cursor in place of writing spaces.
    pub fn all_output(&self) -> String {
        let screen = self.sandbox.read("screen");
        let pieces = screen.split("\x1b[").enumerate().map(|(index, piece)| match index {
            0 => piece,
            _ => piece.split_once(|c: char| c.is_ascii_alphabetic()).map_or("", |(_, text)| text),
        });
        pieces.flat_map(str::split_whitespace).collect()
    }

    pub async fn wait_for(&mut self, words: &str) {
        let wanted: String = words.split_whitespace().collect();
        let found = || self.all_output().get(self.seen..)?.find(&wanted);
        let appears = eventually(words, async || found().is_some());
        if tokio::time::timeout(Duration::from_secs(35), appears).await.is_err() {
            panic!("{words:?} never appeared in:\n{}", self.all_output());
        }
        self.seen += found().unwrap() + wanted.len();
    }

    pub async fn press(&mut self, keys: &str) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).await.unwrap();
    }

    /// A dialog ignores keys for a moment after it opens.
    pub async fn press_until(&mut self, keys: &str, mut has_happened: impl AsyncFnMut() -> bool) {
        eventually("the effect of a key", async || {
            self.press(keys).await;
            tokio::time::sleep(Duration::from_millis(300)).await;
            has_happened().await
        })
        .await;
    }

    /// A prompt shows a moment before the echo is switched off, which no person is fast enough to notice.
    pub async fn type_once_hidden(&mut self, keys: &str) {
        let terminal = format!("/proc/{}/fd/0", Process::of(&self.child).descendants()[0].0);
        let is_hidden =
            async || run(self.sandbox.command("stty").args(["-F", &terminal])).await.success().contains("-echo");
        eventually("the end of the echo", is_hidden).await;
        self.press(keys).await;
    }
}
