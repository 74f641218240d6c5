//! What the worker is told.

use super::task::{AgentChoice, Plan, Risk};
use super::verification::Checks;
use crate::util::text;

pub fn write(plan: &Plan, checks: &Checks, agent_exists: bool) -> String {
    let contract = &plan.contract;
    let bullets =
        |items: &[String]| text::join(items.iter().map(|item| format!("- {}", item.replace('\n', "\n  "))), "\n");
    let opening = match (&plan.agent, agent_exists) {
        (AgentChoice::LeftBy(_), _) => "This follows up on your last task. The terms below still hold.",
        (_, true) => "This is a new task. The terms of earlier tasks no longer hold, and files may have changed since.",
        (_, false) => {
            "Another agent has delegated this task to you. Nobody can answer questions, so decide for yourself."
        }
    };
    let mut sections = Vec::from_iter(plan.subagent.as_ref().map(|subagent| subagent.prompt.clone()));
    sections.extend([opening.to_owned(), format!("# Task\n{}", plan.objective)]);
    if !contract.constraints.is_empty() {
        sections.push(format!("# Constraints\n{}", bullets(&contract.constraints)));
    }
    match &plan.scope {
        None => sections.push("# Files\nYou can read and search, and nothing else.".to_owned()),
        Some(scope) => {
            let allowed = if contract.allowed_files.is_some() {
                bullets(&scope.entries())
            } else {
                "- anything in that folder".to_owned()
            };
            sections.push(format!(
                "# Files\nIn {}, you may create, change or delete only:\n{allowed}\n\
                 A write anywhere else, even a temporary file, ends the task at once. If the task needs more, stop and \
                 say so. The user may be editing too: leave changes that are not yours alone, and do not commit, \
                 stash, reset or switch branches.",
                contract.cwd
            ));
            sections.extend(checks.instructions());
            sections.push(format!("# Review\n{}", review(contract.risk)));
        }
    }
    sections.push(
        "# Report\nOnly your last message is passed on. Keep it short and complete: the outcome, what a reviewer must \
         know, and anything that you did not do or could not verify."
            .to_owned(),
    );
    sections.join("\n\n")
}

fn review(risk: Risk) -> &'static str {
    match risk {
        Risk::Low => "Implement the task, then read your change once for slips.",
        Risk::Medium => {
            "Implement the task. Then review your whole change against it, look at edge cases and at the callers of \
             what you changed, and fix what you find."
        }
        Risk::High => {
            "A mistake here is costly. Read the code around it before you implement the task. Then review your whole \
             change as a sceptical reviewer would: edge cases, error paths, concurrency, security, data loss and \
             compatibility. Add or run tests that would catch a mistake, fix what you find, and review again. Report \
             every remaining doubt."
        }
    }
}
