//! Answering one request: find or make an agent, pass on what it says, and park it for the next request.

mod start;

use std::sync::Arc;

use tokio::time::Instant;

use super::answer::Answer;
use super::fingerprint::{self, HistoryHashes, Position};
use super::kept_agent::KeptAgent;
use super::parked::{self, Claim, Claimed, Hold, Lookup, Parked};
use super::prepare::Prepared;
use super::{Conversations, Reply, Storage, ToolChoice};
use crate::runs::{self, AgentUse, LiveRun, NewRun, Slot, UpstreamRun, Work};
use crate::store::{Continuation, Kind, Level, Part, ResponseDetails};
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
        self.start_run(live, slot).await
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
