//! Knowing, without reading a session, whether the archive already has all of it.

use std::hash::{Hash, Hasher};
use std::path::Path;

use asr_core::hash::Hasher64;
use asr_core::parallel;
use asr_core::protocol::Listing;
use foldhash::{HashMap, HashSet};

use super::ledger::Ledger;
use super::{Entry, Sighting};
use crate::library::{Home, Origin};
use crate::{Library, Session};

/// The state of every native session of a run.
pub struct Survey<'l> {
    library: &'l Library,
    /// In the order of the library's sessions; empty for archived ones.
    plans: Vec<String>,
}

impl<'l> Survey<'l> {
    pub fn of(library: &'l Library) -> Self {
        let plan =
            |session: &Session| native(session).map(|(home, listing)| plan_hash(home, listing)).unwrap_or_default();
        let blocks: Vec<_> = library.all().chunks(1024).collect();
        let plans = parallel::map(&blocks, library.threads(), |block| block.iter().map(plan).collect::<Vec<_>>());
        Self { library, plans: plans.into_iter().flatten().collect() }
    }

    fn plan(&self, session: &Session) -> &str {
        self.library.all().element_offset(session).map_or("", |index| &self.plans[index])
    }

    /// `None` for an archived session.
    pub fn sighting(&self, session: &Session, depends_on: &[String]) -> Option<Sighting> {
        let (input, plan) = (native(session)?.0.input.path.clone(), self.plan(session).to_owned());
        Some(Sighting { input, plan, dependencies: self.dependencies_hash(session, depends_on), partial: false })
    }

    fn dependencies<'s>(&self, session: &'s Session, ids: &'s [String]) -> impl Iterator<Item = &'l Session> {
        let library = self.library;
        let home = |session: &Session| native(session).map(|(home, _)| std::ptr::from_ref(home));
        ids.iter()
            .flat_map(move |id| library.copies_of((session.agent(), id)))
            .filter(move |other| home(other) == home(session))
    }

    fn dependencies_hash(&self, session: &Session, ids: &[String]) -> String {
        if ids.is_empty() {
            return String::new();
        }
        let mut hasher = Hasher64::new();
        self.dependencies(session, ids).for_each(|other| hasher.write(self.plan(other).as_bytes()));
        format!("{:016x}", hasher.finish())
    }

