//! Tokens per day, as bars stacked by provider.

use std::collections::BTreeMap;

use jiff::civil::Date;
use maud::{Html, html};

use super::Entry;
use super::frame::Plain;
use crate::spell::{count, number};

const WIDTH: f64 = 960.0;
const HEIGHT: f64 = 130.0;
/// A longer pause takes no more room, so that one stray date cannot squeeze the other bars.
const LONGEST_PAUSE: i32 = 14;
const FEWEST_DAYS: i32 = 7;
const LABEL_WIDTH: f64 = 110.0;
const COLORS: usize = 6;

struct Bar {
    day: Date,
    /// In days from the left.
    offset: i32,
    /// By provider.
    tokens: Vec<u64>,
}

impl Bar {
    fn total(&self) -> u64 {
        self.below(self.tokens.len())
    }

    fn below(&self, series: usize) -> u64 {
        self.tokens.iter().take(series).copied().fold(0, u64::saturating_add)
    }
}

/// The class that colours a provider.
pub fn color(series: usize) -> String {
    format!("c{}", series % COLORS)
}

/// `agents` are sorted.
pub fn tokens_per_day(entries: &[Entry], agents: &[&str]) -> Html {
    let bars = bars(entries, agents);
    let (Some(last), Some(peak @ 1..)) = (bars.last(), bars.iter().map(Bar::total).max()) else { return html! {} };
    let step = WIDTH / f64::from((last.offset + 1).max(FEWEST_DAYS));
    let left = |bar: &Bar| f64::from(bar.offset) * step;
    let height = |tokens: u64| tokens as f64 / peak as f64 * HEIGHT;
    let round = |length: f64| format!("{length:.2}");
    let mut free = 0.0;
    let mut has_room = |x: f64| (free..WIDTH - 70.0).contains(&x).then(|| free = x + LABEL_WIDTH).is_some();
    html! {
        figure.chart {
            figcaption {
                b { "Tokens per day" }
                span { "peak " (number(peak)) }
                @for (series, agent) in agents.iter().enumerate() { span class={ "agent " (color(series)) } { (Plain(agent)) } }
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT + 22.0) } role="img" aria-label="Tokens per day" {
                @for bar in &bars {
                    g {
                        title { (bar.day) ": " (count(bar.total(), "token")) }
                        @for (series, &tokens) in bar.tokens.iter().enumerate().filter(|(_, tokens)| **tokens > 0) {
                            rect class=(color(series)) x=(round(left(bar))) width=(round(step * 0.8))
                                y=(round(HEIGHT - height(bar.below(series + 1)))) height=(round(height(tokens).max(1.0))) {}
                        }
                    }
                    @if has_room(left(bar)) { text x=(round(left(bar))) y=(HEIGHT + 17.0) { (bar.day) } }
                }
                line x2=(WIDTH) y1=(HEIGHT + 0.5) y2=(HEIGHT + 0.5) {}
            }
        }
    }
}

fn bars(entries: &[Entry], agents: &[&str]) -> Vec<Bar> {
    let mut days = BTreeMap::<Date, Vec<u64>>::new();
    for entry in entries {
        let Ok(series) = agents.binary_search(&entry.agent.as_str()) else { continue };
        for (day, tokens) in &entry.tokens_by_day {
            let sum = &mut days.entry(*day).or_insert_with(|| vec![0; agents.len()])[series];
            *sum = sum.saturating_add(*tokens);
        }
    }
    let mut bars = Vec::<Bar>::new();
    for (day, tokens) in days {
        let offset = bars.last().map_or(0, |last| last.offset + (day - last.day).get_days().min(LONGEST_PAUSE));
        bars.push(Bar { day, offset, tokens });
    }
    bars
}
