//! The lines of one session, and what discovery learns from the first of them.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::OnceLock;

use asr_core::copies::Key;
use asr_core::json::{Text, Value};
use asr_core::lines::{Bookmark, Line, LineFormat, Place, ReadError};
use asr_core::record::Evidence;
use asr_core::source::{Notice, Source, SourceStatus};
use asr_core::time;
use foldhash::HashMap;

use crate::forks::{named_parent, response_key};
use crate::layout::{is_telling, is_uuid};
use crate::{is_response, key_of};

/// From this version on, subagents have files of their own.
const AGENT_FILES_SINCE: [u32; 3] = [2, 0, 28];

/// A file's first lines are stamped within this many milliseconds of its first message, unless that is a copy.
const STARTUP: i64 = 1000;

pub(crate) struct Log {
    pub id: String,
    /// The top-level session: this one, unless it is a subagent.
    pub root: String,
    pub agent_id: Option<String>,
    pub source: Source,
    pub start: Start,
    /// Set for a subagent whose lines are in its parent's file.
    pub sidechain: Option<Sidechain>,
    /// Whether the file's sidechain lines are sessions of their own.
    pub has_sidechains: bool,
    /// The IDs of those sessions, by the call that started each.
    pub spawned: HashMap<Key, String>,
    pub is_selected: bool,
    claimed_parent: OnceLock<Option<(String, Evidence)>>,
}

/// What the first lines say.
#[derive(Default)]
pub(crate) struct Start {
    pub time: Option<i64>,
    /// The file is from before [`AGENT_FILES_SINCE`], and was read to its end.
    pub is_old: bool,
    pub first_line: Option<Key>,
    pub first_message: Option<Key>,
    pub first_response: Option<Key>,
    pub last_line: Option<Key>,
    /// The first line continues from one that is not in this file.
    pub is_mid_history: bool,
    /// The first message is older than lines that stand before it, so it was copied here.
    pub is_backdated: bool,
    /// The latest time among those lines.
    opened: Option<i64>,
    pub named_parent: Option<String>,
    /// Titles, by the last line of the session that each is for.
    pub titles: Vec<(Key, Text<'static>)>,
}

#[derive(Default)]
pub(crate) struct Sidechain {
    bookmark: Bookmark,
    places: Vec<Place>,
    pub call: Option<SpawningCall>,
}

pub(crate) struct SpawningCall {
    pub id: String,
    pub role: Option<String>,
}

impl Log {
    pub fn is_subagent(&self) -> bool {
        self.agent_id.is_some()
    }

    /// Whether a line of this session's file belongs to a subagent that is converted on its own.
    pub fn is_foreign(&self, line: Value<'_>) -> bool {
        self.has_sidechains && is_sidechain(line)
    }

    /// The parent that the lines up to the first response name. That can be far in, so discovery does not ask.
    pub fn claimed_parent(&self, format: LineFormat) -> Option<&(String, Evidence)> {
        let search = || {
            let mut parent = None;
            _ = self.skim(format, |Line { value, .. }| {
                if let Some((id, evidence)) = named_parent(value, &self.root).filter(|_| value.get("uuid").exists()) {
                    parent = Some((id.to_owned(), evidence));
                }
                if is_response(value) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
            });
            parent
        };
        if self.is_subagent() { None } else { self.claimed_parent.get_or_init(search).as_ref() }
    }

    /// Looks through the session's own lines. A file that cannot be read is reported when it is converted.
    pub fn skim(
        &self,
        format: LineFormat,
        mut visit: impl FnMut(Line<'_>) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        let Some(Sidechain { bookmark, places, .. }) = &self.sidechain else {
            let own =
                |line: Line<'_>| if self.is_foreign(line.value) { ControlFlow::Continue(()) } else { visit(line) };
            return LineFormat { threads: 1, ..format }.skim(&self.source, own);
        };
        let mut wanted = places.iter().peekable();
        format.skim_from(&self.source, *bookmark, |_, line| {
            if wanted.next_if_eq(&&line.place).is_some() {
                visit(line)?;
            }
            if wanted.peek().is_some() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        })
    }
}

fn is_sidechain(line: Value<'_>) -> bool {
    line.get("isSidechain").is_true() && key_of(line.get("uuid")).is_some()
}

fn predates_agent_files(version: &str) -> bool {
    version.split('.').map(|number| number.parse().unwrap_or(0)).lt(AGENT_FILES_SINCE)
}

impl Start {
    fn add(&mut self, line: Value<'_>, own_id: &str) {
        self.time = self.time.or_else(|| time::to_millis(line.get("timestamp").tag()));
        let Some(key) = key_of(line.get("uuid")) else {
            if self.first_message.is_none() {
                let stamp = line.get("timestamp").or(line.get("snapshot").get("timestamp"));
                self.opened = self.opened.max(time::to_millis(stamp.tag()));
            }
            let title = line.peek::<Text<'_>>("summary").map(Text::into_owned);
            return self.titles.extend(key_of(line.get("leafUuid")).zip(title));
        };
        if self.first_line.is_none() {
            self.first_line = Some(key);
            self.is_mid_history = line.get("parentUuid").exists() || line.get("subtype").tag() == "compact_boundary";
        }
        if self.first_message.is_none() {
            self.first_message = line.get("message").exists().then_some(key);
            let times = self.opened.zip(time::to_millis(line.get("timestamp").tag()));
            self.is_backdated = times.is_some_and(|(opened, written)| opened - written > STARTUP);
            self.named_parent = self.named_parent.take().or_else(|| Some(named_parent(line, own_id)?.0.into()));
        }
        self.first_response = self.first_response.or_else(|| response_key(line));
        self.last_line = self.is_old.then_some(key);
    }
}

/// Sorts the subagents in a 1.0 file into their chains. Only the prompt links one to its call.
#[derive(Default)]
struct Sidechains {
    chains: Vec<(String, Start, Sidechain)>,
    chain_of: HashMap<Key, usize>,
    calls: HashMap<Key, VecDeque<SpawningCall>>,
}

impl Sidechains {
    fn add_calls(&mut self, line: Value<'_>) {
        for block in line.get("message").get("content").items().filter(|block| block.get("name").tag() == "Task") {
            let input = block.get("input");
            if let (Some(prompt), Some(id)) = (input.get("prompt").string(), block.peek("id")) {
                let call = SpawningCall { id, role: input.peek("subagent_type") };
                self.calls.entry(Key::of_id(&prompt)).or_default().push_back(call);
            }
        }
    }

