//! The order of a thread's segments, and the history that each starts from.

use std::sync::Arc;

use asr_core::record::{InheritMode, Inherits};
use foldhash::{HashMap, HashSet};

use crate::history::Key;
use crate::home::{Home, Segment};
use crate::map::RunningTotal;
use crate::native::Native;
use crate::outline::{Base, Outline, Tip};
use crate::rollout::uuid7_millis;
use crate::session_ref;

/// The context that a segment starts from.
#[derive(Clone, Default)]
pub struct Start {
    /// A record of this thread.
    pub own: Option<Key>,
    /// Otherwise, another thread's history.
    pub inherits: Option<Inherits<'static>>,
    /// The last `token_count` total below the bound, which the first new one may repeat.
    pub total: Option<RunningTotal>,
    /// Why the history is not all there.
    pub missing: Option<String>,
    pub is_ambiguous: bool,
    /// The other threads that were consulted, or would have been.
    pub consulted: Vec<String>,
}

/// Puts reverts in the order of their creation. Returns whether native evidence settles that order.
///
/// They arrive sorted by ID, which for version 7 UUIDs is by time; a base goes first whatever its clock said.
pub fn order(segments: &mut Vec<Arc<Segment>>, home: &Home) -> bool {
    if segments.iter().filter(|segment| segment.rollout.is_revert()).count() < 2 {
        return true;
    }
    let positions: HashMap<_, _> =
        segments.iter().enumerate().map(|(at, segment)| (segment.rollout.id.clone(), at)).collect();
    let base_of = |segment: &Arc<Segment>| {
        let header = home.format.first_line(&segment.rollout.source).ok()??;
        positions.get(&Base::of(Native::new(header.line()).payload)?.rollout).copied()
    };
    let bases: Vec<_> = segments.iter().map(base_of).collect();
    let (mut ordered, mut is_placed) = (Vec::new(), vec![false; segments.len()]);
    for at in 0..segments.len() {
        let chain = std::iter::successors(Some(at), |&at| bases[at])
            .take_while(|&at| !std::mem::replace(&mut is_placed[at], true));
        ordered.extend(chain.collect::<Vec<_>>().into_iter().rev());
    }
    let is_settled = |pair: &[usize]| {
        let times = pair.iter().map(|&at| uuid7_millis(&segments[at].rollout.id)).collect::<Option<Vec<_>>>();
        !segments[pair[0]].rollout.is_revert()
            || bases[pair[1]] == Some(pair[0])
            || times.is_some_and(|times| times[0] < times[1])
    };
    let is_certain = ordered.windows(2).all(is_settled);
    *segments = ordered.into_iter().map(|at| segments[at].clone()).collect();
    is_certain
}

/// Follows a base, and the bases of segments that hold no context below the bound, to a record.
/// `written` are the thread's segments before this one, of which those at `unidentified` gave no records.
pub fn resolve(
    mut base: Base,
    thread: &str,
    mut written: &[Arc<Segment>],
    unidentified: &[usize],
    home: &Home,
) -> Start {
    let through_ordinal = base.end_ordinal.and_then(|bound| bound.checked_sub(1));
    let referenced = |from: Option<&str>| Inherits {
        mode: InheritMode::Referenced,
        from: from.map(session_ref),
        through_ordinal,
        ..Inherits::default()
    };
    let mut start = Start::default();
    loop {
        let position = written.iter().rposition(|segment| segment.rollout.id == base.rollout);
        if position.is_some_and(|at| unidentified.contains(&at)) {
            let missing = format!("rollout {} holds earlier history and has no header", base.rollout);
            return Start { missing: Some(missing), consulted: start.consulted, ..Start::default() };
        }
        let Some(segment) = position.map(|at| &written[at]).or(home.segment(&base.rollout)) else {
            start.missing = Some(format!("rollout {} holds earlier history and is not in this home", base.rollout));
            start.inherits = (base.rollout != thread).then(|| referenced(None));
            start.consulted.push(base.rollout);
            return start;
        };
        let owner = &segment.rollout.thread;
        if (owner == thread && position.is_none()) || has_endless_chain(segment, home) {
            return Start {
                missing: Some(format!("the bases of rollout {} form a cycle", base.rollout)),
                consulted: start.consulted,
                ..Start::default()
            };
        }
        start.consulted.extend((owner != thread).then(|| owner.clone()));
        let outline = Outline::of(segment, home);
        let found = outline.at(&base);
        start.total = start.total.or(found.total);
        if !outline.is_readable || found.is_cut_short {
            start.missing = Some(format!("rollout {} ends before the history that is taken from it", base.rollout));
        }
        start.is_ambiguous = found.is_ambiguous;
        start.inherits = (owner != thread).then(|| referenced(Some(owner)));
        if let Some((place, slot)) = found.tip.map(Tip::place_and_slot) {
            start.own = position.map(|at| Key { segment: at as u32, place, slot });
            start
                .inherits
                .iter_mut()
                .for_each(|inherits| inherits.through_id = Some(segment.rollout.record_id(place, slot).into()));
            return start;
        }
        let Some(next) = outline.base.as_ref().filter(|_| !found.is_ambiguous) else { return start };
        // Only an earlier segment can be the next base. A renamed copy of a revert would otherwise name itself.
        written = &written[..position.unwrap_or(written.len())];
        let is_narrower = base.end_ordinal.is_some() && base.end_ordinal < next.end_ordinal;
        base = if is_narrower {
            Base { end_ordinal: base.end_ordinal, end_offset: None, ..next.clone() }
        } else {
            next.clone()
        };
    }
}

/// Whether following bases from `segment` runs into a cycle. Each segment is walked once for the whole home.
fn has_endless_chain(segment: &Arc<Segment>, home: &Home) -> bool {
    let (mut walked, mut visited, mut next) = (Vec::new(), HashSet::default(), Some(segment));
    let is_endless = loop {
        let Some(segment) = next else { break false };
        if let Some(known) = segment.has_endless_chain.get() {
            break *known;
        }
        if !visited.insert(&segment.rollout.id) {
            break true;
        }
        walked.push(segment);
        next = Outline::of(segment, home).base.as_ref().and_then(|base| home.segment(&base.rollout));
    };
    walked.into_iter().for_each(|segment| _ = segment.has_endless_chain.set(is_endless));
    is_endless
}
