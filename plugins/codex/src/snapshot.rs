//! A thread's current state in the stores, as the last records of its stream.

use asr_core::json::{Document, Json, Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result, shape};

use crate::map::user_input_part;
use crate::stores::ThreadState;

/// Codex pins a thread by moving it to this section; `is_pinned` stays 0.
const PINNED_SECTION: &str = "01984de2-8f74-7c91-a3b2-5c5e937cf318";

shape! {
    struct Section<'a> {
        id: Option<Text<'a>> = "id",
        name: Option<Text<'a>> = "name",
        appearance: Option<Json<'a>> = "appearance",
        position: Option<Json<'a>> = "position",
        entered_at_ms: Option<Json<'a>> = "enteredAtMs",
    }

    /// What is left of the rows that belong to the thread's.
    struct Related<'a> {
        project: Option<Json<'a>> = "project",
        read_receipt: Option<Json<'a>> = "readReceipt",
        attachments: Vec<Json<'a>> = "attachments",
        indexed_name: Option<Text<'a>> = "indexedName",
    }
}

pub fn envelope(name: &str) -> Envelope<'static> {
    Envelope { assembly: Some(Assembly::Snapshot), ..Envelope::new(format!("state:{name}")) }
}

pub fn write(state: &ThreadState, out: &mut Emitter<'_>) -> Result<()> {
    if let Some(goal) = &state.goal {
        write_goal(goal.document().root(), out)?;
    }
    let mut other_attachments = Vec::new();
    for (index, attachment) in state.attachments.iter().enumerate() {
        if !write_pull_request(attachment.document().root(), index, out)? {
            other_attachments.push(attachment.clone());
        }
    }
    write_info(state, other_attachments, out)
}

fn write_goal(row: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
    let goal = Plan {
        plan_type: PlanType::Goal,
        plan_id: row.take("goal_id"),
        id_source: Some(Basis::Native),
        status: row.take("status"),
        text: row.take("objective"),
        budget: Allowance { tokens: row.take("token_budget"), seconds: None }.non_empty(),
        used: Allowance { tokens: row.take("tokens_used"), seconds: row.take("time_used_seconds") }.non_empty(),
        ..Plan::default()
    };
    out.write_with(envelope("goal"), goal, |meta| meta.native(row.leftover()))
}

/// Returns whether the attachment was one.
fn write_pull_request(row: Value<'_>, index: usize, out: &mut Emitter<'_>) -> Result<bool> {
    if row.get("attachment_type").or(row.get("artifact_type")).tag() != "pull_request" {
        return Ok(false);
    }
    let payload = embedded(row.get("payload"));
    let link = Vcs {
        action: "pr_link".into(),
        url: payload.root().peek("url"),
        head: None,
        evidence: Some(Evidence::Reported),
    };
    out.write_with(envelope(&format!("attachment:{index}")), link, |meta| meta.native(row.leftover()))?;
    Ok(true)
}

fn write_info(state: &ThreadState, attachments: Vec<Json<'_>>, out: &mut Emitter<'_>) -> Result<()> {
    let rows = [&state.thread, &state.section, &state.project, &state.read_receipt]
        .map(|row| row.as_ref().map(Json::document).unwrap_or_default());
    let [thread, section, project, receipt] = rows.each_ref().map(Document::root);
    let roots: Vec<_> = state.project_roots.iter().map(Json::document).collect();
    let queued: Vec<_> = state.queued.iter().map(Json::document).collect();
    let payloads: Vec<_> = queued.iter().map(|row| embedded(row.root().get("payload_json"))).collect();

    let (title, title_source) = title(thread, state.indexed_name.as_deref());
    let is_set = |column| thread.take::<u64>(column).map(|flag| flag != 0);
    let in_pinned_section = thread.get("thread_section_id").tag() == PINNED_SECTION;
    let repo = Repo {
        path: None,
        remote: thread.take("git_origin_url"),
        branch: thread.take("git_branch"),
        head: thread.take("git_sha"),
    };
    let info = SessionInfo {
        flags: Flags {
            pinned: is_set("is_pinned")
                .map(|is_pinned| is_pinned || in_pinned_section)
                .or(in_pinned_section.then_some(true)),
            archived: is_set("archived"),
            unread: receipt.exists().then(|| receipt.get("first_unread_turn").exists()),
        }
        .non_empty(),
        project: Project {
            id: thread.take("project_id"),
            name: project.take("name"),
            roots: roots.iter().filter_map(|root| root.root().peek("path")).collect(),
        }
        .non_empty(),
        repos: repo.non_empty().into_iter().collect(),
        queued_input: queued
            .iter()
            .zip(&payloads)
            .map(|(row, payload)| queued_input(row.root(), payload.root()))
            .collect(),
        title: title.clone(),
        title_source,
        lossy: Vec::new(),
    };
    let section = Section {
        id: thread.take("thread_section_id"),
        name: section.take("name"),
        appearance: section.take("appearance"),
        position: thread.take("section_position"),
        entered_at_ms: thread.take("section_entered_at_ms"),
    };
    let indexed_name = state.indexed_name.as_ref().map(Text::from).filter(|name| Some(name) != title.as_ref());
    let related = Related {
        project: project.leftover().to_json(),
        read_receipt: receipt.leftover().to_json(),
        attachments,
        indexed_name,
    };
    out.write_with(envelope("thread"), info, |meta| {
        meta.put("section", section.clone().non_empty());
        meta.leftover("thread", thread.leftover());
        meta.put("native", related.clone().non_empty());
    })
}

/// A name, whoever chose it, comes before `title`, which is usually just the first prompt.
fn title<'a>(thread: Value<'a>, indexed_name: Option<&'a str>) -> (Option<Text<'a>>, Option<TitleSource>) {
    let is_set = |text: &Text<'_>| !text.is_empty();
    if let Some(name) = thread.take("name").filter(is_set).or(indexed_name.map(Text::from).filter(is_set)) {
        return (Some(name), None);
    }
    let title = thread.take("title").filter(is_set);
    let is_prompt = title.is_some() && title == thread.peek("first_user_message");
    (title, is_prompt.then_some(TitleSource::FirstPrompt))
}

fn queued_input<'a>(row: Value<'a>, payload: Value<'a>) -> QueuedInput<'a> {
    let content = payload.get("UserInput").get("content").items().map(user_input_part).collect();
    QueuedInput { id: row.take("id"), content, native: row.leftover().to_json() }
}

/// JSON that a column holds as text.
pub fn embedded(column: Value<'_>) -> Document<'_> {
    column.string().and_then(|text| Document::parse(text).ok()).unwrap_or_default()
}
