//! Tests that drive the binary, the library and real loaded plugins. One test binary keeps linking quick.

#[cfg(feature = "claude-code")]
mod claude_code;
#[path = "../benches/homes/mod.rs"]
mod homes;
#[cfg(feature = "pi")]
mod pi;
mod support;
