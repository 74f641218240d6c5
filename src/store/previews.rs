//! Reading a run's text for a page, at a cost that is in step with what the page shows.

use std::collections::HashMap;

use sqlx::types::Json;

use super::images::MIN_PREVIEWED_BYTES;
use super::{Part, Store};
use crate::types::failure::Result;

/// The end of one of a run's parts, as JSON documents. The images in the larger ones have no data.
#[derive(Default)]
pub struct Preview {
    pub documents: Vec<String>,
    /// So many earlier documents did not fit.
    pub left_out: usize,
    /// The whole part has this size, with its images.
    pub stored_bytes: usize,
}

impl Store {
    /// Returns the last document, and as many before it as fit in `max_bytes`.
    pub async fn preview(&self, run_id: &str, part: Part, max_bytes: u32) -> Result<Preview> {
        // `octet_length` does not read the text that it measures.
        let sql = "
            WITH RECURSIVE list (previous, document, is_last, stored, shown) AS (
                SELECT last_link, NULL, NULL, 0, 0
                FROM run_parts WHERE run_seq = (SELECT seq FROM runs WHERE id = ?) AND part = ?
                UNION ALL
                SELECT link.previous, link.document, list.document IS NULL, octet_length(whole.body),
                    shown + ifnull(octet_length(preview.body), octet_length(whole.body))
                FROM list JOIN links link ON link.digest = list.previous
                JOIN documents whole ON whole.digest = link.document
                LEFT JOIN previews preview ON preview.digest = link.document
            )
            SELECT stored, iif(is_last OR shown <= ?, ifnull(
                (SELECT body FROM previews WHERE digest = document),
                (SELECT body FROM documents WHERE digest = document)), NULL)
            FROM list WHERE document IS NOT NULL";
        let last_first: Vec<(u32, Option<String>)> =
            sqlx::query_as(sql).bind(run_id).bind(part).bind(max_bytes).fetch_all(&self.readers).await?;
        let mut preview = Preview::default();
        for (stored_bytes, document) in last_first.into_iter().rev() {
            preview.stored_bytes += stored_bytes as usize;
            match document {
                Some(document) => preview.documents.push(document),
                None => preview.left_out += 1,
            }
        }
        Ok(preview)
    }

    /// Returns the last document of each run's output by the run's `seq`, unless it is a large one.
    pub async fn last_outputs(&self, run_seqs: &[i64]) -> Result<HashMap<i64, String>> {
        let sql = "
            SELECT run_seq, body FROM run_parts
            CROSS JOIN links ON links.digest = last_link CROSS JOIN documents ON documents.digest = document
            WHERE run_seq IN (SELECT value FROM json_each(?)) AND part = ? AND octet_length(body) < ?";
        let query = sqlx::query_as(sql).bind(Json(run_seqs)).bind(Part::Output).bind(MIN_PREVIEWED_BYTES as i64);
        Ok(query.fetch_all(&self.readers).await?.into_iter().collect())
    }
}
