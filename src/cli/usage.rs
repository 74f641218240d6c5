//! `cursor-relay usage`: what the history has counted, without a gateway.

use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum, value_parser};
use jiff::tz::TimeZone;
use serde_json::{Value, json};

use super::{say, table};
use crate::config::Settings;
use crate::relay::Relay;
use crate::store::{Totals, UsageReport};

#[derive(Args)]
pub struct Options {
    /// How many calendar days to cover. 1 is today
    #[arg(long, default_value_t = 30, value_name = "N", value_parser = value_parser!(u16).range(1..=366))]
    days: u16,
    /// What each row is for
    #[arg(long, default_value = "day")]
    by: Grouping,
    /// Print it as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Grouping {
    Day,
    Model,
    Project,
    Client,
}

/// The name is `None` where the project or the client is not known.
type Row = (Option<String>, Totals);

pub async fn usage(settings: Settings, options: &Options) -> Result<()> {
    let is_fake = !settings.backend.reaches_cursor();
    let relay = Relay::start_for_one_job(settings).await?;
    let zone = TimeZone::system();
    let found = tokio::try_join!(relay.store.usage(options.days, &zone, is_fake), relay.runs.budget());
    relay.stop(Duration::ZERO).await;
    let (report, budget) = found?;
    let (total, rows) = (report.total.clone(), rows(report, options.by));

    if options.json {
        let rows: Value = rows.iter().map(|row| to_json(row, options.by)).collect();
        let by = options.by.to_string();
        say(format_args!(
            "{:#}",
            json!({"days": options.days, "by": by, "total": total, "rows": rows, "budget": budget})
        ));
        return Ok(());
    }
    print_table(&rows, &total, options);
    if let Some(budget) = budget {
        say(format_args!("\nToday's budget: {} of {} tokens are used.", budget.used_tokens, budget.daily_tokens));
    }
    Ok(())
}

fn rows(report: UsageReport, by: Grouping) -> Vec<Row> {
    match by {
        Grouping::Day => report.days.into_iter().map(|(date, totals)| (Some(date.to_string()), totals)).collect(),
        Grouping::Model => report.models.into_iter().map(|(model, totals)| (Some(model), totals)).collect(),
        Grouping::Project => report.projects,
        Grouping::Client => report.clients,
    }
}

fn to_json((name, totals): &Row, by: Grouping) -> Value {
    let mut row = json!(totals);
    row[by.to_string()] = json!(name);
    row
}

fn print_table(rows: &[Row], total: &Totals, options: &Options) {
    let is_used = |totals: &Totals| totals.runs > 0 || totals.tokens() > 0;
    if !is_used(total) {
        return match options.days {
            1 => say("No runs today."),
            days => say(format_args!("No runs in the last {days} days.")),
        };
    }
    let by = options.by.to_string().to_uppercase();
    let mut lines =
        vec![[&by, "RUNS", "FAILED", "BILLED", "INPUT", "CACHED", "OUTPUT", "COST"].map(String::from).into()];
    let used = rows.iter().filter(|(_, totals)| is_used(totals));
    lines.extend(used.map(|(name, totals)| cells(name.as_deref().unwrap_or("(unknown)"), totals)));
    lines.push(cells("Total", total));
    table::print(&lines, 1);

    say("\nBILLED counts runs at Cursor, where a tool loop is one. INPUT includes CACHED.");
    if total.estimated {
        say("~ is partly our estimate, as Cursor has not reported it.");
    }
    if total.cost_cents.is_some() && total.is_cost_partial() {
        say("+ leaves out runs for which Cursor reported no cost.");
    }
}

fn cells(name: &str, totals: &Totals) -> Vec<String> {
    let tokens = |count: i64| format!("{}{count}", if totals.estimated { "~" } else { "" });
    let cost = match totals.cost_cents {
        Some(cents) => format!("${:.2}{}", cents / 100.0, if totals.is_cost_partial() { "+" } else { "" }),
        None => "unknown".to_owned(),
    };
    vec![
        name.to_owned(),
        totals.runs.to_string(),
        totals.failed_runs.to_string(),
        totals.billed_runs.to_string(),
        tokens(totals.input_tokens),
        tokens(totals.cached_tokens),
        tokens(totals.output_tokens),
        cost,
    ]
}
