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
use crate::model::Model;
use crate::store::Continuation;
use crate::types::item::{Item, Role};
use crate::types::origin::Purpose;

const PARKED_FOR: Duration = Duration::from_secs(30 * 60);
/// Idle and held agents are counted apart, so that neither kind crowds out the other.
const MAX_AGENTS_OF_A_KIND: usize = 64;
/// Few clients come back after this long.
const STALE_AFTER: Duration = Duration::from_secs(10 * 60);

pub struct Parked<T> {
    pub agent: T,
    pub conversation: String,
    pub setup: Hash,
    pub thread: Option<String>,
    pub position: Position,
    /// This is `None` for an idle agent.
    pub hold: Option<Hold>,
    pub since: Instant,
}

/// A run that waits for tool outputs.
pub struct Hold {
    pub call_ids: BTreeSet<String>,
    /// A run cannot change its model, though its agent can between runs.
    pub model: Model,
    /// The client demanded a call. It often wants only the arguments, and then never answers.
    pub was_demanded: bool,
}

pub struct Lookup<'a> {
    pub setup: Hash,
    pub model: &'a Model,
    pub thread: Option<&'a str>,
    pub purpose: Purpose,
    pub items: &'a [Item],
    pub hashes: &'a HistoryHashes,
}

pub struct Claim<T> {
    pub how: Continuation,
    pub claimed: Option<Claimed<T>>,
    /// This is known even when the agent is of no use.
    pub conversation: Option<String>,
}

pub struct Claimed<T> {
    pub agent: T,
    /// The agent knows this many of the request's items.
    pub seen: usize,
    pub parked_at: Instant,
}

impl<T> Claim<T> {
    pub fn none(how: Continuation) -> Self {
        Self { how, claimed: None, conversation: None }
    }
}

/// The oldest agent comes first. It holds `None` once it is closed.
pub struct AgentPool<T>(Mutex<Option<Vec<Parked<T>>>>);

impl<T> Default for AgentPool<T> {
    fn default() -> Self {
        Self(Mutex::new(Some(Vec::new())))
    }
}

impl<T> AgentPool<T> {
    pub fn park(&self, parked: Parked<T>) {
        let Some(all) = &mut *self.0.lock() else { return };
        let is_held = parked.hold.is_some();
        all.push(parked);
        let same_kind: Vec<_> = (0..all.len()).filter(|index| all[*index].hold.is_some() == is_held).collect();
        if same_kind.len() <= MAX_AGENTS_OF_A_KIND {
            return;
        }
        // Dropping the oldest would hit each of the loops that take turns just before its next step. So where no
        // agent is plainly of less use than the others, chance decides.
        let unwanted = same_kind.iter().find(|index| all[**index].is_unlikely_to_be_claimed());
        let dice = all.last().map_or(0, |newest| newest.position.as_random_byte());
        all.remove(*unwanted.unwrap_or(&same_kind[usize::from(dice) % MAX_AGENTS_OF_A_KIND]));
    }

    /// This also drops the held runs that this request shows to be abandoned.
    pub fn claim(&self, lookup: &Lookup) -> Claim<T> {
        let mut guard = self.0.lock();
        let mut none = Vec::new();
        let all = guard.as_mut().unwrap_or(&mut none);

        let relative = all.iter().rfind(|parked| lookup.hashes.items_up_to(&parked.position).is_some());
        let has_other_setup = relative.is_some_and(|parked| !parked.has_setup_of(lookup));
        let mut conversation = relative.map(|parked| parked.conversation.clone());
        let fitting = all.iter().enumerate().filter_map(|(index, parked)| Some((parked.seen_items(lookup)?, index)));
        let best = fitting.max().map(|(seen, index)| (seen, all.remove(index)));
        let abandoned: Vec<_> = all.extract_if(.., |parked| parked.is_abandoned_by(lookup)).collect();
        conversation = conversation.or(abandoned.first().map(|parked| parked.conversation.clone()));

        let Some((seen, parked)) = best else {
            let how = match lookup.purpose {
                Purpose::Side => Continuation::New,
                _ if has_other_setup => Continuation::RebuiltChangedSetup,
                _ if !abandoned.is_empty() => Continuation::RebuiltInterruptedTools,
                _ if has_history(lookup.items) => Continuation::RebuiltUnknownHistory,
                _ => Continuation::New,
            };
            return Claim { how, claimed: None, conversation };
        };
        Claim {
            how: if parked.hold.is_some() { Continuation::Resumed } else { Continuation::Continued },
            claimed: Some(Claimed { agent: parked.agent, seen, parked_at: parked.since }),
            conversation: Some(parked.conversation),
        }
    }

