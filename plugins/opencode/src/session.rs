//! One session from end to end: its header, its messages, then its current state.

use asr_core::coverage::Fate;
use asr_core::json::Value;
use asr_core::record::{
    Assembly, CopiedFrom, Envelope, Evidence, ForkedFrom, Gap, GapReason, InheritMode, Inherits, Lineage, Session,
    SpawnedBy,
};
use asr_core::sqlite::rusqlite;
use asr_core::{Emitter, Result, time};

use crate::discover::{Entry, Home, Stored};
use crate::forks::{self, Forks};
use crate::store::{Location, Row, SMALL_PART, Step, Store};
use crate::stream::{Stream, Unit, position};
use crate::{reference, state, v1, v2};

/// What the mapping of a message needs to know of its session.
pub struct Facts<'f> {
    pub id: &'f str,
    pub is_subagent: bool,
    is_v2: bool,
    created: Option<i64>,
    pub forks: Option<&'f Forks>,
}

/// Notes what a damaged database would not give, so that the rest still converts.
#[derive(Default)]
struct Faults(Option<String>);

impl Faults {
    fn pass<T: Default>(&mut self, result: Result<T>) -> Result<T> {
        match result {
            Err(error) if error.is::<rusqlite::Error>() => {
                self.0.get_or_insert_with(|| error.to_string());
                Ok(T::default())
            }
            other => other,
        }
    }
}

pub fn convert(home: &Home, entry: &Entry, store: &dyn Store, out: &mut Emitter<'_>) -> Result<()> {
    let mut faults = Faults::default();
    let row = faults.pass(store.session())?;
    let (has_row, row) = (row.is_some(), row.unwrap_or_else(|| Row { table: "session", ..Row::default() }));
    let (unit, creation) = (Unit::of(&row), faults.pass(store.creation())?);
    let session = unit.value();
    let created = forks::created(session);
    let is_fork = faults.pass(store.openings())?.into_iter().any(|opening| forks::predates(opening, created));
    let facts = Facts {
        id: &entry.id,
        is_subagent: session.get("parent_id").or(session.get("parentID")).exists(),
        is_v2: matches!(&entry.stored, Stored::Rows(rows) if rows.is_v2),
        created,
        forks: is_fork.then(|| home.forks(out.max_line())),
    };
    let header = header(entry, &facts, session, creation.is_some(), out);
    out.write_with(Envelope::new("session"), header, |meta| {
        meta.put("position", position(&row));
        meta.put(
            "created",
            creation.as_ref().map(Row::document).as_ref().map(|event| event.root()).filter(|row| row.exists()),
        );
    })?;

    let mut stream = Stream::new(out, &home.folder);
    messages(store, &facts, &mut stream, &mut faults)?;
    stream.begin_snapshot();
    if stream.out.need().includes_conversation() {
        let revert = session.get("revert");
        if let Some(message_id) = revert.get("messageID").string() {
            stream.revert(&row, &message_id, revert.get("partID").string().as_deref())?;
        }
        state::pruning(&row, &mut stream)?;
    }
    state::totals(&unit, &facts, &mut stream)?;
    let mut info = state::info(session);
    info.lossy.extend(faults.pass(store.has_lost_parts())?.then(|| "undone".into()));
    if stream.out.need().includes_conversation() {
        faults.pass(state::side_rows(store, &mut info, &mut stream))?;
    }
    stream.write(&row, stream.envelope(&["info"]), info, session)?;
    if has_row {
        stream.account(&unit, "", Fate::Mapped)?;
    }
    if let Some(fault) = faults.0.or_else(|| (!has_row).then(|| "the session's own row or file is missing".into())) {
        stream.out.mark_degraded();
        stream.write(
            &row,
            stream.envelope(&["unreadable"]),
            Gap::new(GapReason::Unreadable, fault),
            Value::default(),
        )?;
    }
    Ok(())
}

