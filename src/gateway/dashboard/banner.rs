//! The notice on top of every page: why requests would fail now. It asks nothing of Cursor.

use futures_util::FutureExt;

use super::format::Count;
use crate::config::CURSOR_KEY_PAGE;
use crate::relay::Relay;
use crate::types::failure::{Code, Failure};

pub struct Banner {
    pub tone: &'static str,
    pub headline: &'static str,
    pub text: String,
    pub link_target: &'static str,
    pub link_text: &'static str,
}

impl Banner {
    pub async fn current(relay: &Relay) -> Option<Self> {
        let cursor = &relay.cursor;
        match (cursor.last_identity().now_or_never(), cursor.last_catalogue().now_or_never()) {
            (Some(Err(failure)), _) | (_, Some(Err(failure))) => Some(Self::of_failure(failure)),
            (None, _) | (_, None) => Some(Self {
                tone: "warn",
                headline: "Cursor has not answered yet.",
                text: "Requests wait for its list of models.".to_owned(),
                link_target: "/setup",
                link_text: "Check the set-up",
            }),
            _ => Self::of_budget(relay).await,
        }
    }

    fn of_failure(failure: Failure) -> Self {
        let (headline, link_target, link_text) = match failure.code {
            Code::MissingCursorApiKey => ("There is no Cursor key.", CURSOR_KEY_PAGE, "Get a key"),
            Code::InvalidCursorApiKey => ("The Cursor key is wrong or revoked.", CURSOR_KEY_PAGE, "Get a key"),
            Code::CursorUnreachable => ("Cursor cannot be reached.", "/setup", "Check the set-up"),
            _ => ("Cursor reports a problem.", "/setup", "Check the set-up"),
        };
        Self { tone: "fail", headline, text: failure.message, link_target, link_text }
    }

    async fn of_budget(relay: &Relay) -> Option<Self> {
        let budget = relay.runs.budget().await.ok()?.filter(|budget| budget.is_used_up())?;
        let (used, allowed) = (budget.used_tokens.rounded(), budget.daily_tokens.rounded());
        Some(Self {
            tone: "warn",
            headline: "Today's budget is used up.",
            text: format!("{used} of {allowed} tokens are spent, so new runs are refused until midnight."),
            link_target: "/settings",
            link_text: "Change the budget",
        })
    }
}
