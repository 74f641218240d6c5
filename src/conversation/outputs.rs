//! Answering a held run's calls. Its only way in is a tool's result, so whatever else is new travels with the last.

use super::prompt::{Delimiter, Transcript};
use crate::cursor::local::ToolOutput;
use crate::types::content::Content;
use crate::types::item::Item;
use crate::util::text;

/// Cursor swaps a longer result for the path of a file, which an agent without tools of its own cannot open.
const MAX_RESULT_BYTES: usize = 40_000;
/// Codex is told to cut its outputs to this. At four bytes a token and with its own notes, they then fit.
pub const MAX_TOOL_OUTPUT_TOKENS: i64 = 9000;
/// A message that leaves less than this for the output is too long to travel with it.
const MIN_OUTPUT_BYTES: usize = 2000;
/// This is kept free for the note on a cut.
const NOTE_BYTES: usize = 300;

/// Returns `None` if the other items do not fit, as they are never cut.
pub fn for_held_run(new_items: &[Item], reply_rule: Option<&str>, delimiter: &Delimiter) -> Option<Vec<ToolOutput>> {
    let mut outputs = Vec::new();
    let mut others = Vec::new();
    for item in new_items {
        match item {
            Item::ToolOutput { call_id, content, is_error } => {
                outputs.push(ToolOutput { call_id: call_id.clone(), content: content.clone(), is_error: *is_error });
            }
            other => others.push(other.clone()),
        }
    }
    let added = Transcript::continuing(&others, reply_rule).render_parts(delimiter);
    let added_bytes = if added.is_empty() { 0 } else { Content::text_bytes(&added) + "\n".len() };
    let room_of_last = MAX_RESULT_BYTES.checked_sub(added_bytes).filter(|room| *room >= MIN_OUTPUT_BYTES)?;

    let (last, earlier) = outputs.split_last_mut()?;
    for output in earlier {
        cut_to_fit(&mut output.content, MAX_RESULT_BYTES);
    }
    cut_to_fit(&mut last.content, room_of_last);
    last.content.extend(added);
    Some(outputs)
}

fn cut_to_fit(content: &mut Vec<Content>, max_bytes: usize) {
    if Content::text_bytes(content) <= max_bytes {
        return;
    }
    let whole = text::join(content.iter().filter_map(Content::text), "\n");
    content.retain(|part| part.text().is_none());
    content.insert(0, Content::Text(text::keep_ends(&whole, max_bytes - NOTE_BYTES)));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::types::item::Role;

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn a_result_fits_and_its_message_is_whole(output_length in 0..30_000usize, message_length in 0..25_000usize) {
            let (output, message) = (format!("<{}>", "é".repeat(output_length)), "ü".repeat(message_length));
            let items = [Item::tool_output("a".into(), vec![Content::Text(output)]), Item::said(Role::User, &message)];
            let delimiter = Delimiter::absent_from(&Transcript::continuing(&items, None));
            let Some(outputs) = for_held_run(&items, None, &delimiter) else {
                prop_assert!(message.len() > 37_000);
                return Ok(());
            };
            let parts: Vec<_> = outputs[0].content.iter().filter_map(Content::text).collect();
            prop_assert!(parts.join("\n").len() <= MAX_RESULT_BYTES);
            prop_assert!(parts[0].starts_with('<') && parts[0].ends_with('>') && parts[1].contains(&message));
            prop_assert_eq!(parts[0].contains("were cut"), parts[0].matches('é').count() < output_length);
        }
    }
}
