use std::collections::BTreeMap;

use anyhow::Result;
use asr_core::json::Json;
use asr_core::record::{Tokens, Usage};
use clap::ValueEnum;
use serde::Serialize;
use serde_json::value::RawValue;

use super::args::{self, Global};
use super::table::Table;
use super::terminal::Stdout;
use super::{Verdict, report};
use crate::query::{self, UsageReport};
use crate::spell::number;
use crate::view::Totals;

#[derive(Serialize)]
struct Printed<'p> {
    by: &'p str,
    groups: Vec<Group<'p>>,
    responses: u64,
    total: Box<RawValue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    cost: &'p BTreeMap<String, f64>,
}

#[derive(Serialize)]
struct Group<'g> {
    key: &'g str,
    responses: u64,
    usage: Box<RawValue>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    cost: &'g BTreeMap<String, f64>,
}

pub fn run(global: &Global, args: &args::Usage, out: &mut Stdout) -> Result<Verdict> {
    let (library, filter) = args.query.open(global)?;
    let found = query::usage(&library, &filter, args.by, &args.query.filters.zone())?;
    let by = args.by.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default();
    if args.query.json {
        let groups = found.groups.iter().map(|(key, totals)| {
            Ok(Group { key, responses: totals.responses, usage: usage_json(totals.tokens)?, cost: &totals.cost })
        });
        let groups = groups.collect::<Result<_>>()?;
        out.json(&Printed {
            by: &by,
            groups,
            responses: found.total.responses,
            total: usage_json(found.total.tokens)?,
            cost: &found.total.cost,
        })?;
    } else {
        print(&found, &by, out)?;
    }
    report::query(&found.outcome, found.outcome.converted == 0)
}

/// In the shape that records give usage.
pub fn usage_json(tokens: Tokens) -> Result<Box<RawValue>> {
    Ok(RawValue::from_string(Json::encode(&Usage::from(tokens)).as_str().to_owned())?)
}

fn print(found: &UsageReport, by: &str, out: &mut Stdout) -> Result<()> {
    let by = by.to_uppercase();
    let headings =
        [&*by, ">RESPONSES", ">INPUT", ">CACHE READ", ">CACHE WRITE", ">OUTPUT", ">REASONING", ">TOTAL", ">COST"];
    let mut table = Table::new(&headings[..headings.len() - usize::from(found.total.cost.is_empty())]);
    for (key, Totals { responses, tokens, cost }) in
        found.groups.iter().map(|(key, totals)| (key.as_str(), totals)).chain([("Total", &found.total)])
    {
        let counts = [
            Some(*responses),
            tokens.input,
            tokens.cache_read,
            tokens.cache_write,
            tokens.output,
            tokens.reasoning,
            tokens.total(),
        ];
        let cost: Vec<_> = cost.iter().map(|(currency, amount)| format!("{amount:.2} {currency}")).collect();
        let cost = if cost.is_empty() { "-".into() } else { cost.join(" + ") };
        table.row(
            [key.to_owned()].into_iter().chain(counts.map(|count| count.map_or("-".into(), number))).chain([cost]),
        );
    }
    Ok(table.print(out)?)
}
