//! `cursor-relay models`: the account's models, asked of Cursor without a gateway.

use anyhow::Result;
use serde_json::{Map, Value, json};

use super::{say, table};
use crate::config::Settings;
use crate::cursor::Cursor;
use crate::model::{Entry, Model};
use crate::setup::Offer;
use crate::util::text;

pub async fn models(settings: &Settings, as_json: bool) -> Result<()> {
    let catalogue = Cursor::without_bridge(settings).catalogue().await?;
    let default = Offer::saved_default(settings).await?;
    if as_json {
        say(format_args!("{:#}", catalogue.items.iter().map(|entry| to_json(entry, &default)).collect::<Value>()));
        return Ok(());
    }
    let heading = ["MODEL", "NAME", "CONTEXT", "PARAMETERS"].map(str::to_owned).to_vec();
    let rows = catalogue.items.iter().map(|entry| to_row(entry, &default));
    table::print(&[heading].into_iter().chain(rows).collect::<Vec<_>>(), usize::MAX);
    say("\n* is the gateway's default. Parameters go in brackets: MODEL[NAME=VALUE,NAME=VALUE]");
    Ok(())
}

fn to_json(entry: &Entry, default: &Model) -> Value {
    let parameters = entry.choices().into_iter().map(|(id, values)| (id.to_owned(), json!(values)));
    json!({
        "id": entry.id,
        "name": entry.name(),
        "description": entry.description,
        "aliases": entry.aliases,
        "default": entry.id == default.id,
        "context_window": entry.usual_variant(default).map(|model| model.context_window()),
        "parameters": parameters.collect::<Map<_, _>>(),
    })
}

fn to_row(entry: &Entry, default: &Model) -> Vec<String> {
    let context = entry.usual_variant(default).map(|model| format!("{}k", model.context_window() / 1000));
    vec![
        format!("{}{}", entry.id, if entry.id == default.id { " *" } else { "" }),
        entry.name().to_owned(),
        context.unwrap_or_default(),
        text::join(entry.choices().iter().map(|(id, values)| format!("{id}={}", values.join("|"))), " "),
    ]
}
