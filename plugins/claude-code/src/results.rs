//! Tool results. A line holds what the model saw, and in `toolUseResult` a second, structured form.

use asr_core::coverage::Fate;
use asr_core::json::{Json, Text, Value};
use asr_core::record::{Body, Exec, FileChange, FileOp, Message, Part, Role, Status, Subagent, ToolResult};
use asr_core::tree::{Entry, Link};
use asr_core::{Emitter, Result};

use crate::authors::INTERRUPTED;
use crate::content::{part, parts};
use crate::session::Mapper;
use crate::tools::Awaited;
use crate::{key_of, plans, reference};

/// Shorter strings are left where they are, even if they repeat the content.
const SHORTEST_REPEAT: usize = 64;

impl Mapper<'_> {
    pub(crate) fn map_results<'a>(&mut self, out: &mut Emitter<'_>, entry: &Entry<'a>) -> Result<Fate> {
        let line = entry.line.value;
        let blocks = line.get("message").get("content").items();
        let is_result = |block: &Value<'_>| block.get("type").tag() == "tool_result";
        let is_alone = blocks.clone().filter(is_result).count() == 1;
        let outcome = if is_alone { line.get("toolUseResult") } else { Value::default() };
        let (mut bodies, mut further) = (Vec::new(), Vec::new());
        for block in blocks.clone().filter(is_result) {
            bodies.push(self.result(out, line, block, outcome, &mut further).into());
        }
        let others: Vec<_> = blocks.filter(|block| !is_result(block)).map(part).collect();
        if !others.is_empty() {
            bodies.push(Message::injected(Role::User, others).into());
        }
        bodies.append(&mut further);
        self.write(out, entry, if entry.parent.is_some() { Link::Part } else { Link::Child }, bodies)
    }

    fn result<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        line: Value<'a>,
        block: Value<'a>,
        outcome: Value<'a>,
        further: &mut Vec<Body<'a>>,
    ) -> ToolResult<'a> {
        block.take_tag("type");
        let content = parts(block.get("content"));
        take_repeats(outcome, &content);
        let first = content.first().and_then(Part::as_text);
        let text = first.map_or("", Text::escaped);
        let (status, spilled) = (status(line, block, outcome, first), self.spilled_output(out, outcome, first));
        let agent = outcome.get("agentId").string().map(|agent_id| reference(&format!("{}/{agent_id}", self.log.root)));
        let mut result = ToolResult {
            call_id: block.take("tool_use_id"),
            duration_ms: outcome.take("durationMs").or_else(|| outcome.take("totalDurationMs")),
            subagent: agent.map(|session| Subagent { session: Some(session), role: outcome.take("agentType") }),
            ..ToolResult::default()
        };
        let (call_id, is_ok) = (result.call_id.clone(), status == Status::Ok);
        let awaited = key_of(block.get("tool_use_id")).and_then(|key| self.tools.awaited.remove(&key));
        if matches!(awaited, Some(Awaited::Command)) {
            result.exec = exec(outcome, text, spilled, is_ok);
        } else {
            result.display_content = spilled.map(|output| vec![Part::text(output)]);
        }
        further.extend(match awaited {
            Some(Awaited::Change { path, op }) => {
                let call = FileChange { path, op, status: Some(status.clone()), call_id, ..FileChange::default() };
                Some(file_change(call, outcome).into())
            }
            Some(Awaited::Answers) => Some(plans::answers(outcome, call_id)),
            Some(Awaited::NewTask(input)) if is_ok => {
                let announced = text.strip_prefix("Task #").and_then(|rest| rest.split(' ').next());
                let id = announced.unwrap_or_else(|| outcome.get("task").get("id").tag());
                Some(self.tools.tasks.create(input.root(), id, call_id))
            }
            Some(Awaited::TaskUpdate(input)) if is_ok && outcome.peek("success") != Some(false) => {
                self.tools.tasks.update(input.root(), call_id)
            }
            _ => None,
        });
        ToolResult { status: Some(status), content: Some(content), ..result }
    }
}

