//! Answering one request: find or make an agent, pass on what it says, and park it for the next request.

use std::sync::Arc;

use tokio::time::Instant;

use super::answer::Answer;
use super::context::ContextEstimate;
use super::explain::{Explanation, explain};
use super::fingerprint::{self, HistoryHashes};
use super::kept_agent::KeptAgent;
use super::parked::{self, Claim, Lookup, Parked};
use super::prepare::Prepared;
use super::prompt::{Delimiter, Transcript};
use super::{Conversations, Reply};
use crate::cursor::local::{AgentOptions, Rights, ToolOutput};
use crate::runs::{self, AgentUse, LiveRun, NewRun, Slot, UpstreamRun, Work};
use crate::store::{Continuation, Kind, Level, Part, ResponseDetails};
use crate::types::event::{Event, Outcome, ToolCall, Usage};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::{Item, Role};
use crate::util::text;

type Live = LiveRun<ResponseDetails>;

pub struct Responder {
    conversations: Arc<Conversations>,
    prepared: Prepared,
    answer: Answer,
    /// A later request is matched against this. It is `None` on a backend that keeps no agents.
    fingerprint: Option<(blake3::Hash, HistoryHashes)>,
    claimed: Option<Parked<KeptAgent>>,
    /// The agent that is answering, once the run has started.
    agent: Option<KeptAgent>,
    agent_use: AgentUse,
}

impl Responder {
    /// Starts the run in the background. An error means that none was begun.
    pub fn spawn(conversations: &Arc<Conversations>, mut prepared: Prepared) -> Result<Reply> {
        let ticket = conversations.runs.ticket(prepared.backend)?;
        let fingerprint = prepared.backend.keeps_agents().then(|| {
            let mut hashes = HistoryHashes::default();
            hashes.extend(&prepared.request.items);
            (fingerprint::setup(&prepared), hashes)
        });
        let request = &mut prepared.request;
        let claim = match &fingerprint {
            Some((setup, hashes)) => {
                let thread = request.thread.as_deref();
                conversations.pool.claim(&Lookup { setup: *setup, thread, items: &request.items, hashes })
            }
            None if parked::has_history(&request.items) => Claim::none(Continuation::RebuiltOnCloud),
            None => Claim::none(Continuation::New),
        };

        let last_message =
            request.items.iter().rfind(|item| item.is_from(Role::User)).map(Item::text).unwrap_or_default();
        let new = NewRun {
            kind: Kind::Response,
            backend: prepared.backend,
            model: &prepared.model,
            origin: Default::default(),
            conversation: prepared.conversation.take().or(claim.conversation),
            prompt: prepared.keeps_text.then_some(&last_message),
            details: ResponseDetails {
                ignored: std::mem::take(&mut request.ignored),
                stored: request.store,
                continuation: prepared.backend.runs_a_model().then_some(claim.how),
                ..ResponseDetails::default()
            },
        };
        let mut live = conversations.runs.begin(ticket, new);
        live.keep(Part::Request, &std::mem::take(&mut request.description));
        live.keep(Part::Input, &request.items);

        let (answer, events) = Answer::new(&request.format, request.max_output_tokens, conversations.redactor.clone())?;
        let reply = Reply { run: live.run.clone(), events };
        let responder = Self {
            conversations: conversations.clone(),
            prepared,
            answer,
            fingerprint,
            claimed: claim.parked,
            agent: None,
            agent_use: AgentUse::New,
        };
        conversations.runs.spawn(responder.run(live));
        Ok(reply)
    }

    async fn run(mut self, mut live: Live) {
        let outcome = runs::drive(&mut live, &mut self).await;
        live.keep(Part::Output, &self.answer.output.items);
        let outcome = live.finish(outcome, &self.answer.output.answer()).await;
        if outcome == Outcome::Completed {
            self.park(&live.run.conversation);
        }
        self.answer.end(live.run.details.context, outcome);
    }

    /// Returns the claimed agent, unless it has stopped working or can no longer be trusted.
    fn usable_claim(&mut self, live: &mut Live) -> Result<Option<Parked<KeptAgent>>> {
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
        if is_lost || kept.delimiter.occurs_in(&self.transcript(claimed.position.length)) {
            live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
            return Ok(None);
        }
        Ok(Some(claimed))
    }

    async fn new_agent(&self) -> Result<KeptAgent> {
        let Prepared { backend, model, tool_registry, .. } = &self.prepared;
        let options = AgentOptions { model: model.clone(), rights: Rights::ClientTools(tool_registry.declarations()) };
        Ok(KeptAgent {
            agent: self.conversations.cursor.agent(*backend, options).await?,
            delimiter: Delimiter::absent_from(&self.transcript(0)),
            context: ContextEstimate::default(),
            held: None,
            undelivered_calls: Vec::new(),
        })
    }

