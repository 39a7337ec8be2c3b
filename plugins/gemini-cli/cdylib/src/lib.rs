asr_core::export!(asr_gemini_cli::GeminiCli);
