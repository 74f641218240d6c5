//! Keeping Codex's requests to the gateway away from a proxy. No profile can, so a line in Codex's `.env` does.

use std::path::Path;

use anyhow::Result;

use crate::setup::clients::FileChange;
use crate::setup::clients::profile::LOOPBACK;

const MARK: &str = "# cursor-relay's gateway is never reached through a proxy";

/// The line goes last, where Codex fills in the user's own exemptions from the shell or from the lines above.
pub fn set_exemption(codex_folder: &Path, is_installed: bool) -> Result<FileChange> {
    let file = FileChange::read(codex_folder.join(".env"))?;
    let before = file.before.as_deref().unwrap_or_default();
    if !is_installed && !before.contains(MARK) {
        return Ok(file);
    }
    let mut text: String = before.split_inclusive('\n').filter(|line| !line.contains(MARK)).collect();
    if is_installed {
        let line_end = if before.contains("\r\n") { "\r\n" } else { "\n" };
        if !text.is_empty() && !text.ends_with('\n') {
            text += line_end;
        }
        // A star counts for curl only when it stands alone, and for Codex never covers an address. So ours has to stay,
        // and the star moves to the name that curl reads first and Codex last.
        if users_value(&text, "NO_PROXY") == "*" && users_value(&text, "no_proxy").is_empty() {
            text += &format!("no_proxy=\"${{NO_PROXY}}\" {MARK}{line_end}");
        }
        text += &format!("NO_PROXY=\"{LOOPBACK},${{NO_PROXY}},${{no_proxy}}\" {MARK}{line_end}");
    }
    Ok(FileChange { after: Some(text).filter(|text| !text.is_empty()), ..file })
}

/// The file wins over the shell, as it does in Codex.
fn users_value(file_text: &str, variable: &str) -> String {
    let in_file = dotenvy::from_read_iter(file_text.as_bytes()).flatten().filter(|(name, _)| name == variable).last();
    in_file.map(|(_, value)| value).or_else(|| std::env::var(variable).ok()).unwrap_or_default()
}
