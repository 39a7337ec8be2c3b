#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| asr_fuzz::convert(
    "pi",
    asr_fuzz::numbered_files("sessions/p/2027_s", bytes)
));