fn header<'a>(
    entry: &'a Entry,
    facts: &Facts<'_>,
    session: Value<'a>,
    is_logged: bool,
    out: &mut Emitter<'_>,
) -> Session<'a> {
    let (format, lossy): (_, &[_]) = match &entry.stored {
        Stored::Files(_) => ("opencode-json", &["side_calls", "undone"]),
        _ if facts.is_v2 => ("opencode-sqlite-v2", &["side_calls", "undone"]),
        _ if is_logged => ("opencode-sqlite-v1", &["side_calls"]),
        _ => ("opencode-sqlite-v1", &["side_calls", "undone"]),
    };
    session.get("time_created").or(session.get("time").get("created")).claim::<i64>();
    let mut header = Session {
        started_at: facts.created.and_then(time::from_millis),
        cwd: session.take("directory"),
        lineage: lineage(facts, session, out).non_empty().filter(|_| session.exists()),
        ..out.header(&entry.id, format, lossy)
    };
    header.agent.version = session.take("version");
    header
}

fn lineage(facts: &Facts<'_>, session: Value<'_>, out: &mut Emitter<'_>) -> Lineage<'static> {
    let parent = session.take::<String>("parent_id").or_else(|| session.take("parentID"));
    let spawned_by = parent.map(|parent| SpawnedBy {
        session: reference(&parent),
        evidence: Evidence::NativeField,
        ..SpawnedBy::default()
    });
    let derived = facts.forks.and_then(|forks| forks.origin(facts.id));
    let named = session.take::<String>("fork_session_id").map(|origin| (origin, Evidence::NativeField));
    if facts.forks.is_some() && derived.is_none() {
        out.mark_degraded();
    }
    let Some((origin, evidence)) = named.or_else(|| Some((derived?.to_owned(), Evidence::Derived))) else {
        let is_own = facts.forks.is_none();
        let root = (is_own && spawned_by.is_none()).then_some(true);
        return Lineage { root, spawned_by, forked_from: None, inherits: is_own.then(Inherits::none) };
    };
    out.depends_on(&origin);
    let (mode, from) = (InheritMode::Copied, Some(reference(&origin)));
    let inherits = Some(Inherits { mode, from, evidence: Some(evidence.clone()), ..Inherits::default() });
    let forked_from = Some(ForkedFrom { session: reference(&origin), ordinal: None, evidence });
    Lineage { root: None, spawned_by, forked_from, inherits }
}

fn messages(store: &dyn Store, facts: &Facts<'_>, stream: &mut Stream<'_, '_>, faults: &mut Faults) -> Result<()> {
    let (mut steps, mut turn) = (Vec::new(), v1::Turn::default());
    faults.pass(store.outline(&mut steps))?;
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::Message(location) => {
                faults.pass(message(store, location, index + 1 == steps.len(), facts, &mut turn, stream))?;
            }
            Step::Removal(ids) => {
                turn.end(None, stream)?;
                stream.remove(ids)?;
            }
        }
    }
    turn.end(Some(Assembly::Snapshot), stream)
}

fn message(
    store: &dyn Store,
    location: &Location,
    is_last: bool,
    facts: &Facts<'_>,
    turn: &mut v1::Turn,
    stream: &mut Stream<'_, '_>,
) -> Result<()> {
    let row = store.message(location)?;
    let unit = Unit::of(&row);
    let (message, time) = (unit.value(), unit.value().get("time"));
    let kind = if facts.is_v2 { row.kind.as_str() } else { message.get("role").tag() };
    let most_bytes = if stream.out.need().includes_conversation() || kind == "user" { usize::MAX } else { SMALL_PART };
    let parts =
        if facts.is_v2 && kind != "assistant" { Vec::new() } else { store.parts(&row, location, most_bytes)? };
    let parts: Vec<_> = parts.iter().map(Unit::of).collect();
    if kind == "user" {
        turn.end(None, stream)?;
    }

    stream.begin(&row);
    if time.peek("created") == row.created {
        time.get("created").mark_taken();
    }
    let forks = facts.forks.filter(|_| forks::predates(row.created, facts.created));
    if let Some(owner) = forks.and_then(|forks| forks.owners.other_than(facts.id, forks::key(&row, message))) {
        stream.out.depends_on(owner);
        stream.envelope.copied_from = Some(CopiedFrom { session: Some(reference(owner)), record: None });
    }
    // A row that is still being written is current state: it will read differently once it has ended.
    let is_running =
        message.get("status").tag() == "running" || (kind == "assistant" && !time.get("completed").exists());
    stream.envelope.assembly = (is_last && is_running).then_some(Assembly::Snapshot);
    if facts.is_v2 { v2::message(&unit, &parts, facts, stream) } else { turn.message(&unit, &parts, facts, stream) }
}
