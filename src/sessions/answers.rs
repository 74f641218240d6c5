//! Passing a person's answer on, once it is clear that it fits the question.

use super::Session;
use crate::types::failure::{Code, Result};
use crate::types::question::{About, Answer, Choices, Decision};
use crate::util::text;

impl Session {
    /// `kind` is the [`About::kind`] that the caller means to answer, and `command` what it believes it is deciding on.
    /// A wrong answer leaves the request pending.
    pub fn answer(
        &self,
        turn_id: &str,
        request_id: &str,
        kind: &str,
        command: Option<&str>,
        decision: Decision,
    ) -> Result<()> {
        let active = self.active_turn.lock();
        let not_pending = || {
            Code::UnknownRequest
                .because(format!("No request `{}` is pending in that turn.", text::excerpt(request_id, 80)))
        };
        let turn = active.as_ref().filter(|turn| turn.id == turn_id).ok_or_else(not_pending)?;
        let question = turn
            .state
            .borrow()
            .pending
            .iter()
            .find(|question| question.id == request_id)
            .cloned()
            .ok_or_else(not_pending)?;
        if question.about.kind() != kind {
            return Err(Code::InvalidArgs
                .because(format!("That request is a {0}. Answer it with cursor_answer_{0}.", question.about.kind())));
        }
        if let (About::Permission { command: asked, .. }, Some(given), Decision::Yes) =
            (&question.about, command, &decision)
            && asked.trim() != given.trim()
        {
            let message = format!("That request is for another command, so nothing was allowed: {asked}");
            return Err(Code::InvalidArgs.because(message).at("command"));
        }
        if let (About::Choices(asked), Decision::Chosen(given)) = (&question.about, &decision) {
            check_choices(asked, given)?;
        }
        turn.answers.try_send(Answer { question_id: question.id, decision }).map_err(|_| not_pending())?;
        turn.state.send_modify(|state| state.pending.retain(|pending| pending.id != request_id));
        Ok(())
    }
}

fn check_choices(asked: &[Choices], given: &[(String, Vec<String>)]) -> Result<()> {
    for Choices { id, options, allow_multiple, .. } in asked {
        let chosen = given.iter().find(|(question, _)| question == id).map_or(&[][..], |(_, chosen)| chosen);
        let are_offered = chosen.iter().all(|choice| options.iter().any(|(option, _)| option == choice));
        if !are_offered || chosen.is_empty() || chosen.len() > 1 && !allow_multiple {
            let (how_many, ids) = (
                if *allow_multiple { "one or more" } else { "one" },
                text::join(options.iter().map(|(id, _)| id), ", "),
            );
            return Err(Code::InvalidArgs
                .because(format!("The question `{id}` takes {how_many} of: {ids}."))
                .at("answers"));
        }
    }
    if given.len() != asked.len() {
        return Err(Code::InvalidArgs
            .because("`answers` takes one entry for each question, and no others.")
            .at("answers"));
    }
    Ok(())
}
