//! The query strings that `/api` and the pages share. An empty value, as a form sends it, means none.

use std::str::FromStr;

use jiff::tz::TimeZone;
use serde::Deserialize;
use strum::IntoEnumIterator;

use crate::store::{RunFilter, Status};
use crate::types::failure::{Failure, Result};
use crate::util::{clock, text};

const DEFAULT_PAGE_SIZE: u16 = 50;
const MAX_PAGE_SIZE: u16 = 1000;
const DEFAULT_DAYS: u16 = 30;
const MAX_DAYS: u16 = 366;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub struct RunQuery {
    pub q: String,
    pub status: String,
    pub kind: String,
    pub model: String,
    /// A span back from now, such as `24h` or `7d`.
    pub since: String,
    pub conversation: String,
    pub after: String,
    pub limit: String,
}

impl RunQuery {
    pub fn filter(&self) -> Result<RunFilter> {
        let given = |value: &String| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let statuses = match self.status.as_str() {
            "live" => Status::LIVE.into(),
            status => one_of("status", status)?.into_iter().collect(),
        };
        let span: Option<jiff::Span> = parse("since", &self.since, "a span such as 24h or 7d")?;
        let span = span.map(|span| span.abs().to_duration(jiff::SpanRelativeTo::days_are_24_hours())).transpose();
        let span = span.map_err(|_| Failure::invalid("since", "give it in weeks or smaller units."))?;
        Ok(RunFilter {
            statuses,
            kind: one_of("kind", &self.kind)?,
            model: given(&self.model),
            conversation: given(&self.conversation),
            since: span.map(|span| clock::now() - span.as_secs() * 1000),
            search: given(&self.q),
            after: parse("after", &self.after, "the `next` of the page before")?,
        })
    }

    pub fn to_query_string(&self) -> String {
        let Self { q, status, kind, model, since, conversation, after, limit } = self;
        let names = ["q", "status", "kind", "model", "since", "conversation", "after", "limit"];
        let pairs =
            names.into_iter().zip([q, status, kind, model, since, conversation, after, limit].map(String::as_str));
        encode(pairs.filter(|(_, value)| !value.is_empty()))
    }

    pub fn limit(&self) -> Result<u16> {
        Ok(up_to("limit", &self.limit, MAX_PAGE_SIZE)?.unwrap_or(DEFAULT_PAGE_SIZE))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct UsageQuery {
    days: String,
    tz: String,
}

impl UsageQuery {
    pub fn days(&self) -> Result<u16> {
        Ok(up_to("days", &self.days, MAX_DAYS)?.unwrap_or(DEFAULT_DAYS))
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

pub fn encode<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}

pub fn one_of<T: FromStr + IntoEnumIterator + std::fmt::Display>(name: &str, value: &str) -> Result<Option<T>> {
    parse(name, value, &format!("one of {}", text::join(T::iter(), ", ")))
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
