use std::collections::BTreeMap;

use asr_core::record::{Cost, Spend, Tokens};

/// Tokens and recorded cost, added up from [`Record::spend`](asr_core::record::Record::spend).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Totals {
    pub responses: u64,
    pub tokens: Tokens,
    /// By currency. Empty where no agent recorded a cost; none is computed.
    pub cost: BTreeMap<String, f64>,
}

impl Totals {
    pub fn add(&mut self, spend: &Spend<'_, '_>) {
        self.responses += 1;
        self.tokens += spend.tokens;
        spend.cost.iter().for_each(|cost| self.add_cost(cost));
    }

    pub fn add_cost(&mut self, cost: &Cost<'_>) {
        if let Some(amount) = &cost.amount {
            *self.cost.entry(cost.currency.to_string()).or_default() += amount.to_f64();
        }
    }

    pub fn merge(&mut self, other: &Self) {
        self.responses += other.responses;
        self.tokens += other.tokens;
        other.cost.iter().for_each(|(currency, amount)| *self.cost.entry(currency.clone()).or_default() += amount);
    }
}
