//! Reading a subagent in Codex's form, which is TOML.

use toml_edit::DocumentMut;

use super::definition::{Definition, normalise};
use crate::util::text;

pub fn parse(stem: &str, text: &str) -> Definition {
    let document: DocumentMut = match text.parse() {
        Ok(document) => document,
        Err(error) => {
            return Definition::broken(
                stem,
                format!("it is not valid TOML: {}", text::excerpt(&error.to_string(), 300)),
            );
        }
    };
    let value = |key: &str| Some(document.get(key)?.as_str()?.trim().to_owned()).filter(|value| !value.is_empty());
    let sandbox_mode = value("sandbox_mode").map(|mode| normalise(&mode));
    let is_clear = match sandbox_mode.as_deref() {
        Some(mode) => ["read-only", "workspace-write", "danger-full-access"].contains(&mode),
        None => !document.contains_key("sandbox_mode"),
    };
    let definition = Definition {
        name: normalise(&value("name").unwrap_or_else(|| stem.to_owned())),
        description: value("description").unwrap_or_default(),
        model: value("model"),
        effort: value("model_reasoning_effort").map(|effort| effort.to_lowercase()),
        readonly: sandbox_mode.as_deref() == Some("read-only"),
        prompt: value("developer_instructions").unwrap_or_default().replace("\r\n", "\n"),
        error: (!is_clear)
            .then(|| "its `sandbox_mode` is unclear. Write \"read-only\" or \"workspace-write\".".to_owned()),
        ..Definition::default()
    };
    definition.checked()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_field() {
        let text = "name = 'PR Explorer'\r\ndescription = \"Maps code\" # note\r\nmodel = 'gpt-5.5'\r\n\
            model_reasoning_effort = 'high'\r\nsandbox_mode = 'read-only'\r\n\
            developer_instructions = \"\"\"\r\nLook.\r\nReport.\r\n\"\"\"\r\n[mcp_servers.docs]\r\nurl = 'x'\r\n";
        let expected = Definition {
            name: "pr-explorer".into(),
            description: "Maps code".into(),
            model: Some("gpt-5.5".into()),
            effort: Some("high".into()),
            readonly: true,
            prompt: "Look.\nReport.".into(),
            ..Definition::default()
        };
        assert_eq!(parse("file", text), expected);
    }

    #[test]
    fn doubt_about_rights_is_an_error() {
        for line in ["sandbox_mode = 'readonly'", "sandbox_mode = true", "sandbox_mode = read-only"] {
            let definition = parse("a", &format!("developer_instructions = 'x'\n{line}"));
            assert!(definition.error.is_some() && definition.readonly, "{line}");
        }
    }
}
