//! The binary interface between `asr-host` and a provider: one function and one callback, carrying bytes.
//!
//! The layout is frozen. Requests and replies are JSON, described in `asr_core::protocol`, so new abilities
//! need no new table and old plugins keep loading. Plugin authors use `asr-core` and never name these types.

// abi_stable's derive macros expand to `unsafe impl` blocks inside constants, and to their own type names.
#![allow(unsafe_code, non_local_definitions, non_camel_case_types, clippy::undocumented_unsafe_blocks)]

use abi_stable::library::RootModule;
use abi_stable::sabi_types::{RMut, VersionStrings};
use abi_stable::std_types::{RResult, RSlice, RStr, RString, RVec};
use abi_stable::{StableAbi, sabi_trait};

/// The version of the table, as it appears at the end of [`SYMBOL`].
pub const VERSION: u32 = 1;

/// The name under which a plugin exports its `abi_stable` library header.
pub const SYMBOL: &str = "asr_provider_v1";

/// Where a provider sends its records.
#[sabi_trait]
pub trait BatchSink {
    /// Takes whole records, one JSON object per line and without `seq`. `ends` holds the offset just past each
    /// line. Blocks while the host is busy, and returns `false` when the provider should stop.
    #[sabi(last_prefix_field)]
    fn accept(&mut self, records: RSlice<'_, u8>, ends: RSlice<'_, u64>) -> bool;
}

/// A [`BatchSink`] lent for the length of one call.
pub type BatchSinkRef<'a> = BatchSink_TO<'a, RMut<'a, ()>>;

/// A JSON reply, or a one-line error.
pub type Reply = RResult<RVec<u8>, RString>;

/// What a provider exports.
#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ProviderTableRef)))]
pub struct ProviderTable {
    /// Runs one method on a JSON request. Called from many threads at once; must not unwind.
    #[sabi(last_prefix_field)]
    pub call: extern "C" fn(method: RStr<'_>, request: RSlice<'_, u8>, sink: BatchSinkRef<'_>) -> Reply,
}

impl RootModule for ProviderTableRef {
    abi_stable::declare_root_module_statics! {ProviderTableRef}
    const BASE_NAME: &'static str = "asr_provider";
    const NAME: &'static str = "asr_provider";
    const VERSION_STRINGS: VersionStrings = abi_stable::package_version_strings!();
}
