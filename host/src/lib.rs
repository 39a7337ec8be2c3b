//! Turns the session logs of coding agents into one record format, and from there into archives, answers
//! and exports.
//!
//! A [`Registry`] holds providers. A [`Library`] lists the [`Session`]s of native homes and archives.
//! [`archive::update`] and [`export::Format::export`] write them, and [`view`] computes over their [`record`]s.
//!
//! ```
//! use asr_host::record::{Body, plain_text};
//! use asr_host::view::{Conversation, Transcript};
//! use asr_host::{Filter, Library, Need, ReadOptions, Registry, archive};
//!
//! # let home = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/example-home");
//! # let scratch = tempfile::tempdir()?;
//! # let out = scratch.path().join("archive");
//! // Convert a home.
//! let library = Library::open(&Registry::linked(), &[home], ReadOptions::default())?;
//! let sessions = library.select(&Filter::default())?;
//! let outcome = archive::update(&out, &library, &sessions, archive::WriteOptions::default(), &())?;
//! assert_eq!((outcome.converted, outcome.has_failed()), (3, false));
//!
//! // Go through a session's typed records.
//! let mut prompts = Vec::new();
//! sessions[0].records(Need::Everything, 1, |record| {
//!     prompts.extend(record.human_prompt().map(|message| plain_text(message.parts()).into_owned()));
//!     Ok(())
//! })?;
//! assert_eq!(prompts[1], "Just round the result.");
//!
//! // Compute what the model held at the end. That second prompt was reverted.
//! let transcript = Transcript::read(sessions[0], 1, None)?;
//! Conversation::of(&transcript, &library)?.context(|item| {
//!     if let Body::Message(message) = &item.body {
//!         assert_ne!(plain_text(message.parts()), prompts[1]);
//!     }
//!     Ok(())
//! })?;
//! # Ok::<(), asr_host::Error>(())
//! ```

pub mod archive;
pub mod bench;
mod captions;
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
mod redact;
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
