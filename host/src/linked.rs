//! The providers that are built in, each behind a Cargo feature.

#[cfg(feature = "claude-code")]
asr_core::link!(asr_claude_code::ClaudeCode);
#[cfg(feature = "pi")]
asr_core::link!(asr_pi::Pi);
#[cfg(feature = "codex")]
asr_core::link!(asr_codex::Codex);