    fn add(&mut self, bookmark: Bookmark, Line { place, value, .. }: Line<'_>) {
        let parent = key_of(value.get("parentUuid").or(value.get("logicalParentUuid")));
        let known = parent.and_then(|parent| self.chain_of.get(&parent).copied().or(self.chains.len().checked_sub(1)));
        let number = known.unwrap_or_else(|| {
            let content = value.get("message").get("content");
            let prompt = content.items().next().map_or(content, |block| block.get("text")).string();
            let call = prompt.and_then(|prompt| self.calls.get_mut(&Key::of_id(&prompt))?.pop_front());
            let id = value.get("agentId").or(value.get("uuid")).read().unwrap_or_default();
            self.chains.push((id, Start::default(), Sidechain { bookmark, places: Vec::new(), call }));
            self.chains.len() - 1
        });
        self.chain_of.extend(key_of(value.get("uuid")).map(|key| (key, number)));
        let (_, start, chain) = &mut self.chains[number];
        start.add(value, "");
        chain.places.push(place);
    }
}

/// Reads as little of a file as tells its sessions: its own, and any sidechains. `root` is what its path says.
pub(crate) fn read(
    source: &Source,
    root: Option<&str>,
    agent_id: Option<&str>,
    format: LineFormat,
) -> Result<(Log, Vec<Log>), Notice> {
    let name = source.plain_name();
    let stem = name.strip_suffix(".jsonl").unwrap_or(&name);
    let named_root = if agent_id.is_some() { root } else { Some(stem) }.filter(|name| is_uuid(name));
    let (mut start, mut sidechains) = (Start::default(), Sidechains::default());
    let (mut stored_root, mut is_settled) = (None::<String>, named_root.is_some());
    let (mut has_lines, mut is_ours) = (false, false);
    let outcome = format.skim_from(source, Bookmark::default(), |bookmark, line| {
        let value = line.value;
        (has_lines, is_ours) = (true, is_ours || is_telling(value));
        // The first lines of an agent, and all that a fork copied, can carry the ID of another session.
        if !is_settled {
            stored_root = value.peek("sessionId").or(stored_root.take());
            is_settled = agent_id.is_some() && is_response(value);
        }
        if start.first_line.is_none() && value.get("uuid").exists() {
            start.is_old = agent_id.is_none() && predates_agent_files(value.get("version").tag());
        }
        if start.is_old && is_sidechain(value) {
            sidechains.add(bookmark, line);
        } else {
            sidechains.add_calls(value);
            start.add(value, stem);
        }
        let knows_enough = !start.is_old && start.first_message.is_some() && is_settled;
        let is_hopeless = !is_ours && line.place.line > 1000;
        if knows_enough || is_hopeless { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    match outcome {
        Err(error) if !has_lines => return Err(Notice::new(&source.path, SourceStatus::Unreadable, error)),
        _ if !has_lines => return Err(Notice::new(&source.path, SourceStatus::Empty, "")),
        _ if !is_ours && named_root.is_none() => {
            return Err(Notice::new(&source.path, SourceStatus::Unidentified, "no line names a session"));
        }
        _ => {}
    }
    let root = named_root.or(stored_root.as_deref().filter(|id| !id.is_empty())).unwrap_or(stem);
    start.named_parent.take_if(|parent| parent == root);
    let log = |agent_id: Option<String>, start, sidechain| Log {
        id: agent_id.as_ref().map_or_else(|| root.to_owned(), |agent_id| format!("{root}/{agent_id}")),
        root: root.to_owned(),
        agent_id,
        source: source.clone(),
        start,
        sidechain,
        has_sidechains: false,
        spawned: HashMap::default(),
        is_selected: false,
        claimed_parent: OnceLock::new(),
    };
    let inner: Vec<_> = sidechains.chains.into_iter().map(|(id, start, own)| log(Some(id), start, Some(own))).collect();
    let spawned = |log: &Log| Some((Key::of_id(&log.sidechain.as_ref()?.call.as_ref()?.id), log.id.clone()));
    let (has_sidechains, spawned) = (!inner.is_empty(), inner.iter().filter_map(spawned).collect());
    Ok((Log { has_sidechains, spawned, ..log(agent_id.map(String::from), start, None) }, inner))
}

/// The first of the sessions with this ID, among `logs` that are sorted by it.
pub(crate) fn position(logs: &[Log], session_id: &str) -> Option<usize> {
    let at = logs.partition_point(|log| log.id.as_str() < session_id);
    (logs.get(at)?.id == session_id).then_some(at)
}
