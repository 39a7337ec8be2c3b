//! What UI items tell about a tool's run, and the runs that the model never called for.

use asr_core::json::{Json, Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Meta, Result, shape};

use super::shown::{Shown, Ui};
use super::{Mapper, parts, slot};
use crate::native::Native;
use crate::path_uri::take_path;
use crate::session_ref;

shape! {
    struct CommandExtras<'a> {
        parsed_cmd: Option<Json<'a>> = "parsed_cmd",
        source: Option<Json<'a>> = "source",
        interaction_input: Option<Json<'a>> = "interaction_input",
        plugin_id: Option<Json<'a>> = "plugin_id",
        script_path: Option<Json<'a>> = "script_path",
    }

    struct Connector<'a> {
        connector_id: Option<Text<'a>> = "connectorId",
        link_id: Option<Text<'a>> = "linkId",
        app_name: Option<Text<'a>> = "appName",
        action_name: Option<Text<'a>> = "actionName",
    }
}

/// Who started a run that has no response item: a code-mode script, or the person at the keyboard.
pub fn requester(shown: &Shown<'_>) -> Option<Requester> {
    if shown.id.tag().starts_with("exec-") {
        return Some(Requester::Code);
    }
    (shown.ui == Ui::Command && shown.item.get("source").tag() == "user_shell").then_some(Requester::User)
}

pub fn status(item: Value<'_>) -> Option<Status> {
    let native = item.get("status");
    let status = match native.tag() {
        "completed" => Status::Ok,
        "failed" => Status::Error,
        "declined" => Status::Denied,
        "in_progress" | "inProgress" => Status::InProgress,
        _ => return item.take::<bool>("success").map(|success| if success { Status::Ok } else { Status::Error }),
    };
    native.mark_taken();
    Some(status)
}

/// Legacy events spell in snake case what items spell in camel case.
fn connector(item: Value<'_>) -> Connector<'_> {
    let either = |camel, snake| item.get(camel).or(item.get(snake)).claim();
    Connector {
        connector_id: either("connectorId", "connector_id"),
        link_id: either("linkId", "link_id"),
        app_name: either("appName", "app_name"),
        action_name: either("actionName", "action_name"),
    }
}

fn invocation(item: Value<'_>) -> Value<'_> {
    item.get("invocation").or(item)
}

pub fn provider<'a>(shown: &Shown<'a>) -> Option<ToolProvider<'a>> {
    let (kind, name) = match shown.ui {
        Ui::Mcp => match connector(shown.item) {
            Connector { connector_id: None, app_name: None, .. } => (ProviderKind::Mcp, None),
            connector => (ProviderKind::Connector, connector.app_name),
        },
        Ui::Dynamic => (ProviderKind::Dynamic, shown.item.take("namespace")),
        _ => return None,
    };
    let call = invocation(shown.item);
    Some(ToolProvider {
        kind,
        name,
        server: call.take("server"),
        tool: call.take("tool"),
        identity: Some("exact".into()),
    })
}

pub fn subagent<'a>(shown: &Shown<'a>) -> Option<Subagent<'a>> {
    let item = (shown.ui == Ui::Subagent).then_some(shown.item)?;
    let only = |key| {
        Some(item.get(key))
            .filter(|list| list.items().count() == 1)
            .and_then(|list| list.items().next())
            .unwrap_or_default()
    };
    let thread = ["agent_thread_id", "new_thread_id", "receiver_thread_id"]
        .iter()
        .fold(only("receiver_thread_ids"), |found, key| found.or(item.get(key)));
    let role = item.get("new_agent_role").or(only("receiver_agents").get("agent_role"));
    Some(Subagent { session: Some(session_ref(&thread.string()?)), role: role.read() })
}

