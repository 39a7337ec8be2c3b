//! What a file is, as far as its path tells.

use std::path::{Path, PathBuf};

use asr_core::json::Value;
use asr_core::source::{self, plain_name};

use crate::is_record;

/// `root` is the top-level session whose folder holds the file.
pub(crate) enum FileKind {
    Session,
    Subagent { root: Option<String>, agent_id: String },
    Beside { root: String, kind: SideKind, name: String },
    Other,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SideKind {
    /// Side calls, and journals of workflows.
    Log,
    /// Named by its agent's ID.
    AgentFacts,
    Title,
    Spill,
}

pub(crate) fn classify(path: &Path) -> FileKind {
    let names: Vec<_> = path.iter().rev().take(7).map(|name| name.to_string_lossy()).collect();
    let Some(name) = names.first().map(|name| plain_name(name)) else { return FileKind::Other };
    let above = |level: usize| names.get(level).map_or("", |name| name);
    let beside = |root: &str, kind, name: &str| FileKind::Beside { root: root.into(), kind, name: name.into() };
    // A folder of the user's own may have the same name.
    let is_sessions = |level: usize| level == 1 || is_uuid(above(level + 1));
    let subagents = (1..names.len()).find(|&level| above(level) == "subagents" && is_sessions(level));
    let agent_file = |ending| name.strip_circumfix("agent-", ending);

    match (subagents, agent_file(".jsonl"), agent_file(".meta.json")) {
        _ if above(1) == "tool-results" => beside(above(2), SideKind::Spill, name),
        _ if name == "custom-title.json" => beside(above(1), SideKind::Title, name),
        (_, Some(agent_id), _) => {
            FileKind::Subagent { root: subagents.map(|level| above(level + 1).into()), agent_id: agent_id.into() }
        }
        (Some(level), _, Some(agent_id)) => beside(above(level + 1), SideKind::AgentFacts, agent_id),
        (Some(level), ..) if name.ends_with(".jsonl") || name.ends_with(".jsonl.record") => {
            let inside: Vec<_> = (1..level).rev().map(above).chain([name]).collect();
            beside(above(level + 1), SideKind::Log, &inside.join("/"))
        }
        _ if name.ends_with(".jsonl") && name != "history.jsonl" => FileKind::Session,
        _ => FileKind::Other,
    }
}

pub(crate) fn is_uuid(name: &str) -> bool {
    let fits =
        |(at, byte): (usize, u8)| if [8, 13, 18, 23].contains(&at) { byte == b'-' } else { byte.is_ascii_hexdigit() };
    name.len() == 36 && name.bytes().enumerate().all(fits)
}

/// The folders to look through: all of the store that `path` has or is in, else what is at `path`.
pub(crate) fn stores_around(path: &Path) -> Vec<PathBuf> {
    if let Some(projects) = projects_in(path).or_else(|| projects_above(path)) {
        return vec![projects];
    }
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let side_folder =
        plain_name(&name).strip_suffix(".jsonl").filter(|id| is_uuid(id)).map(|id| path.with_file_name(id));
    [path.to_owned()].into_iter().chain(side_folder.filter(|folder| folder.is_dir())).collect()
}

fn projects_in(home: &Path) -> Option<PathBuf> {
    Some(home.join("projects")).filter(|projects| projects.is_dir())
}

/// People keep their own work in folders called `projects` too, but not under names made from whole paths.
fn projects_above(path: &Path) -> Option<PathBuf> {
    let is_project = |folder: &&Path| {
        let slug = folder.file_name().unwrap_or_default().as_encoded_bytes();
        let is_slug = slug.starts_with(b"-") || slug.get(1..3) == Some(b"--");
        folder.parent().is_some_and(|store| store.ends_with(if is_slug { "projects" } else { ".claude/projects" }))
    };
    Some(path.ancestors().take(8).find(is_project)?.parent()?.to_owned())
}

pub(crate) fn recognizes(path: &Path) -> bool {
    match projects_in(path) {
        Some(projects) => source::any_log(&projects, 4, is_record, is_telling),
        None => source::any_log(path, 2, is_record, is_telling),
    }
}

/// Whether only Claude Code writes such a line.
pub(crate) fn is_telling(line: Value<'_>) -> bool {
    let has = |key| line.get(key).exists();
    match line.get("type").tag() {
        "user" | "assistant" => has("uuid") && has("sessionId") && line.get("message").get("content").exists(),
        "attachment" | "progress" | "queue-operation" | "permission-mode" | "last-prompt" => has("sessionId"),
        "summary" => has("leafUuid"),
        "file-history-snapshot" => has("snapshot"),
        _ => false,
    }
}
