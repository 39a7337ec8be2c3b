//! Everything needed to write a provider for `asr-host`.
//!
//! A provider implements [`Provider`]: it finds the sessions in a native store, and maps each one to typed
//! [`record`]s through an [`Emitter`]. [`export!`] makes it a loadable library, [`link!`] builds it into a
//! host, and [`testkit::check`] holds it to the contract. `docs/plugins.md` walks through a whole one.

pub mod client;
pub mod copies;
pub mod coverage;
mod emitter;
mod export;
pub mod hash;
pub mod json;
pub mod lines;
pub mod parallel;
pub mod protocol;
mod provider;
pub mod record;
mod secrets;
pub mod source;
#[cfg(feature = "sqlite")]
pub mod sqlite;
pub mod testkit;
pub mod time;
pub mod transcript;
pub mod tree;

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};
pub use emitter::{Emitter, Meta};
pub use export::Linked;
pub use protocol::{Info, Input, Need};
pub use provider::{Discovery, Planned, Provider};
pub use secrets::{WITHHELD, without_url_credentials};

#[doc(hidden)]
pub mod __private {
    pub use {abi_stable, asr_abi, inventory, serde_json};

    pub use crate::export::Server;
}
