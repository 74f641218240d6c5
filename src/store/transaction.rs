//! Writes gathered into one transaction.
//!
//! sqlx talks to SQLite on another thread, and each trip there costs more than a small statement.
//! A transaction is one trip.

use std::time::Duration;

use sqlx::sqlite::SqliteArguments;
use sqlx::{Arguments, AssertSqlSafe, Encode, Sqlite, Type};

use super::{LOCK_TIMEOUT, Store};
use crate::types::failure::Result;

/// Longer SQL comes from a rare number of rows, and is not worth keeping prepared.
const MAX_CACHED_SQL_BYTES: usize = 4096;

/// A write that can be put off waits this long for another process's lock.
const BRIEF_LOCK_TIMEOUT: Duration = Duration::from_millis(50);
const RETRY_EVERY: Duration = Duration::from_secs(1);
const SQLITE_BUSY: i32 = 5;
const SQLITE_FULL: i32 = 13;

#[derive(Clone, Default)]
pub struct Transaction {
    sql: String,
    arguments: SqliteArguments,
    error: Option<String>,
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
            self.error = Some(error.to_string());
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
        Ok(self.try_commit(transaction, LOCK_TIMEOUT).await?)
    }

    /// Gives up almost at once if another process is writing.
    pub async fn commit_if_free(&self, transaction: &Transaction) -> Result<()> {
        Ok(self.try_commit(transaction.clone(), BRIEF_LOCK_TIMEOUT).await?)
    }

    /// Keeps trying for as long as the database is locked or the disk is full.
    pub async fn commit_eventually(&self, transaction: &Transaction) -> Result<()> {
        loop {
            match self.try_commit(transaction.clone(), LOCK_TIMEOUT).await {
                Err(error) if may_pass(&error) => tokio::time::sleep(RETRY_EVERY).await,
                result => return Ok(result?),
            }
        }
    }

    async fn try_commit(&self, transaction: Transaction, max_wait: Duration) -> sqlx::Result<()> {
        if let Some(error) = transaction.error {
            return Err(sqlx::Error::Encode(error.into()));
        }
        let mut writer = self.writer.clone().lock_owned().await;
        // This has a task of its own, since a caller that is dropped halfway would leave the transaction open.
        let commit = tokio::spawn(async move {
            let wait_up_to =
                |wait: Duration| sqlx::raw_sql(AssertSqlSafe(format!("PRAGMA busy_timeout = {}", wait.as_millis())));
            if max_wait != LOCK_TIMEOUT {
                wait_up_to(max_wait).execute(&mut *writer).await?;
            }
            let sql = format!("BEGIN IMMEDIATE;{}COMMIT;", transaction.sql);
            let is_common = sql.len() <= MAX_CACHED_SQL_BYTES;
            let query = sqlx::query_with(AssertSqlSafe(sql), transaction.arguments).persistent(is_common);
            let result = query.execute(&mut *writer).await;
            if result.is_err() {
                sqlx::query("ROLLBACK").execute(&mut *writer).await.ok();
            }
            if max_wait != LOCK_TIMEOUT {
                wait_up_to(LOCK_TIMEOUT).execute(&mut *writer).await?;
            }
            result.map(drop)
        });
        commit.await.map_err(|_| sqlx::Error::WorkerCrashed)?
    }

    pub async fn write(&self, fill: impl FnOnce(&mut Transaction) -> &mut Transaction) -> Result<()> {
        let mut transaction = Transaction::default();
        fill(&mut transaction);
        self.commit(transaction).await
    }
}

fn may_pass(error: &sqlx::Error) -> bool {
    let extended_code = error.as_database_error().and_then(|error| error.code()?.parse::<i32>().ok());
    extended_code.is_some_and(|code| [SQLITE_BUSY, SQLITE_FULL].contains(&(code & 0xff)))
}
