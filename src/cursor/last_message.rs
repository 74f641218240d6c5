//! Reconciling streamed text with a run's result, which repeats the last message only.

use crate::types::event::Event;

#[derive(Default)]
pub struct LastMessage {
    streamed: String,
    /// Where Cursor's last message may begin: after the last tool call, or after any reasoning since.
    starts: Vec<usize>,
    is_in_text: bool,
}

impl LastMessage {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Text(text) => {
                if !std::mem::replace(&mut self.is_in_text, true) {
                    self.starts.push(self.streamed.len());
                }
                self.streamed.push_str(text);
            }
            Event::Reasoning(_) => self.is_in_text = false,
            Event::Activity(_) | Event::ToolCalls(_) => (self.is_in_text, self.starts) = (false, Vec::new()),
            _ => {}
        }
    }

    /// What `result` holds that was not streamed. `has_gap` says that the stream was cut for good.
    pub fn rest(&self, result: &str, has_gap: bool) -> Vec<Event> {
        if self.streamed.trim_end().ends_with(result.trim()) {
            return Vec::new();
        }
        let mut openings = self.starts.iter().map(|start| &self.streamed[*start..]);
        match openings
            .find_map(|opening| result.strip_prefix(opening).or_else(|| result.strip_prefix(opening.trim_start())))
        {
            Some(rest) => vec![Event::Text(rest.to_owned())],
            None if has_gap || self.starts.is_empty() => vec![Event::MessageEnd, Event::Text(result.to_owned())],
            None => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` stands for a tool call in `streamed` and for the end of a message in the answer, `?` for reasoning.
    fn rest(streamed: &[&str], result: &str, has_gap: bool) -> String {
        let mut message = LastMessage::default();
        for piece in streamed {
            message.observe(&match *piece {
                "|" => Event::Activity(Box::default()),
                "?" => Event::Reasoning("hm".into()),
                text => Event::Text(text.into()),
            });
        }
        let show = |event| if let Event::Text(text) = event { text } else { "|".to_owned() };
        message.rest(result, has_gap).into_iter().map(show).collect()
    }

    #[test]
    fn streamed_text_is_never_repeated() {
        assert_eq!(rest(&["h", "i"], "hi", false), "");
        assert_eq!(rest(&["hi\n"], "hi", true), "");
        assert_eq!(rest(&["look", "|", "hi", "|"], "hi", false), "");
        assert_eq!(rest(&["h", "|", "i"], "hi", false), "");
        assert_eq!(rest(&["hi"], "", false), "");
        assert_eq!(rest(&["Hm.", "?", "One."], "One. Two.", true), " Two.");
    }

    #[test]
    fn missing_text_is_supplied() {
        assert_eq!(rest(&[], "hi", false), "|hi");
        assert_eq!(rest(&["\nh"], "hi", true), "i");
        assert_eq!(rest(&["OK", "|"], "OK, done", true), "|OK, done");
        assert_eq!(rest(&["Let me lo"], "Done", true), "|Done");
    }
}
