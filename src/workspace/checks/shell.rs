//! The shell that Cursor gives the agent, which a check's script has to be written for.

use crate::util::text;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shell {
    Posix,
    PowerShell,
}

impl Shell {
    pub fn of_agent() -> Self {
        let variable = |name| std::env::var(name).unwrap_or_default();
        if cfg!(windows) { Self::on_windows(&variable("MSYSTEM"), &variable("SHELL")) } else { Self::Posix }
    }

    /// Cursor takes PowerShell, unless these two variables point to Git's Bash or to Zsh.
    fn on_windows(msystem: &str, shell: &str) -> Self {
        let is_git_bash = shell.to_lowercase().contains("git") && shell.ends_with("bash.exe");
        if !msystem.is_empty() || is_git_bash || shell.contains("zsh") { Self::Posix } else { Self::PowerShell }
    }

    pub fn script_name(self) -> &'static str {
        match self {
            Self::Posix => "check.sh",
            Self::PowerShell => "check.ps1",
        }
    }

    /// Returns the script's source, with these variables set at its top.
    pub fn script(self, variables: &[(&str, String)]) -> String {
        let assignments = |sign: &str| {
            text::join(variables.iter().map(|(name, value)| format!("{sign}{name}={}\n", self.quoted(value))), "")
        };
        match self {
            Self::Posix => assignments("") + include_str!("check.sh"),
            // Without a byte order mark, Windows PowerShell does not read the file as UTF-8.
            Self::PowerShell => format!("\u{feff}{}{}", assignments("$"), include_str!("check.ps1")),
        }
    }

    /// Returns the command that runs a script, so that the check sees the agent's own kind of shell.
    pub fn invocation(self, path: &str) -> String {
        let start = match self {
            Self::Posix => ".",
            Self::PowerShell if which::which("pwsh").is_ok() => "pwsh -NoProfile -ExecutionPolicy Bypass -File",
            Self::PowerShell => "powershell -NoProfile -ExecutionPolicy Bypass -File",
        };
        format!("{start} {}", self.quoted(path))
    }

    fn quoted(self, word: &str) -> String {
        match self {
            Self::Posix => text::shell_quoted(word),
            Self::PowerShell => text::powershell_quoted(word),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Shell;

    #[test]
    fn windows_has_powershell_unless_git_bash_is_meant() {
        for (msystem, shell, expected) in [
            ("", "", Shell::PowerShell),
            ("MINGW64", "", Shell::Posix),
            ("MINGW64", "pwsh", Shell::Posix),
            ("", r"C:\Program Files\Git\bin\bash.exe", Shell::Posix),
            ("", "/usr/bin/bash", Shell::PowerShell),
            ("", r"C:\cygwin64\bin\bash.exe", Shell::PowerShell),
        ] {
            assert_eq!(Shell::on_windows(msystem, shell), expected, "{msystem} {shell}");
        }
    }
}
