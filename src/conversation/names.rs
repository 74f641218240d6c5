//! Which conversation a history belongs to, for the clients that do not say. This outlives the agents.

use blake3::Hash;
use indexmap::IndexMap;
use parking_lot::Mutex;

use super::fingerprint::{HistoryHashes, Position};

const MAX_NAMES: usize = 4000;

/// The oldest comes first.
#[derive(Default)]
pub struct ConversationNames(Mutex<IndexMap<Hash, String>>);

impl ConversationNames {
    pub fn remember(&self, position: &Position, conversation: &str) {
        let mut names = self.0.lock();
        if names.len() >= MAX_NAMES {
            names.drain(..MAX_NAMES / 2);
        }
        names.insert(position.digest, conversation.to_owned());
    }

    /// Goes by the longest beginning of the history that has been seen.
    pub fn find(&self, history: &HistoryHashes) -> Option<String> {
        let names = self.0.lock();
        history.digests().rev().find_map(|digest| names.get(digest)).cloned()
    }
}
