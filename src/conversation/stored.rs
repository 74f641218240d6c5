//! Runs that a client asked us to store, and the requests that build on them.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::{Conversations, FieldNames, Request};
use crate::store::{Part, Run, Status};
use crate::types::failure::{Code, Failure, Result};
use crate::types::item::Item;

pub struct Stored {
    pub run: Run,
    /// What the protocol passed as [`Request::description`].
    pub description: Vec<Arc<Value>>,
    pub output: Vec<Item>,
}

impl Conversations {
    pub async fn stored(&self, id: &str, fields: &FieldNames) -> Result<Stored> {
        Ok(Stored {
            run: self.stored_run(id, fields).await?,
            description: self.store.part(id, Part::Request).await?,
            output: self.store.part(id, Part::Output).await?,
        })
    }

    pub async fn stored_run(&self, id: &str, fields: &FieldNames) -> Result<Run> {
        self.find_stored(id).await?.ok_or_else(|| fields.not_stored(id))
    }

    async fn find_stored(&self, id: &str) -> Result<Option<Run>> {
        let run = self.store.run(id).await?.map(|found| found.run);
        Ok(run.filter(|run| run.details.response().is_some_and(|details| details.stored)))
    }

    /// An item that is gone keeps the note that stands in its place, as the client will go on naming it.
    pub(super) async fn fill_in_references(&self, request: &mut Request) -> Result<()> {
        let mut outputs: HashMap<&str, Vec<Item>> = HashMap::new();
        let mut missing = 0;
        for reference in &request.references {
            let id = reference.run_id.as_str();
            if !outputs.contains_key(id) {
                let is_stored = self.find_stored(id).await?.is_some();
                outputs.insert(id, if is_stored { self.store.part(id, Part::Output).await? } else { Vec::new() });
            }
            match (outputs[id].get(reference.output_index), request.items.get_mut(reference.position)) {
                (Some(item), Some(place)) => *place = item.clone(),
                _ => missing += 1,
            }
        }
        if missing > 0 && missing == request.items.len() {
            let problem = "it only names items that are not stored. Send their content.";
            return Err(Failure::invalid(request.fields.items, problem));
        }
        request.ignored.extend((missing > 0).then(|| request.fields.item_reference.to_owned()));
        Ok(())
    }

    /// Puts all that the previous run was told and said before the items. Returns the name of its conversation.
    pub(super) async fn put_previous_run_first(&self, request: &mut Request) -> Result<Option<String>> {
        let Some(id) = &request.previous_run else { return Ok(None) };
        let fields = request.fields;
        let unusable = |message| Code::PreviousResponseNotFound.because(message).at(fields.previous_run);
        let run = self.find_stored(id).await?.ok_or_else(|| unusable(fields.not_stored(id).message))?;
        if !matches!(run.status, Status::Completed | Status::Incomplete) {
            return Err(unusable(format!("`{id}` is {}, so it has no answer to continue from.", run.status)));
        }
        let mut history: Vec<Item> = self.store.part(id, Part::Input).await?;
        history.extend(self.store.part(id, Part::Output).await?);
        history.append(&mut request.items);
        request.items = history;
        Ok(Some(run.conversation))
    }
}
