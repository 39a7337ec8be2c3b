//! The current state of a session, which comes last in its stream.

use asr_core::Result;
use asr_core::coverage::Fate;
use asr_core::json::{Number, Text, Value};
use asr_core::record::{
    CompactionKind, Cost, Flags, Instructions, Kept, Part, Plan, PlanType, Project, QueuedInput, Scope, SessionInfo,
    Tokens, ToolResult, UsageSummary,
};
use foldhash::HashMap;

use crate::content;
use crate::session::Facts;
use crate::store::{Row, Store};
use crate::stream::{Stream, Unit};

/// Pruning hides old output from the model. The store keeps the output, and does not say from which request on.
pub fn pruning(row: &Row, stream: &mut Stream<'_, '_>) -> Result<()> {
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
pub fn totals(unit: &Unit<'_>, facts: &Facts<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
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
        let cost = session.take::<Number<'_>>("cost").map(Cost::estimated_dollars);
        let totals = UsageSummary { scope: Scope::Session, cumulative: true, usage, cost, ..UsageSummary::default() };
        stream.write(unit.row, stream.envelope(&["totals"]), totals, Value::default())?;
    }
    Ok(())
}

pub fn info(session: Value<'_>) -> SessionInfo<'_> {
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

pub fn side_rows(store: &dyn Store, info: &mut SessionInfo<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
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
