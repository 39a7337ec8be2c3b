//! Finding a home's rollouts and grouping them into threads, from their names where those suffice.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use asr_core::lines::{self, DEFAULT_MAX_LINE, LineFormat};
use asr_core::source::{self, Notice, Source, SourceStatus};
use asr_core::{Discovery, Input, Planned};

use crate::home::{Home, Segment};
use crate::native::{Native, is_record};
use crate::rollout::{Rollout, ids_in_name};
use crate::stores::{self, Stores};
use crate::thread::Thread;

const FOLDERS: [&str; 2] = ["sessions", "archived_sessions"];

pub fn recognizes(path: &Path) -> bool {
    let is_rollout = |file: &Path| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        (name.starts_with("rollout-") && is_log(source::plain_name(&name))) || (file == path && has_header(file))
    };
    let folders = FOLDERS.map(|folder| path.join(folder));
    stores::exist_in(path)
        || folders.iter().map(PathBuf::as_path).chain([path]).any(|folder| source::any_file(folder, 6, is_rollout))
}

fn has_header(file: &Path) -> bool {
    Source::at(file)
        .is_ok_and(|source| header_id(&source, LineFormat::new(is_record, DEFAULT_MAX_LINE), true).is_some())
}

fn is_log(name: &str) -> bool {
    name.ends_with(".jsonl") || (name.starts_with("rollout-") && name.ends_with(".json"))
}

pub fn discover(input: &Input) -> Discovery<Thread> {
    let format = LineFormat::new(is_record, input.max_line);
    let root = enclosing_home(&input.path);
    let is_whole_home = root == Some(&input.path);
    let mut notices = Vec::new();
    let identified = find_sources(input, root, &mut notices).into_iter().filter_map(|source| {
        let is_expected = root.is_some() || source.path == input.path;
        identify(source, format, is_expected, &mut notices)
    });
    let mut rollouts: Vec<_> = identified.collect();
    rollouts.sort_by(|left, right| left.key().cmp(&right.key()));
    let mut threads = Vec::<Found>::with_capacity(rollouts.len());
    let mut rollouts = rollouts.into_iter().peekable();
    while let Some(first) = rollouts.next() {
        let mut copies = vec![first];
        while let Some(copy) = rollouts.next_if(|next| next.key() == copies[0].key()) {
            copies.push(copy);
        }
        let is_named = is_whole_home || copies.iter().any(|copy| copy.source.path.starts_with(&input.path));
        let distinct: Vec<_> = distinct(copies, format, &mut notices).into_iter().map(Segment::new).collect();
        match threads.last_mut().filter(|found| found.thread() == distinct[0].rollout.thread) {
            Some(found) => {
                found.segments.push(distinct);
                found.is_named |= is_named;
            }
            None => threads.push(Found { segments: vec![distinct], is_named }),
        }
    }

    notices.retain(|notice| notice.path.starts_with(&input.path));
    let mut stores = root.map(|root| Stores::read(root, format, &mut notices)).unwrap_or_default();
    let segments = threads.iter().flat_map(|found| &found.segments).map(|copies| copies[0].clone());
    let home = Arc::new(Home::new(segments.collect(), format, stores.is_broken));
    if let Some(root) = root.filter(|_| is_whole_home) {
        notices.extend(missing(&stores, &home, root, &notices));
    }
    let sessions = threads.iter().flat_map(|found| found.plans(&home, &mut stores)).collect();
    Discovery { sessions, notices }
}

/// A thread's segments, each with its diverged copies after it.
struct Found {
    segments: Vec<Vec<Arc<Segment>>>,
    is_named: bool,
}

impl Found {
    fn thread(&self) -> &str {
        &self.segments[0][0].rollout.thread
    }

    /// One plan, and one more for each copy that has diverged.
    fn plans(&self, home: &Arc<Home>, stores: &mut Stores) -> Vec<Planned<Thread>> {
        let state = stores.threads.remove(self.thread()).map(Arc::new);
        let variants = self.segments.iter().map(Vec::len).max().unwrap_or(0);
        let plan = |variant: usize| {
            let segments: Vec<_> =
                self.segments.iter().map(|copies| copies.get(variant).unwrap_or(&copies[0]).clone()).collect();
            let sources = segments.iter().map(|segment| segment.rollout.source.clone()).collect();
            let mut planned =
                Planned::new(self.thread(), sources, Thread { home: home.clone(), segments, state: state.clone() });
            planned.listing.state = stores::fingerprint(state.as_deref(), home.has_broken_store);
            planned.listing.outside = !self.is_named;
            planned
        };
        (0..variants).map(plan).collect()
    }
}

/// The folder that holds `sessions/`, if `path` is that folder or lies in its session folders.
fn enclosing_home(path: &Path) -> Option<&Path> {
    if FOLDERS.iter().any(|folder| path.join(folder).is_dir()) || stores::exist_in(path) {
        return Some(path);
    }
    // At most `sessions/YYYY/MM/DD/<file>`.
    path.ancestors().take(5).find(|folder| FOLDERS.iter().any(|name| folder.ends_with(name)))?.parent()
}

