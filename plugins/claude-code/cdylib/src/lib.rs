asr_core::export!(asr_claude_code::ClaudeCode);