    /// Splits `sessions` into those that must be read, and the others with the entries that hold them.
    pub fn triage<'s, 'e>(
        &self,
        sessions: &[&'s Session],
        ledger: &'e Ledger,
    ) -> (Vec<&'s Session>, Vec<(&'s Session, &'e Entry)>) {
        let sightings = ledger
            .sessions()
            .flatten()
            .flat_map(|entry| entry.seen.iter().map(move |seen| (&*seen.plan, (entry, seen))));
        let by_plan: HashMap<_, _> = sightings.collect();
        let mut held = HashMap::default();
        let mut dependents = HashMap::<_, Vec<_>>::default();
        let mut changed = Vec::new();
        for session in self.library.all() {
            let plan = self.plan(session);
            let Some(&(entry, seen)) = by_plan.get(plan) else { continue };
            self.dependencies(session, &entry.depends_on)
                .for_each(|other| dependents.entry(self.plan(other)).or_default().push(plan));
            held.insert(plan, entry);
            if seen.dependencies != self.dependencies_hash(session, &entry.depends_on) {
                changed.push(plan);
            }
        }
        // A change reaches a session's dependents, and theirs in turn.
        while let Some(plan) = changed.pop() {
            if held.remove(plan).is_some() {
                changed.extend(dependents.get(plan).into_iter().flatten());
            }
        }
        let (mut stale, mut fresh) = (Vec::new(), Vec::new());
        for &session in sessions {
            let found = match session.entry() {
                Some(other) => ledger.versions(session.key()).iter().find(|entry| entry.digest == other.digest),
                None => held.get(self.plan(session)).copied(),
            };
            match found {
                Some(entry) => fresh.push((session, entry)),
                None => stale.push(session),
            }
        }
        (stale, fresh)
    }

    /// Whether the session's own sources are as they were when `held` was made from them.
    pub fn is_as_seen(&self, session: &Session, held: &Entry) -> bool {
        held.seen.iter().any(|seen| seen.plan == self.plan(session))
    }

    /// Whether a session that `held` depends on is in the archive, and no longer in the home.
    pub fn has_lost_dependency(&self, session: &Session, held: &Entry, ledger: &Ledger) -> bool {
        let is_gone = |id| self.dependencies(session, std::slice::from_ref(id)).next().is_none();
        held.depends_on.iter().any(|id| is_gone(id) && !ledger.versions((session.agent(), id)).is_empty())
    }

    /// The version that this session's home gave last time, if the home no longer has it that way.
    pub fn predecessor<'e>(&self, session: &Session, versions: &'e [Entry]) -> Option<&'e Entry> {
        let input = &native(session).filter(|_| !versions.is_empty())?.0.input.path;
        let rivals = self.library.copies_of(session.key()).iter().filter(|other| !std::ptr::eq(*other, session));
        let is_rivals = |seen: &Sighting| rivals.clone().any(|other| self.plan(other) == seen.plan);
        let was_here = |seen: &Sighting| !seen.partial && overlap(&seen.input, input) && !is_rivals(seen);
        versions.iter().find(|entry| entry.seen.iter().any(was_here))
    }

    /// Forgets the sightings that this run has outdated, and marks the sessions whose source has gone.
    /// Returns how many are newly gone, or `None` if nothing changed.
    pub fn reconcile(&self, ledger: &mut Ledger) -> Option<usize> {
        let plans: HashSet<_> = self.plans.iter().map(String::as_str).collect();
        let (mut gone, mut has_changed) = (0, false);
        for versions in ledger.sessions_mut() {
            let is_current =
                |entry: &Entry| !entry.source_gone && matches!(&entry.seen[..], [seen] if plans.contains(&*seen.plan));
            if versions.iter().all(is_current) {
                continue;
            }
            let (agent, id) = versions[0].key();
            let homes: Vec<_> = self.library.homes().iter().filter(|home| home.client.info().name == agent).collect();
            let is_covered = |seen: &Sighting| {
                homes.iter().any(|home| {
                    seen.input.as_os_str() == home.input.path.as_os_str() || seen.input.starts_with(&home.input.path)
                })
            };
            let sightings = || versions.iter().flat_map(|entry| &entry.seen);
            let present: Vec<_> =
                sightings().filter(|seen| plans.contains(&*seen.plan)).map(|seen| seen.input.clone()).collect();
            let is_listed =
                !present.is_empty() || self.library.copies_of((agent, id)).iter().any(|copy| native(copy).is_some());
            let is_gone = !is_listed && (versions[0].source_gone || sightings().any(is_covered));
            gone += usize::from(is_gone && !versions[0].source_gone);
            for entry in versions {
                let before = (entry.seen.len(), entry.source_gone);
                entry.seen.retain(|seen| plans.contains(&*seen.plan) || !present.contains(&seen.input));
                entry.source_gone = is_gone;
                has_changed |= before != (entry.seen.len(), entry.source_gone);
            }
        }
        has_changed.then_some(gone)
    }
}

fn native(session: &Session) -> Option<(&Home, &Listing)> {
    match &session.origin {
        Origin::Native { home, listing, .. } => Some((home, listing)),
        Origin::Archived { .. } => None,
    }
}

fn overlap(left: &Path, right: &Path) -> bool {
    left.starts_with(right) || right.starts_with(left)
}

fn plan_hash(home: &Home, listing: &Listing) -> String {
    let info = home.client.info();
    let mut hasher = Hasher64::new();
    (&info.name, &info.version, home.input.max_line, &listing.session_id, listing.state).hash(&mut hasher);
    if listing.sources.is_empty() {
        hasher.write(home.input.path.as_os_str().as_encoded_bytes());
    }
    for source in &listing.sources {
        (source.path.as_os_str().as_encoded_bytes(), source.size, source.mtime, source.ctime, source.inode)
            .hash(&mut hasher);
    }
    format!("{:016x}", hasher.finish())
}
