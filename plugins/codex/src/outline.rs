//! What a segment that others build on held at each of its lines.

use std::ops::ControlFlow;

use asr_core::json::Value;
use asr_core::lines::Place;

use crate::history::History;
use crate::home::{Home, Segment};
use crate::map::RunningTotal;

/// A `history_base`: the start of a rollout, up to a bound.
#[derive(Clone, Debug)]
pub struct Base {
    /// Stored as `thread_id`, but it names a rollout.
    pub rollout: String,
    pub end_ordinal: Option<u64>,
    pub end_offset: Option<u64>,
}

impl Base {
    pub fn of(header: Value<'_>) -> Option<Self> {
        let base = header.get("history_base");
        Some(Self {
            rollout: base.peek("thread_id")?,
            end_ordinal: base.peek("end_ordinal_exclusive"),
            end_offset: base.peek("end_byte_offset"),
        })
    }
}

/// A value as it was from one line on.
struct Mark<T> {
    ordinal: u64,
    /// Where the line ends, as Codex wrote the file.
    end: u64,
    value: T,
}

/// A context record of the segment, packed because there is one for most lines.
#[derive(Clone, Copy)]
pub struct Tip {
    line: u32,
    piece: u16,
    slot: u16,
}

impl Tip {
    pub fn place_and_slot(self) -> (Place, u32) {
        (Place { line: self.line.into(), piece: self.piece.into() }, self.slot.into())
    }
}

#[derive(Default)]
pub struct Outline {
    pub base: Option<Base>,
    pub is_readable: bool,
    tips: Vec<Mark<Option<Tip>>>,
    totals: Vec<Mark<RunningTotal>>,
    /// Ordinals that a resuming or competing writer used again or did not advance, each with the highest before it.
    reused: Vec<(u64, u64)>,
    last_ordinal: Option<u64>,
}

/// A segment's own state at a bound.
pub struct AtBound {
    pub tip: Option<Tip>,
    pub total: Option<RunningTotal>,
    /// The bound names no single line.
    pub is_ambiguous: bool,
    /// The file ends before the bound.
    pub is_cut_short: bool,
}

impl Outline {
    pub fn of<'s>(segment: &'s Segment, home: &Home) -> &'s Self {
        segment.outline.get_or_init(|| {
            let (mut outline, mut history) = (Self::default(), History::default());
            let (mut end, mut ordinal) = (0, 0);
            outline.is_readable = home.skim(&segment.rollout, |native| {
                if end == 0 {
                    outline.base = Base::of(native.payload).filter(|_| native.is_header());
                }
                end += native.line.bytes;
                ordinal = native.ordinal.unwrap_or(ordinal);
                match outline.last_ordinal {
                    Some(last) if ordinal <= last && native.line.damage.is_none() => {
                        outline.reused.push((ordinal, last))
                    }
                    _ => outline.last_ordinal = native.ordinal.or(outline.last_ordinal),
                }
                let before = history.tip;
                if native.is_event("thread_rolled_back") {
                    history.roll_back(native.payload.peek("num_turns").unwrap_or(0));
                }
                history.advance(native, 0);
                if history.tip != before {
                    let value = history.tip.map(|key| Tip {
                        line: key.place.line as u32,
                        piece: key.place.piece as u16,
                        slot: key.slot as u16,
                    });
                    outline.tips.push(Mark { ordinal, end, value });
                }
                outline.totals.extend(RunningTotal::of(native).map(|value| Mark { ordinal, end, value }));
                ControlFlow::Continue(())
            });
            outline.reused.dedup();
            Box::new(outline)
        })
    }

    /// Ordinals decide where they can, as they survive any reformatting of the file. The offset settles the rest.
    pub fn at(&self, base: &Base) -> AtBound {
        let is_plain = |bound: &u64| {
            self.last_ordinal.is_some()
                && !self.reused.iter().any(|&(low, high)| (low..=high.saturating_add(1)).contains(bound))
        };
        let by_ordinal = base.end_ordinal.filter(is_plain);
        let is_ambiguous = by_ordinal.is_none() && base.end_offset.is_none();
        let is_below = |ordinal: u64, end: u64| match (by_ordinal, base.end_offset) {
            (Some(bound), _) => ordinal < bound,
            (None, Some(offset)) => end <= offset,
            (None, None) => false,
        };
        fn last_below<T: Copy>(marks: &[Mark<T>], is_below: impl Fn(u64, u64) -> bool) -> Option<T> {
            marks[..marks.partition_point(|mark| is_below(mark.ordinal, mark.end))].last().map(|mark| mark.value)
        }
        let is_cut_short =
            base.end_ordinal.zip(self.last_ordinal).is_some_and(|(bound, last)| bound.saturating_sub(1) > last);
        AtBound {
            tip: last_below(&self.tips, is_below).flatten(),
            total: last_below(&self.totals, is_below),
            is_ambiguous,
            is_cut_short,
        }
    }
}
