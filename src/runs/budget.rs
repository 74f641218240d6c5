//! The user's daily limit on tokens. It goes by the totals, so it holds across all processes.

use super::Runs;
use crate::types::failure::{Code, Result};
use crate::util::clock::{self, Millis};

#[derive(Debug, Clone, Copy, serde::Serialize)]
pub struct Budget {
    pub daily_tokens: i64,
    pub used_tokens: i64,
}

impl Budget {
    pub fn is_used_up(&self) -> bool {
        self.used_tokens >= self.daily_tokens
    }
}

impl Runs {
    /// Returns today's budget, if the user has set one.
    pub async fn budget(&self) -> Result<Option<Budget>> {
        self.budget_on_day_of(clock::now()).await
    }

    /// Refuses a new run once today's budget is used up. Without a budget it costs no query.
    pub async fn check_budget(&self) -> Result<()> {
        self.check_budget_on_day_of(clock::now()).await
    }

    pub(super) async fn check_budget_on_day_of(&self, moment: Millis) -> Result<()> {
        match self.budget_on_day_of(moment).await? {
            // The message has no figure that changes, so that a looping client's refusals share one row.
            Some(budget) if budget.is_used_up() => Err(Code::BudgetExceeded.with_advice(format_args!(
                "The daily budget of {} tokens is used up, so nothing was sent to Cursor.",
                budget.daily_tokens
            ))),
            _ => Ok(()),
        }
    }

    async fn budget_on_day_of(&self, moment: Millis) -> Result<Option<Budget>> {
        let Some(daily_tokens) = self.store.preferences().await?.daily_token_budget else { return Ok(None) };
        Ok(Some(Budget { daily_tokens, used_tokens: self.store.tokens_on_day_of(moment, self.is_fake).await? }))
    }
}
