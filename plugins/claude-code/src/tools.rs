//! Tool calls, and what is remembered of each until its result comes.

use asr_core::copies::Key;
use asr_core::json::{Document, Text, Value};
use asr_core::record::{Body, FileOp, Requester, Subagent, ToolCall, ToolKind, ToolProvider};
use foldhash::HashMap;

use crate::log::Log;
use crate::plans::{self, Tasks};
use crate::{key_of, reference};

/// What a result needs to know of its call.
pub(crate) enum Awaited {
    Command,
    Change { path: Text<'static>, op: Option<FileOp> },
    Answers,
    NewTask(Document<'static>),
    TaskUpdate(Document<'static>),
}

#[derive(Default)]
pub(crate) struct Tools {
    pub awaited: HashMap<Key, Awaited>,
    pub tasks: Tasks,
}

fn kind_of(name: &str) -> ToolKind {
    match name {
        "Bash" | "PowerShell" | "BashOutput" | "KillBash" | "KillShell" | "Monitor" => ToolKind::Execute,
        "Read" | "NotebookRead" | "ReadMcpResourceTool" => ToolKind::Read,
        "Edit" | "MultiEdit" | "Write" | "NotebookEdit" => ToolKind::Edit,
        "Grep" | "Glob" | "LS" | "LSP" => ToolKind::Search,
        "WebFetch" | "web_fetch" => ToolKind::Fetch,
        "WebSearch" | "web_search" => ToolKind::WebSearch,
        "ToolSearch" => ToolKind::ToolSearch,
        "Task" | "Agent" => ToolKind::Subagent,
        "AskUserQuestion" => ToolKind::Question,
        "TodoWrite" | "TodoRead" | "TaskCreate" | "TaskUpdate" | "TaskList" | "TaskGet" => ToolKind::Plan,
        "EnterPlanMode" | "ExitPlanMode" | "exit_plan_mode" => ToolKind::Plan,
        _ => ToolKind::from("other"),
    }
}

/// Tools of MCP servers are named `mcp__<server>__<tool>`.
fn provider_of(name: &str) -> Option<ToolProvider<'_>> {
    let (server, tool) = name.strip_prefix("mcp__")?.split_once("__")?;
    Some(ToolProvider::derived_mcp(server, tool))
}

fn awaited(name: &str, input: Value<'_>) -> Option<Awaited> {
    let change = |op| {
        let path = input.get("file_path").or(input.get("notebook_path")).text()?.into_owned();
        Some(Awaited::Change { path, op })
    };
    match name {
        "Bash" | "PowerShell" => Some(Awaited::Command),
        "Edit" if input.get("old_string").raw() == "\"\"" => change(None),
        "Edit" | "MultiEdit" | "NotebookEdit" => change(Some(FileOp::Modify)),
        "Write" => change(None),
        "AskUserQuestion" => Some(Awaited::Answers),
        "TaskCreate" => Some(Awaited::NewTask(input.to_document())),
        "TaskUpdate" => Some(Awaited::TaskUpdate(input.to_document())),
        _ => None,
    }
}

impl Tools {
    /// Adds the plan or the questions that come with the call to `further`.
    pub fn call<'a>(&mut self, log: &Log, block: Value<'a>, further: &mut Vec<Body<'a>>) -> ToolCall<'a> {
        block.take_tag("type");
        let (name, input, key) = (block.get("name").tag(), block.get("input"), key_of(block.get("id")));
        let call_id: Option<Text<'a>> = block.take("id");
        self.awaited.extend(key.zip(awaited(name, input)));
        further.extend(plans::in_call(name, input, &call_id));
        let kind = kind_of(name);
        let subagent = (kind == ToolKind::Subagent).then(|| {
            let session = key.and_then(|key| log.spawned.get(&key)).map(|id| reference(id));
            Subagent { session, role: input.peek("subagent_type") }.non_empty()
        });
        ToolCall {
            call_id,
            name: block.take("name"),
            kind: Some(kind),
            requested_by: Some(Requester::Model),
            provider: provider_of(name),
            subagent: subagent.flatten(),
            input: input.claim(),
            ..ToolCall::default()
        }
    }
}
