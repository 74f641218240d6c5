//! What an agent can ask of a person, and how they can answer.

#[derive(Debug, Clone, PartialEq)]
pub struct Question {
    pub id: String,
    pub title: String,
    pub about: About,
}

#[derive(Debug, Clone, PartialEq)]
pub enum About {
    /// For an action that is no command, `command` is its title.
    Permission {
        command: String,
        tool_kind: String,
        reason: String,
        locations: Vec<String>,
    },
    Plan {
        body: String,
    },
    Choices(Vec<Choices>),
}

impl About {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Permission { .. } => "permission",
            Self::Plan { .. } => "plan",
            Self::Choices(_) => "question",
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Choices {
    pub id: String,
    pub prompt: String,
    /// Ids with their labels.
    pub options: Vec<(String, String)>,
    pub allow_multiple: bool,
}

pub struct Answer {
    pub question_id: String,
    pub decision: Decision,
}

pub enum Decision {
    /// Allow once, or accept the plan. There is no way to say "always".
    Yes,
    No,
    /// The chosen options of each question.
    Chosen(Vec<(String, Vec<String>)>),
    Skipped,
    Cancelled,
}
