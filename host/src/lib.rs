//! Turns the session logs of coding agents into one record format, and from there into archives, answers
//! and exports.

pub mod archive;
pub mod bench;
#[doc(hidden)]
pub mod cli;
pub mod coverage;
pub mod export;
mod library;
mod linked;
pub mod outcome;
pub mod plugins;
mod private;
pub mod query;
mod schedule;
mod spell;
pub mod stream;
pub mod validate;
pub mod view;

pub use anyhow::{Error, Result};
pub use asr_core::{Need, json, record};
pub use library::{Filter, Library, ReadOptions, Session, Shard};
pub use plugins::Registry;

/// A mistake in how the host was called, as opposed to a fault in what it read.
#[derive(Debug)]
pub struct UsageError(pub String);

impl std::fmt::Display for UsageError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for UsageError {}
