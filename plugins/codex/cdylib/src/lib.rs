//! The Codex provider as a loadable library.

asr_core::export!(asr_codex::Codex);
