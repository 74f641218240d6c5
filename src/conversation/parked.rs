//! Agents between requests: idle after an answer, or held in the middle of a run for tool outputs.
//!
//! An agent is claimed only by a request that provably goes on from all it has seen and said.
//! Continuing is an optimisation, so an agent may be dropped at any time; that cancels a held run.

use std::collections::BTreeSet;
use std::time::Duration;

use blake3::Hash;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::fingerprint::{HistoryHashes, Position};
use crate::store::Continuation;
use crate::types::item::{Item, Role};

const PARKED_FOR: Duration = Duration::from_secs(30 * 60);
/// Idle and held agents are counted apart, so that neither kind crowds out the other.
const MAX_AGENTS_OF_A_KIND: usize = 32;

pub struct Parked<T> {
    pub agent: T,
    pub conversation: String,
    pub setup: Hash,
    pub thread: Option<String>,
    pub position: Position,
    /// The calls whose outputs a held run waits for. Empty for an idle agent.
    pub awaited: BTreeSet<String>,
    pub since: Instant,
}

pub struct Lookup<'a> {
    pub setup: Hash,
    pub thread: Option<&'a str>,
    pub items: &'a [Item],
    pub hashes: &'a HistoryHashes,
}

pub struct Claim<T> {
    pub how: Continuation,
    pub parked: Option<Parked<T>>,
    /// This is known even when the agent is of no use.
    pub conversation: Option<String>,
}

impl<T> Claim<T> {
    pub fn none(how: Continuation) -> Self {
        Self { how, parked: None, conversation: None }
    }
}

/// It holds `None` once it is closed.
pub struct AgentPool<T>(Mutex<Option<Vec<Parked<T>>>>);

impl<T> Default for AgentPool<T> {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl<T> AgentPool<T> {
    pub fn park(&self, parked: Parked<T>) {
        let Some(all) = &mut *self.0.lock() else { return };
        let is_same_kind = |other: &Parked<T>| other.is_held() == parked.is_held();
        if all.iter().filter(|other| is_same_kind(other)).count() >= MAX_AGENTS_OF_A_KIND
            && let Some(oldest) = all.iter().position(is_same_kind)
        {
            all.remove(oldest);
        }
        all.push(parked);
    }

    /// This also drops the held runs that this request shows to be abandoned.
    pub fn claim(&self, lookup: &Lookup) -> Claim<T> {
        let mut guard = self.0.lock();
        let mut none = Vec::new();
        let all = guard.as_mut().unwrap_or(&mut none);

        let fitting = all.iter().enumerate().filter(|(_, parked)| parked.fits(lookup));
        let best = fitting.max_by_key(|(_, parked)| parked.position.length).map(|(index, _)| index);
        let parked = best.map(|index| all.remove(index));
        let relative = all.iter().rfind(|parked| lookup.hashes.goes_on_from(&parked.position));
        let mut conversation = parked.as_ref().or(relative).map(|parked| parked.conversation.clone());
        let has_other_setup = relative.is_some_and(|parked| parked.setup != lookup.setup);
        let abandoned: Vec<_> = all.extract_if(.., |parked| parked.is_abandoned_by(lookup)).collect();
        conversation = conversation.or(abandoned.first().map(|parked| parked.conversation.clone()));

        let how = match &parked {
            Some(parked) if parked.is_held() => Continuation::Resumed,
            Some(_) => Continuation::Continued,
            None if has_other_setup => Continuation::RebuiltChangedSetup,
            None if !abandoned.is_empty() => Continuation::RebuiltInterruptedTools,
            None if has_history(lookup.items) => Continuation::RebuiltUnknownHistory,
            None => Continuation::New,
        };
        Claim { how, parked, conversation }
    }

    pub async fn expire_forever(&self) {
        loop {
            let oldest = self.0.lock().as_mut().and_then(|all| {
                all.retain(|parked| parked.since.elapsed() < PARKED_FOR);
                all.iter().map(|parked| parked.since).min()
            });
            tokio::time::sleep_until(oldest.unwrap_or_else(Instant::now) + PARKED_FOR).await;
        }
    }

    pub fn close(&self) {
        *self.0.lock() = None;
    }
}

impl<T> Parked<T> {
    fn is_held(&self) -> bool {
        !self.awaited.is_empty()
    }

    fn fits(&self, lookup: &Lookup) -> bool {
        if self.setup != lookup.setup || !lookup.hashes.goes_on_from(&self.position) {
            return false;
        }
        // A held run can be given nothing but the outputs of its calls, and needs them all.
        let new_items = &lookup.items[self.position.length..];
        let answered =
            new_items.iter().map(|item| if let Item::ToolOutput { call_id, .. } = item { Some(call_id) } else { None });
        !self.is_held()
            || new_items.len() == self.awaited.len()
                && answered.collect::<BTreeSet<_>>() == self.awaited.iter().map(Some).collect()
    }

