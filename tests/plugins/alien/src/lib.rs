//! Exports the right symbol with the wrong table.

use abi_stable::StableAbi;
use abi_stable::library::{CheckTypeLayout, LibHeader, RootModule, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::sabi_types::VersionStrings;

#[repr(C)]
#[derive(StableAbi)]
#[sabi(kind(Prefix(prefix_ref = ProviderTableRef)))]
pub struct ProviderTable {
    #[sabi(last_prefix_field)]
    pub call: u8,
}

impl RootModule for ProviderTableRef {
    abi_stable::declare_root_module_statics! {ProviderTableRef}
    const BASE_NAME: &'static str = "asr_provider";
    const NAME: &'static str = "asr_provider";
    const VERSION_STRINGS: VersionStrings = abi_stable::package_version_strings!();
}

extern "C" fn load() -> RootModuleResult {
    abi_stable::library::__call_root_module_loader(|| ProviderTable { call: 0 }.leak_into_prefix())
}

#[allow(unsafe_code)]
#[unsafe(export_name = "asr_provider_v1")]
// SAFETY: `load` returns this crate's `ProviderTableRef`, the type named here.
static LIBRARY: LibHeader = unsafe { LibHeader::from_constructor::<ProviderTableRef>(load, CheckTypeLayout::Yes) };
