//! The Codex provider, clause by clause.

mod compaction;
mod damage;
mod files;
mod lineage;
mod messages;
mod properties;
mod secrets;
mod stores;
mod tools;
mod turns;
mod usage;

/// What every test file here needs.
mod prelude {
    pub use serde_json::{Value, json};

    pub use crate::assert_has;
    pub use crate::support::World;
    pub use crate::support::rollout::*;

    /// One of a record's `_meta` destinations.
    pub fn meta<'r>(record: &'r Value, name: &str) -> &'r Value {
        &record["_meta"][format!("com.openai.codex/{name}")]
    }
}
