//! One request from its queue to its record: find or make an agent, pass on what it says, park it.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, MissedTickBehavior, interval_at};

use super::answer::Answer;
use super::context::Gauge;
use super::fingerprint::{self, Trail};
use super::parked::{self, Claim, Claimant, Parked};
use super::prepare::Prepared;
use super::prompt::{Mark, Script};
use super::upstream::{Launch, Session, Upstream};
use super::{Conversations, Item, Reply, Role};
use crate::backend::Backend;
use crate::clock;
use crate::cursor::Prompt;
use crate::cursor::local::{AgentOptions, Rights, ToolOutput};
use crate::event::{Event, Outcome, ToolCall, Usage};
use crate::failure::Result;
use crate::runs::{Attempt, LiveRun, NewRun, Slot};
use crate::store::{Continuation, Details, Kind, Level, Part};
use crate::text;

const SAVE_PROGRESS_EVERY: Duration = Duration::from_millis(500);

pub struct Turn {
    conversations: Arc<Conversations>,
    prepared: Prepared,
    live: LiveRun,
    answer: Answer,
    /// What a later request is matched against. Only on `local`.
    identity: Option<(blake3::Hash, Trail)>,
    claimed: Option<Parked<Session>>,
}

impl Turn {
    pub fn begin(conversations: Arc<Conversations>, mut prepared: Prepared) -> Result<(Self, Reply)> {
        let ticket = conversations.runs.ticket(prepared.backend)?;
        let identity = (prepared.backend == Backend::Local).then(|| {
            let mut trail = Trail::default();
            trail.extend(&prepared.request.items);
            (fingerprint::setup(&prepared), trail)
        });
        let request = &mut prepared.request;
        let Claim { how, parked: claimed, conversation } = match &identity {
            Some((setup, trail)) => conversations.parking.claim(&Claimant {
                setup: *setup,
                thread: request.thread.as_deref(),
                items: &request.items,
                trail,
            }),
            None => {
                let how =
                    if parked::has_history(&request.items) { Continuation::RebuiltOnCloud } else { Continuation::New };
                Claim { how, parked: None, conversation: None }
            }
        };

        let ignored = std::mem::take(&mut request.ignored);
        let last_message =
            request.items.iter().rfind(|item| item.is_from(Role::User)).map(Item::text).unwrap_or_default();
        let new = NewRun {
            kind: Kind::Response,
            backend: prepared.backend,
            model: &prepared.model,
            conversation: prepared.conversation.take().or(conversation),
            prompt: prepared.keeps_text.then_some(&last_message),
            details: Details {
                ignored,
                stored: request.store,
                continuation: Some(how).filter(|_| prepared.backend != Backend::Fake),
                ..Details::default()
            },
        };
        let mut live = conversations.runs.begin(ticket, new);
        live.keep(Part::Request, &std::mem::take(&mut request.description));
        live.keep(Part::Input, &request.items);

        let (answer, events) =
            Answer::new(&request.format, request.max_output_tokens, conversations.runs.redactor.clone())?;
        let reply = Reply { run: live.run.clone(), events };
        Ok((Self { conversations, prepared, live, answer, identity, claimed }, reply))
    }

    pub async fn run(mut self) {
        let (outcome, session) = match self.converse().await {
            Ok((outcome, session)) => (outcome, Some(session).filter(|session| session.agent.is_some())),
            Err(failure) => (failure.into(), None),
        };
        // Any other end leaves the agent knowing something that the client does not. Dropping it cancels its run.
        let session = session.filter(|_| outcome == Outcome::Completed);
        self.live.keep(Part::Output, &self.answer.output.items);
        let outcome = self.live.finish(outcome, &self.answer.output.answer()).await;
        if let (Outcome::Completed, Some(session)) = (&outcome, session) {
            self.park(session);
        }
        self.answer.end(self.live.run.details.context, outcome);
    }

    async fn converse(&mut self) -> Result<(Outcome, Session)> {
        let slot = self.live.slot(self.answer.abandoned()).await?;
        loop {
            let claimed = self.usable_claim()?;
            let attempt = Attempt::begin(claimed.is_some());
            let (mut session, mut upstream) = self.start(claimed, &slot).await?;
            let outcome = self.follow(&mut session, &mut upstream).await.unwrap_or_else(Outcome::from);
            self.settle_usage(&mut session, &mut upstream, &outcome);

            let Outcome::Failed(failure) = &outcome else {
                session.held = Some(upstream).filter(|_| !self.live.run.details.tool_calls.is_empty());
                return Ok((outcome, session));
            };
            if !self.live.replaces_agent_after(&attempt, failure) {
                return Ok((outcome, session));
            }
            if attempt.agent_was_idle {
                self.live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
            }
        }
    }

