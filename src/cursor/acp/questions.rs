//! The CLI's requests that only a person can answer, and the wire form of each answer.

use serde_json::{Value, json};

use crate::types::question::{About, Choices, Decision, Question};
use crate::util::{secrets, text};

const PERMISSION: &str = "session/request_permission";
const PLAN: &str = "cursor/create_plan";
const QUESTION: &str = "cursor/ask_question";
/// Marks a question that comes disguised as a permission, with each answer as a way to allow it.
const SKIP_OPTION: &str = "__ask_question_skip__";

/// A request that has not been answered.
pub struct Open {
    pub question_id: String,
    request: Value,
}

pub fn needs_a_person(method: &str) -> bool {
    [PERMISSION, PLAN, QUESTION].contains(&method)
}

pub fn cancelled() -> Value {
    json!({"outcome": {"outcome": "cancelled"}})
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Open {
    pub fn new(request: Value) -> (Self, Question) {
        let (params, call) = (&request["params"], &request["params"]["toolCall"]);
        let (title, about) = match request["method"].as_str() {
            Some(PLAN) => {
                (params["name"].as_str().unwrap_or("Plan").to_owned(), About::Plan { body: string(&params["plan"]) })
            }
            Some(QUESTION) => {
                let read = |question: &Value| Choices {
                    id: string(&question["id"]),
                    prompt: string(&question["prompt"]),
                    options: list(&question["options"])
                        .map(|option| (string(&option["id"]), string(&option["label"])))
                        .collect(),
                    allow_multiple: question["allowMultiple"] == true,
                };
                (
                    params["title"].as_str().unwrap_or("Question").to_owned(),
                    About::Choices(list(&params["questions"]).map(read).collect()),
                )
            }
            _ if list(&params["options"]).any(|option| option["optionId"] == SKIP_OPTION) => {
                let answers = list(&params["options"])
                    .filter(|option| option["kind"] == "allow_once" && option["optionId"] != SKIP_OPTION);
                let options = answers.map(|option| (string(&option["optionId"]), string(&option["name"]))).collect();
                let title = string(&call["title"]);
                (
                    title.clone(),
                    About::Choices(vec![Choices {
                        id: "question".to_owned(),
                        prompt: title,
                        options,
                        allow_multiple: false,
                    }]),
                )
            }
            _ => {
                let paths =
                    list(&call["locations"]).chain(list(&call["content"])).filter_map(|place| place["path"].as_str());
                let reason =
                    text::join(list(&call["content"]).filter_map(|part| part["content"]["text"].as_str()), "\n");
                let title = string(&call["title"]);
                let in_title = title.strip_prefix('`').and_then(|rest| rest.strip_suffix('`')).unwrap_or(&title);
                let command = call["rawInput"]["command"].as_str().unwrap_or(in_title).to_owned();
                (
                    if title.is_empty() { command.clone() } else { title },
                    About::Permission {
                        command,
                        tool_kind: string(&call["kind"]),
                        reason,
                        locations: paths.map(Into::into).collect(),
                    },
                )
            }
        };
        let id = format!("req_{}", &secrets::random_token()[..12]);
        (Self { question_id: id.clone(), request }, Question { id, title, about })
    }

    pub fn reply(&self, decision: &Decision) -> Value {
        let selected = |id: &Value| json!({"outcome": "selected", "optionId": id});
        let of_kind = |kind: &str| {
            list(&self.request["params"]["options"])
                .find(|option| option["kind"] == kind)
                .map(|option| selected(&option["optionId"]))
        };
        let outcome = match (self.request["method"].as_str(), decision) {
            (_, Decision::Cancelled) => None,
            (Some(PERMISSION), Decision::Yes) => of_kind("allow_once"),
            (Some(PERMISSION), Decision::No) => of_kind("reject_once"),
            (Some(PERMISSION), Decision::Chosen(answers)) => {
                answers.first().and_then(|(_, options)| Some(selected(&json!(options.first()?))))
            }
            (Some(PERMISSION), Decision::Skipped) => Some(selected(&json!(SKIP_OPTION))),
            (_, Decision::Yes) => Some(json!({"outcome": "accepted"})),
            (_, Decision::No) => Some(json!({"outcome": "rejected"})),
            (_, Decision::Skipped) => Some(json!({"outcome": "skipped"})),
            (_, Decision::Chosen(answers)) => {
                let answers = answers
                    .iter()
                    .map(|(question, options)| json!({"questionId": question, "selectedOptionIds": options}));
                Some(json!({"outcome": "answered", "answers": answers.collect::<Value>()}))
            }
        };
        let result = outcome.map_or_else(cancelled, |outcome| json!({"outcome": outcome}));
        json!({"id": self.request["id"], "result": result})
    }
}
