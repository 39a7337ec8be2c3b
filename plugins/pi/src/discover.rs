//! Finds the session files, and which of them may share history.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use asr_core::copies::{Key, without_duplicates};
use asr_core::json::{Json, Value};
use asr_core::lines::{HeldLine, Line, LineFormat, Place};
use asr_core::source::{self, Notice, Source, SourceStatus};
use asr_core::tree::{Copies, Families, Mark, Survey};
use asr_core::{Discovery, Input, Planned, parallel, time};
use foldhash::{HashMap, HashSet};

use crate::is_record;

/// One session file.
pub(crate) struct Log {
    pub id: String,
    pub source: Source,
    /// Absent if the first line is damaged.
    pub header: Option<(Place, Json<'static>)>,
    started: Option<i64>,
    parent_path: Option<String>,
    pub parent: Option<Parent>,
    first_entry: Option<Key>,
    is_selected: bool,
}

pub(crate) struct Parent {
    pub id: String,
    pub is_present: bool,
}

struct Home {
    logs: Vec<Log>,
    families: Families,
}

pub struct Plan {
    home: Arc<Home>,
    number: usize,
}

impl Plan {
    pub(crate) fn log(&self) -> &Log {
        &self.home.logs[self.number]
    }

    pub(crate) fn copies(&self, format: LineFormat) -> Option<&Copies> {
        self.home.families.copies(self.number, |number| survey(&self.home.logs[number], format), |_| Vec::new())
    }
}

pub(crate) fn recognizes(path: &Path) -> bool {
    source::any_log(&sessions_folder(path), 2, is_record, is_header)
}

fn is_header(value: Value<'_>) -> bool {
    value.get("type").tag() == "session"
        && ["id", "timestamp", "cwd"].iter().all(|key| value.get(key).text().is_some())
        && !value.get("formatVersion").exists()
}

fn sessions_folder(path: &Path) -> PathBuf {
    let mut inside = ["sessions", "agent/sessions"].into_iter().map(|folder| path.join(folder));
    inside.find(|folder| folder.is_dir()).unwrap_or_else(|| path.to_owned())
}

/// The `sessions` folder that `path` is in, or has.
fn store_around(path: &Path) -> PathBuf {
    let is_project = |folder: &&Path| folder.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"--"));
    let store = path.ancestors().take(4).find(is_project).and_then(Path::parent);
    store.filter(|store| store.ends_with("sessions")).map_or_else(|| sessions_folder(path), Path::to_owned)
}

pub(crate) fn sessions(input: &Input) -> Discovery<Plan> {
    let format = LineFormat::new(is_record, input.max_line);
    let (store, mut notices) = (store_around(&input.path), Vec::new());
    let is_one_file = store.is_file();
    let sources = source::find(&store, input.threads, |name| is_one_file || name.ends_with(".jsonl"), &mut notices);
    let mut logs = Vec::with_capacity(sources.len());
    for log in parallel::map(&sources, input.threads, |source| read_start(source, input, format)) {
        match log {
            Ok(log) => logs.push(log),
            Err(notice) => notices.push(notice),
        }
    }
    resolve_parents(&mut logs);
    let logs = without_duplicates(
        logs,
        |log| (&log.id, &log.source),
        format,
        |kept, duplicate| {
            kept.is_selected |= duplicate.is_selected;
            notices.push(Notice::new(duplicate.source.path, SourceStatus::Duplicate, "another file holds all of it"));
        },
    );
    notices.retain(|notice| notice.path.starts_with(&input.path));

    let families = Families::new(logs.iter().map(|log| {
        let parent = log.parent.as_ref().map(|parent| Key::of_id(&parent.id));
        [Some(Key::of_id(&log.id)), parent, log.first_entry].into_iter().flatten()
    }));
    let states = families.states(|number| &logs[number].id);
    let home = Arc::new(Home { logs, families });
    let planned = home.logs.iter().enumerate().map(|(number, log)| {
        let mut planned = Planned::new(&log.id, vec![log.source.clone()], Plan { home: home.clone(), number });
        planned.listing.state = Some(states[number]);
        planned.listing.outside = !log.is_selected;
        planned
    });
    Discovery { sessions: planned.collect(), notices }
}

