//! Getting a request to Cursor: through the agent that knows its history if that works, and else through a new one.

use super::{Live, Responder};
use crate::conversation::context::ContextEstimate;
use crate::conversation::explain::{Explanation, explain};
use crate::conversation::kept_agent::KeptAgent;
use crate::conversation::outputs;
use crate::conversation::parked::Claimed;
use crate::conversation::prompt::{Delimiter, Transcript};
use crate::cursor::Prompt;
use crate::cursor::local::{AgentOptions, Rights};
use crate::runs::{Slot, UpstreamRun};
use crate::store::{Continuation, Level};
use crate::types::content::Content;
use crate::types::event::{Event, Outcome};
use crate::types::failure::{Code, Result};

impl Responder {
    /// A second start finds the claim used up, and so makes a new agent.
    pub(super) async fn start_run(&mut self, live: &mut Live, slot: &Slot) -> Result<UpstreamRun> {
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
}
