//! Choosing sessions.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use asr_core::record::Summary;
use asr_core::time;
use jiff::Timestamp;

use super::{Library, Session};
use crate::schedule;

/// The default selects every session.
#[derive(Clone, Debug, Default)]
pub struct Filter {
    /// IDs or unique prefixes, with or without `<agent>:`.
    pub sessions: Vec<String>,
    /// Sessions that were still active at this time or later.
    pub since: Option<Timestamp>,
    /// Sessions that began before this time.
    pub until: Option<Timestamp>,
    /// Sessions that worked in this folder or below it.
    pub cwd: Option<PathBuf>,
    /// Only the newest top-level session that worked in exactly this folder.
    pub newest_in: Option<PathBuf>,
    pub shard: Option<Shard>,
}

/// A share of the sessions that depends on nothing but their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl std::str::FromStr for Shard {
    type Err = &'static str;

    /// `I/N`, where `I` runs from 1 to `N`. Share `0/N` is share `N/N`, so runners that count from zero work too.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text
            .split_once('/')
            .and_then(|(index, count)| Some((index.parse::<u64>().ok()?, count.parse::<u64>().ok()?)));
        match numbers {
            Some((index, count)) if count > 0 && index <= count => Ok(Self { index: index % count, count }),
            _ => Err("expected I/N with I from 1 to N, such as 2/8"),
        }
    }
}

impl Shard {
    fn holds(self, session: &Session) -> bool {
        asr_core::hash::xxh3_64(session.name().as_bytes()) % self.count == self.index
    }
}

impl Filter {
    /// Whether a moment lies between `since` and `until`.
    pub fn spans(&self, millis: i64) -> bool {
        self.since.is_none_or(|since| millis >= since.as_millisecond())
            && self.until.is_none_or(|until| millis < until.as_millisecond())
    }

    fn admits_header(&self, header: &Summary) -> bool {
        let cwd = header.cwd.as_deref().map(Path::new);
        let started = header.started_at.as_deref().and_then(time::to_millis);
        self.cwd.as_ref().is_none_or(|folder| cwd.is_some_and(|cwd| cwd.starts_with(folder)))
            && self.newest_in.as_deref().is_none_or(|folder| cwd == Some(folder) && header.spawned_by.is_none())
            && self.until.is_none_or(|until| started.is_none_or(|started| started < until.as_millisecond()))
    }

    fn admits(&self, session: &Session, threads: usize) -> Result<bool> {
        if (self.cwd.is_some() || self.newest_in.is_some() || self.until.is_some())
            && !self.admits_header(&session.header_summary()?)
        {
            return Ok(false);
        }
        let Some(since) = self.since else { return Ok(true) };
        Ok(session.summary(threads)?.last_active().is_some_and(|ended| ended >= since.as_millisecond()))
    }
}

impl Library {
    /// The current version of each session that `filter` admits, by agent and ID.
    pub fn select(&self, filter: &Filter) -> Result<Vec<&Session>> {
        let mut sessions: Vec<_> = if filter.sessions.is_empty() {
            self.grouped()
                .filter(|copies| copies.iter().any(|copy| !copy.is_outside()))
                .filter_map(|copies| self.current(copies))
                .collect()
        } else {
            filter.sessions.iter().map(|prefix| self.resolve(prefix)).collect::<Result<_>>()?
        };
        sessions.sort_by(|left, right| left.key().cmp(&right.key()));
        sessions.dedup_by(|left, right| left.key() == right.key());
        sessions.retain(|session| filter.shard.is_none_or(|shard| shard.holds(session)));
        self.narrow(sessions, filter)
    }

    /// Like [`select`](Self::select), with every copy and version of each session. An archive decides among them.
    pub fn select_copies(&self, filter: &Filter) -> Result<Vec<&Session>> {
        let Filter { sessions, since: None, until: None, cwd: None, newest_in: None, shard } = filter else {
            return self.copies_of_selected(filter);
        };
        if !sessions.is_empty() || self.sessions.iter().any(Session::is_outside) {
            return self.copies_of_selected(filter);
        }
        Ok(self.sessions.iter().filter(|session| shard.is_none_or(|shard| shard.holds(session))).collect())
    }

