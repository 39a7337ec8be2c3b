//! One session from end to end: its header, its messages, then its current state.

use asr_core::coverage::Fate;
use asr_core::json::{Number, Text, Value};
use asr_core::record::{
    Assembly, CompactionKind, CopiedFrom, Envelope, Evidence, Flags, ForkedFrom, Gap, GapReason, InheritMode, Inherits,
    Instructions, Kept, Lineage, Part, Plan, PlanType, Project, QueuedInput, Scope, Session, SessionInfo, SpawnedBy,
    Tokens, ToolResult, UsageSummary,
};
use asr_core::sqlite::rusqlite;
use asr_core::{Emitter, Need, Result, time};
use foldhash::HashMap;

use crate::discover::{Entry, Home, Stored};
use crate::forks::{self, Forks};
use crate::store::{Location, Row, SMALL_PART, Step, Store};
use crate::stream::{Stream, Unit, position};
use crate::{content, reference, v1, v2};

/// What the mapping of a message needs to know of its session.
pub struct Facts<'f> {
    pub id: &'f str,
    pub is_subagent: bool,
    is_v2: bool,
    created: Option<i64>,
    forks: Option<&'f Forks>,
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
    if stream.out.need() == Need::Everything {
        let revert = session.get("revert");
        if let Some(message_id) = revert.get("messageID").string() {
            stream.revert(&row, &message_id, revert.get("partID").string().as_deref())?;
        }
        pruning(&row, &mut stream)?;
    }
    totals(&unit, &facts, &mut stream)?;
    let mut info = info(session);
    info.lossy.extend(faults.pass(store.has_lost_parts())?.then(|| "undone".into()));
    if stream.out.need() == Need::Everything {
        faults.pass(side_rows(store, &mut info, &mut stream))?;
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
    let most_bytes = if stream.out.need() == Need::Everything || kind == "user" { usize::MAX } else { SMALL_PART };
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

/// Pruning hides old output from the model. The store keeps the output, and does not say from which request on.
fn pruning(row: &Row, stream: &mut Stream<'_, '_>) -> Result<()> {
    let pruned = std::mem::take(&mut stream.pruned);
    if pruned.is_empty() {
        return Ok(());
    }
    let call_ids: HashMap<_, _> =
        pruned.iter().map(|(mark, call_id, _)| (stream.transcript.id(*mark).to_owned(), call_id)).collect();
    let mut edit = stream.transcript.compact(CompactionKind::Edit);
    for kept in &mut edit.replacement.0 {
        if let Kept::Ref(id) = kept
            && let Some(&call_id) = call_ids.get(&*id.decode())
        {
            let content = Some(vec![content::derived("[Old tool result content cleared]")]);
            *kept = Kept::inline(ToolResult { call_id: call_id.clone(), content, ..ToolResult::default() });
        }
    }
    asr_core::shape!(
        struct Pruned<'a> { record: Text<'a> = "record", time: i64 = "time" }
    );
    let times: Vec<_> =
        pruned.iter().map(|&(mark, _, time)| Pruned { record: stream.transcript.text_id(mark), time }).collect();
    stream.write_with(row, stream.envelope(&["pruned"]), edit.into(), |meta| meta.put("pruned", &times))?;
    let lossy = SessionInfo { lossy: vec!["context".into()], ..SessionInfo::default() };
    stream.write(row, stream.envelope(&["pruned", "lossy"]), lossy, Value::default()).map(drop)
}

/// The running totals. Those of a version 1 fork include its copies, so they stay native.
fn totals(unit: &Unit<'_>, facts: &Facts<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
    let session = unit.value();
    if facts.forks.is_some() && !session.get("fork_session_id").exists() {
        return Ok(());
    }
    let [input, cache_read, cache_write, output, reasoning] =
        ["tokens_input", "tokens_cache_read", "tokens_cache_write", "tokens_output", "tokens_reasoning"]
            .map(|key| session.take(key));
    let usage = Tokens { input, cache_read, cache_write, output, reasoning }
        .with_cache_added()
        .with_reasoning_added()
        .into_usage();
    if usage.is_some() {
        let cost = session.take::<Number<'_>>("cost").map(content::cost);
        let totals = UsageSummary { scope: Scope::Session, cumulative: true, usage, cost, ..UsageSummary::default() };
        stream.write(unit.row, stream.envelope(&["totals"]), totals, Value::default())?;
    }
    Ok(())
}

fn info(session: Value<'_>) -> SessionInfo<'_> {
    // With it, anyone could change the shared copy.
    session.get("share").get("secret").mark_taken();
    let is_archived =
        session.get("time_archived").or(session.get("time").get("archived")).read::<i64>().is_some_and(|time| time > 0);
    let is_placeholder =
        ["New session - ", "Child session - "].iter().any(|start| session.get("title").tag().starts_with(start));
    SessionInfo {
        title: if is_placeholder { None } else { session.take("title") },
        flags: session.exists().then(|| Flags { archived: Some(is_archived), ..Flags::default() }),
        project: Project { id: session.take("project_id").or_else(|| session.take("projectID")), ..Project::default() }
            .non_empty(),
        ..SessionInfo::default()
    }
}

fn side_rows(store: &dyn Store, info: &mut SessionInfo<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
    let project_id =
        info.project.as_ref().and_then(|project| project.id.as_ref()).map(Text::to_string).unwrap_or_default();
    let (mut todos, mut count) = (Vec::new(), 0);
    store.side_rows(&project_id, &mut |row| {
        count += 1;
        let (unit, number) = (Unit::of(&row), count.to_string());
        let (value, slot) = (unit.value(), [row.table, number.as_str()]);
        let own = |key| value.take::<Text<'_>>(key).map(Text::into_owned);
        let fate = match row.table {
            _ if !value.exists() || value.raw() == "[]" => Fate::Joined,
            "project" => {
                let project = info.project.get_or_insert_default();
                (project.name, project.roots) = (own("name"), own("worktree").into_iter().collect());
                Fate::Joined
            }
            "todo" => {
                let items = value.items().chain(value.get("content").exists().then_some(value));
                todos.extend(items.map(Value::to_document));
                value.mark_taken();
                Fate::Joined
            }
            "session_inbox" | "session_input" if !value.get("promoted_seq").exists() => {
                let text = value.get("payload").or(value.get("prompt")).take::<Text<'_>>("text");
                let (id, content) = (own("id"), text.map(|text| Part::text(text.into_owned())).into_iter().collect());
                info.queued_input.push(QueuedInput { id, content, native: value.leftover().to_json() });
                value.mark_taken();
                Fate::Joined
            }
            "instruction_blob" => {
                let text = value.take("value").or_else(|| Some(value.take::<Value<'_>>("value")?.raw().into()));
                let instructions = Instructions { kind: value.take("key").unwrap_or_default(), path: None, text };
                stream.write(&row, stream.envelope(&slot), instructions, value).map(|_| Fate::Mapped)?
            }
            table => stream.vendor(&row, &slot, table, value).map(|()| Fate::Vendor)?,
        };
        stream.account(&unit, "", fate)
    })?;
    if !todos.is_empty() {
        let items = Some(todos.iter().map(|todo| content::plan_item(todo.root())).collect());
        let (row, plan) =
            (Row { table: "todo", ..Row::default() }, Plan { plan_type: PlanType::Items, items, ..Plan::default() });
        stream.write_with(&row, stream.envelope(&["todo"]), plan.into(), |meta| {
            meta.put("parts", todos.iter().filter_map(|todo| todo.root().leftover().to_json()).collect::<Vec<_>>());
        })?;
    }
    Ok(())
}
