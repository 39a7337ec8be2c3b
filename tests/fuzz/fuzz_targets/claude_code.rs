#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::convert(
    "claude-code",
    asr_fuzz::numbered_files("projects/p/s", bytes)
));