    pub fn holds_runs(&self) -> bool {
        self.0.lock().iter().flatten().any(|parked| parked.hold.is_some())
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
    fn is_unlikely_to_be_claimed(&self) -> bool {
        self.hold.as_ref().is_some_and(|hold| hold.was_demanded) || self.since.elapsed() > STALE_AFTER
    }

    fn has_setup_of(&self, lookup: &Lookup) -> bool {
        self.setup == lookup.setup && self.hold.as_ref().is_none_or(|hold| hold.model == *lookup.model)
    }

    /// If the agent can take the request, returns how many of its items it knows.
    fn seen_items(&self, lookup: &Lookup) -> Option<usize> {
        if lookup.purpose == Purpose::Side || !self.has_setup_of(lookup) {
            return None;
        }
        let seen = lookup.hashes.items_up_to(&self.position)?;
        let Some(hold) = &self.hold else { return Some(seen) };
        // A held run needs one output for each of its calls, and can take no others.
        let mut answered: Vec<_> = lookup.items[seen..].iter().filter_map(Item::answered_call).collect();
        answered.sort_unstable();
        (lookup.purpose != Purpose::Compaction && answered.into_iter().eq(&hold.call_ids)).then_some(seen)
    }

    /// A sub-agent's history may show its parent's open calls, but it has a thread of its own.
    fn is_abandoned_by(&self, lookup: &Lookup) -> bool {
        let Some(hold) = &self.hold else { return false };
        if lookup.purpose == Purpose::Side || self.thread.as_deref() != lookup.thread {
            return false;
        }
        // A side request that does not say so still has instructions or tools of its own.
        let replaces_history = self.setup == lookup.setup || lookup.purpose == Purpose::Compaction;
        let is_its_call = |item: &Item| matches!(item, Item::ToolCall(call) if hold.call_ids.contains(&call.call_id));
        self.thread.is_some() && replaces_history || lookup.items.iter().any(is_its_call)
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

    fn open_calls(items: &[Item]) -> BTreeSet<String> {
        let call_id = |item: &Item| if let Item::ToolCall(call) = item { Some(call.call_id.clone()) } else { None };
        items.iter().rev().map_while(call_id).collect()
    }

    fn parked<T>(agent: T, setup: u8, items: &[Item]) -> Parked<T> {
        let hold = Hold { call_ids: open_calls(items), model: Model::gateway_default(), was_demanded: false };
        Parked {
            agent,
            conversation: "c".into(),
            setup: blake3::hash(&[setup]),
            thread: None,
            position: hashes(items).end().unwrap(),
            hold: Some(hold).filter(|hold| !hold.call_ids.is_empty()),
            since: Instant::now(),
        }
    }

    fn claim<T>(pool: &AgentPool<T>, setup: u8, items: &[Item]) -> Claim<T> {
        pool.claim(&Lookup {
            setup: blake3::hash(&[setup]),
            model: &Model::gateway_default(),
            thread: None,
            purpose: Purpose::Turn,
            items,
            hashes: &hashes(items),
        })
    }

    /// Returns how many runs these tool loops cost if they take turns.
    fn runs_for_loops(pool: &AgentPool<()>, loops: usize, steps: usize) -> usize {
        let mut histories: Vec<_> = (0..loops).map(|n| vec![Item::said(Role::User, n.to_string())]).collect();
        let mut runs = 0;
        for step in 0..steps {
            for (number, history) in histories.iter_mut().enumerate() {
                runs += usize::from(claim(pool, 0, history).claimed.is_none());
                let id = format!("{number}.{step}");
                history.push(call(&id));
                pool.park(parked((), 0, history));
                history.push(output(&id));
            }
        }
        runs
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
    fn one_loop_too_many_costs_only_a_few_more_runs() {
        assert_eq!(runs_for_loops(&AgentPool::default(), MAX_AGENTS_OF_A_KIND, 5), MAX_AGENTS_OF_A_KIND);
        let runs = runs_for_loops(&AgentPool::default(), MAX_AGENTS_OF_A_KIND + 1, 5);
        assert!(runs < MAX_AGENTS_OF_A_KIND + 16, "{runs}");
    }

    #[test]
    fn runs_that_were_left_behind_do_not_keep_new_loops_out() {
        let pool = AgentPool::default();
        (0..MAX_AGENTS_OF_A_KIND).for_each(|n| pool.park(parked((), 1, &[call(&format!("left {n}"))])));
        assert!(runs_for_loops(&pool, 2, 20) <= 3);
    }

    #[test]
    fn a_run_whose_call_was_demanded_makes_room_first() {
        let pool = AgentPool::default();
        pool.park(parked((), 0, &[call("loop")]));
        for number in 0..10 * MAX_AGENTS_OF_A_KIND {
            let mut demanded = parked((), 0, &[call(&number.to_string())]);
            demanded.hold.as_mut().unwrap().was_demanded = true;
            pool.park(demanded);
        }
        assert_eq!(claim(&pool, 0, &[call("loop"), output("loop")]).how, Continuation::Resumed);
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
                let awaited = open_calls(&items);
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
                if let Some(Claimed { agent: (its_setup, known), seen, .. }) = &claim.claimed {
                    prop_assert_eq!((*its_setup, &known[..]), (setup, &items[..*seen]));
                    prop_assert!(open_calls(known).iter().all(|id| items[*seen..].contains(&output(id))));
                }
                let plainly_goes_on = number == 1 && is_plain && conversations.len() == 1;
                prop_assert!(!plainly_goes_on || claim.claimed.is_some());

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
