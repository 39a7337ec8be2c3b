//! Finds and checks the end of a JSON string. Most bytes of a session log pass through here.

use wide::u8x16;

pub(super) struct StringEnd {
    /// The position of the closing quote.
    pub quote: usize,
    pub has_escapes: bool,
}

/// Scans from just after an opening quote. `None` if the string is unterminated or invalid.
#[inline(always)]
pub(super) fn find(bytes: &[u8], mut at: usize) -> Option<StringEnd> {
    // Keys and identifiers end within a few lanes and have no escapes.
    for _ in 0..3 {
        let Some(lane) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) else { break };
        let lane = u8x16::from_array(*lane);
        let stops = (equal(lane, b'"') | equal(lane, b'\\') | control(lane)).to_bitmask();
        if stops != 0 {
            at += stops.trailing_zeros() as usize;
            if bytes[at] == b'"' {
                return Some(StringEnd { quote: at, has_escapes: false });
            }
            break;
        }
        at += 16;
    }
    find_by_blocks(bytes, at)
}

#[inline(never)]
fn find_by_blocks(bytes: &[u8], mut at: usize) -> Option<StringEnd> {
    let mut escapes = Escapes::default();
    let mut has_escapes = false;
    let mut padded = [0; 64];
    loop {
        let rest = bytes.get(at..)?;
        let block = match rest.first_chunk::<64>() {
            Some(block) => block,
            None => {
                // The zero padding is a control character, so an unterminated string fails below.
                padded[..rest.len()].copy_from_slice(rest);
                &padded
            }
        };
        let lanes = split(block);
        let quotes = bitmask(lanes, |lane| equal(lane, b'"'));
        let backslashes = bitmask(lanes, |lane| equal(lane, b'\\'));
        let escaped = escapes.next(backslashes);
        let closing = quotes & !escaped;
        let inside = closing.wrapping_sub(1) & !closing;

        if has_control(lanes).to_bitmask() != 0 && bitmask(lanes, control) & inside != 0 {
            return None;
        }
        let common = quotes | backslashes | bitmask(lanes, |lane| equal(lane, b'n') | equal(lane, b't'));
        let mut unusual = escaped & inside & !common;
        while unusual != 0 {
            if !is_escape(bytes.get(at + unusual.trailing_zeros() as usize..)?) {
                return None;
            }
            unusual &= unusual - 1;
        }
        has_escapes |= backslashes & inside != 0;
        if closing != 0 {
            return Some(StringEnd { quote: at + closing.trailing_zeros() as usize, has_escapes });
        }
        at += 64;
        // No escape so far suggests base64, which can go on for megabytes.
        if !has_escapes {
            at += bytes.get(at..)?.as_chunks::<64>().0.iter().take_while(|block| is_plain(split(block))).count() * 64;
        }
    }
}

#[inline(always)]
fn split(block: &[u8; 64]) -> [u8x16; 4] {
    std::array::from_fn(|index| u8x16::from_array(block.as_chunks::<16>().0[index]))
}

#[inline(always)]
fn has_control(lanes: [u8x16; 4]) -> u8x16 {
    control(lanes[0].min(lanes[1]).min(lanes[2].min(lanes[3])))
}

#[inline(always)]
fn is_plain(lanes: [u8x16; 4]) -> bool {
    lanes.iter().fold(has_control(lanes), |stops, &lane| stops | equal(lane, b'"') | equal(lane, b'\\')).to_bitmask()
        == 0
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

fn is_escape(after_backslash: &[u8]) -> bool {
    match after_backslash {
        [b'/' | b'b' | b'f' | b'r', ..] => true,
        [b'u', digits @ ..] => digits.get(..4).is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit)),
        _ => false,
    }
}

#[inline(always)]
fn equal(lane: u8x16, byte: u8) -> u8x16 {
    lane.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn control(lane: u8x16) -> u8x16 {
    lane.min(u8x16::splat(0x1f)).simd_eq(lane)
}

#[inline(always)]
fn bitmask(lanes: [u8x16; 4], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let bits = |index: usize| u64::from(test(lanes[index]).to_bitmask()) << (16 * index);
    bits(0) | bits(1) | bits(2) | bits(3)
}
