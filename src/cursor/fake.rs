//! A labelled echo, for looking around without a Cursor key. It reaches nothing and costs nothing.

use std::time::Duration;

use tokio::sync::mpsc::Sender;

use super::prompt::Prompt;
use crate::model::{Catalogue, Entry, Param, Variant};
use crate::types::event::{Event, Outcome};

/// Slow enough to watch it stream.
const PAUSE_PER_WORD: Duration = Duration::from_millis(5);

pub fn catalogue() -> Catalogue {
    let entry = |id: &str, variants| Entry {
        id: id.to_owned(),
        display_name: Some(format!("{id} (fake)")),
        description: Some("An echo. No model answers.".to_owned()),
        variants,
        ..Entry::default()
    };
    let speeds = ["false", "true"].map(|fast| Param::new("fast", fast));
    let efforts = ["low", "medium", "high", "xhigh"].into_iter().flat_map(|effort| {
        speeds
            .clone()
            .map(|fast| Variant { is_default: effort == "high", params: vec![Param::new("effort", effort), fast] })
    });
    let plain = speeds.clone().map(|fast| Variant { is_default: false, params: vec![fast] });
    Catalogue {
        items: vec![
            entry("grok-4.6", efforts.collect()),
            entry("composer-2.5", plain.into()),
            entry("default", vec![]),
        ],
    }
}

pub async fn run(prompt: Prompt, events: Sender<Event>) {
    let answer = format!("[fake backend] You said: {}", prompt.subject);
    let words = answer.split_inclusive(' ').map(|word| Event::Text(word.to_owned()));
    let started = Event::Started { cursor_run_id: "fake".to_owned() };
    for event in [started].into_iter().chain(words).chain([Event::Ended(Outcome::Completed)]) {
        if events.send(event).await.is_err() {
            return;
        }
        tokio::time::sleep(PAUSE_PER_WORD).await;
    }
}
