//! Reading one subagent file: front matter between `---` lines, then the prompt.
//!
//! The front matter looks like YAML, and in real files often is not. So it is read as `key: value`
//! lines with YAML's quotes and indented continuations, and whatever leaves the rights in doubt is an error.

use serde::Serialize;

use crate::model::ModelSpec;

/// Tools of Claude Code and Cursor that cannot change anything.
const READING_TOOLS: [&str; 9] =
    ["read", "grep", "glob", "ls", "webfetch", "websearch", "notebookread", "todowrite", "semsearch"];

#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Definition {
    pub name: String,
    pub description: String,
    /// `None` inherits.
    pub model: Option<String>,
    pub readonly: bool,
    pub is_background: bool,
    #[serde(skip)]
    pub prompt: String,
    /// Why it cannot be used.
    pub error: Option<String>,
    pub warnings: Vec<String>,
}

struct Field<'a> {
    /// This is in lower case, without `_`, `-` and quotes.
    key: String,
    lines: Vec<&'a str>,
}

impl Definition {
    pub fn broken(stem: &str, error: String) -> Self {
        Self { name: normalise(stem), readonly: true, error: Some(error), ..Self::default() }
    }

    pub fn parse(stem: &str, text: &str) -> Self {
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let mut lines = text.trim_start().lines();
        let is_fence = |line: &str| line.trim_end() == "---";
        if !lines.next().is_some_and(is_fence) || !lines.clone().any(is_fence) {
            return Self::broken(stem, "it must start with front matter between two `---` lines.".to_owned());
        }
        let front: Vec<&str> = lines.by_ref().take_while(|line| !is_fence(line)).collect();
        let fields = fields(&front);
        let mut definition = Self { prompt: lines.collect::<Vec<_>>().join("\n").trim().to_owned(), ..Self::default() };
        definition.name = normalise(&value(&fields, "name").unwrap_or_else(|| stem.to_owned()));
        definition.description = value(&fields, "description").unwrap_or_default();
        match definition.read_behaviour(&fields) {
            Ok(()) => definition,
            Err(error) => Self { readonly: true, error: Some(error), ..definition },
        }
    }

    /// Returns a few words that describe it in a list.
    pub fn traits(&self) -> Vec<&str> {
        if self.error.is_some() {
            return vec!["broken"];
        }
        let rights = if self.readonly { "read-only" } else { "can write" };
        [Some(rights), self.is_background.then_some("background"), self.model.as_deref()]
            .into_iter()
            .flatten()
            .collect()
    }

    fn read_behaviour(&mut self, fields: &[Field]) -> Result<(), String> {
        self.model = value(fields, "model").filter(|model| !model.eq_ignore_ascii_case("inherit"));
        if let Some(Err(failure)) = self.model.as_ref().map(|model| model.parse::<ModelSpec>()) {
            return Err(format!("its `model` cannot be read. {failure}"));
        }
        let background = value(fields, "background").or_else(|| value(fields, "isbackground"));
        self.is_background = background.is_some_and(|value| value.eq_ignore_ascii_case("true"));
        self.readonly = match readonly(fields)? {
            Some(stated) => stated,
            None => {
                let only_reads = is_limited_to_reading(fields);
                self.warnings.extend(
                    only_reads
                        .then(|| "Its tools or its permission mode forbid edits, so it runs read-only.".to_owned()),
                );
                only_reads
            }
        };
        if self.prompt.is_empty() {
            return Err("it has no instructions below the front matter.".to_owned());
        }
        self.warnings
            .extend(self.description.is_empty().then(|| "It has no description for a host to pick it by.".to_owned()));
        Ok(())
    }
}

pub fn normalise(name: &str) -> String {
    let words = name.split(|c: char| c.is_whitespace() || c == '_').filter(|word| !word.is_empty());
    crate::util::text::join(words, "-").to_lowercase()
}

fn fields<'a>(front: &[&'a str]) -> Vec<Field<'a>> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let lines = front.iter().filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with('#'));
    let mut fields: Vec<Field> = Vec::new();
    let mut margin = None;
    for line in lines {
        let is_top_level = indent(line) <= *margin.get_or_insert(indent(line));
        let entry = line.split_once(':').filter(|(key, _)| is_top_level && !key.trim().contains(['{', ' ', '=']));
        match (entry, fields.last_mut()) {
            (Some((key, value)), _) => fields.push(Field { key: squeeze(key), lines: vec![value.trim()] }),
            (None, Some(field)) => field.lines.push(line.trim()),
            (None, None) => fields.push(Field { key: String::new(), lines: vec!["", line.trim()] }),
        }
    }
    fields
}

fn squeeze(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).collect::<String>().to_lowercase()
}

/// The last one wins, as in Cursor. An empty value is none.
fn value(fields: &[Field], key: &str) -> Option<String> {
    fields.iter().rfind(|field| field.key == key).map(Field::value).filter(|value| !value.is_empty())
}

impl Field<'_> {
    fn value(&self) -> String {
        let is_block_sign = |line: &&&str| line.len() <= 3 && (line.is_empty() || line.starts_with(['|', '>']));
        let joined = crate::util::text::join(self.lines.iter().skip_while(is_block_sign), " ");
        let bare =
            if self.key == "description" { &joined } else { joined.split(" #").next().unwrap_or_default().trim() };
        let unquoted = |quote| bare.strip_prefix(quote)?.strip_suffix(quote);
        let double = || unquoted('"').map(|inner| serde_json::from_str(bare).unwrap_or_else(|_| inner.to_owned()));
        double().or_else(|| Some(unquoted('\'')?.replace("''", "'"))).unwrap_or_else(|| bare.to_owned())
    }
}

/// Claude Code's ways of saying so.
fn is_limited_to_reading(fields: &[Field]) -> bool {
    let words = |key| {
        let list = value(fields, key)?.to_lowercase();
        Some(
            list.split(|c: char| !c.is_alphanumeric())
                .filter(|word| !word.is_empty())
                .map(str::to_owned)
                .collect::<Vec<_>>(),
        )
    };
    words("tools").is_some_and(|tools| {
        tools.iter().all(|tool| READING_TOOLS.contains(&tool.as_str()))
            && value(fields, "tools").is_none_or(|all| all != "*")
    }) || words("disallowedtools").is_some_and(|tools| tools.iter().any(|tool| tool == "write" || tool == "edit"))
        || words("permissionmode").is_some_and(|mode| mode == ["plan"])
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
    let names_it = |line: &&str| line.split([',', '{']).any(states_it);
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
        Definition::parse("My Code_Reviewer", &format!("---\n{front}\n---\nReview it.\n"))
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
            assert!(Definition::parse("a", text).error.is_some(), "{text}");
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
        assert!(!parse("tools: '*'").readonly);
        assert!(!parse("tools: [Read, Bash]").readonly && !parse("model: inherit").readonly);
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
