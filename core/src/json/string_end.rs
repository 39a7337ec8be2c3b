//! Finds and checks the end of a JSON string. Most bytes of a session log pass through here.

use fearless_simd::prelude::*;
use fearless_simd::{u8x32, u8x64};

pub(super) struct StringEnd {
    /// The position of the closing quote.
    pub quote: usize,
    pub has_escapes: bool,
}

/// Scans from just after an opening quote. `None` if the string is unterminated or invalid.
#[inline(always)]
pub(super) fn find<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<StringEnd> {
    // Keys and identifiers end within two lanes and have no escapes.
    for _ in 0..2 {
        let Some(lane) = bytes.get(at..).and_then(<[u8]>::first_chunk) else { break };
        let lane = u8x32::load_array_ref(simd, lane);
        let (quotes, others) = (lane.simd_eq(b'"'), lane.simd_eq(b'\\') | lane.simd_le(LAST_CONTROL));
        let (quotes, others) = (quotes.to_bitmask(), others.to_bitmask());
        if quotes & others.wrapping_sub(1) & !others != 0 {
            return Some(StringEnd { quote: at + quotes.trailing_zeros() as usize, has_escapes: false });
        }
        if others != 0 {
            break;
        }
        at += 32;
    }
    find_by_blocks(simd, bytes, at)
}

const LAST_CONTROL: u8 = 0x1f;

#[inline(never)]
fn find_by_blocks<S: Simd>(simd: S, bytes: &[u8], at: usize) -> Option<StringEnd> {
    simd.vectorize(
        #[inline(always)]
        || scan_blocks(simd, bytes, at),
    )
}

#[inline(always)]
fn scan_blocks<S: Simd>(simd: S, bytes: &[u8], mut at: usize) -> Option<StringEnd> {
    let mut escapes = Escapes::default();
    let mut all_backslashes = 0;
    let mut padded = [0; 64];
    loop {
        let rest = bytes.get(at..)?;
        let block = rest.first_chunk().unwrap_or_else(|| {
            // The zero padding is a control character, so an unterminated string fails below.
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let block = u8x64::load_array_ref(simd, block);
        let (quotes, backslashes) = (block.simd_eq(b'"').to_bitmask(), block.simd_eq(b'\\').to_bitmask());
        let controls = block.simd_le(LAST_CONTROL).to_bitmask();
        let common = quotes | backslashes | (block.simd_eq(b'n') | block.simd_eq(b't')).to_bitmask();
        let escaped = escapes.next(backslashes);
        let (closing, unusual) = (quotes & !escaped, escaped & !common);
        if closing | controls | unusual != 0 {
            let inside = closing.wrapping_sub(1) & !closing;
            if controls & inside != 0 || !are_escapes(rest, unusual & inside) {
                return None;
            }
            if closing != 0 {
                let has_escapes = all_backslashes | (backslashes & inside) != 0;
                return Some(StringEnd { quote: at + closing.trailing_zeros() as usize, has_escapes });
            }
        }
        all_backslashes |= backslashes;
        at += 64;
        // No escape so far suggests base64, which can go on for megabytes.
        if all_backslashes == 0 {
            for block in bytes.get(at..)?.as_chunks().0 {
                let block = u8x64::load_array_ref(simd, block);
                if (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_le(LAST_CONTROL)).any_true() {
                    break;
                }
                at += 64;
            }
        }
    }
}

/// Tells which bytes follow an odd run of backslashes, by the subtraction that simdjson describes.
#[derive(Default)]
struct Escapes {
    first_is_escaped: u64,
}

impl Escapes {
    #[inline(always)]
    fn next(&mut self, backslashes: u64) -> u64 {
        const ODD_BITS: u64 = 0xAAAA_AAAA_AAAA_AAAA;
        let starts = backslashes & !self.first_is_escaped;
        let codes = ((starts << 1) | ODD_BITS).wrapping_sub(starts) ^ ODD_BITS;
        let escaped = codes ^ (backslashes | self.first_is_escaped);
        self.first_is_escaped = (codes & backslashes) >> 63;
        escaped
    }
}

/// Whether one of the rarer escapes goes on at each of the positions whose bit is set.
#[inline(always)]
fn are_escapes(bytes: &[u8], mut positions: u64) -> bool {
    while positions != 0 {
        match bytes.get(positions.trailing_zeros() as usize..) {
            Some([b'/' | b'b' | b'f' | b'r', ..]) => {}
            Some([b'u', a, b, c, d, ..]) if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => {}
            _ => return false,
        }
        positions &= positions - 1;
    }
    true
}
