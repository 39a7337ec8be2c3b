//! Which lines of a session are copies of another's.
//!
//! Discovery groups the sessions that can share history into families, from their first lines. A family's files
//! are read through only when one of them is converted, and then once for all.

use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::entry::slot_id;
use crate::copies::{Holder, Key, Owners};
use crate::json::Text;
use crate::lines::Place;
use crate::record::{Evidence, InheritMode, Inherits};

/// Longer chains of forks, and circles, count as this long.
const DEEPEST: usize = 256;

/// One line that a copy could hold.
#[derive(Clone, Copy)]
pub struct Mark {
    pub place: Place,
    pub key: Key,
    /// Identifies a model response even in a copy whose lines were given new IDs.
    pub response: Option<Key>,
    /// False for a line that goes into another's record.
    pub has_record: bool,
}

/// What reading through one session found.
#[derive(Default)]
pub struct Survey {
    pub session_id: String,
    /// The session that it names as its parent.
    pub parent: Option<String>,
    pub started: Option<i64>,
    pub marks: Vec<Mark>,
}

/// The copied lines of one session.
#[derive(Debug, Default)]
pub struct Copies {
    /// The session that it names as its parent.
    pub named_parent: Option<String>,
    /// The owner from each place on.
    runs: Vec<(Place, Option<Arc<str>>)>,
    last_with_record: Option<Place>,
}

impl Copies {
    /// The session that owns the marked line at `place`, if that is a copy.
    #[inline]
    pub fn owner_at(&self, place: Place) -> Option<&str> {
        self.runs[..self.runs.partition_point(|(start, _)| *start <= place)].last()?.1.as_deref()
    }

    /// The owners, in order. The last is the session that was forked.
    pub fn owners(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.runs.iter().filter_map(|(_, owner)| owner.as_deref())
    }

    /// For the header of a session whose copies came by way of `from`.
    pub fn inherits<'a>(&self, from: Text<'a>) -> Option<Inherits<'a>> {
        Some(Inherits {
            mode: InheritMode::Copied,
            from: Some(from),
            local_through_id: Some(slot_id("", self.last_with_record?, 0)),
            evidence: Some(Evidence::Derived),
            ..Inherits::default()
        })
    }

    fn of(survey: &Survey, owners: &Owners) -> Self {
        let mut copies = Self { named_parent: survey.parent.clone(), ..Self::default() };
        // A response that was copied under a new ID brings the lines that led up to it.
        let mut renamed_from = None;
        for mark in survey.marks.iter().rev() {
            let by_key = owners.other_than(&survey.session_id, mark.key);
            if let Some(response) = mark.response {
                renamed_from = owners.other_than(&survey.session_id, response).filter(|_| by_key.is_none());
            }
            let owner = by_key.or(renamed_from);
            if owner.is_some() && mark.has_record {
                copies.last_with_record.get_or_insert(mark.place);
            }
            match copies.runs.last_mut() {
                Some((start, later)) if later.as_deref() == owner => *start = mark.place,
                _ => copies.runs.push((mark.place, owner.map(Arc::from))),
            }
        }
        copies.runs.reverse();
        copies
    }
}

struct Family {
    members: Vec<usize>,
    copies: OnceLock<Vec<Copies>>,
}

/// The sessions of a home, by number, grouped so that those which may share history are together.
pub struct Families {
    family_of: Vec<usize>,
    families: Vec<Family>,
}

impl Families {
    /// Each session gives its clues, such as its ID, its parent's and its first line's. A shared clue joins two.
    pub fn new<Clues: IntoIterator<Item = Key>>(sessions: impl IntoIterator<Item = Clues>) -> Self {
        let (mut leaders, mut first_with) = (Vec::new(), HashMap::default());
        for (session, clues) in sessions.into_iter().enumerate() {
            leaders.push(session);
            for clue in clues {
                let other = *first_with.entry(clue).or_insert(session);
                let (own, other) = (leader(&mut leaders, session), leader(&mut leaders, other));
                leaders[own.max(other)] = own.min(other);
            }
        }
        let (mut family_of, mut families) = (Vec::new(), Vec::new());
        for session in 0..leaders.len() {
            let family = family_of.get(leader(&mut leaders, session)).copied().unwrap_or(families.len());
            if family == families.len() {
                families.push(Family { members: Vec::new(), copies: OnceLock::new() });
            }
            families[family].members.push(session);
            family_of.push(family);
        }
        Self { family_of, families }
    }

    /// The members of each family, in order.
    pub fn iter(&self) -> impl Iterator<Item = &[usize]> {
        self.families.iter().map(|family| family.members.as_slice())
    }

    /// For each session, a [`state`](crate::protocol::Listing::state) that changes when its family does.
    pub fn states<'i>(&self, id_of: impl Fn(usize) -> &'i str) -> Vec<u64> {
        let state = |members: &[usize]| Key::of_facts(members.iter().map(|&member| id_of(member))).into();
        let states: Vec<u64> = self.iter().map(state).collect();
        self.family_of.iter().map(|&family| states[family]).collect()
    }

    /// The copies in one session, or `None` if it has no relatives. `elders` gives any sessions outside the
    /// family that hold history from before its own.
    pub fn copies(
        &self,
        session: usize,
        survey: impl Fn(usize) -> Survey,
        elders: impl FnOnce(&[usize]) -> Vec<usize>,
    ) -> Option<&Copies> {
        let Family { members, copies } = &self.families[self.family_of[session]];
        let copies = copies.get_or_init(|| {
            let mut elders = elders(members);
            elders.sort_unstable();
            elders.dedup();
            elders.retain(|elder| members.binary_search(elder).is_err());
            if members.len() + elders.len() == 1 {
                return Vec::new();
            }
            settle(&members.iter().chain(&elders).map(|&session| survey(session)).collect::<Vec<_>>(), members.len())
        });
        copies.get(members.binary_search(&session).ok()?)
    }
}

fn leader(leaders: &mut [usize], mut session: usize) -> usize {
    while leaders[session] != session {
        leaders[session] = leaders[leaders[session]];
        session = leaders[session];
    }
    session
}

/// The first `members` surveys are the family's, and the rest its elders'.
fn settle(surveys: &[Survey], members: usize) -> Vec<Copies> {
    let parents: HashMap<_, _> = surveys.iter().map(|survey| (&survey.session_id, survey.parent.as_ref())).collect();

    let holders = surveys.iter().enumerate().map(|(number, survey)| {
        let ancestors = std::iter::successors(survey.parent.as_ref(), |parent| *parents.get(parent)?);
        let depth = ancestors.take(DEEPEST).count() + if number < members { DEEPEST + 1 } else { 0 };
        let keys = survey.marks.iter().flat_map(|mark| [Some(mark.key), mark.response]).flatten().collect();
        Holder { session_id: survey.session_id.clone(), fork_depth: depth as u32, started: survey.started, keys }
    });
    let owners = Owners::among(holders);
    surveys[..members].iter().map(|survey| Copies::of(survey, &owners)).collect()
}
