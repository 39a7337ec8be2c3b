use asr_core::record::{Body, Record};
use asr_core::time;

use super::Totals;

/// Follows one session's records, for when each happened and what it added to a running cost.
#[derive(Default)]
pub struct Meter {
    time: Option<i64>,
    running_cost: Totals,
}

impl Meter {
    pub fn advance(&mut self, record: &Record<'_>) {
        let started_at = if let Body::Session(header) = &record.body { header.started_at.as_ref() } else { None };
        let ts = started_at.or(record.envelope.ts.as_ref());
        self.time = ts.and_then(|ts| time::to_millis(&ts.decode())).or(self.time);
    }

    /// The last time seen, which stands in for a record that has none. In milliseconds since the Unix epoch.
    pub fn time(&self) -> Option<i64> {
        self.time
    }

    /// What the session's running cost grew by. It counts only where no response has a cost of its own.
    pub fn cost_growth(&mut self, record: &Record<'_>) -> Option<Totals> {
        let mut now = Totals::default();
        now.add_cost(record.running_cost()?);
        let mut growth = now.clone();
        for (currency, amount) in &mut growth.cost {
            // A running total that falls has started again.
            *amount -= self.running_cost.cost.get(currency).filter(|before| **before <= *amount).unwrap_or(&0.0);
        }
        self.running_cost = now;
        Some(growth)
    }
}
