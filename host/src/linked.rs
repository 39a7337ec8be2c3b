//! The providers that are built in, each behind a Cargo feature.

#[cfg(feature = "claude-code")]
asr_core::link!(asr_claude_code::ClaudeCode);
#[cfg(feature = "gemini-cli")]
asr_core::link!(asr_gemini_cli::GeminiCli);
#[cfg(feature = "opencode")]
asr_core::link!(asr_opencode::OpenCode);
#[cfg(feature = "pi")]
asr_core::link!(asr_pi::Pi);
#[cfg(feature = "codex")]
asr_core::link!(asr_codex::Codex);
