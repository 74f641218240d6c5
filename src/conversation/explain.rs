//! The words for how a conversation went on, for its timeline and its page.

use crate::store::Continuation;

pub struct Explanation {
    /// What happened, in one word.
    pub what: &'static str,
    pub why: &'static str,
}

pub fn explain(continuation: &Continuation) -> Explanation {
    let (what, why) = match continuation {
        Continuation::New => ("new", "a new conversation starts a new agent"),
        Continuation::Continued => ("continued", "the agent knew the history, so only the new items were sent"),
        Continuation::Resumed => ("continued", "the tool outputs went to the run that was waiting for them"),
        Continuation::RebuiltUnknownHistory => {
            ("rebuilt", "no agent had seen this history: it was forked, edited or compacted, or its agent is gone")
        }
        Continuation::RebuiltChangedSetup => (
            "rebuilt",
            "the instructions, tools, format or thread changed, or the model did in the middle of a tool loop",
        ),
        Continuation::RebuiltInterruptedTools => {
            ("rebuilt", "a run was waiting for tool outputs, and could not take what came")
        }
        Continuation::RebuiltLostAgent => ("rebuilt", "the agent that knew the history had stopped working"),
        Continuation::RebuiltOnCloud => ("rebuilt", "a cloud agent serves one request"),
    };
    Explanation { what, why }
}
