//! Reconciling streamed text with a run's result, which repeats the last message only.

use crate::event::Event;

#[derive(Default)]
pub struct LastMessage {
    streamed: String,
    /// A tool call has followed it.
    is_closed: bool,
}

impl LastMessage {
    pub fn observe(&mut self, event: &Event) {
        match event {
            Event::Text(text) if std::mem::take(&mut self.is_closed) => self.streamed.clone_from(text),
            Event::Text(text) => self.streamed.push_str(text),
            Event::Activity(_) | Event::ToolCalls(_) => self.is_closed = true,
            _ => {}
        }
    }

    /// What `result` holds that was not streamed. `has_gap` says that the stream was cut for good.
    pub fn rest(&self, result: &str, has_gap: bool) -> Vec<Event> {
        let streamed = self.streamed.trim();
        if streamed.ends_with(result.trim()) {
            return Vec::new();
        }
        let whole = Event::Text(result.to_owned());
        let continuation =
            result.strip_prefix(&self.streamed).or_else(|| result.strip_prefix(self.streamed.trim_start()));
        match continuation {
            _ if self.is_closed && (has_gap || streamed.is_empty() || !result.contains(streamed)) => vec![whole],
            Some(rest) if !self.is_closed => vec![Event::Text(rest.to_owned())],
            _ if has_gap => vec![Event::MessageEnd, whole],
            _ => Vec::new(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `|` stands for a tool call in `streamed`, and for a gap in the answer.
    fn rest(streamed: &[&str], result: &str, has_gap: bool) -> String {
        let mut message = LastMessage::default();
        for piece in streamed {
            message.observe(&if *piece == "|" {
                Event::Activity(Box::default())
            } else {
                Event::Text((*piece).into())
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
    }

    #[test]
    fn missing_text_is_supplied() {
        assert_eq!(rest(&[], "hi", false), "hi");
        assert_eq!(rest(&["\nh"], "hi", true), "i");
        assert_eq!(rest(&["OK", "|"], "OK, done", true), "OK, done");
        assert_eq!(rest(&["Let me lo"], "Done", true), "|Done");
    }
}