/// Adds what the item says to a result.
pub fn outcome<'a>(shown: &Shown<'a>, mut result: ToolResult<'a>) -> ToolResult<'a> {
    let item = shown.item;
    let content = result.content.as_deref().unwrap_or_default();
    let unless_held = |value: Value<'a>| value.claim::<Text<'a>>().filter(|text| !parts::hold(content, text));
    let mut display = Vec::new();
    match shown.ui {
        Ui::VerifiedAnswer => return result,
        Ui::Command => {
            let output = item.get("aggregated_output");
            for copy in ["stdout", "stderr", "formatted_output"].map(|key| item.get(key)) {
                if copy.raw() == "\"\"" || copy.raw() == output.raw() {
                    copy.mark_taken();
                }
            }
            result.exec = Some(Exec {
                command: item.take("command"),
                cwd: take_path(item.get("cwd")),
                exit_code: item.take("exit_code"),
                process_id: item.take("process_id"),
                output: if result.content.is_some() { unless_held(output) } else { output.claim() },
            });
        }
        Ui::Patch => {
            display.extend(["stdout", "stderr"].iter().filter_map(|key| unless_held(item.get(key))).map(Part::text))
        }
        Ui::Mcp => {
            let (reply, refusal) = (item.get("result").get("Ok").or(item.get("result")), item.get("result").get("Err"));
            display = parts::each(reply.get("content"), parts::part);
            result.error =
                Failure { message: refusal.claim().or_else(|| item.get("error").take("message")), code: None }
                    .non_empty();
            if result.error.is_some() || reply.get("isError").is_true() {
                result.status = Some(Status::Error);
            } else if item.get("result").get("Ok").exists() {
                result.status = Some(Status::Ok);
            }
        }
        Ui::Dynamic => {
            display = parts::each(item.get("content_items"), parts::part);
            result.error = Failure { message: item.take("error"), code: None }.non_empty();
        }
        _ => display.extend(take_path(item.get("path")).map(|path| Part::link(path, None))),
    }
    let is_same = display
        .iter()
        .all(|part| content.contains(part) || part.as_text().is_some_and(|text| parts::hold(content, text)));
    result.display_content = (!is_same).then_some(display);
    result.status = result.status.take().or_else(|| status(item));
    result.duration_ms = milliseconds(item.get("duration")).or_else(|| item.take("durationMs"));
    (result.provider, result.subagent) = (provider(shown), subagent(shown));
    result
}

/// The native member stays, as it is finer.
fn milliseconds(duration: Value<'_>) -> Option<u64> {
    duration.peek::<u64>("secs")?.checked_mul(1000)?.checked_add(duration.peek::<u64>("nanos")? / 1_000_000)
}

pub fn destinations(shown: &Shown<'_>, meta: &mut Meta<'_>) {
    let item = shown.item;
    match shown.ui {
        Ui::Command => {
            let extras = CommandExtras {
                parsed_cmd: item.take("parsed_cmd"),
                source: item.take("source"),
                interaction_input: item.take("interaction_input"),
                plugin_id: item.take("plugin_id"),
                script_path: item.take("script_path"),
            };
            meta.put("command", extras.non_empty());
        }
        Ui::Patch => meta.take("autoApproved", item.get("auto_approved")),
        Ui::Mcp => meta.put("connector", connector(item).non_empty()),
        _ => {}
    }
}