fn find_sources(input: &Input, root: Option<&Path>, notices: &mut Vec<Notice>) -> Vec<Source> {
    let places = match (root, input.path.parent()) {
        (Some(root), _) => FOLDERS.map(|folder| root.join(folder)).into(),
        // A loose file's other segments and its bases can only be beside it.
        (None, Some(folder)) if !input.path.is_dir() => {
            let siblings = std::fs::read_dir(folder).into_iter().flatten().flatten();
            siblings
                .filter(|entry| ids_in_name(&entry.file_name().to_string_lossy()).is_some())
                .map(|entry| entry.path())
                .collect()
        }
        (None, _) => vec![input.path.clone()],
    };
    let mut sources: Vec<_> =
        places.iter().flat_map(|place: &PathBuf| source::find(place, input.threads, is_log, notices)).collect();
    if !input.path.is_dir() && !sources.iter().any(|source| source.path == input.path) {
        sources.extend(source::find(&input.path, 1, |_| true, notices));
    }
    sources
}

/// `is_expected` says that the file should be a rollout, so that it is reported if it is not.
fn identify(source: Source, format: LineFormat, is_expected: bool, notices: &mut Vec<Notice>) -> Option<Rollout> {
    let name = name_of_target(&source).unwrap_or_else(|| source.plain_name());
    let is_expected = is_expected || name.starts_with("rollout-");
    if source.size == 0 {
        notices.extend(is_expected.then(|| Notice::new(source.path, SourceStatus::Empty, "")));
        return None;
    }
    if let Some((thread, id)) = ids_in_name(&name) {
        return Some(Rollout { thread: thread.into(), id: id.into(), source });
    }
    let Some(thread) = header_id(&source, format, !is_expected) else {
        let advice = "it does not start with a Codex session header, and its name holds no thread ID";
        notices.extend(is_expected.then(|| Notice::new(source.path, SourceStatus::Unidentified, advice)));
        return None;
    };
    let suffix = name.split_once(&format!("{thread}_")).and_then(|(_, suffix)| suffix.strip_suffix(".jsonl"));
    Some(Rollout { id: suffix.unwrap_or(&thread).into(), thread, source })
}

/// The name of the rollout that a link leads to. Only that name tells which of its thread's segments it is.
fn name_of_target(link: &Source) -> Option<String> {
    let name = source::plain_name(link.target.as_ref()?.file_name()?.to_str()?);
    ids_in_name(name).map(|_| name.to_owned())
}

/// `is_strict` leaves out the bare header, which other programs' files can resemble.
fn header_id(source: &Source, format: LineFormat, is_strict: bool) -> Option<String> {
    let id_of = |native: Native<'_>| {
        let is_certain = !native.is_bare() || native.payload.get("instructions").kind() != asr_core::json::Kind::Absent;
        native.payload.peek("id").filter(|_| native.is_header() && (is_certain || !is_strict))
    };
    if source.plain_name().ends_with(".json") {
        let bytes = lines::read_whole(source, format.max_line).ok()?;
        return asr_core::json::Document::parse_bytes(&bytes).ok()?.root().get("session").peek("id");
    }
    id_of(Native::new(format.first_line(source).ok()??.line()))
}

/// Drops each copy that is the start of another, such as an alias or a stale `.zst`. The fullest comes first.
fn distinct(mut copies: Vec<Rollout>, format: LineFormat, notices: &mut Vec<Notice>) -> Vec<Rollout> {
    if copies.len() == 1 {
        return copies;
    }
    copies.sort_by_key(|copy| {
        (copy.source.is_compressed(), copy.source.target.is_some(), std::cmp::Reverse(copy.source.size))
    });
    let mut kept = Vec::<Rollout>::new();
    for copy in copies {
        let is_in = |shorter: &Rollout, longer: &Rollout| {
            lines::is_prefix(format, &shorter.source, &longer.source).unwrap_or(false)
        };
        let duplicate = |of: &Rollout, copy: &Rollout| {
            Notice::new(&copy.source.path, SourceStatus::Duplicate, of.source.path.display())
        };
        if let Some(fuller) = kept.iter().find(|fuller| is_in(&copy, fuller) || points_at(&copy.source, &fuller.source))
        {
            notices.push(duplicate(fuller, &copy));
        } else if let Some(shorter) =
            kept.iter_mut().find(|shorter| is_in(shorter, &copy) || points_at(&shorter.source, &copy.source))
        {
            notices.push(duplicate(&copy, shorter));
            *shorter = copy;
        } else {
            kept.push(copy);
        }
    }
    kept
}

/// Whether `alias` is a link that git or an archiver stored as a small file holding its target's path.
fn points_at(alias: &Source, target: &Source) -> bool {
    const LONGEST_PATH: usize = 4096;
    lines::read_whole(alias, LONGEST_PATH)
        .is_ok_and(|path| !path.contains(&b'{') && path.trim_ascii().ends_with(target.name().as_bytes()))
}

/// The rollouts that the thread index names, and that are not there in any form.
fn missing(stores: &Stores, home: &Home, root: &Path, noticed: &[Notice]) -> Vec<Notice> {
    let noticed: foldhash::HashSet<_> =
        noticed.iter().filter_map(|notice| notice.path.file_name()?.to_str()).map(source::plain_name).collect();
    let named = stores
        .threads
        .iter()
        .filter_map(|(thread, state)| Some((thread, state.rollout_path.as_deref()?, state.rollout_name()?)));
    let absent = named.filter(|(thread, _, name)| {
        let is_present =
            ids_in_name(name).map_or(!home.segments_of(thread).is_empty(), |(_, id)| home.segment(id).is_some());
        !is_present && !noticed.contains(name)
    });
    absent
        .map(|(thread, path, _)| {
            Notice::new(root.join(path), SourceStatus::Missing, format_args!("the thread index names it for {thread}"))
        })
        .collect()
}