    fn copies_of_selected(&self, filter: &Filter) -> Result<Vec<&Session>> {
        let selected = self.with_ancestors(self.select(filter)?);
        Ok(selected.into_iter().flat_map(|session| self.copies_of(session.key())).collect())
    }

    /// Adds the sessions that `sessions` inherit from, without which their context cannot be computed.
    pub fn with_ancestors<'l>(&'l self, mut sessions: Vec<&'l Session>) -> Vec<&'l Session> {
        let mut known: BTreeSet<_> = sessions.iter().map(|session| session.key()).collect();
        let (mut checked, total) = (0, self.grouped().count());
        while checked < sessions.len() && known.len() < total {
            let summaries = schedule::largest_first(&sessions[checked..], self.threads(), |session, threads| {
                // Only a session that starts from another's history can be reverted into a third's.
                let inherits = session.header_summary().is_ok_and(|header| !header.inherits_from.is_empty());
                let summary = inherits.then(|| session.summary(threads).ok()).flatten();
                summary.map(|summary| summary.inherits_from.clone()).unwrap_or_default()
            });
            checked = sessions.len();
            let ancestors = summaries.iter().flatten().filter_map(|name| self.find(name));
            sessions.extend(ancestors.filter(|ancestor| known.insert(ancestor.key())));
        }
        sessions.sort_by(|left, right| left.key().cmp(&right.key()));
        sessions
    }

    /// The session with this ID or unique prefix of one, with or without `<agent>:`.
    pub fn resolve(&self, prefix: &str) -> Result<&Session> {
        let ids = |session: &Session| {
            let after_agent = prefix.strip_prefix(session.agent()).and_then(|rest| rest.strip_prefix(':'));
            [Some(prefix), after_agent].into_iter().flatten()
        };
        let mut found: Vec<_> =
            self.grouped().filter(|copies| ids(&copies[0]).any(|id| copies[0].id().starts_with(id))).collect();
        let is_exact = |copies: &&[Session]| ids(&copies[0]).any(|id| copies[0].id() == id);
        if found.iter().any(is_exact) {
            found.retain(is_exact);
        }
        // A subagent's ID may begin with its parent's, and then the parent is meant.
        if let [parent, ref others @ ..] = found[..] {
            let below = format!("{}/", parent[0].name());
            found.truncate(if others.iter().all(|other| other[0].name().starts_with(&below)) { 1 } else { usize::MAX });
        }
        match (&found[..], found.first().and_then(|copies| self.current(copies))) {
            ([_], Some(session)) => Ok(session),
            ([first, second, ..], _) => {
                bail!(
                    "`{prefix}` matches {} sessions, such as {} and {}; give more of the ID",
                    found.len(),
                    first[0].name(),
                    second[0].name()
                )
            }
            _ => bail!("no session matches `{prefix}`; see `asr-host list`"),
        }
    }

    fn grouped(&self) -> impl Iterator<Item = &[Session]> {
        self.sessions.chunk_by(|left, right| left.key() == right.key())
    }

    fn narrow<'l>(&self, mut sessions: Vec<&'l Session>, filter: &Filter) -> Result<Vec<&'l Session>> {
        if filter.cwd.is_some() || filter.newest_in.is_some() || filter.since.is_some() || filter.until.is_some() {
            // A session that cannot be read stays selected, so that the command reports it.
            let admits = |session: &Session, threads| filter.admits(session, threads).unwrap_or(true);
            let mut verdicts = schedule::largest_first(&sessions, self.threads(), admits).into_iter();
            sessions.retain(|_| verdicts.next() == Some(true));
        }
        let Some(folder) = &filter.newest_in else { return Ok(sessions) };
        let times = schedule::largest_first(&sessions, self.threads(), |session, threads| {
            session.summary(threads).ok()?.last_active()
        });
        match times.into_iter().zip(sessions).max_by_key(|(time, _)| *time) {
            Some((_, newest)) => Ok(vec![newest]),
            None => bail!("no session worked in {}; see `asr-host list`", folder.display()),
        }
    }
}
