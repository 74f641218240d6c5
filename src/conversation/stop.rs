//! Finding a client's stop sequences in text that comes in pieces. Cursor has none, so the gateway does the cutting.

use crate::util::text::end_that_begins;

pub struct StopFinder {
    sequences: Vec<String>,
    /// The end of the text so far, which may turn out to begin a sequence.
    suspect: String,
}

impl StopFinder {
    pub fn new(sequences: Vec<String>) -> Self {
        Self { sequences, suspect: String::new() }
    }

    /// Returns the text that can be shown now, and the sequence if one has ended it.
    pub fn push(&mut self, piece: String) -> (String, Option<String>) {
        if self.sequences.is_empty() {
            return (piece, None);
        }
        let mut text = std::mem::take(&mut self.suspect) + &piece;
        let found = self.sequences.iter().filter_map(|sequence| Some((text.find(sequence)?, sequence)));
        // The one that ends first is the one that a model would have stopped at.
        if let Some((start, sequence)) = found.min_by_key(|(start, sequence)| (start + sequence.len(), *start)) {
            text.truncate(start);
            return (text, Some(sequence.clone()));
        }
        let unfinished = self.sequences.iter().map(|sequence| end_that_begins(&text, sequence).len());
        self.suspect = text.split_off(text.len() - unfinished.max().unwrap_or(0));
        (text, None)
    }

    /// Returns what was held back, once the text has ended.
    pub fn finish(&mut self) -> String {
        std::mem::take(&mut self.suspect)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn shown(pieces: &[String], sequences: &[String]) -> (String, Option<String>) {
        let mut finder = StopFinder::new(sequences.to_vec());
        let mut shown = String::new();
        for piece in pieces {
            let (text, sequence) = finder.push(piece.clone());
            shown += &text;
            if sequence.is_some() {
                return (shown, sequence);
            }
        }
        (shown + &finder.finish(), None)
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn the_cut_does_not_depend_on_the_pieces(
            pieces in prop::collection::vec("[abé]{0,3}", 0..8),
            sequences in prop::collection::vec("[abé]{1,4}", 0..3),
        ) {
            let whole = pieces.concat();
            let (text, sequence) = shown(&pieces, &sequences);
            prop_assert!(sequences.iter().all(|sequence| !text.contains(sequence)));
            prop_assert!(sequence.as_ref().map_or(text == whole, |found| whole.starts_with(&(text.clone() + found))));
            prop_assert_eq!((text, sequence), shown(&[whole], &sequences));
        }
    }
}
