//! Calls itself `codex`, to replace the linked provider. Its first session is sound; the others are not.

use abi_stable::library::{CheckTypeLayout, LibHeader, RootModuleResult};
use abi_stable::prefix_type::PrefixTypeTrait;
use abi_stable::std_types::{RSlice, RStr};
use asr_abi::{BatchSinkRef, ProviderTable, ProviderTableRef, Reply};

const HEADER: &str = concat!(
    r#"{"type":"session","id":"0","formatVersion":"full-1","agent":{"name":"codex"},"sessionId":"sound","#,
    r#""producer":{"name":"raw","version":"9","method":"converted","source":{"format":"raw"}}}"#,
    "\n"
);
const SECOND_RECORDS: [&str; 4] = [
    "{\"type\":\"gap\",\"id\":\"1\",\"reason\":\"incomplete\"}\n",
    "{\"type\":\"message\",\"id\":\"1\",\"role\":\n",
    "{\"type\":\"message\",\"id\":\"1\",\"role\":7}\n",
    "not even a record\n",
];

extern "C" fn call(method: RStr<'_>, request: RSlice<'_, u8>, mut sink: BatchSinkRef<'_>) -> Reply {
    let reply = match method.as_str() {
        "info" => r#"{"name":"codex","version":"9","fromTheFuture":true}"#,
        "discover" => {
            r#"{"sessions":[{"sessionId":"sound"},{"sessionId":"torn"},{"sessionId":"mistyped"},{"sessionId":"words"}]}"#
        }
        "convert" => {
            let request = String::from_utf8_lossy(&request);
            let index =
                (0..SECOND_RECORDS.len()).find(|index| request.contains(&format!("\"index\":{index}"))).unwrap_or(0);
            let batch = format!("{HEADER}{}", SECOND_RECORDS[index]);
            sink.accept(batch.as_bytes().into(), [HEADER.len() as u64, batch.len() as u64][..].into());
            "{}"
        }
        _ => "null",
    };
    Ok(reply.as_bytes().to_vec().into()).into()
}

extern "C" fn load() -> RootModuleResult {
    abi_stable::library::__call_root_module_loader(|| ProviderTable { call }.leak_into_prefix())
}

#[allow(unsafe_code)]
#[unsafe(export_name = "asr_provider_v1")]
// SAFETY: `load` returns a `ProviderTableRef`, the type named here.
static LIBRARY: LibHeader = unsafe { LibHeader::from_constructor::<ProviderTableRef>(load, CheckTypeLayout::Yes) };
