//! One of our own commands, as a client or a person is to run it.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::config::Home;
use crate::supervisor;
use crate::util::{files, text};

/// It works from any folder, and with none of our variables.
pub struct Invocation {
    pub program: String,
    pub args: Vec<String>,
}

impl Invocation {
    pub fn of(home: &Home, args: &[&str]) -> Result<Self> {
        let mut invocation = Self::without_home(args)?;
        if !home.is_default() {
            invocation.args.extend(["--home".to_owned(), unicode(home.path())?]);
        }
        Ok(invocation)
    }

    pub fn without_home(args: &[&str]) -> Result<Self> {
        let args = args.iter().map(|arg| (*arg).to_owned()).collect();
        Ok(Self { program: unicode(supervisor::this_program()?)?, args })
    }

    /// Returns the short form for advice, which counts on `PATH`.
    pub fn by_name(self) -> Self {
        Self { program: env!("CARGO_PKG_NAME").to_owned(), ..self }
    }

    /// Returns it for a client that hands a whole line to a shell. On Windows that is cmd or Git Bash, and both
    /// take double quotes and forward slashes.
    pub fn command_line(&self) -> String {
        if cfg!(windows) {
            text::join(self.words().map(|word| quoted(word, |word| format!("\"{}\"", files::show(word.as_ref())))), " ")
        } else {
            self.for_posix_shell()
        }
    }

    fn for_posix_shell(&self) -> String {
        text::join(self.words().map(|word| quoted(word, text::shell_quoted)), " ")
    }

    fn for_powershell(&self) -> String {
        let line = text::join(self.words().map(|word| quoted(word, text::powershell_quoted)), " ");
        // Without the call operator, a quoted program is only a string.
        if line.starts_with('\'') { format!("& {line}") } else { line }
    }

    pub(super) fn words(&self) -> impl Iterator<Item = &str> {
        [&self.program].into_iter().chain(&self.args).map(String::as_str)
    }
}

/// Shows it as it would be typed in this platform's usual shell.
impl fmt::Display for Invocation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&if cfg!(windows) { self.for_powershell() } else { self.for_posix_shell() })
    }
}

fn quoted(word: &str, quote: impl Fn(&str) -> String) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain { word.to_owned() } else { quote(word) }
}

fn unicode(path: &Path) -> Result<String> {
    path.to_str().map(str::to_owned).with_context(|| format!("{} is not valid Unicode", path.display()))
}

#[cfg(test)]
mod tests {
    use super::Invocation;

    #[test]
    fn each_shell_gets_its_own_quoting() {
        let args = ["mcp", "--home", r"C:\O'Neil $x"].map(str::to_owned).into();
        let invocation = Invocation { program: r"C:\Program Files\r.exe".to_owned(), args };
        assert_eq!(invocation.for_powershell(), r"& 'C:\Program Files\r.exe' mcp --home 'C:\O''Neil $x'");
        assert_eq!(invocation.for_posix_shell(), r"'C:\Program Files\r.exe' mcp --home 'C:\O'\''Neil $x'");
    }
}