    /// Returns what to tell an agent that knows the first `seen` items.
    fn transcript(&self, seen: usize) -> Transcript<'_> {
        let Prepared { request, rules, aside, .. } = &self.prepared;
        let rules = if seen == 0 { rules.as_slice() } else { &[] };
        Transcript { rules, items: &request.items[seen..], aside: *aside, is_continuation: seen > 0 }
    }

    fn estimated_request_tokens(&self) -> i64 {
        let Prepared { request, rules, tool_registry, .. } = &self.prepared;
        let rule_bytes = rules.iter().map(String::len).sum::<usize>() + tool_registry.bytes();
        Usage::tokens_in(rule_bytes) + request.items.iter().map(Item::estimated_tokens).sum::<i64>()
    }

    fn deliver_calls(&mut self, live: &mut Live, mut calls: Vec<ToolCall>) -> Result<Outcome> {
        if let Some(kept) = &mut self.agent
            && !self.prepared.request.parallel_calls
        {
            kept.undelivered_calls = calls.split_off(calls.len().min(1));
        }
        let calls: Vec<_> = calls.into_iter().map(|call| self.prepared.tool_registry.restore(call)).collect();
        let names: Vec<_> = calls.iter().map(|call| text::excerpt(&call.name, 80)).collect();
        if let Some(cut_short) = self.answer.write(Event::ToolCalls(calls))? {
            return Ok(cut_short);
        }
        live.note(Level::Info, "tool_calls", names.join(", "));
        live.run.details.tool_calls = names;
        Ok(Outcome::Completed)
    }

    fn park(&mut self, conversation: &str) {
        let (Some(agent), Some((setup, mut hashes))) = (self.agent.take(), self.fingerprint.take()) else { return };
        let said = &self.answer.output.items;
        hashes.extend(said);
        let Some(position) = hashes.end() else { return };
        let call_id = |item: &Item| if let Item::ToolCall(call) = item { Some(call.call_id.clone()) } else { None };
        self.conversations.pool.park(Parked {
            agent,
            conversation: conversation.to_owned(),
            setup,
            thread: self.prepared.request.thread.take(),
            position,
            awaited: said.iter().filter_map(call_id).collect(),
            since: Instant::now(),
        });
    }
}

impl Work for Responder {
    type Details = ResponseDetails;

    async fn start(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
        // An earlier start has used up the claim.
        if self.agent_use == AgentUse::Reused {
            live.run.details.continuation = Some(Continuation::RebuiltLostAgent);
        }
        let claimed = self.usable_claim(live)?;
        self.agent_use = if claimed.is_some() { AgentUse::Reused } else { AgentUse::New };
        if let Some(how) = live.run.details.continuation.filter(|_| self.fingerprint.is_some()) {
            let Explanation { what, why } = explain(&how);
            live.note(Level::Info, what, why);
        }

        let (mut kept, seen, parked_at) = match claimed {
            Some(parked) => (parked.agent, parked.position.length, parked.since),
            None => (self.new_agent().await?, 0, Instant::now()),
        };
        kept.context.next_request(self.estimated_request_tokens(), kept.held.is_some());
        let upstream = match kept.held.take() {
            Some(mut held) => {
                let new_items = &self.prepared.request.items[seen..];
                live.run.details.client_wait_ms = parked_at.elapsed().as_millis().try_into().ok();
                live.run.details.sent_bytes = new_items.iter().map(|item| item.text().len()).sum();
                live.resume(&held, new_items.iter().filter_map(tool_output).collect()).await?;
                if !kept.undelivered_calls.is_empty() {
                    held.put_back(Event::ToolCalls(std::mem::take(&mut kept.undelivered_calls)));
                }
                held
            }
            None => {
                let prompt = self.transcript(seen).render(&kept.delimiter);
                live.run.details.sent_bytes = prompt.text.len();
                live.send(&kept.agent, prompt, slot).await?
            }
        };
        self.agent = Some(kept);
        Ok(upstream)
    }

    fn take(&mut self, live: &mut Live, event: Event) -> Result<Option<Outcome>> {
        if let Some(kept) = &mut self.agent {
            kept.context.observe(&event, &self.prepared.model);
        }
        match event {
            Event::Text(_) | Event::Reasoning(_) | Event::MessageEnd => self.answer.write(event),
            Event::ToolCalls(calls) => self.deliver_calls(live, calls).map(Some),
            Event::Activity(activity) => {
                if !live.run.details.cursor_tools.contains(&activity.tool) {
                    let message = format!("the agent used Cursor's own tool {}", activity.tool);
                    live.note(Level::Warn, "cursor_tool", message);
                    live.run.details.cursor_tools.push(activity.tool);
                }
                self.answer.write(Event::MessageEnd)
            }
            Event::Ended(Outcome::Completed) => self.answer.complete(&self.prepared.request.format).map(Some),
            Event::Ended(outcome) => Ok(Some(outcome)),
            _ => Ok(None),
        }
    }

    /// The client is told this figure too, as the size of its context.
    fn estimate(&mut self, live: &mut Live, upstream: &UpstreamRun) -> Option<Usage> {
        let context = &mut self.agent.as_mut()?.context;
        // The bill of a run with a single model call is that call's figure.
        if let Some(billed) = upstream.billed.filter(|_| !upstream.has_used_tools && !context.is_measured()) {
            context.measure(billed, &self.prepared.model);
        }
        live.run.details.context = Some(context.usage(self.answer.bytes));
        live.run.details.context
    }

    async fn release(&mut self, live: &mut Live, upstream: UpstreamRun, outcome: &Outcome) {
        // Any other end leaves the agent knowing something that the client does not.
        if *outcome != Outcome::Completed {
            self.agent = None;
        }
        if let Some(kept) = self.agent.as_mut().filter(|_| !live.run.details.tool_calls.is_empty()) {
            kept.held = Some(upstream);
        }
    }

    fn agent_use(&self) -> AgentUse {
        self.agent_use
    }

    async fn abandoned(&mut self) -> Failure {
        self.answer.abandoned().await
    }
}

fn tool_output(item: &Item) -> Option<ToolOutput> {
    let Item::ToolOutput { call_id, content, .. } = item else { return None };
    Some(ToolOutput { call_id: call_id.clone(), content: content.clone() })
}
