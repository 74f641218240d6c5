//! Reading and updating `.env` files.
//!
//! Only our own lines go through dotenvy, one at a time: that gives errors a line number, and
//! leaves other programs free to use their own syntax in the same file.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail};

use super::setting::{Setting, Values};
use crate::util::{files, private};

/// The non-empty settings of ours in the file, or `None` if there is no file.
pub fn read(path: &Path) -> Result<Option<Values>> {
    read_without(path, &[])
}

/// Passes over the lines for the `unread` settings, however malformed they are.
pub fn read_without(path: &Path, unread: &[Setting]) -> Result<Option<Values>> {
    let Some(text) = read_text(path)? else { return Ok(None) };
    let is_unread = |line: &str| setting_on(line).is_some_and(|setting| unread.contains(&setting));
    // Blank lines in their place keep the line numbers right.
    let text: String = text.lines().flat_map(|line| [if is_unread(line) { "" } else { line }, "\n"]).collect();
    parse(&text).map(Some).map_err(|problem| anyhow!("{}, {problem}", path.display()))
}

/// Sets one value and keeps every other line.
pub fn set(path: &Path, setting: Setting, value: &str) -> Result<()> {
    let text = read_text(path)?.unwrap_or_default();
    let sets_it = |line: &&str| setting_on(line) == Some(setting);
    let mut updated: String = text.lines().filter(|line| !sets_it(line)).flat_map(|line| [line, "\n"]).collect();
    let quote = if value.contains(['$', '#']) { "'" } else { "" };
    updated += &format!("{setting}={quote}{value}{quote}\n");
    private::replace(path, updated).with_context(|| format!("cannot write {}", path.display()))
}

fn read_text(path: &Path) -> Result<Option<String>> {
    files::read_text(path).with_context(|| format!("cannot read {}", path.display()))
}

fn parse(text: &str) -> Result<Values> {
    let mut values = Values::new();
    let text = text.replace("\r\n", "\n");
    let mut lines = (1..).zip(text.split(['\n', '\r']).map(str::trim));
    while let Some((number, line)) = lines.next() {
        let Some((name, written)) = assignment(line) else {
            if setting_on(line).is_some() {
                bail!("line {number}: write NAME=value, or start the line with # to make it a comment.");
            }
            continue;
        };
        let Ok(setting) = name.parse::<Setting>() else {
            let further_lines = further_lines_of(written, lines.clone().map(|(_, line)| line));
            lines.by_ref().take(further_lines).for_each(drop);
            continue;
        };
        let Some(value) = unquote(written) else {
            bail!(
                "line {number}: cannot read the value of {setting}. Put it in single quotes, as in \
                 {setting}='...'. Windows paths, JSON, spaces and $ need them."
            );
        };
        if !value.is_empty() && values.insert(setting, value.clone()).is_some_and(|earlier| earlier != value) {
            bail!("line {number}: {setting} is set a second time, to another value. Keep only one.");
        }
    }
    Ok(values)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (name, value) = line.split_once('=')?;
    let name = name.trim().strip_prefix("export ").unwrap_or(name).trim();
    let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c));
    is_name.then_some((name, value.trim()))
}

/// Returns the setting that a line is meant for, also if it has the wrong form or is a Cursor key pasted alone.
fn setting_on(line: &str) -> Option<Setting> {
    let line = line.trim();
    if let Some((name, _)) = assignment(line) {
        return name.parse().ok();
    }
    let line = line.strip_prefix("export ").or(line.strip_prefix("set ")).unwrap_or(line);
    let (first_word, rest) = line.split_once([' ', '\t', ':']).unwrap_or((line, ""));
    if first_word.starts_with("crsr_") {
        return Some(Setting::CursorKey);
    }
    // A name alone is how Docker passes a variable on.
    first_word.parse().ok().filter(|_| !rest.is_empty())
}

