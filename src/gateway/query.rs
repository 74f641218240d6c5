//! The query strings that `/api` and the pages share. An empty value, as a form sends it, means none.

use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::Deserialize;
use strum::IntoEnumIterator;

use crate::store::{ConversationFilter, RunFilter, Status};
use crate::types::failure::{Failure, Result};
use crate::util::clock::{self, Millis};
use crate::util::text;

const DEFAULT_PAGE_SIZE: u16 = 50;
const MAX_PAGE_SIZE: u16 = 1000;
const MAX_DAYS: u16 = 366;
/// A query names an unknown client or project like this, since an empty value means any.
pub const UNKNOWN: &str = "unknown";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct RunQuery {
    pub q: String,
    pub status: String,
    pub kind: String,
    pub model: String,
    /// This is a moment, or a span back from now such as `24h` or `7d`.
    pub since: String,
    pub conversation: String,
    pub fake: String,
    pub after: String,
    pub limit: String,
}

impl RunQuery {
    pub fn filter(&self) -> Result<RunFilter> {
        let statuses = match self.status.as_str() {
            "live" => Status::LIVE.into(),
            "unsuccessful" => Status::UNSUCCESSFUL.into(),
            status => one_of("status", status)?.into_iter().collect(),
        };
        Ok(RunFilter {
            statuses,
            kind: one_of("kind", &self.kind)?,
            model: given(&self.model),
            conversation: given(&self.conversation),
            since: moment(&self.since)?,
            is_fake: parse("fake", &self.fake, "true or false")?,
            search: given(&self.q),
            after: page_start(&self.after)?,
        })
    }

    pub fn to_query_string(&self) -> String {
        encode([
            ("q", self.q.as_str()),
            ("status", &self.status),
            ("kind", &self.kind),
            ("model", &self.model),
            ("since", &self.since),
            ("conversation", &self.conversation),
            ("fake", &self.fake),
            ("after", &self.after),
            ("limit", &self.limit),
        ])
    }

    pub fn limit(&self) -> Result<u16> {
        page_size(&self.limit)
    }
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct ConversationQuery {
    pub client: String,
    pub project: String,
    pub after: String,
    pub limit: String,
}

impl ConversationQuery {
    pub fn filter(&self) -> Result<ConversationFilter> {
        let name = |value: &str| match value {
            "" => None,
            UNKNOWN => Some(String::new()),
            name => Some(name.to_owned()),
        };
        Ok(ConversationFilter {
            client: name(&self.client),
            project: name(&self.project),
            after: page_start(&self.after)?,
        })
    }

    pub fn to_query_string(&self) -> String {
        let Self { client, project, after, limit } = self;
        encode([("client", client.as_str()), ("project", project), ("after", after), ("limit", limit)])
    }

    pub fn limit(&self) -> Result<u16> {
        page_size(&self.limit)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UsageQuery {
    days: String,
    tz: String,
}

impl UsageQuery {
    pub fn days(&self) -> Result<Option<u16>> {
        up_to("days", &self.days, MAX_DAYS)
    }

    pub fn zone(&self) -> Result<TimeZone> {
        match self.tz.as_str() {
            "" => Ok(TimeZone::system()),
            name => {
                TimeZone::get(name).map_err(|_| Failure::invalid("tz", "expected a time zone such as Europe/Oslo."))
            }
        }
    }
}

/// Leaves out the pairs whose value is empty.
pub fn encode<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let pairs = pairs.into_iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn one_of<T: FromStr + IntoEnumIterator + std::fmt::Display>(name: &str, value: &str) -> Result<Option<T>> {
    parse(name, value, &format!("one of {}", text::join(T::iter(), ", ")))
}

fn given(value: &str) -> Option<String> {
    Some(value.trim().to_owned()).filter(|value| !value.is_empty())
}

fn moment(since: &str) -> Result<Option<Millis>> {
    if let Ok(moment) = since.trim().parse::<jiff::Timestamp>() {
        return Ok(Some(moment.as_millisecond()));
    }
    let span: Option<jiff::Span> = parse("since", since, "a span such as 24h or 7d, or a time in RFC 3339")?;
    let span = span.map(|span| span.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours())).transpose();
    let span = span.map_err(|_| Failure::invalid("since", "give it in weeks or smaller units."))?;
    Ok(span.map(|span| clock::now() - span.as_secs() * 1000))
}

pub fn page_start(after: &str) -> Result<Option<i64>> {
    parse("after", after, "the `next` of the page before")
}

fn page_size(limit: &str) -> Result<u16> {
    Ok(up_to("limit", limit, MAX_PAGE_SIZE)?.unwrap_or(DEFAULT_PAGE_SIZE))
}

fn up_to(name: &str, value: &str, most: u16) -> Result<Option<u16>> {
    let form = format!("a number from 1 to {most}");
    match parse(name, value, &form)? {
        Some(number) if number == 0 || number > most => Err(Failure::invalid(name, format!("expected {form}."))),
        number => Ok(number),
    }
}

fn parse<T: FromStr>(name: &str, value: &str, form: &str) -> Result<Option<T>> {
    let value = Some(value.trim()).filter(|value| !value.is_empty());
    value.map(str::parse).transpose().map_err(|_| Failure::invalid(name, format!("expected {form}.")))
}
