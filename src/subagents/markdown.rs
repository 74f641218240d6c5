//! Reading a subagent in the form of Cursor and Claude Code: front matter, then the prompt.
//!
//! Whatever leaves its rights in doubt is an error.

use super::definition::{Definition, normalise};
use crate::util::front_matter::{Document, Field, squeeze};

/// These tools of Claude Code and Cursor can change files. A job gets none of the user's MCP tools.
const WRITING_TOOLS: [&str; 14] = [
    "*",
    "all",
    "write",
    "edit",
    "multiedit",
    "notebookedit",
    "strreplace",
    "applypatch",
    "delete",
    "bash",
    "shell",
    "powershell",
    "execute",
    "terminal",
];

pub fn parse(stem: &str, text: &str) -> Definition {
    let Some(document) = Document::parse(text) else {
        return Definition::broken(stem, "it must start with front matter between two `---` lines.".to_owned());
    };
    let background = document.value("background").or_else(|| document.value("isbackground"));
    let mut definition = Definition {
        name: normalise(&document.value("name").unwrap_or_else(|| stem.to_owned())),
        description: document.value("description").unwrap_or_default(),
        model: document.value("model"),
        effort: document.value("effort").map(|effort| effort.to_lowercase()),
        is_background: background.is_some_and(|value| value.eq_ignore_ascii_case("true")),
        prompt: document.body.clone(),
        ..Definition::default()
    };
    match readonly(&document.fields) {
        Ok(Some(stated)) => definition.readonly = stated,
        Ok(None) if is_limited_to_reading(&document) => {
            definition.readonly = true;
            definition.warnings.push("Its tools or its permission mode forbid edits, so it runs read-only.".to_owned());
        }
        Ok(None) => {}
        Err(error) => definition.error = Some(error),
    }
    definition.checked()
}

/// These are Claude Code's ways of saying so.
fn is_limited_to_reading(document: &Document) -> bool {
    let tools = |key| {
        // What follows a bracket narrows the tool, as in `Bash(git log:*)`.
        let list =
            document.list(key)?.into_iter().map(|item| item.split('(').next().unwrap_or_default().to_lowercase());
        let list: Vec<_> = list.filter(|item| !item.ends_with("false")).collect();
        Some(list.iter().flat_map(|item| item.split([' ', ':'])).map(|tool| tool.replace('_', "")).collect::<Vec<_>>())
    };
    tools("tools").is_some_and(|tools| !tools.iter().any(|tool| WRITING_TOOLS.contains(&tool.as_str())))
        || tools("disallowedtools").is_some_and(|tools| tools.iter().any(|tool| tool == "write" || tool == "edit"))
        || document.value("permissionmode").is_some_and(|mode| mode.eq_ignore_ascii_case("plan"))
}

/// `yes` is true to YAML and false to Cursor, so only `true` and `false` will do.
fn readonly(fields: &[Field]) -> Result<Option<bool>, String> {
    let unclear = || {
        "its `readonly` is unclear. Write `readonly: true` or `readonly: false`, once, on a line of its own.".to_owned()
    };
    // Where it is no field of its own: nested, in braces, or without its colon.
    let states_it = |part: &str| {
        let has_sign = part.split_once([':', '=']).is_some_and(|(key, _)| squeeze(key) == "readonly");
        has_sign
            || ["readonly", "readonlytrue", "readonlyyes"].contains(&squeeze(part).as_str())
                && !part.contains(['-', '.'])
    };
    let names_it = |line: &String| line.split([',', '{']).any(states_it);
    if fields.iter().any(|field| field.lines.iter().skip(1).any(names_it)) {
        return Err(unclear());
    }
    let mut stated = fields
        .iter()
        .filter(|field| field.key == "readonly")
        .map(|field| field.value().to_lowercase().parse::<bool>().ok());
    match stated.next() {
        None => Ok(None),
        Some(Some(first)) if stated.all(|other| other == Some(first)) => Ok(Some(first)),
        Some(_) => Err(unclear()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(front: &str) -> Definition {
        super::parse("My Code_Reviewer", &format!("---\n{front}\n---\nReview it.\n"))
    }

    #[test]
    fn reads_the_same_definition_however_it_is_written() {
        let expected = Definition {
            name: "my-code-reviewer".into(),
            description: "Use when: it's \"done\"".into(),
            model: Some("grok-4.6[effort=low]".into()),
            readonly: true,
            prompt: "Review it.".into(),
            ..Definition::default()
        };
        for front in [
            "description: Use when: it's \"done\"\nmodel: grok-4.6[effort=low]\nreadonly: true",
            "Name: 'My Code Reviewer'\r\nDescription: 'Use when: it''s \"done\"'\r\nMODEL: \"grok-4.6[effort=low]\"\r\nReadOnly: \"TRUE\"",
            "  # note\n  description: >-\n    Use when: it's\n    \"done\"\n  model: grok-4.6[effort=low] # cheap\n  read_only: True\n  color: red",
            "description: \"Use when: it's \\\"done\\\"\"\nmodel:grok-4.6[effort=low]\nreadonly : true\nis_background: false",
        ] {
            assert_eq!(parse(front), expected, "{front}");
        }
    }

    #[test]
    fn doubt_about_rights_is_an_error() {
        for front in [
            "readonly: yes",
            "readonly:",
            "readonly: true\nreadonly: false",
            "readonly = true",
            "a: b\nreadonly true",
            "{readonly: true}",
            "a: b\n  readonly: true",
        ] {
            assert!(parse(front).error.is_some_and(|error| error.contains("`readonly`")), "{front}");
        }
        for text in ["readonly: true\n---\nx", "---\nreadonly: true\nx", "---\nreadonly: true\n---\n"] {
            assert!(super::parse("a", text).error.is_some(), "{text}");
        }
    }

    #[test]
    fn a_tool_list_that_only_reads_means_read_only() {
        assert!(parse("tools: Read, Grep").readonly && parse("tools:\n- Read\n- Glob").readonly);
        assert!(
            ["tools: []", "disallowedTools: Write, Edit", "permissionMode: plan"]
                .iter()
                .all(|front| parse(front).readonly)
        );
        assert!(parse("tools: Read, WebSearch, mcp__papers__search, mcp__notes__write").readonly);
        assert!(parse("tools:\n  read: true\n  write: false").readonly);
        assert!(!parse("tools: '*'").readonly && !parse("tools: Read Bash(git add:*, git commit:*)").readonly);
        assert!(!parse("tools: [Read, Bash]").readonly && !parse("model: inherit").readonly);
    }

    #[test]
    fn a_description_may_run_on_or_end_in_a_comment() {
        for (front, description) in [
            (
                "description: Examples:\nContext: a bug\nuser: \"Fix it\"\nassistant: Yes\nmodel: auto",
                "Examples: Context: a bug user: \"Fix it\" assistant: Yes",
            ),
            ("description: Fixes bugs # pick me\nmodel: auto", "Fixes bugs"),
            ("description: \"Fixes # bugs\" # pick me\nmodel: auto", "Fixes # bugs"),
            ("description: Fixes C# bug #12\nmodel: auto", "Fixes C# bug #12"),
        ] {
            let definition = parse(front);
            assert_eq!((definition.description.as_str(), definition.model.as_deref()), (description, Some("auto")));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_stated_readonly_never_gives_a_writable_agent(
            noise in prop::array::uniform2(r#"([ a:|>"'#é{]{0,6}\n){0,3}"#),
            indent in " {0,2}",
        ) {
            let definition = parse(&format!("{}{indent}readonly: true\n{}", noise[0], noise[1]));
            prop_assert!(definition.readonly);
        }
    }
}
