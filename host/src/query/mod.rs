//! Questions about many sessions.

mod search;
mod usage;

pub use search::{Hit, Search};
pub use usage::{Grouping, UsageReport, usage};
