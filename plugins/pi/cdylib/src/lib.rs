asr_core::export!(asr_pi::Pi);
