asr_core::export!(asr_opencode::OpenCode);
