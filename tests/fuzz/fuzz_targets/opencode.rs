#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::convert("opencode", asr_fuzz::opencode_files(bytes)));
