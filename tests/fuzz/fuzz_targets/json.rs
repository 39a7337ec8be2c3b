#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::differential::check(bytes));
