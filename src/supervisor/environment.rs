//! The variables that our children must not see. An agent's shell is one `env` away from sending them to Cursor.

use std::ffi::OsString;

use crate::config::{Setting, Settings};

/// These count as a whole word of the name, so that `GIT_AUTHOR_NAME` and `KEYBOARD` stay.
const SECRET_WORDS: [&str; 12] =
    ["KEY", "KEYS", "PASS", "PASSPHRASE", "AUTH", "AUTHORIZATION", "PAT", "JWT", "COOKIE", "DSN", "CREDS", "WEBHOOK"];
/// These count at the end of a word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: [&str; 8] =
    ["TOKEN", "SECRET", "SECRETS", "PASSWORD", "PASSWD", "APIKEY", "CREDENTIAL", "CREDENTIALS"];
const SECRET_BEGINNINGS_OF_VALUES: [&str; 9] =
    ["sk-", "sk_live_", "ghp_", "gho_", "github_pat_", "glpat-", "xoxb-", "AKIA", "-----BEGIN"];

/// Returns the names of our own secrets, and of what looks like a credential unless the user lets it through.
pub fn hidden_variables(settings: &Settings) -> Vec<OsString> {
    let redactor = settings.redactor();
    let is_hidden = |(name, value): &(OsString, OsString)| {
        let is_ours =
            Setting::KEYS.iter().any(|key| name == key.name()) || redactor.finds_secret_in(value.as_encoded_bytes());
        let is_let_through = settings.passed_variables.iter().any(|passed| name.eq_ignore_ascii_case(passed));
        is_ours || !is_let_through && is_credential(&name.to_string_lossy(), &value.to_string_lossy())
    };
    std::env::vars_os().filter(is_hidden).map(|(name, _)| name).collect()
}

fn is_credential(name: &str, value: &str) -> bool {
    let name = name.to_uppercase();
    // The first is only a path, and git refuses to run if one of the others is missing.
    if name == "SSH_AUTH_SOCK" || name.starts_with("GIT_CONFIG_KEY_") {
        return false;
    }
    let is_secret_word =
        |word: &str| SECRET_WORDS.contains(&word) || SECRET_ENDINGS.iter().any(|ending| word.ends_with(ending));
    let is_address_with_password = reqwest::Url::parse(value).is_ok_and(|url| url.password().is_some());
    name.split(|c: char| !c.is_ascii_alphabetic()).any(is_secret_word)
        || name.ends_with("_PWD")
        || is_address_with_password
        || SECRET_BEGINNINGS_OF_VALUES.iter().any(|beginning| value.starts_with(beginning))
}

#[cfg(test)]
mod tests {
    use super::is_credential;

    #[test]
    fn credentials_are_told_from_ordinary_variables() {
        for name in [
            "ANTHROPIC_API_KEY",
            "GH_TOKEN",
            "PGPASSWORD",
            "AWS_SECRET_ACCESS_KEY",
            "MYSQL_PWD",
            "npm_config__authToken",
        ] {
            assert!(is_credential(name, "x"), "{name}");
        }
        for value in ["postgres://me:pw@db/app", "sk-ant-123", "-----BEGIN PRIVATE KEY-----"] {
            assert!(is_credential("SOMETHING", value), "{value}");
        }
        for name in
            ["PATH", "PWD", "OLDPWD", "GIT_AUTHOR_NAME", "XAUTHORITY", "TOKENIZERS_PARALLELISM", "GIT_CONFIG_KEY_0"]
        {
            assert!(!is_credential(name, "postgres://me@db/app"), "{name}");
        }
    }
}
