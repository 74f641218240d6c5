//! Signed-in browsers, known by a digest of their cookie and their secret.

use super::Store;
use crate::types::failure::Result;
use crate::util::clock::{self, Millis};

impl Store {
    pub async fn add_sign_in(&self, digest: &[u8], expires_at: Millis) -> Result<()> {
        self.write(|transaction| {
            transaction.sql("DELETE FROM sign_ins WHERE expires_at < ?;").bind(clock::now());
            transaction.sql("INSERT INTO sign_ins VALUES (?, ?);").bind(digest).bind(expires_at)
        })
        .await
    }

    pub async fn is_signed_in(&self, digest: &[u8]) -> Result<bool> {
        let query = sqlx::query_scalar("SELECT EXISTS (SELECT 1 FROM sign_ins WHERE digest = ? AND expires_at >= ?)");
        Ok(query.bind(digest).bind(clock::now()).fetch_one(&self.readers).await?)
    }

    pub async fn remove_sign_in(&self, digest: &[u8]) -> Result<()> {
        self.write(|transaction| transaction.sql("DELETE FROM sign_ins WHERE digest = ?;").bind(digest)).await
    }
}
