//! Writes gathered into one transaction.
//!
//! sqlx talks to SQLite on another thread, and each trip there costs more than a small statement.
//! A transaction is one trip.

use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, AssertSqlSafe, Encode, Sqlite, Type};

use super::Store;
use crate::types::failure::Result;

/// Longer SQL comes from a rare number of rows, and is not worth keeping prepared.
const MAX_CACHED_SQL_BYTES: usize = 4096;

#[derive(Default)]
pub struct Transaction {
    sql: String,
    arguments: SqliteArguments,
    error: Option<sqlx::Error>,
}

impl Transaction {
    /// Takes only literals, so that no value can become SQL.
    pub(super) fn sql(&mut self, sql: &'static str) -> &mut Self {
        self.sql.push_str(sql);
        self
    }

    /// Fills the next `?`.
    pub(super) fn bind<'a>(&mut self, value: impl Encode<'a, Sqlite> + Type<Sqlite>) -> &mut Self {
        if let Err(error) = self.arguments.add(value) {
            self.error = Some(sqlx::Error::Encode(error));
        }
        self
    }

    /// Adds `insert` followed by one `VALUES` row for each item, in statements that fit SQLite's limits.
    pub(super) fn rows<T>(
        &mut self,
        insert: &'static str,
        items: impl IntoIterator<Item = T>,
        row: impl Fn(&mut Self, T),
    ) {
        let mut count = 0;
        for item in items {
            match count % 1000 {
                0 => self.sql(if count == 0 { "" } else { ";" }).sql(insert),
                _ => self.sql(","),
            };
            row(self, item);
            count += 1;
        }
        if count > 0 {
            self.sql(";");
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sql.is_empty()
    }
}

impl Store {
    pub async fn commit(&self, transaction: Transaction) -> Result<()> {
        if let Some(error) = transaction.error {
            return Err(error.into());
        }
        let mut writer = self.writer.clone().lock_owned().await;
        // A task of its own, since a caller that is dropped halfway would leave the transaction open.
        let transaction = tokio::spawn(async move {
            let sql = format!("BEGIN IMMEDIATE;{}COMMIT;", transaction.sql);
            let is_common = sql.len() <= MAX_CACHED_SQL_BYTES;
            let query = sqlx::query_with(AssertSqlSafe(sql), transaction.arguments).persistent(is_common);
            let result = query.execute(&mut *writer).await;
            if result.is_err() {
                sqlx::query("ROLLBACK").execute(&mut *writer).await.ok();
            }
            result
        });
        transaction.await.map_err(|_| sqlx::Error::WorkerCrashed)??;
        Ok(())
    }

    pub async fn write(&self, fill: impl FnOnce(&mut Transaction) -> &mut Transaction) -> Result<()> {
        let mut transaction = Transaction::default();
        fill(&mut transaction);
        self.commit(transaction).await
    }
}