    /// A sub-agent's history may show its parent's open calls, but it has a thread of its own.
    fn is_abandoned_by(&self, lookup: &Lookup) -> bool {
        let mentions_call = |item: &Item| match item {
            Item::ToolCall(call) => self.awaited.contains(&call.call_id),
            _ => false,
        };
        self.is_held()
            && self.thread.as_deref() == lookup.thread
            && (self.thread.is_some() || lookup.items.iter().any(mentions_call))
    }
}

/// Whether the model has spoken before.
pub fn has_history(items: &[Item]) -> bool {
    items.iter().any(|item| item.is_from(Role::Assistant) || matches!(item, Item::ToolCall(_)))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use proptest::prelude::*;

    use super::*;
    use crate::types::content::Content;
    use crate::types::event::ToolCall;

    fn call(id: &str) -> Item {
        Item::ToolCall(ToolCall {
            call_id: id.into(),
            namespace: None,
            name: "t".into(),
            arguments: "{}".into(),
            freeform: false,
        })
    }

    fn output(id: &str) -> Item {
        Item::tool_output(id.into(), vec![Content::Text("ok".into())])
    }

    fn hashes(items: &[Item]) -> HistoryHashes {
        let mut hashes = HistoryHashes::default();
        hashes.extend(items);
        hashes
    }

    fn parked<T>(agent: T, setup: u8, items: &[Item]) -> Parked<T> {
        let open_calls = items
            .iter()
            .rev()
            .map_while(|item| if let Item::ToolCall(call) = item { Some(call.call_id.clone()) } else { None });
        let (setup, position) = (blake3::hash(&[setup]), hashes(items).end().unwrap());
        Parked {
            agent,
            conversation: "c".into(),
            setup,
            thread: None,
            position,
            awaited: open_calls.collect(),
            since: Instant::now(),
        }
    }

    fn claim<T>(pool: &AgentPool<T>, setup: u8, items: &[Item]) -> Claim<T> {
        pool.claim(&Lookup { setup: blake3::hash(&[setup]), thread: None, items, hashes: &hashes(items) })
    }

    #[tokio::test(start_paused = true)]
    async fn a_hold_expires_and_the_next_request_rebuilds() {
        let (pool, run) = (AgentPool::default(), Arc::new(()));
        let history = [Item::said(Role::User, "go"), call("a"), output("a")];
        pool.park(parked(run.clone(), 0, &history[..2]));
        tokio::time::timeout(PARKED_FOR - Duration::from_secs(1), pool.expire_forever()).await.ok();
        assert_eq!(Arc::strong_count(&run), 2);
        tokio::time::timeout(Duration::from_secs(2), pool.expire_forever()).await.ok();
        assert_eq!(Arc::strong_count(&run), 1);
        assert_eq!(claim(&pool, 0, &history).how, Continuation::RebuiltUnknownHistory);
    }

    #[test]
    fn the_oldest_agent_makes_room() {
        let pool = AgentPool::default();
        let history = |n: usize| vec![Item::said(Role::Assistant, n.to_string()), Item::said(Role::User, "more")];
        (0..=MAX_AGENTS_OF_A_KIND).for_each(|n| pool.park(parked(n, 0, &history(n)[..1])));
        assert!(claim(&pool, 0, &history(0)).parked.is_none());
        assert_eq!(claim(&pool, 0, &history(1)).parked.unwrap().agent, 1);
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        /// Each step takes one of the conversations so far, maybe forks or edits it, and goes on.
        /// The agent here is simply the setup and the items that it has been shown.
        #[test]
        fn an_agent_only_gets_a_history_that_it_has_seen(steps in prop::collection::vec(any::<[u8; 5]>(), 1..60)) {
            let pool = AgentPool::<(u8, Vec<Item>)>::default();
            let mut conversations: Vec<(u8, Vec<Item>)> = vec![(0, Vec::new())];
            for (number, [which, action, place, word, reply]) in steps.into_iter().enumerate() {
                let which = usize::from(which) % conversations.len();
                let (mut setup, mut items) = conversations[which].clone();
                let (place, word) = (usize::from(place) % items.len().max(1), (word % 2).to_string());
                let awaited = items.last().map(|_| parked((), 0, &items).awaited).unwrap_or_default();
                let is_plain = action % 8 > 4;
                match action % 8 {
                    0 => items.truncate(place),
                    1 if !items.is_empty() => items[place] = Item::said(Role::User, &word),
                    2 if !items.is_empty() => { items.remove(place); }
                    3 => setup ^= 1,
                    _ => {}
                }
                items.extend(awaited.iter().map(|id| output(id)));
                if awaited.is_empty() || action % 8 == 4 {
                    items.push(Item::said(Role::User, &word));
                }

                let claim = claim(&pool, setup, &items);
                if let Some(Parked { agent: (its_setup, seen), position, awaited, .. }) = &claim.parked {
                    prop_assert_eq!((*its_setup, &seen[..]), (setup, &items[..position.length]));
                    let outputs: Vec<_> = awaited.iter().map(|id| output(id)).collect();
                    prop_assert!(outputs.is_empty() || items[position.length..] == outputs);
                }
                let plainly_goes_on = number == 1 && is_plain && conversations.len() == 1;
                prop_assert!(!plainly_goes_on || claim.parked.is_some());

                match reply % 3 {
                    0 => items.extend([call(&format!("a{number}")), call(&format!("b{number}"))]),
                    _ => items.push(Item::said(Role::Assistant, &word)),
                }
                pool.park(parked((setup, items.clone()), setup, &items));
                if reply % 5 == 0 { conversations.push((setup, items)) } else { conversations[which] = (setup, items) }
            }
        }
    }
}