fn read_start(source: &Source, input: &Input, format: LineFormat) -> Result<Log, Notice> {
    let (mut header, mut first_entry, mut lines) = (None, None, 0);
    let read = format.skim(source, |line| {
        lines += 1;
        if header.is_none() && is_header(line.value) {
            header = Some(line.hold());
        } else if is_record(line.value) && !line.value.get("seq").exists() {
            first_entry = Some(entry_key(line.value, Words::default()));
        }
        if first_entry.is_some() || lines > 100 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    let header = header.as_ref().map(HeldLine::line);
    let native = header.map(|header| header.value).unwrap_or_default();
    let named_id = || id_in_name(&source.name()).map(String::from).filter(|_| lines > 0);
    let Some(id) = native.peek::<String>("id").filter(|id| !id.is_empty()).or_else(named_id) else {
        return Err(match read {
            Err(error) => Notice::new(&source.path, SourceStatus::Unreadable, error),
            Ok(()) if lines == 0 => Notice::new(&source.path, SourceStatus::Empty, ""),
            Ok(()) => Notice::new(&source.path, SourceStatus::Unidentified, "it has no session header"),
        });
    };
    Ok(Log {
        id,
        source: source.clone(),
        header: header.map(|header| (header.place, Json::encode(&native))),
        started: time::to_millis(native.get("timestamp").tag()),
        parent_path: native.get("parentSession").or(native.get("branchedFrom")).read(),
        parent: None,
        first_entry,
        is_selected: source.path.starts_with(&input.path),
    })
}

/// pi names a file `<time>_<id>.jsonl`.
fn id_in_name(name: &str) -> Option<&str> {
    let (time, id) = source::plain_name(name).strip_suffix(".jsonl")?.split_once('_')?;
    (time.starts_with(|first: char| first.is_ascii_digit()) && time.ends_with('Z') && !id.is_empty()).then_some(id)
}

/// A header names its parent by an absolute path, of which only the file name survives a move.
fn resolve_parents(logs: &mut [Log]) {
    let by_name: HashMap<_, _> = logs.iter().map(|log| (log.source.plain_name(), log.id.clone())).collect();
    let present: HashSet<_> = logs.iter().map(|log| log.id.clone()).collect();
    for log in logs {
        let Some(path) = &log.parent_path else { continue };
        let name = path.rsplit(['/', '\\']).next().unwrap_or_default();
        let id = id_in_name(name).or_else(|| by_name.get(name).map(String::as_str)).filter(|&id| id != log.id);
        log.parent = id.map(|id| Parent { id: id.to_owned(), is_present: present.contains(id) });
    }
}

/// IDs are unique only within a file, and format 1 has none.
fn entry_key(entry: Value<'_>, prompt: Words) -> Key {
    let message = entry.get("message");
    let facts = [entry.get("timestamp"), entry.get("type"), message.get("role")];
    let facts = facts.into_iter().chain([message.get("toolCallId"), message.get("responseId")]);
    identify(entry.get("id"), facts, message, prompt)
}

/// Migration from format 1 gives each file's entries new IDs.
fn response_key(entry: Value<'_>, prompt: Words) -> Key {
    let message = entry.get("message");
    let [input, output, cached] = ["input", "output", "cacheRead"].map(|count| message.get("usage").get(count));
    let facts = [entry.get("timestamp"), message.get("timestamp"), input, output, cached];
    identify(message.get("responseId"), facts, message, prompt)
}

/// Without an `id`, two messages of one millisecond are told apart by their words and those of their prompts.
fn identify<'a>(id: Value<'a>, facts: impl IntoIterator<Item = Value<'a>>, message: Value<'_>, prompt: Words) -> Key {
    let words = if id.tag().is_empty() { [prompt, words_of(message.get("content"))] } else { Default::default() };
    Key::of_facts(facts.into_iter().chain([id]).map(|fact| fact.raw().as_bytes()).chain([words.as_flattened()]))
}

/// A hash of what some content says, however it is spelled.
type Words = [u8; 8];

fn words_of(content: Value<'_>) -> Words {
    let in_blocks = content.items().flat_map(|block| ["text", "thinking", "id"].map(|key| block.get(key)));
    u64::from(Key::of_facts(in_blocks.chain([content]).filter_map(Value::read::<String>))).to_le_bytes()
}

fn survey(log: &Log, format: LineFormat) -> Survey {
    let (mut marks, mut prompt) = (Vec::new(), Words::default());
    // A file that cannot be read is reported when it is converted.
    _ = format.skim(&log.source, |Line { place, value, .. }| {
        if is_record(value) && value.get("type").tag() != "session" {
            let role = value.get("message").get("role").tag();
            if role == "user" {
                prompt = words_of(value.get("message").get("content"));
            }
            let response = (role == "assistant").then(|| response_key(value, prompt));
            marks.push(Mark { place, key: entry_key(value, prompt), response, has_record: true });
        }
        ControlFlow::Continue(())
    });
    let started = log.started;
    Survey { session_id: log.id.clone(), parent: log.parent.as_ref().map(|parent| parent.id.clone()), started, marks }
}
