//! Leaving a trace of a request that never became a run.

use super::Runs;
use super::live::clean_origin;
use crate::store::Transaction;
use crate::types::failure::{Code, Failure};
use crate::types::origin::Origin;
use crate::util::text;

const MAX_MODEL_BYTES: usize = 200;
const MAX_MESSAGE_BYTES: usize = 2000;

impl Runs {
    /// The client gets its refusal whether or not this can be written, so it hardly waits for the database.
    pub async fn record_refusal(&self, origin: Origin, model: Option<&str>, failure: &Failure) {
        tracing::info!("refused a request: {}", failure.code);
        let clean = |text: &str, max_bytes| text::excerpt(&self.redactor.clean(text), max_bytes);
        let keeps_text = self.store.preferences().await.is_ok_and(|preferences| preferences.keep_all_text);
        let param = failure.param.as_deref().map(|param| clean(param, MAX_MODEL_BYTES));
        let message = match &param {
            _ if keeps_text || failure.code != Code::InvalidRequest => clean(&failure.message, MAX_MESSAGE_BYTES),
            // The parser's words can quote the request.
            Some(param) => format!("`{param}` is not valid. The client was told why."),
            None => "The body is not valid. The client was told why.".to_owned(),
        };
        let error = Failure { param, ..failure.code.because(message) };
        let model = model.map(|model| clean(model, MAX_MODEL_BYTES));

        let mut transaction = Transaction::default();
        transaction.add_refusal(&clean_origin(origin, &self.redactor), model.as_deref(), &error);
        if let Err(unwritten) = self.store.commit_if_free(&transaction).await {
            tracing::debug!("cannot record the refusal: {unwritten}");
        }
    }
}
