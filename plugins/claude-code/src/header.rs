//! A session file has no header, so one is put together from its first lines.

use std::ops::ControlFlow;

use asr_core::json::{Text, Value};
use asr_core::lines::HeldLine;
use asr_core::record::{Client, Envelope, Evidence, ForkedFrom, Inherits, Lineage, Repo, Session, SpawnedBy};
use asr_core::tree::Copies;
use asr_core::{Emitter, Result};

use crate::discover::Home;
use crate::layout::SideKind;
use crate::log::Log;
use crate::side_files::read_document;
use crate::{is_record, reference};

/// The calls that write titles leave no line, and before 2.1 neither do those that compact.
const LOSSES: &[&str] = &["side_calls"];

fn first_in_tree(log: &Log, out: &Emitter<'_>) -> Option<HeldLine> {
    let mut first = None;
    _ = log.skim(out.line_format(is_record), |line| {
        first = line.value.get("uuid").exists().then(|| line.hold());
        if first.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    first
}

/// Returns the line that the header was taken from, and the session that this one was forked from.
pub(crate) fn write(
    home: &Home,
    log: &Log,
    copies: Option<&Copies>,
    out: &mut Emitter<'_>,
) -> Result<(Option<HeldLine>, Option<String>)> {
    let opening = first_in_tree(log, out);
    let first = opening.as_ref().map(|first| first.line().value).unwrap_or_default();
    copies.into_iter().flat_map(Copies::owners).for_each(|owner| out.depends_on(owner));
    let facts = log.agent_id.as_ref().and_then(|agent_id| home.side_file(&log.root, SideKind::AgentFacts, agent_id));
    let facts = facts.and_then(|source| read_document(source, out)).unwrap_or_default();

    let fork = if log.is_subagent() { None } else { fork_origin(home, log, copies, out) };
    let lineage = match &fork {
        _ if log.is_subagent() => spawned(log, facts.root(), copies),
        Some((parent, evidence)) => Lineage {
            forked_from: Some(ForkedFrom { session: reference(parent), ordinal: None, evidence: evidence.clone() }),
            inherits: copies.and_then(|copies| copies.inherits(reference(parent))),
            ..Lineage::default()
        },
        None if log.start.is_mid_history => Lineage::default(),
        None => Lineage::root(),
    };
    let mut header = Session {
        started_at: first.peek("timestamp"),
        cwd: first.peek("cwd"),
        repos: repo(first).into_iter().collect(),
        client: first.peek("entrypoint").map(|name| Client { name }),
        lineage: lineage.non_empty(),
        ..out.header(&log.id, "claude-code-jsonl", LOSSES)
    };
    header.agent.version = first.peek("version");
    out.write_with(Envelope::new("header"), header, |meta| meta.leftover("agent", facts.root().leftover()))?;
    Ok((opening, fork.map(|(parent, _)| parent)))
}

pub(crate) fn repo(line: Value<'_>) -> Option<Repo<'_>> {
    let branch = line.peek::<Text<'_>>("gitBranch").filter(|branch| !branch.is_empty())?;
    Some(Repo { path: line.peek("cwd"), branch: Some(branch), ..Repo::default() })
}

fn fork_origin(home: &Home, log: &Log, copies: Option<&Copies>, out: &mut Emitter<'_>) -> Option<(String, Evidence)> {
    let nearest = copies.and_then(|copies| copies.named_parent.clone());
    let named = log.claimed_parent(out.line_format(is_record)).cloned();
    let named = named.map(|(first, evidence)| (nearest.unwrap_or(first), evidence));
    let owner = copies.and_then(|copies| copies.owners().next_back());
    // Without its parent a fork counts their shared history as its own, which an archive of both must not.
    let lacks_parent = match &named {
        Some((parent, _)) => home.find(parent).is_none(),
        None => log.start.is_mid_history && owner.is_none(),
    };
    if lacks_parent {
        out.mark_degraded();
    }
    named.iter().for_each(|(parent, _)| out.depends_on(parent));
    let named = named.filter(|(_, evidence)| *evidence != Evidence::Derived);
    named.or_else(|| Some((owner?.to_owned(), Evidence::Derived)))
}

fn spawned<'a>(log: &'a Log, facts: Value<'a>, copies: Option<&Copies>) -> Lineage<'a> {
    let parent_agent = facts.take::<String>("parentAgentId");
    let call = log.sidechain.as_ref().and_then(|sidechain| sidechain.call.as_ref());
    let link = SpawnedBy {
        evidence: if parent_agent.is_some() { Evidence::NativeField } else { Evidence::NativeStructure },
        session: reference(&parent_agent.map_or_else(|| log.root.clone(), |agent| format!("{}/{agent}", log.root))),
        role: facts.take("agentType").or_else(|| Some(call?.role.as_ref()?.into())),
        call_id: facts.take("toolUseId").or_else(|| Some((&call?.id).into())),
    };
    let copied = copies.and_then(|copies| copies.inherits(reference(copies.owners().next_back()?)));
    let inherits = copied.or_else(|| (!log.start.is_mid_history).then(Inherits::none));
    Lineage { spawned_by: Some(link), inherits, ..Lineage::default() }
}
