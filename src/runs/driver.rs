//! The one loop behind every run: wait for a slot, start it at Cursor, watch it, bill it, and maybe try once more.

use std::time::Duration;

use serde::Serialize;
use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::live::LiveRun;
use super::meter::Meter;
use super::retry::Attempt;
use super::slots::Slot;
use super::upstream::UpstreamRun;
use crate::store::Level;
use crate::types::event::{Event, Outcome, Usage};
use crate::types::failure::{Failure, Result};

const SAVE_PROGRESS_EVERY: Duration = Duration::from_millis(500);

/// What differs between a response, a job and a session's turn.
pub trait Work {
    type Details: Serialize;

    /// Finds or makes an agent and starts its run. It is called again if a new agent is to take over.
    async fn start(&mut self, live: &mut LiveRun<Self::Details>, slot: &Slot) -> Result<UpstreamRun>;

    /// Handles one event. An outcome or an error ends our run, which is up to the work also for [`Event::Ended`].
    fn take(&mut self, live: &mut LiveRun<Self::Details>, event: Event) -> Result<Option<Outcome>>;

    /// Estimates the context that our run gave the model, and what the model said. Cursor's own prompt is not in it.
    fn estimate(&mut self, live: &mut LiveRun<Self::Details>, upstream: &UpstreamRun) -> Option<Usage>;

    /// Keeps or stops the upstream run, which is no longer watched.
    async fn release(&mut self, live: &mut LiveRun<Self::Details>, upstream: UpstreamRun, outcome: &Outcome);

    /// Says what kind of agent the last start used.
    fn agent_use(&self) -> AgentUse;

    /// Returns once nobody wants the result any more.
    async fn abandoned(&mut self) -> Failure {
        std::future::pending().await
    }

    /// Brings the record up to date just before it is saved, twice a second.
    async fn report_progress(&mut self, _live: &mut LiveRun<Self::Details>) {}
}

#[derive(Clone, Copy, PartialEq)]
pub enum AgentUse {
    New,
    /// It has served an earlier run, but a new one could do the work too.
    Reused,
    /// No other agent knows what the work is about.
    Irreplaceable,
}

/// Returns how the run ended. The caller records that with [`LiveRun::finish`].
pub async fn drive<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W) -> Outcome {
    try_drive(live, work).await.unwrap_or_else(Outcome::from)
}

async fn try_drive<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W) -> Result<Outcome> {
    let slot = live.slot(work.abandoned()).await?;
    live.held_slot = Some(slot.clone());
    let first = Attempt::begin();
    let outcome = attempt(live, work, &slot).await?;
    let Outcome::Failed(failure) = &outcome else { return Ok(outcome) };
    let agent_is_at_fault = match work.agent_use() {
        AgentUse::New => first.blames_new_agent(failure.code),
        AgentUse::Reused => first.blames_reused_agent(failure.code),
        AgentUse::Irreplaceable => false,
    };
    if live.has_produced || !agent_is_at_fault {
        return Ok(outcome);
    }
    live.note(Level::Warn, "retry", format!("nothing was produced, so a new agent takes over: {failure}"));
    attempt(live, work, &slot).await
}

async fn attempt<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W, slot: &Slot) -> Result<Outcome> {
    let mut upstream = work.start(live, slot).await?;
    let outcome = watch(live, work, &mut upstream).await.unwrap_or_else(Outcome::from);
    bill(live, work, &mut upstream, &outcome);
    work.release(live, upstream, &outcome).await;
    Ok(outcome)
}

/// Passes the events on until the work is over or has to be stopped.
async fn watch<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W, upstream: &mut UpstreamRun) -> Result<Outcome> {
    let mut saves = interval_at(Instant::now() + SAVE_PROGRESS_EVERY, SAVE_PROGRESS_EVERY);
    saves.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut next = upstream.put_back.take();
    loop {
        // A burst is passed on whole, without a look at the other branches between its events.
        while let Some(event) = next {
            record(live, upstream, &event);
            if let Some(outcome) = work.take(live, event)? {
                return Ok(outcome);
            }
            next = upstream.events.try_recv().ok();
        }
        next = tokio::select! {
            biased;
            why = live.stop.requested() => return Err(why),
            why = work.abandoned() => return Err(why),
            _ = saves.tick() => {
                work.report_progress(live).await;
                bill_so_far(live, work, upstream);
                live.save_progress().await;
                None
            }
            event = upstream.events.recv() => Some(Event::or_lost(event)),
        };
    }
}

/// Notes what an event means for any kind of run.
fn record(live: &mut LiveRun<impl Serialize>, upstream: &mut UpstreamRun, event: &Event) {
    upstream.meter.observe(event);
    match event {
        Event::Started { cursor_run_id } => {
            upstream.has_started = true;
            live.mark_started(cursor_run_id);
        }
        Event::Text(_) | Event::Reasoning(_) => live.mark_first_token(),
        Event::ToolCalls(_) => {
            upstream.has_used_tools = true;
            live.mark_first_token();
        }
        Event::Activity(_) => {
            upstream.has_used_tools = true;
            live.has_produced = true;
        }
        Event::Retry(why) => live.note(Level::Warn, "retry", why),
        Event::Usage(billed) => {
            upstream.billed = Some(*billed);
            live.has_produced = true;
        }
        _ => {}
    }
}

/// An upstream run has one bill, however many of our runs it serves.
fn bill<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W, upstream: &mut UpstreamRun, outcome: &Outcome) {
    let may_have_run = upstream.has_started && !matches!(outcome, Outcome::Failed(_));
    if !may_have_run && !live.has_produced && upstream.billed.is_none() {
        return;
    }
    let mut meter = std::mem::take(&mut upstream.meter);
    let estimate = estimate(live, work, upstream, &mut meter);
    upstream.meter = meter;
    if let Some(usage) = upstream.billed.or(estimate) {
        live.transaction.bill(&upstream.id, &usage);
    }
}

/// Delegated work takes long. Its tokens count against the budget meanwhile, and stay on record if its process dies.
fn bill_so_far<W: Work>(live: &mut LiveRun<W::Details>, work: &mut W, upstream: &UpstreamRun) {
    if live.run.kind.is_delegated()
        && live.has_produced
        && live.has_news
        && let Some(usage) = estimate(live, work, upstream, &mut upstream.meter.clone())
    {
        live.transaction.bill(&upstream.id, &usage);
    }
}

/// Adds our run to the `meter`, and returns its total.
fn estimate<W: Work>(
    live: &mut LiveRun<W::Details>,
    work: &mut W,
    upstream: &UpstreamRun,
    meter: &mut Meter,
) -> Option<Usage> {
    let visible = work.estimate(live, upstream)?;
    meter.add_run(visible, (work.agent_use() == AgentUse::Reused).then_some(upstream.prompt_tokens));
    // No model answers on the fake backend, so nothing is added to what we see.
    Some(if live.run.backend.runs_a_model() { meter.total() } else { visible })
}
