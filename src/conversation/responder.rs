//! Answering one request: find or make an agent, pass on what it says, and park it for the next request.

use std::sync::Arc;

use tokio::time::Instant;

use super::answer::Answer;
use super::context::ContextEstimate;
use super::explain::{Explanation, explain};
use super::fingerprint::{self, HistoryHashes, Position};
use super::kept_agent::KeptAgent;
use super::outputs;
use super::parked::{self, Claim, Claimed, Hold, Lookup, Parked};
use super::prepare::Prepared;
use super::prompt::{Delimiter, Transcript};
use super::{Conversations, Reply, Storage, ToolChoice};
use crate::cursor::Prompt;
use crate::cursor::local::{AgentOptions, Rights};
use crate::runs::{self, AgentUse, LiveRun, NewRun, Slot, UpstreamRun, Work};
use crate::store::{Continuation, Kind, Level, Part, ResponseDetails};
use crate::types::content::Content;
use crate::types::event::{Event, Outcome, ToolCall, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{Item, Role};
use crate::types::origin::Purpose;
use crate::util::text;

type Live = LiveRun<ResponseDetails>;

pub struct Responder {
    conversations: Arc<Conversations>,
    prepared: Prepared,
    answer: Answer,
    /// A later request is matched against these two. The setup is `None` on a backend that keeps no agents.
    setup: Option<blake3::Hash>,
    hashes: HistoryHashes,
    claimed: Option<Claimed<KeptAgent>>,
    /// The agent that is answering, once the run has started.
    agent: Option<KeptAgent>,
    agent_knew_history: bool,
    /// The request has answered the calls of a held run, whose earlier steps are billed.
    has_resumed: bool,
    /// Cursor has been sent something for this request.
    has_sent: bool,
}

impl Responder {
    /// Starts the run in the background. An error means that none was begun.
    pub fn spawn(conversations: &Arc<Conversations>, mut prepared: Prepared) -> Result<Reply> {
        let ticket = conversations.runs.ticket(prepared.backend)?;
        let setup = prepared.backend.keeps_agents().then(|| fingerprint::setup(&prepared));
        let request = &mut prepared.request;
        let mut hashes = HistoryHashes::default();
        hashes.extend(&request.items);
        let claim = match setup {
            Some(setup) => conversations.pool.claim(&Lookup {
                setup,
                model: &prepared.model,
                thread: request.caller.thread(),
                purpose: request.caller.purpose,
                items: &request.items,
                hashes: &hashes,
            }),
            None if parked::has_history(&request.items) => Claim::none(Continuation::RebuiltOnCloud),
            None => Claim::none(Continuation::New),
        };

        let last_message =
            request.items.iter().rfind(|item| item.is_from(Role::User)).map(Item::text).unwrap_or_default();
        let new = NewRun {
            kind: Kind::Response,
            backend: prepared.backend,
            model: &prepared.model,
            origin: request.caller.origin.clone(),
            conversation: prepared
                .conversation
                .take()
                .or(claim.conversation)
                .or_else(|| conversations.names.find(&hashes)),
            prompt: (request.storage != Storage::NoText).then_some(&last_message),
            details: ResponseDetails {
                ignored: std::mem::take(&mut request.ignored),
                stored: request.storage == Storage::Retrievable,
                purpose: request.caller.purpose,
                subagent: request.caller.subagent.clone(),
                continuation: prepared.backend.runs_a_model().then_some(claim.how),
                ..ResponseDetails::default()
            },
        };
        let mut live = conversations.runs.begin(ticket, new);
        live.keep(Part::Request, &std::mem::take(&mut request.description));
        live.keep(Part::Input, &request.items);

        let (answer, events) = Answer::new(request, conversations.redactor.clone())?;
        let reply = Reply { run: live.run.clone(), events };
        let responder = Self {
            conversations: conversations.clone(),
            prepared,
            answer,
            setup,
            hashes,
            claimed: claim.claimed,
            has_sent: false,
            agent: None,
            agent_knew_history: false,
            has_resumed: false,
        };
        conversations.runs.spawn(responder.run(live));
        Ok(reply)
    }

    async fn run(mut self, mut live: Live) {
        let outcome = runs::drive(&mut live, &mut self).await;
        live.keep(Part::Output, &self.answer.output.items);
        let mut outcome = live.finish(outcome, &self.answer.output.answer()).await;
        if let Outcome::Failed(failure) | Outcome::Cancelled(failure) = &mut outcome {
            failure.may_be_billed = self.may_be_billed(&live, failure.code);
        }
        self.hashes.extend(&self.answer.output.items);
        if let Some(position) = std::mem::take(&mut self.hashes).end() {
            // Unrelated conversations often open with the same question.
            if !self.answer.output.items.is_empty() {
                self.conversations.names.remember(&position, &live.run.conversation);
            }
            if outcome == Outcome::Completed {
                self.park(position, &live.run.conversation);
            }
        }
        self.answer.end(live.run.details.context, outcome);
    }

    fn may_be_billed(&self, live: &Live, code: Code) -> bool {
        self.has_sent && (live.has_produced || self.has_resumed || !code.is_refusal())
    }

    /// Returns the claimed agent, unless it has stopped working or can no longer be trusted.
    fn usable_claim(&mut self, live: &mut Live) -> Result<Option<Claimed<KeptAgent>>> {
        let Some(mut claimed) = self.claimed.take() else { return Ok(None) };
        let kept = &mut claimed.agent;
        let mut is_lost = kept.agent.is_lost();
        if let Some(ended) = kept.held.as_mut().filter(|held| held.has_ended()) {
            is_lost = true;
            // Nobody was listening, and the use of a forbidden tool must not go unreported.
            for event in live.drain(ended) {
                if let Event::Ended(Outcome::Failed(failure)) = event
                    && failure.code == Code::ToolRestrictionIgnored
                {
                    return Err(failure);
                }
            }
        }
        // Content that has learnt the agent's delimiter could pose as any role.
        let new_items = &self.prepared.request.items[claimed.seen..];
        if is_lost || kept.delimiter.occurs_in(&Transcript::continuing(new_items, None)) {
            live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
            return Ok(None);
        }
        Ok(Some(claimed))
    }

    /// Gives the claimed agent what is new. Returns `None` if a new agent has to take over.
    async fn go_on(&mut self, live: &mut Live, slot: &Slot) -> Result<Option<UpstreamRun>> {
        let Some(Claimed { agent: mut kept, seen, parked_at }) = self.usable_claim(live)? else { return Ok(None) };
        let (new_items, reply_rule) = (&self.prepared.request.items[seen..], self.prepared.reply_rule());
        kept.context.next_request(self.prepared.estimated_tokens, kept.held.is_some());
        let Some(mut held) = kept.held.take() else {
            let prompt = Transcript::continuing(new_items, reply_rule.as_deref()).render(&kept.delimiter);
            return self.send(live, slot, kept, prompt).await.map(Some);
        };

        let Some(outputs) = outputs::for_held_run(new_items, reply_rule.as_deref(), &kept.delimiter) else {
            live.run.details.continuation = Some(Continuation::RebuiltInterruptedTools);
            return Ok(None);
        };
        self.note_continuation(live);
        live.run.details.client_wait_ms = parked_at.elapsed().as_millis().try_into().ok();
        live.run.details.sent_bytes = outputs.iter().map(|output| Content::text_bytes(&output.content)).sum();
        self.has_sent = true;
        self.has_resumed = true;
        live.resume(&held, outputs).await?;
        if !kept.undelivered_calls.is_empty() {
            held.put_back(Event::ToolCalls(std::mem::take(&mut kept.undelivered_calls)));
        }
        self.agent = Some(kept);
        Ok(Some(held))
    }

    async fn start_new_agent(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        let prepared = &self.prepared;
        let rights = Rights::ClientTools(prepared.tool_registry.declarations());
        let options = AgentOptions { model: prepared.model.clone(), rights };
        let agent = self.conversations.cursor.agent(prepared.backend, options).await?;

        let (rules, reply_rule) = (prepared.rules(), prepared.reply_rule());
        let transcript = Transcript {
            rules: &rules,
            items: &prepared.request.items,
            reply_rule: reply_rule.as_deref(),
            aside: prepared.aside(),
            is_continuation: false,
        };
        let mut kept = KeptAgent {
            agent,
            delimiter: Delimiter::absent_from(&transcript),
            context: ContextEstimate::default(),
            held: None,
            undelivered_calls: Vec::new(),
        };
        kept.context.next_request(prepared.estimated_tokens, false);
        let prompt = transcript.render(&kept.delimiter);
        self.send(live, slot, kept, prompt).await
    }

    async fn send(&mut self, live: &mut Live, slot: &Slot, kept: KeptAgent, prompt: Prompt) -> Result<UpstreamRun> {
        self.note_continuation(live);
        live.run.details.sent_bytes = prompt.text.len();
        let prompt = Prompt { model: Some(self.prepared.model.clone()), ..prompt };
        let upstream = live.send(&kept.agent, prompt, slot).await?;
        self.has_sent = true;
        self.agent = Some(kept);
        Ok(upstream)
    }

    fn note_continuation(&self, live: &mut Live) {
        if let Some(how) = live.run.details.continuation.filter(|_| self.setup.is_some()) {
            let Explanation { what, why } = explain(&how);
            live.note(Level::Info, what, why);
        }
    }

    fn deliver_calls(&mut self, live: &mut Live, mut calls: Vec<ToolCall>) -> Result<Outcome> {
        let Prepared { request, tool_registry, .. } = &self.prepared;
        if let ToolChoice::Named(wanted) = &request.tool_choice {
            calls.retain(|call| tool_registry.client_name(&call.name) == wanted);
            if calls.is_empty() {
                return Err(not_called("called another tool than the one that the request names"));
            }
        }
        if let Some(kept) = self.agent.as_mut().filter(|_| !request.parallel_calls) {
            kept.undelivered_calls = calls.split_off(calls.len().min(1));
        }
        let calls: Vec<_> = calls.into_iter().map(|call| tool_registry.restore(call)).collect();
        let names: Vec<_> = calls.iter().map(|call| text::excerpt(&call.name, 80)).collect();
        if let Some(end) = self.answer.write(Event::ToolCalls(calls))? {
            return self.end_without_calls(end);
        }
        live.note(Level::Info, "tool_calls", names.join(", "));
        live.run.details.tool_calls = names;
        Ok(Outcome::Completed)
    }

    fn write(&mut self, event: Event) -> Result<Option<Outcome>> {
        self.answer.write(event)?.map(|end| self.end_without_calls(end)).transpose()
    }

    /// A reply that is complete has to be what the request demanded.
    fn end_without_calls(&mut self, outcome: Outcome) -> Result<Outcome> {
        let request = &self.prepared.request;
        if outcome == Outcome::Completed {
            if request.tool_choice.demands_a_call() {
                return Err(not_called("answered without the tool call that the request demands"));
            }
            self.answer.release_json(&request.format)?;
        }
        Ok(outcome)
    }

    /// Whether a later request can go on from what the agent knows after a completed reply.
    fn is_agent_worth_keeping(&self) -> bool {
        let request = &self.prepared.request;
        !self.answer.has_stopped_early
            && !matches!(request.caller.purpose, Purpose::Side | Purpose::Compaction)
            // Clients name a tool to get typed output, and never send its result.
            && !matches!(request.tool_choice, ToolChoice::Named(_))
    }

    fn park(&mut self, position: Position, conversation: &str) {
        let (Some(agent), Some(setup)) = (self.agent.take(), self.setup) else { return };
        let Prepared { request, model, .. } = &self.prepared;
        let hold = agent.held.is_some().then(|| Hold {
            call_ids: self.answer.output.calls().map(|call| call.call_id.clone()).collect(),
            model: model.clone(),
            was_demanded: request.tool_choice.demands_a_call(),
        });
        self.conversations.pool.park(Parked {
            agent,
            conversation: conversation.to_owned(),
            setup,
            thread: request.caller.thread().map(str::to_owned),
            position,
            hold,
            since: Instant::now(),
        });
    }
}

impl Work for Responder {
    type Details = ResponseDetails;

    async fn start(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        if self.has_sent && self.agent_knew_history {
            live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
        }
        let going_on = self.go_on(live, slot).await?;
        self.agent_knew_history = going_on.is_some();
        match going_on {
            Some(upstream) => Ok(upstream),
            None => self.start_new_agent(live, slot).await,
        }
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        if let Some(kept) = &mut self.agent {
            kept.context.observe(&event, &self.prepared.model);
        }
        match event {
            Event::Reasoning(hidden) if !self.prepared.request.shows_reasoning => {
                self.answer.bytes += hidden.len();
                Ok(None)
            }
            Event::Text(_) | Event::Reasoning(_) | Event::MessageEnd => self.write(event),
            Event::ToolCalls(calls) => self.deliver_calls(live, calls).map(Some),
            Event::Activity(activity) => {
                if !live.run.details.cursor_tools.contains(&activity.tool) {
                    let message = format!("the agent used Cursor's own tool {}", activity.tool);
                    live.note(Level::Warn, "cursor_tool", message);
                    live.run.details.cursor_tools.push(activity.tool);
                }
                self.write(Event::MessageEnd)
            }
            Event::Ended(Outcome::Completed) => {
                let end = self.answer.write(Event::MessageEnd)?.unwrap_or(Outcome::Completed);
                self.end_without_calls(end).map(Some)
            }
            Event::Ended(outcome) => Ok(Some(outcome)),
            _ => Ok(None),
        }
    }

    /// This also settles what the client is told as the size of its context.
    fn estimate(&mut self, live: &mut Live, upstream: &UpstreamRun) -> Option<Usage> {
        let context = &mut self.agent.as_mut()?.context;
        // The bill of a run with a single model call is that call's figure.
        if let Some(billed) = upstream.billed.filter(|_| !upstream.has_used_tools && !context.is_measured()) {
            context.measure(billed, &self.prepared.model);
        }
        live.run.details.context = Some(context.usage(self.answer.bytes));
        Some(Usage::estimate(self.prepared.estimated_tokens, self.answer.bytes))
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        // Any other end leaves the agent knowing something that the client does not.
        if *outcome != Outcome::Completed || !self.is_agent_worth_keeping() {
            self.agent = None;
        }
        if let Some(kept) = self.agent.as_mut().filter(|_| !live.run.details.tool_calls.is_empty()) {
            kept.held = Some(upstream);
        }
    }

    /// A held run has been working until now, so a failure is no sign of an agent that went stale while it was idle.
    fn agent_use(&self) -> AgentUse {
        if self.agent_knew_history && !self.has_resumed { AgentUse::Reused } else { AgentUse::New }
    }

    async fn abandoned(&mut self) -> Failure {
        self.answer.abandoned().await
    }
}

fn not_called(what_it_did: &str) -> Failure {
    Code::ToolNotCalled.with_advice(format_args!("The model {what_it_did}."))
}
