#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::convert("codex", asr_fuzz::codex_files(bytes)));
