#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::convert(
    "gemini-cli",
    asr_fuzz::numbered_files("tmp/p/chats/session-", bytes)
));