/// Takes the changes of a patch. Any other item has none.
pub fn file_changes<'a>(shown: &Shown<'a>) -> Vec<FileChange<'a>> {
    let file_change = |(path, change): (Text<'a>, Value<'a>)| {
        // Early releases wrote `{"add": {...}}` where later ones write `{"type": "add", ...}`.
        let (kind, change) = match (change.take_tag("type"), change.member_values().next()) {
            ("", Some(inner)) => (inner.escaped_key(), inner),
            (kind, _) => (kind, change),
        };
        let blank = FileChange {
            path: path.clone(),
            status: status(shown.item),
            call_id: shown.id.read(),
            ..FileChange::default()
        };
        match (kind, change.take("move_path")) {
            ("add", _) => FileChange { op: Some(FileOp::Create), after: change.take("content"), ..blank },
            ("delete", _) => FileChange { op: Some(FileOp::Delete), before: change.take("content"), ..blank },
            ("update", None) => FileChange { op: Some(FileOp::Modify), patch: change.take("unified_diff"), ..blank },
            ("update", Some(moved)) => FileChange {
                op: Some(FileOp::Rename),
                path: moved,
                old_path: Some(path),
                patch: change.take("unified_diff"),
                ..blank
            },
            (other, _) => FileChange { op: Some(FileOp::from(other)), ..blank },
        }
    };
    if shown.ui == Ui::Patch { shown.item.get("changes").members().map(file_change).collect() } else { Vec::new() }
}

impl Mapper<'_> {
    /// A tool's item that joins no output. It is also the call, if the model made none that we hold.
    pub(super) fn execution(&self, native: &Native<'_>, shown: Shown<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let item = shown.item;
        let requested_by = requester(&shown).or(self.in_review.then_some(Requester::Model));
        let call = requested_by.map(|requested_by| {
            let (name, kind, input) = match shown.ui {
                Ui::Command => (Some("exec_command".into()), Some(ToolKind::Execute), item.peek("command")),
                Ui::Patch => (Some("apply_patch".into()), Some(ToolKind::Edit), None),
                _ => (
                    invocation(item).peek("tool").or(item.peek("kind")).or(item.peek("type")),
                    None,
                    invocation(item).take("arguments"),
                ),
            };
            let (provider, subagent) = (provider(&shown), subagent(&shown));
            ToolCall {
                call_id: shown.id.read(),
                name,
                kind,
                requested_by: Some(requested_by),
                provider,
                subagent,
                input,
                ..ToolCall::default()
            }
        });
        let result = outcome(&shown, ToolResult { call_id: shown.id.claim(), ..ToolResult::default() });
        let result_slot = if call.is_some() { slot::RESULT } else { slot::MAIN };
        if let Some(call) = call {
            self.stamp(native, slot::MAIN)
                .companion()
                .out_of_context()
                .write_with(out, call, |meta| meta.take("cellId", item.get("cell_id")))?;
        }
        self.stamp(native, result_slot).out_of_context().write_with(out, result, |meta| destinations(&shown, meta))
    }

    pub(super) fn write_file_changes(
        &self,
        native: &Native<'_>,
        item: Value<'_>,
        changes: Vec<FileChange<'_>>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        for (change, slot) in changes.into_iter().zip((slot::FILES..).step_by(2)) {
            let memory = self.memory_change(&change);
            self.stamp(native, slot)
                .companion()
                .write_with(out, change, |meta| meta.take("autoApproved", item.get("auto_approved")))?;
            if let Some(memory) = memory {
                self.stamp(native, slot + 1).companion().write(out, memory)?;
            }
        }
        Ok(())
    }

    /// The home's memories folder is known from the thread alone, so that a moved home gives the same records.
    fn memory_change<'a>(&self, change: &FileChange<'a>) -> Option<MemoryChange<'a>> {
        let (folder, path) =
            (self.facts.memories.as_deref()?.replace('\\', "/"), change.path.decode().replace('\\', "/"));
        let is_memories = |folder: &str| folder.ends_with("/memories") || folder.ends_with("/memories_v2");
        let in_own_folder =
            is_memories(&folder) && path.strip_prefix(&folder).is_some_and(|rest| rest.starts_with('/'));
        let is_inside = in_own_folder || path.contains("/.codex/memories/") || path.contains("/.codex/memories_v2/");
        is_inside.then(|| MemoryChange {
            store: "codex_memories".into(),
            scope: Some("user".into()),
            op: "consolidate".into(),
            target: Some(MemoryTarget { path: change.path.clone() }),
            cause: change.call_id.clone().map(|call_id| Cause { call_id }),
        })
    }
}