    fn usable_claim(&mut self) -> Result<Option<Parked<Session>>> {
        let Some(mut claimed) = self.claimed.take() else { return Ok(None) };
        let Session { agent, mark, held, .. } = &mut claimed.session;
        let ended_run = held.as_mut().filter(|held| held.outputs.is_closed());
        let is_lost = ended_run.is_some() || agent.as_ref().is_none_or(|agent| agent.is_lost());
        if let Some(ended_run) = ended_run {
            ended_run.read_last_words(&mut self.live)?;
        }
        // Content that has learnt the agent's mark could pose as any role.
        if is_lost || mark.occurs_in(&self.script(claimed.position.length)) {
            self.live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
            return Ok(None);
        }
        Ok(Some(claimed))
    }

    async fn start(&mut self, claimed: Option<Parked<Session>>, slot: &Slot) -> Result<(Session, Upstream)> {
        let Prepared { request, rules, backend, .. } = &self.prepared;
        let rule_bytes = rules.iter().map(String::len).sum::<usize>() + self.prepared.toolbox.bytes();
        let estimate = Usage::tokens_in(rule_bytes) + request.items.iter().map(Item::estimated_tokens).sum::<i64>();
        if let (Backend::Local, Some(how)) = (backend, self.live.run.details.continuation) {
            let (word, why) = how.explain();
            self.live.note(Level::Info, word, why);
        }

        let (mut session, seen, parked_for) = match claimed {
            Some(Parked { session, position, since, .. }) => (session, position.length, since.elapsed()),
            None => (self.new_session().await?, 0, Duration::ZERO),
        };
        session.gauge.next_request(estimate, session.held.is_some());
        let upstream = match session.held.take() {
            Some(held) => self.resume(held, seen, parked_for).await?,
            None => {
                let prompt = self.prompt(seen, &session.mark);
                let launch =
                    Launch { runs: &self.conversations.runs, live: &mut self.live, model: &self.prepared.model, slot };
                launch.start(session.agent.clone(), prompt).await?
            }
        };
        Ok((session, upstream))
    }

    async fn new_session(&self) -> Result<Session> {
        let Prepared { backend, model, toolbox, .. } = &self.prepared;
        let mut agent = None;
        if *backend == Backend::Local {
            let options = AgentOptions { model: model.clone(), rights: Rights::ClientTools(toolbox.declarations()) };
            agent = Some(Arc::new(self.conversations.runs.cursor.local()?.agent(options).await?));
        }
        Ok(Session { agent, mark: Mark::absent_from(&self.script(0)), gauge: Gauge::default(), held: None })
    }

