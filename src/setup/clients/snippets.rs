//! What to paste into the clients whose configuration we do not write.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{Invocation, Profile};
use crate::config::{Home, Setting};
use crate::util::{files, text};

/// Cursor takes no limit on the output, but these clients want to be told one.
const OUTPUT_TOKENS: i64 = 32_000;

pub struct Snippet {
    pub id: &'static str,
    pub client: &'static str,
    /// Commands and file names in it are marked with backticks.
    pub instructions: String,
    pub text: String,
}

pub fn all(profile: &Profile) -> Result<Vec<Snippet>> {
    let key_command = profile.key_command()?;
    Ok(vec![
        opencode(profile)?,
        pi(profile, &key_command),
        aider(profile, &key_command),
        openai_sdk(profile, &key_command),
        anthropic_sdk(profile, &key_command),
        ai_sdk(profile, &key_command),
    ])
}

/// Returns a first request, for this platform's usual shell.
pub fn sample_request(home: &Home, port: u16) -> Result<String> {
    let (url, key) = (format!("http://127.0.0.1:{port}/v1/responses"), Invocation::of(home, &["key"])?.by_name());
    let body = r#"'{"input": "Say hello"}'"#;
    Ok(if cfg!(windows) {
        format!(
            "Invoke-RestMethod {url} -Method Post -ContentType application/json `
  -Headers @{{ Authorization = \"Bearer $({key})\" }} -Body {body}"
        )
    } else {
        format!(
            "curl {url} \\
  -H \"Authorization: Bearer $({key})\" \\
  -H 'Content-Type: application/json' -d {body}"
        )
    })
}

fn opencode(profile: &Profile) -> Result<Snippet> {
    let models = profile.offer.models.iter().map(|model| {
        let limit = json!({"context": model.context_window, "output": OUTPUT_TOKENS});
        let modalities = json!({"input": ["text", "image"], "output": ["text"]});
        (model.id.clone(), json!({"name": model.name, "limit": limit, "modalities": modalities}))
    });
    // It has no key command. A file keeps the key out of the model's shell, but only a generated key lies in one.
    let key = match profile.settings.layers.value(Setting::RelayKey) {
        None => format!("{{file:{}}}", files::show(&profile.settings.home.relay_key_file())),
        Some(_) => format!("{{env:{}}}", Setting::RelayKey),
    };
    let config = json!({
        "model": format!("cursor/{}", profile.offer.default_model),
        "agent": {"title": {"disable": true}},
        "provider": {"cursor": {
            "npm": "@ai-sdk/openai-compatible",
            "name": "Cursor",
            "options": {"baseURL": profile.base_url(), "apiKey": key},
            "models": models.collect::<Map<_, _>>(),
        }},
    });
    let start = profile.command(&["start"])?.by_name();
    Ok(Snippet {
        id: "opencode",
        client: "opencode",
        instructions: format!("Add this to `~/.config/opencode/opencode.json`, and run `{start}` before `opencode`."),
        text: format!("{config:#}"),
    })
}

fn pi(profile: &Profile, key_command: &Invocation) -> Snippet {
    let models = profile.offer.models.iter().map(|model| {
        json!({
            "id": model.id,
            "name": model.name,
            "reasoning": true,
            "input": ["text", "image"],
            "contextWindow": model.context_window,
        })
    });
    let config = json!({"providers": {"cursor": {
        "baseUrl": profile.base_url(),
        "api": "openai-completions",
        "apiKey": format!("!{}", key_command.command_line()),
        "models": models.collect::<Value>(),
    }}});
    let model = &profile.offer.default_model;
    Snippet {
        id: "pi",
        client: "pi",
        instructions: format!("Add this to `~/.pi/agent/models.json`, and run `pi --model cursor/{model}`."),
        text: format!("{config:#}"),
    }
}

fn aider(profile: &Profile, key_command: &Invocation) -> Snippet {
    let (address, model) = (profile.base_url(), &profile.offer.default_model);
    let set_key = if cfg!(windows) {
        format!("$env:OPENAI_API_KEY = {key_command}\n")
    } else {
        format!("OPENAI_API_KEY=\"$({key_command})\" \\\n  ")
    };
    Snippet {
        id: "aider",
        client: "aider",
        instructions: "Keep `--no-stream`: aider repeats a stream that fails, and each repeat is billed.".to_owned(),
        text: format!("{set_key}aider --openai-api-base {address} --model openai/{model} --no-stream"),
    }
}

fn openai_sdk(profile: &Profile, key_command: &Invocation) -> Snippet {
    let (key, address, model) =
        (python_key(key_command), json!(profile.base_url()), json!(profile.offer.default_model));
    Snippet {
        id: "openai",
        client: "OpenAI SDK",
        instructions: "`client.chat.completions` works too.".to_owned(),
        text: format!(
            "import subprocess

from openai import OpenAI

{key}
client = OpenAI(base_url={address}, api_key=key)
print(client.responses.create(model={model}, input=\"Say hello\").output_text)"
        ),
    }
}

fn anthropic_sdk(profile: &Profile, key_command: &Invocation) -> Snippet {
    let (key, address, model) = (python_key(key_command), json!(profile.address()), json!(profile.offer.default_model));
    Snippet {
        id: "anthropic",
        client: "Anthropic SDK",
        instructions: "Its base URL has no `/v1`.".to_owned(),
        text: format!(
            "import subprocess

from anthropic import Anthropic

{key}
client = Anthropic(base_url={address}, api_key=key)
messages = [{{\"role\": \"user\", \"content\": \"Say hello\"}}]
print(client.messages.create(model={model}, max_tokens=1024, messages=messages).content[-1].text)"
        ),
    }
}

fn ai_sdk(profile: &Profile, key_command: &Invocation) -> Snippet {
    let (program, args) = (json!(key_command.program), json!(key_command.args));
    let (address, model) = (json!(profile.base_url()), json!(profile.offer.default_model));
    Snippet {
        id: "ai-sdk",
        client: "Vercel AI SDK",
        instructions: "It needs the packages `ai` and `@ai-sdk/openai-compatible`.".to_owned(),
        text: format!(
            "import {{ execFileSync }} from \"node:child_process\";
import {{ createOpenAICompatible }} from \"@ai-sdk/openai-compatible\";
import {{ generateText }} from \"ai\";

const apiKey = execFileSync({program}, {args}).toString().trim();
const baseURL = {address};
const cursor = createOpenAICompatible({{ name: \"cursor\", baseURL, apiKey, supportsStructuredOutputs: true }});
console.log((await generateText({{ model: cursor({model}), prompt: \"Say hello\" }})).text);"
        ),
    }
}

/// A JSON string is a Python string too.
fn python_key(key_command: &Invocation) -> String {
    let words = text::join(key_command.words().map(Value::from), ", ");
    format!("key = subprocess.check_output([{words}], text=True).strip()")
}
