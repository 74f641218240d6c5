//! A run's text, as lists of JSON documents that are stored once however often they are resent.

use serde::de::DeserializeOwned;
use sqlx::types::Json;

use super::{Store, Transaction, images};
use crate::types::failure::Result;

#[derive(Debug, Clone, Copy, sqlx::Type)]
#[sqlx(rename_all = "lowercase")]
pub enum Part {
    /// What the protocol needs to describe the request again, or a job's contract.
    Request,
    Input,
    Output,
    /// What a delegated turn did to the user's files.
    Evidence,
    /// A job's process reads here what it is to do.
    Plan,
    /// This lists the paths that `undo` has reverted.
    Undone,
    /// This is what applying a copy's patch did to the project.
    Applied,
    /// A cloud job's stream has shown this so far.
    Observations,
}

type Digest = [u8; 16];

fn digest(bytes: &[u8]) -> Digest {
    let mut digest = Digest::default();
    blake3::Hasher::new().update(bytes).finalize_xof().fill(&mut digest);
    digest
}

impl Transaction {
    pub fn remove_part(&mut self, run_id: &str, part: Part) -> &mut Self {
        self.sql("DELETE FROM run_parts WHERE run_seq = (SELECT seq FROM runs WHERE id = ?) AND part = ?;");
        self.bind(run_id).bind(part)
    }

    /// The run must not have this part yet.
    pub fn add_part(&mut self, run_id: &str, part: Part, documents: Vec<String>) -> &mut Self {
        let digests: Vec<Digest> = documents.iter().map(|body| digest(body.as_bytes())).collect();
        let mut last_link: Option<Digest> = None;
        let link_to = |document: &Digest| {
            let link = digest([last_link.unwrap_or_default(), *document].as_flattened());
            (link, last_link.replace(link), *document)
        };

        self.rows(
            "INSERT OR IGNORE INTO links VALUES ",
            digests.iter().map(link_to),
            |transaction, (link, previous, document)| {
                transaction.sql("(?, ?, ?)").bind(link.to_vec()).bind(previous.map(Vec::from)).bind(document.to_vec());
            },
        );
        let preview_of = |(digest, body): (&Digest, &String)| Some((*digest, images::without_image_data(body)?));
        let previews: Vec<_> = digests.iter().zip(&documents).filter_map(preview_of).collect();
        let add_row = |transaction: &mut Self, (digest, body): (Digest, String)| {
            transaction.sql("(?, ?)").bind(digest.to_vec()).bind(body);
        };
        self.rows("INSERT OR IGNORE INTO documents VALUES ", digests.into_iter().zip(documents), add_row);
        self.rows("INSERT OR IGNORE INTO previews VALUES ", previews, add_row);
        if let Some(last_link) = last_link {
            self.sql("INSERT INTO run_parts VALUES ((SELECT seq FROM runs WHERE id = ?), ?, ?);");
            self.bind(run_id).bind(part).bind(last_link.to_vec());
        }
        self
    }
}

impl Store {
    /// Empty if the text was not kept.
    pub async fn part<T>(&self, run_id: &str, part: Part) -> Result<Vec<T>>
    where
        T: DeserializeOwned + Send + Unpin + 'static,
    {
        let sql = "
            WITH RECURSIVE list (previous, document) AS (
                SELECT last_link, NULL FROM run_parts WHERE run_seq = (SELECT seq FROM runs WHERE id = ?) AND part = ?
                UNION ALL
                SELECT link.previous, link.document FROM list JOIN links link ON link.digest = list.previous
            )
            SELECT body FROM list CROSS JOIN documents ON documents.digest = list.document";
        let last_first: Vec<Json<T>> = sqlx::query_scalar(sql).bind(run_id).bind(part).fetch_all(&self.readers).await?;
        Ok(last_first.into_iter().rev().map(|Json(document)| document).collect())
    }
}
