//! XXH3, for telling whether two things are the same. It is quick, and no defence against a forger.

pub use twox_hash::{XxHash3_64 as Hasher64, XxHash3_128 as Hasher128};

#[inline]
pub fn xxh3_64(bytes: &[u8]) -> u64 {
    Hasher64::oneshot(bytes)
}

#[inline]
pub fn xxh3_64_with_seed(bytes: &[u8], seed: u64) -> u64 {
    Hasher64::oneshot_with_seed(seed, bytes)
}

#[inline]
pub fn xxh3_128(bytes: &[u8]) -> u128 {
    Hasher128::oneshot(bytes)
}