/// The result of a tool that the API ran itself, within a response.
pub(crate) fn server_result(block: Value<'_>) -> ToolResult<'_> {
    let is_error = block.get("content").get("type").tag().ends_with("_error");
    let status = Some(if is_error { Status::Error } else { Status::Ok });
    ToolResult { call_id: block.take("tool_use_id"), status, content: Some(vec![part(block)]), ..ToolResult::default() }
}

/// The API takes a result without `is_error` as a success.
fn status(line: Value<'_>, block: Value<'_>, outcome: Value<'_>, text: Option<&Text<'_>>) -> Status {
    let is_error = block.take("is_error") == Some(true);
    let starts = |start: &str| text.is_some_and(|text| text.start(start.len()) == start);
    let was_stopped = || line.get("toolCallEnded").exists() || starts(INTERRUPTED);
    let was_refused = || {
        line.get("toolDenialKind").exists()
            || line.get("permissionDecision").get("decision").tag() == "reject"
            || ["The user doesn't want to ", "Permission to use "].into_iter().any(starts)
    };
    match is_error {
        _ if outcome.get("interrupted").is_true() => Status::Cancelled,
        false => Status::Ok,
        true if was_stopped() => Status::Cancelled,
        true if was_refused() => Status::Denied,
        true => Status::Error,
    }
}

fn take_repeats(outcome: Value<'_>, content: &[Part<'_>]) {
    let held = || content.iter().take(16).filter_map(|part| part.text.as_ref().or(part.data.as_ref()));
    for value in outcome.descendants().filter(|value| value.span().len() > SHORTEST_REPEAT) {
        let text = value.tag();
        if held().any(|held| held.escaped() == text.strip_prefix("Error: ").unwrap_or(text)) && is_long(value) {
            value.mark_taken();
        }
    }
}

/// Judged in the plainest spelling, so that a log with other escapes gives the same records.
fn is_long(string: Value<'_>) -> bool {
    const LONGEST_ESCAPE: usize = r"\u0000".len();
    let respelled = || string.read::<String>().map_or(0, |text| Json::encode(&text).as_str().len());
    string.tag().len() > LONGEST_ESCAPE * SHORTEST_REPEAT || respelled() > SHORTEST_REPEAT
}

/// Only a failure has its exit code stored, in its text.
fn exec<'a>(outcome: Value<'a>, text: &str, spilled: Option<Text<'a>>, is_ok: bool) -> Option<Exec<'a>> {
    let code = text.strip_prefix("Exit code ").filter(|_| !is_ok).and_then(|rest| rest.split('\\').next());
    let start = outcome.get("stdout");
    if let (Some(whole), Some(start_text)) = (&spilled, start.string())
        && whole.decode().starts_with(&*start_text)
    {
        start.mark_taken();
    }
    let (exit_code, process_id) = (code.and_then(|code| code.parse().ok()), outcome.take("backgroundTaskId"));
    Exec { exit_code, process_id, output: spilled, ..Exec::default() }.non_empty()
}

fn file_change<'a>(call: FileChange<'a>, outcome: Value<'a>) -> FileChange<'a> {
    let op = match outcome.get("type").tag() {
        "create" => Some(FileOp::Create),
        "update" => Some(FileOp::Modify),
        _ => call.op,
    };
    let path = outcome.take("filePath").unwrap_or(call.path);
    let before = outcome.get("originalFile").or(outcome.get("originalFileContents")).or(outcome.get("original_file"));
    let after = outcome.get("content").or(outcome.get("updated_file"));
    let patch = unified_diff(&path, outcome.get("structuredPatch"));
    FileChange { path, op, patch, before: before.claim(), after: after.claim(), ..call }
}

fn unified_diff<'a>(path: &Text<'_>, hunks: Value<'a>) -> Option<Text<'a>> {
    hunks.items().next()?;
    let mut lines: Vec<Text<'_>> = ["--- ", "+++ "].map(|side| Text::join([side.into(), path.borrowed()], "")).into();
    for hunk in hunks.items() {
        let [old_start, old_lines, new_start, new_lines] =
            ["oldStart", "oldLines", "newStart", "newLines"].map(|key| hunk.peek::<u64>(key));
        lines.push(format!("@@ -{},{} +{},{} @@", old_start?, old_lines?, new_start?, new_lines?).into());
        lines.extend(hunk.peek::<Vec<Text<'_>>>("lines")?);
    }
    lines.push(Text::default());
    hunks.mark_taken();
    Some(Text::join(lines, "\n"))
}
