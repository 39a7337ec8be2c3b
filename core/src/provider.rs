use std::path::Path;

use anyhow::Result;

use crate::protocol::Listing;
use crate::source::{Notice, Source};
use crate::{Emitter, Info, Input};

/// One native format.
///
/// A provider is made once per process and called from many threads. It never changes the store that it reads.
/// An error or a panic fails the one call, and the host carries on with other sessions.
pub trait Provider: Default + Send + Sync + 'static {
    /// Whatever [`convert`](Self::convert) needs for one session. It never leaves the plugin.
    type Plan: Send + Sync + 'static;

    fn info(&self) -> Info;

    /// Whether `path` looks like this provider's home, or a folder or file in one. Must be quick.
    fn recognizes(&self, path: &Path) -> bool;

    /// Lists the sessions at `input`. Runs on every command, so it should plan from names where they suffice.
    fn discover(&self, input: &Input) -> Result<Discovery<Self::Plan>>;

    /// Writes one session: the header, then its records. The same store must give the same bytes.
    ///
    /// Damage belongs in a `gap`, not in an error. A source that turns out to hold no session gets a
    /// [notice](Emitter::notice) and no records. An error from `out` means that the host wants no more;
    /// pass it up.
    fn convert(&self, plan: &Self::Plan, out: &mut Emitter<'_>) -> Result<()>;
}

/// The sessions in a store, and what became of the files that belong to none.
pub struct Discovery<P> {
    pub sessions: Vec<Planned<P>>,
    pub notices: Vec<Notice>,
}

impl<P> Default for Discovery<P> {
    fn default() -> Self {
        Self { sessions: Vec::new(), notices: Vec::new() }
    }
}

/// One session to convert. Diverged copies of a session are planned separately, under the same ID.
pub struct Planned<P> {
    pub listing: Listing,
    pub plan: P,
}

impl<P> Planned<P> {
    pub fn new(session_id: impl Into<String>, sources: Vec<Source>, plan: P) -> Self {
        Self { listing: Listing { session_id: session_id.into(), sources, ..Listing::default() }, plan }
    }
}
