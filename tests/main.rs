//! Tests that drive the binary, the library and real loaded plugins. One test binary keeps linking quick.

mod archive;
#[cfg(feature = "claude-code")]
mod claude_code;
mod codex;
mod documents;
mod export_asr01;
mod export_atif;
mod export_chat;
mod export_html;
mod export_markdown;
mod export_otlp;
mod export_tables;
#[cfg(feature = "gemini-cli")]
mod gemini_cli;
#[path = "../benches/homes/mod.rs"]
mod homes;
#[cfg(feature = "opencode")]
mod opencode;
#[cfg(feature = "pi")]
mod pi;
#[path = "../benches/plugin_library.rs"]
mod plugin_library;
mod plugins;
mod queries;
mod redaction;
mod support;
