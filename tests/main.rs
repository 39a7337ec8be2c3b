//! Tests that drive the binary, the library and real loaded plugins. One test binary keeps linking quick.

#[cfg(feature = "claude-code")]
mod claude_code;
#[cfg(feature = "gemini-cli")]
mod gemini_cli;
#[path = "../benches/homes/mod.rs"]
mod homes;
#[cfg(feature = "opencode")]
mod opencode;
#[cfg(feature = "pi")]
mod pi;
mod support;