    /// For an agent that knows the first `seen` items.
    fn script(&self, seen: usize) -> Script<'_> {
        let Prepared { request, rules, aside, .. } = &self.prepared;
        let rules = if seen == 0 { rules.as_slice() } else { &[] };
        Script { rules, items: &request.items[seen..], aside: *aside, is_continuation: seen > 0 }
    }

    fn prompt(&self, seen: usize, mark: &Mark) -> Prompt {
        match (self.prepared.backend, self.prepared.request.items.last()) {
            (Backend::Fake, Some(last)) => Prompt { text: last.text().into_owned(), images: Vec::new() },
            _ => self.script(seen).render(mark),
        }
    }

    async fn resume(&mut self, held: Upstream, seen: usize, waited: Duration) -> Result<Upstream> {
        let new_items = &self.prepared.request.items[seen..];
        let output = |item: &Item| match item {
            Item::ToolOutput { call_id, content } => {
                Some(ToolOutput { call_id: call_id.clone(), content: content.clone() })
            }
            _ => None,
        };
        held.outputs.send(new_items.iter().filter_map(output).collect()).await.ok();
        let LiveRun { run, batch, .. } = &mut self.live;
        run.started_at = Some(clock::now());
        run.details.client_wait_ms = waited.as_millis().try_into().ok();
        run.details.sent_bytes = new_items.iter().map(|item| item.text().len()).sum();
        batch.move_upstream_run(&held.id, &run.id);
        self.live.save().await?;
        Ok(held)
    }

    /// Passes the run's events on until it ends, calls the client's tools, or has to be stopped.
    async fn follow(&mut self, session: &mut Session, upstream: &mut Upstream) -> Result<Outcome> {
        if !upstream.undelivered.is_empty() {
            return self.deliver_calls(upstream, Vec::new());
        }
        let mut saves = interval_at(Instant::now() + SAVE_PROGRESS_EVERY, SAVE_PROGRESS_EVERY);
        saves.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let mut first = tokio::select! {
                biased;
                why = self.live.stop.requested() => return Err(why),
                why = self.answer.abandoned() => return Err(why),
                _ = saves.tick() => {
                    self.live.save_progress().await;
                    continue;
                }
                event = upstream.events.recv() => Some(Event::or_lost(event)),
            };
            // A burst is passed on whole, without a look at the other branches between its events.
            while let Some(event) = first.take().or_else(|| upstream.events.try_recv().ok()) {
                if let Some(outcome) = self.take(event, session, upstream)? {
                    return Ok(outcome);
                }
            }
        }
    }

    /// `Some` when the turn is over.
    fn take(&mut self, event: Event, session: &mut Session, upstream: &mut Upstream) -> Result<Option<Outcome>> {
        if matches!(event, Event::Text(_) | Event::Reasoning(_) | Event::ToolCalls(_)) {
            session.gauge.model_spoke();
            self.live.mark_first_token();
        }
        match event {
            Event::Text(_) | Event::Reasoning(_) | Event::MessageEnd => return self.answer.write(event),
            Event::ToolCalls(calls) => return self.deliver_calls(upstream, calls).map(Some),
            Event::Activity(activity) => {
                (self.live.has_produced, upstream.has_used_tools) = (true, true);
                if !self.live.run.details.cursor_tools.contains(&activity.tool) {
                    self.live.note(
                        Level::Warn,
                        "cursor_tool",
                        format!("the agent used Cursor's own tool {}", activity.tool),
                    );
                    self.live.run.details.cursor_tools.push(activity.tool);
                }
                return self.answer.write(Event::MessageEnd);
            }
            Event::Ended(Outcome::Completed) => return self.answer.complete(&self.prepared.request.format).map(Some),
            Event::Ended(outcome) => return Ok(Some(outcome)),
            Event::Started { cursor_run_id } => {
                upstream.has_started = true;
                self.live.mark_started(&cursor_run_id);
            }
            Event::Retry(why) => self.live.note(Level::Warn, "retry", why),
            Event::Context(call) => session.gauge.measure(call, &self.prepared.model),
            Event::Usage(billed) => upstream.billed = Some(billed),
            Event::Question(_) => {}
        }
        Ok(None)
    }

    fn deliver_calls(&mut self, upstream: &mut Upstream, new_calls: Vec<ToolCall>) -> Result<Outcome> {
        upstream.has_used_tools = true;
        upstream.undelivered.extend(new_calls);
        let count = if self.prepared.request.parallel_calls { upstream.undelivered.len() } else { 1 };
        let calls = std::iter::from_fn(|| upstream.undelivered.pop_front()).take(count);
        let calls: Vec<_> = calls.map(|call| self.prepared.toolbox.restore(call)).collect();

        let names: Vec<_> = calls.iter().map(|call| text::excerpt(&call.name, 80)).collect();
        if let Some(cut_short) = self.answer.write(Event::ToolCalls(calls))? {
            return Ok(cut_short);
        }
        self.live.note(Level::Info, "tool_calls", names.join(", "));
        self.live.run.details.tool_calls = names;
        Ok(Outcome::Completed)
    }

    /// The client is told the size of its context. The record gets what is billed, once per upstream run.
    fn settle_usage(&mut self, session: &mut Session, upstream: &mut Upstream, outcome: &Outcome) {
        let never_ran = !upstream.has_started || matches!(outcome, Outcome::Failed(_));
        if never_ran && !self.live.has_produced && upstream.billed.is_none() {
            return;
        }
        // The bill of a run with a single model call is that call's figure.
        if let Some(billed) = upstream.billed.filter(|_| !upstream.has_used_tools && !session.gauge.is_measured()) {
            session.gauge.measure(billed, &self.prepared.model);
        }
        let context = session.gauge.usage(self.answer.bytes);
        self.live.run.details.context = Some(context);
        upstream.estimate.input_tokens += context.input_tokens;
        upstream.estimate.output_tokens += context.output_tokens;
        self.live.batch.bill(&upstream.id, &upstream.billed.unwrap_or(upstream.estimate));
    }

    fn park(&mut self, session: Session) {
        let Some((setup, mut trail)) = self.identity.take() else { return };
        let said = &self.answer.output.items;
        trail.extend(said);
        let Some(position) = trail.end() else { return };
        let calls = said
            .iter()
            .filter_map(|item| if let Item::ToolCall(call) = item { Some(call.call_id.clone()) } else { None });
        let (conversation, thread) = (self.live.run.conversation.clone(), self.prepared.request.thread.take());
        let parked =
            Parked { session, conversation, setup, thread, position, awaited: calls.collect(), since: Instant::now() };
        self.conversations.parking.park(parked);
    }
}
