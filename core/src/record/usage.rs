//! Tokens, cost and quotas.

use serde::{Deserialize, Serialize};

use super::shape::vocabulary;
use crate::json::{Number, Text};
use crate::shape;

vocabulary! {
    pub enum Scope { Response = "response", Turn = "turn", Session = "session" }

    pub enum CostSource { Reported = "reported", Estimated = "estimated" }
}

shape! {
    /// One model response. Its ID is the envelope's `inferenceId`.
    pub struct Inference<'a> {
        model: Option<Model<'a>> = "model",
        usage: Option<Usage> = "usage",
        cost: Option<Cost<'a>> = "cost",
        stop_reason: Option<Text<'a>> = "stopReason",
        /// What a side call was for, such as `title` or `compaction`.
        purpose: Option<Text<'a>> = "purpose",
        /// The response was stored before it ended, so its counts are lower bounds.
        partial: Option<bool> = "partial",
    }

    /// Usage that is not tied to an inference. Only summaries with `cumulative: false` are added up.
    pub struct UsageSummary<'a> {
        scope: Scope = "scope",
        cumulative: bool = "cumulative",
        model: Option<Model<'a>> = "model",
        usage: Option<Usage> = "usage",
        cost: Option<Cost<'a>> = "cost",
        /// Where a fork carries on its parent's running `cost`: that, less what it stood at when the fork was made.
        own_cost: Option<Cost<'a>> = "ownCost",
        quota: Option<Quota<'a>> = "quota",
    }

    pub struct Model<'a> {
        /// The model that answered.
        id: Option<Text<'a>> = "id",
        requested: Option<Text<'a>> = "requested",
        requested_source: Option<Text<'a>> = "requestedSource",
        provider: Option<Text<'a>> = "provider",
    }

    /// Totals are inclusive: input includes the cache, and output includes reasoning.
    #[derive(Copy)]
    pub struct Usage {
        input: Option<InputTokens> = "input",
        output: Option<OutputTokens> = "output",
        total: Option<u64> = "total",
    }

    #[derive(Copy)]
    pub struct InputTokens {
        total: Option<u64> = "total",
        includes_cache: Option<bool> = "includesCache",
        cache_read: Option<u64> = "cacheRead",
        cache_write: Option<u64> = "cacheWrite",
    }

    #[derive(Copy)]
    pub struct OutputTokens { total: Option<u64> = "total", reasoning: Option<u64> = "reasoning" }

    /// As the agent recorded it. No provider computes a cost.
    pub struct Cost<'a> {
        amount: Option<Number<'a>> = "amount",
        currency: Text<'a> = "currency",
        source: CostSource = "source",
    }

    pub struct Quota<'a> { plan: Option<Text<'a>> = "plan", windows: Vec<QuotaWindow<'a>> = "windows" }

    pub struct QuotaWindow<'a> {
        name: Option<Text<'a>> = "name",
        used_percent: Option<Number<'a>> = "usedPercent",
        resets_at: Option<Text<'a>> = "resetsAt",
    }
}

impl<'a> Cost<'a> {
    /// What an agent worked out from its own list of prices.
    pub fn estimated_dollars(amount: Number<'a>) -> Self {
        Self { amount: Some(amount), currency: "USD".into(), source: CostSource::Estimated }
    }
}

impl<'a> Model<'a> {
    /// The model that answered if that is known, else the one that was asked for.
    pub fn name(&self) -> Option<&Text<'a>> {
        self.id.as_ref().or(self.requested.as_ref())
    }
}

/// Token counts in a form that adds up. `None` means that no record gave the figure.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    /// Includes cache reads and writes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_read: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cache_write: Option<u64>,
    /// Includes reasoning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub output: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reasoning: Option<u64>,
}

fn sum(left: Option<u64>, right: Option<u64>) -> Option<u64> {
    left.or(right).map(|_| left.unwrap_or(0).saturating_add(right.unwrap_or(0)))
}

impl Tokens {
    /// For stores whose `input` leaves out cache reads and writes.
    pub fn with_cache_added(self) -> Self {
        Self { input: sum(self.input, sum(self.cache_read, self.cache_write)), ..self }
    }

    /// For stores whose `output` leaves out reasoning.
    pub fn with_reasoning_added(self) -> Self {
        Self { output: sum(self.output, self.reasoning), ..self }
    }

    pub fn total(&self) -> Option<u64> {
        sum(self.input, self.output)
    }

    /// The counts as a record writes them. All-zero usage is no usage.
    pub fn into_usage(self) -> Option<Usage> {
        self.total().filter(|&total| total > 0).map(|_| Usage::from(self))
    }
}

impl std::ops::AddAssign for Tokens {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            input: sum(self.input, other.input),
            cache_read: sum(self.cache_read, other.cache_read),
            cache_write: sum(self.cache_write, other.cache_write),
            output: sum(self.output, other.output),
            reasoning: sum(self.reasoning, other.reasoning),
        };
    }
}

impl From<Usage> for Tokens {
    fn from(usage: Usage) -> Self {
        let (input, output) = (usage.input.unwrap_or_default(), usage.output.unwrap_or_default());
        Self {
            input: input.total,
            cache_read: input.cache_read,
            cache_write: input.cache_write,
            output: output.total,
            reasoning: output.reasoning,
        }
    }
}

impl From<Tokens> for Usage {
    fn from(tokens: Tokens) -> Self {
        let Tokens { input, cache_read, cache_write, output, reasoning } = tokens;
        Self {
            input: InputTokens { total: input, includes_cache: input.map(|_| true), cache_read, cache_write }
                .non_empty(),
            output: OutputTokens { total: output, reasoning }.non_empty(),
            total: tokens.total(),
        }
    }
}
