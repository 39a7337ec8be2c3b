//! Holding a line back until the later one that explains it has been read.
//!
//! Whether a person typed an unclassified message shows in the line after it, and which server a call went
//! to shows in the call's UI item. Nearly all other lines pass straight through, uncopied.

use std::collections::VecDeque;

use asr_core::Result;
use asr_core::lines::HeldLine;

use crate::map::{Shown, has_kinds, is_explained_later};
use crate::native::Native;

const MOST_HELD: usize = 64;
const MOST_HELD_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Lookahead {
    held: VecDeque<HeldLine>,
}

/// Maps a line, given the later line that bears on it.
pub trait Mapping: FnMut(&Native<'_>, Option<&Native<'_>>) -> Result<()> {}

impl<F: FnMut(&Native<'_>, Option<&Native<'_>>) -> Result<()>> Mapping for F {}

impl Lookahead {
    #[inline]
    pub fn push(&mut self, native: &Native<'_>, mut map: impl Mapping) -> Result<()> {
        if native.line.damage.is_some() {
            self.finish(&mut map)?;
        } else if !self.held.is_empty() || waits(native) {
            self.held.push_back(native.line.hold());
            let is_full = self.held.len() > MOST_HELD
                || self.held.iter().map(|held| held.line().bytes).sum::<u64>() > MOST_HELD_BYTES;
            return self.release(is_full && self.held.len() > 1, &mut map);
        }
        map(native, None)
    }

    /// Maps whatever is still held.
    pub fn finish(&mut self, mut map: impl Mapping) -> Result<()> {
        while !self.held.is_empty() {
            self.release(true, &mut map)?;
        }
        Ok(())
    }

    /// Maps the lines that need wait no longer, and with `is_forced` the first in any case.
    fn release(&mut self, mut is_forced: bool, map: &mut impl Mapping) -> Result<()> {
        while let Some(first) = self.held.front() {
            let first = Native::new(first.line());
            let mut later = self.held.iter().skip(1).map(|held| Native::new(held.line()));
            let answer = if waits(&first) { later.find(|later| settles(&first, later)) } else { None };
            if waits(&first) && answer.is_none() && !std::mem::take(&mut is_forced) {
                break;
            }
            map(&first, answer.as_ref())?;
            self.held.pop_front();
        }
        Ok(())
    }
}

fn waits(native: &Native<'_>) -> bool {
    native.kind == "response_item"
        && match native.subtype {
            "message" => native.payload.get("role").tag() == "user" && !has_kinds(native.payload),
            "function_call" => is_explained_later(native.payload),
            _ => false,
        }
}

fn settles(waiting: &Native<'_>, later: &Native<'_>) -> bool {
    let call = waiting.payload.get("call_id").tag();
    let is_its_output = later.subtype == "function_call_output" && later.payload.get("call_id").tag() == call;
    waiting.subtype == "message"
        || later.is_turn_edge()
        || is_its_output
        || Shown::of(later).is_some_and(|shown| shown.id.tag() == call)
}
