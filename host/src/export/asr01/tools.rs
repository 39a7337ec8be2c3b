//! Calls, results and file changes. ASR 0.1 pairs them only by an ID that one call and one result have.

use anyhow::Result;
use asr_core::json::{Kind, Text};
use asr_core::record::{FileChange, FileOp, Record, Status, Subagent, ToolCall, ToolKind, ToolResult};

use super::Stream;
use super::values::{self, absolute_path, session_reference, vendor_value};
use crate::export::interchange::{CallIds, object};
use crate::view::Calls;

#[derive(Default)]
pub struct Links {
    ids: CallIds,
    /// The ID that each call was written with: those outside the context, and those in it.
    calls: [Calls<String>; 2],
}

impl Links {
    pub fn follow(&mut self, record: &Record<'_>) {
        self.calls.iter_mut().for_each(|calls| calls.follow(record));
    }

    fn call(&mut self, native: Option<&Text<'_>>, is_seen: bool) -> String {
        let id = self.ids.assign(native);
        self.calls[usize::from(is_seen)].add_call(native, id.clone());
        id
    }

    /// `None` for a result that cannot be the one result of its call. What the model saw has the first claim.
    fn result(&mut self, native: Option<&Text<'_>>, is_seen: bool) -> Option<String> {
        if let Some((id, is_first)) = self.calls[usize::from(is_seen)].add_result(native) {
            return is_first.then(|| id.clone());
        }
        self.ids.claim(native?)
    }

    fn latest<'t>(&mut self, native: Option<&'t Text<'_>>) -> Option<Text<'t>> {
        let written = self.calls.iter_mut().rev().find_map(|calls| calls.get_mut(native).cloned());
        written.map(Text::from).or(native.map(Text::borrowed))
    }
}

fn child(subagent: Option<&Subagent<'_>>) -> Option<String> {
    session_reference(subagent?.session.as_ref()?)
}

impl Stream<'_> {
    /// The recorded ID, if it is not the one that is written.
    fn displaced<'t>(&mut self, native: Option<&'t Text<'t>>, written: Option<&str>) -> Option<&'t Text<'t>> {
        native
            .filter(|native| written.is_none_or(|written| **native != written))
            .inspect(|_| self.losses.add("call_ids"))
    }

    pub(super) fn call(&mut self, record: &Record<'_>, call: &ToolCall<'_>) -> Result<()> {
        let id = self.links.call(call.call_id.as_ref(), record.is_in_context());
        let kind = call.kind.as_ref().map(|kind| match kind {
            ToolKind::Execute | ToolKind::Code => "execute",
            ToolKind::Read | ToolKind::Edit | ToolKind::Fetch => kind.as_str(),
            ToolKind::Search | ToolKind::WebSearch | ToolKind::ToolSearch => "search",
            ToolKind::Plan => "think",
            _ => "other",
        });
        let role = call.subagent.as_ref().and_then(|subagent| subagent.role.as_ref());
        let meta = object! { "callId": self.displaced(call.call_id.as_ref(), Some(&id)), "provider": &call.provider };
        let members = object! {
            "callId": id,
            "name": &call.name,
            "kind": kind,
            "input": values::native(record.json.get("input"), &mut self.losses),
            "inputText": call.input_text.as_ref().filter(|_| call.input.is_none()),
            "requestedBy": &call.requested_by,
            "parentCallId": self.links.latest(call.parent_call_id.as_ref()),
            "subagent": object! { "session": child(call.subagent.as_ref()), "role": role },
        };
        self.write("tool_call", record, members, meta)
    }

    pub(super) fn result(&mut self, record: &Record<'_>, result: &ToolResult<'_>) -> Result<()> {
        let id = self.links.result(result.call_id.as_ref(), record.is_in_context());
        let status = match &result.status {
            Some(Status::Ok) => "completed".into(),
            Some(Status::Error) => "failed".into(),
            Some(status @ (Status::Denied | Status::Cancelled)) => status.as_str().into(),
            None | Some(Status::Unknown) => "unknown".into(),
            Some(status) => vendor_value(status.as_str()),
        };
        if result.content.is_some() && result.display_content.is_some() {
            self.losses.add("display_content");
        }
        let meta =
            object! { "callId": self.displaced(result.call_id.as_ref(), id.as_deref()), "provider": &result.provider };
        let losses = &mut self.losses;
        let exec = result.exec.as_ref().map(|exec| {
            let command = Some(record.json.get("exec").get("command")).filter(|command| command.exists());
            let command = losses.unless("commands", command, |command| {
                let is_list = command.kind() == Kind::Array && command.items().all(|word| word.kind() == Kind::String);
                (is_list || command.kind() == Kind::String).then_some(command)
            });
            let cwd = losses.unless("cwd", exec.cwd.as_ref(), absolute_path);
            object! { "command": command, "cwd": cwd, "exitCode": exec.exit_code, "output": &exec.output }
        });
        let has_content = result.content.is_some() || result.display_content.is_some();
        let members = object! {
            "callId": id,
            "status": status,
            "content": has_content.then(|| values::parts(result.parts(), losses)),
            "error": values::native(record.json.get("error"), losses),
            "durationMs": result.duration_ms.and_then(values::count),
            "exec": exec,
            "subagent": object! { "session": child(result.subagent.as_ref()) },
        };
        self.write("tool_result", record, members, meta)
    }

    pub(super) fn file_change(&mut self, record: &Record<'_>, change: &FileChange<'_>) -> Result<()> {
        let op = match change.op {
            Some(FileOp::Create) => "add",
            Some(FileOp::Modify) => "modify",
            Some(FileOp::Delete) => "delete",
            Some(FileOp::Rename) if change.old_path.is_some() => "move",
            _ => "unknown",
        };
        let status = match change.status {
            Some(Status::Ok) => "applied",
            Some(Status::Error | Status::Denied | Status::Cancelled) => "failed",
            Some(Status::InProgress) => "proposed",
            _ => "unknown",
        };
        let members = object! {
            "path": values::path(&change.path),
            "op": op,
            "oldPath": change.old_path.as_ref().map(values::path),
            "status": status,
            "callId": self.links.latest(change.call_id.as_ref()),
            "patch": &change.patch,
            "before": object! { "text": &change.before },
            "after": object! { "text": &change.after },
        };
        self.write("file_change", record, members, super::NO_META)
    }
}
