//! A delegated run as the history has it.

use crate::store::{Kind, Part, Run, Store};
use crate::types::event::Usage;
use crate::types::failure::{Code, Result};
use crate::types::item::Output;
use crate::util::text;
use crate::workspace::evidence::Evidence;

pub struct Record {
    pub run: Run,
    pub usage: Option<Usage>,
    /// A job's last message, or all that a session's turn said.
    pub answer: String,
    /// This is `None` until the run has ended, and for a run that died under release 0.1.
    pub evidence: Option<Evidence>,
}

impl Record {
    pub(super) async fn read(store: &Store, id: &str, kind: Kind) -> Result<Self> {
        let (code, noun) = if kind == Kind::Job { (Code::UnknownJob, "job") } else { (Code::UnknownTurn, "turn") };
        let found = store.run(id).await?.filter(|found| found.run.kind == kind);
        let found = found.ok_or_else(|| code.because(format!("There is no {noun} `{}`.", text::excerpt(id, 80))))?;
        let mut output = Output::default();
        output.items = store.part(id, Part::Output).await?;
        let answer = match kind {
            Kind::Job => output.messages().next_back().unwrap_or_default().into_owned(),
            _ => output.answer(),
        };
        let evidence = store.part(id, Part::Evidence).await?.pop();
        Ok(Self { run: found.run, usage: found.usage, answer, evidence })
    }
}
