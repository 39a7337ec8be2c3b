//! Between a JSON string as it is written and the text that it stands for.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x32};

#[inline(never)]
pub(super) fn needs_escapes(plain: &[u8]) -> bool {
    let any = |bytes: &[u8]| {
        bytes.iter().fold(false, |found, &byte| found | (byte < 0x20) | (byte == b'"') | (byte == b'\\'))
    };
    // Lanes of a fixed length are checked at once.
    match plain.last_chunk::<16>() {
        Some(last) => any(last) || plain.as_chunks::<16>().0.iter().any(|lane| any(lane)),
        None => plain.iter().any(|&byte| any(&[byte])),
    }
}

pub(super) fn unescape(escaped: &str) -> String {
    let mut plain = Vec::with_capacity(escaped.len() + LANE);
    dispatch!(Level::new(), simd => unescape_into(simd, escaped, &mut plain));
    String::from_utf8(plain).unwrap_or_default()
}

const LANE: usize = 32;

/// Source code has an escape every few dozen bytes, so whole lanes are copied and then cut back to the next one.
#[inline(always)]
fn unescape_into<S: Simd>(simd: S, escaped: &str, plain: &mut Vec<u8>) {
    let mut at = 0;
    while let Some(rest @ [_, ..]) = escaped.as_bytes().get(at..) {
        let (start, run) = (
            plain.len(),
            match rest.first_chunk::<LANE>() {
                Some(lane) => {
                    plain.extend_from_slice(lane);
                    (u8x32::load_array_ref(simd, lane).simd_eq(b'\\').to_bitmask() as u32).trailing_zeros() as usize
                }
                None => {
                    plain.extend_from_slice(rest);
                    rest.iter().take_while(|&&byte| byte != b'\\').count()
                }
            },
        );
        plain.truncate(start + run);
        at += run;
        match rest.get(run..) {
            Some([b'\\', b'u', ..]) => {
                let (decoded, length) = unicode_escape(escaped.get(at..).unwrap_or_default());
                plain.extend_from_slice(decoded.encode_utf8(&mut [0; 4]).as_bytes());
                at = escaped.ceil_char_boundary(at + length);
            }
            Some(&[b'\\', letter, ..]) => {
                plain.push(MEANINGS[usize::from(letter)]);
                at += 2;
            }
            // Cut off inside an escape.
            Some([b'\\']) => return,
            _ => {}
        }
    }
}

/// What each byte stands for after a backslash.
const MEANINGS: [u8; 256] = {
    let (mut meanings, mut byte) = ([0; 256], 0);
    while byte < 256 {
        meanings[byte] = match byte as u8 {
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'b' => 0x08,
            b'f' => 0x0c,
            itself => itself,
        };
        byte += 1;
    }
    meanings
};

fn unicode_escape(escaped: &str) -> (char, usize) {
    let unit = |at: usize| u16::from_str_radix(escaped.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    match char::decode_utf16(unit(0).into_iter().chain(unit(6))).next() {
        Some(Ok(decoded)) => (decoded, 6 * decoded.len_utf16()),
        _ => (char::REPLACEMENT_CHARACTER, 6),
    }
}
