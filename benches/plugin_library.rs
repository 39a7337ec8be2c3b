//! The workspace's plugins as loadable libraries.

use std::env::consts::DLL_EXTENSION;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

/// One line of `--message-format=json`.
#[derive(serde::Deserialize)]
struct Message {
    #[serde(default)]
    filenames: Vec<PathBuf>,
}

/// Asks Cargo, since the layout of its build folder is no stable interface.
static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
    let built = Command::new(env!("CARGO"))
        .args(["build", "--offline", "--workspace", "--exclude=asr-host", "--message-format=json-render-diagnostics"])
        .args(["--profile", if cfg!(debug_assertions) { "dev" } else { "release" }])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .output()
        .unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Message>();
    messages.flat_map(|message| message.unwrap().filenames).collect()
});

pub fn plugin_library(crate_name: &str) -> PathBuf {
    let name = format!("{}.{DLL_EXTENSION}", crate_name.replace('-', "_"));
    BUILT.iter().find(|file| file.to_string_lossy().ends_with(&name)).expect("the crate is a cdylib").clone()
}