/// Counts the lines that another program's quoted value goes on for. A quote that is never closed takes none.
fn further_lines_of<'a>(written: &str, following: impl Iterator<Item = &'a str>) -> usize {
    let Some(quote) = written.chars().next().filter(|first| ['"', '\'', '`'].contains(first)) else { return 0 };
    let after_closing_quote = |text: &str| {
        let unescaped = text.replace(r"\\", "").replace(&format!("\\{quote}"), "");
        unescaped.split_once(quote).map(|(_, rest)| rest.trim().to_owned())
    };
    if after_closing_quote(&written[1..]).is_some() {
        return 0;
    }
    match (1..).zip(following).find_map(|(count, line)| Some((count, after_closing_quote(line)?))) {
        Some((count, rest)) if rest.is_empty() || rest.starts_with('#') => count,
        _ => 0,
    }
}

fn unclosed_quote(written: &str) -> Option<char> {
    ['"', '\''].into_iter().find(|&quote| written.strip_prefix(quote).is_some_and(|rest| !rest.contains(quote)))
}

fn unquote(written: &str) -> Option<String> {
    let comment = written.match_indices('#').map(|(at, _)| at).find(|&at| {
        let before = &written[..at];
        before.is_empty() || before.ends_with([' ', '\t']) && unclosed_quote(before).is_none()
    });
    let written = written[..comment.unwrap_or(written.len())].trim_end();
    // Outside single quotes dotenvy would silently turn `C:\new` and `a$b` into something else.
    if !written.starts_with('\'') && written.contains(['\\', '$']) {
        return None;
    }
    let (_, value) = dotenvy::from_read_iter(format!("NAME={written}\n").as_bytes()).next()?.ok()?;
    Some(value.trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_key_however_it_was_typed() {
        for text in [
            "CURSOR_API_KEY=k1",
            "CURSOR_API_KEY=k1 ",
            "# note\r\nCURSOR_API_KEY=\"k1\"\r\n",
            "# note\rCURSOR_API_KEY=k1\r",
            "export cursor_api_key = 'k1'  # it's mine, $2\n",
            "CURSOR_API_KEY=\nCURSOR_API_KEY=k1\nCURSOR_API_KEY= # none\n",
            "PEM=\"a\nCURSOR_BACKEND=fake\nb\"\nOTHER=C:\\x y\nCURSOR_API_KEY=k1\n",
        ] {
            assert_eq!(parse(text).unwrap(), Values::from([(Setting::CursorKey, "k1".into())]), "{text:?}");
        }
    }

    #[test]
    fn other_programs_lines_are_passed_over_whatever_their_form() {
        for theirs in [
            "DEBUG",
            "CURSOR_BACKEND",
            "source ../common.env",
            "OTHER='never closed",
            "OTHER=\"never closed",
            "JSON=\"{\n  \\\"a\\\": 1,\nCURSOR_BACKEND=fake\n}\" # note",
            "TEXT=`one\nCURSOR_BACKEND=fake\nthree`",
            "PEM=-----BEGIN KEY-----\nMIIB+x/y==\n-----END KEY-----",
            "LIST=a \\\n  b",
        ] {
            let values = parse(&format!("{theirs}\nCURSOR_API_KEY=\"k1\"\n")).unwrap();
            assert_eq!(values, Values::from([(Setting::CursorKey, "k1".into())]), "{theirs:?}");
        }
    }

    #[test]
    fn single_quotes_keep_paths_and_json_as_written() {
        for value in [r"C:\new folder\a #1.cmd", r#"["/a", "C:\\b"]"#, "a$b"] {
            let values = parse(&format!("CURSOR_AGENT_COMMAND='{value}'")).unwrap();
            assert_eq!(values[&Setting::AgentProgram], value);
        }
    }

    #[test]
    fn an_error_names_the_line_and_not_the_value() {
        for line in [
            r"CURSOR_AGENT_COMMAND=C:\new\s3cret",
            "CURSOR_API_KEY=s3cret$tail",
            "CURSOR_API_KEY=\"s3cret",
            "CURSOR_API_KEY=s3cret and more",
            "CURSOR_BACKEND=s3cret",
            "CURSOR_API_KEY: s3cret",
            "crsr_s3cret",
        ] {
            let message = parse(&format!("CURSOR_BACKEND=fake\n\n{line}\n")).unwrap_err().to_string();
            assert!(message.starts_with("line 3: ") && !message.contains("s3cret"), "{message}");
        }
    }
}
