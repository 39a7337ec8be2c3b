//! The model's tool calls and their outputs.

use asr_core::json::{Document, Json, Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result};

use super::shown::{Shown, Ui};
use super::{Mapper, executions, parts, slot};
use crate::NAMESPACE;
use crate::native::Native;

/// Whether the call's UI item will say which server or subagent it went to.
pub fn is_explained_later(call: Value<'_>) -> bool {
    let name = call.get("name").tag();
    name == "spawn_agent"
        || name.as_bytes().windows(2).any(|pair| pair == b"__")
        || call.get("namespace").tag().starts_with("mcp")
}

fn kind(name: &str) -> Option<ToolKind> {
    Some(match name {
        "exec_command" | "write_stdin" | "shell" | "shell_command" | "local_shell" | "container.exec" => {
            ToolKind::Execute
        }
        "exec" | "js_repl" => ToolKind::Code,
        "apply_patch" => ToolKind::Edit,
        "view_image" | "read_file" | "list_dir" => ToolKind::Read,
        "grep_files" => ToolKind::Search,
        "update_plan" => ToolKind::Plan,
        "request_user_input" | "request_user_input_async" => ToolKind::Question,
        "spawn_agent" | "send_input" | "send_message" | "followup_task" | "wait_agent" | "resume_agent"
        | "close_agent" => ToolKind::Subagent,
        "tool_search" => ToolKind::ToolSearch,
        "web_search" => ToolKind::WebSearch,
        "image_generation" => ToolKind::ImageGeneration,
        _ => return None,
    })
}

/// Takes a call of any type. Those that the provider runs have an `id` and no `call_id`.
pub fn call_body<'a>(native_type: &'a str, item: Value<'a>) -> ToolCall<'a> {
    let name: Text<'a> = item.take("name").unwrap_or_else(|| native_type.trim_end_matches("_call").into());
    let (input, input_text) = match native_type {
        "function_call" => arguments(item.get("arguments")),
        "custom_tool_call" => (None, item.take("input")),
        "image_generation_call" => (None, item.take("revised_prompt")),
        _ => (item.get("action").or(item.get("arguments")).claim(), None),
    };
    ToolCall {
        call_id: item.take("call_id").or_else(|| item.take("id")),
        kind: kind(name.escaped()).filter(|_| !item.get("namespace").tag().starts_with("mcp")),
        name: Some(name),
        requested_by: Some(Requester::Model),
        input,
        input_text,
        ..ToolCall::default()
    }
}

/// Arguments are a string that usually holds JSON. If that had white space, the string is kept as well.
fn arguments(arguments: Value<'_>) -> (Option<Json<'_>>, Option<Text<'_>>) {
    let Some(text) = arguments.string() else { return (arguments.claim(), None) };
    let length = text.len();
    match Document::parse(text) {
        Ok(parsed) if parsed.root().exists() => {
            if parsed.root().raw().len() == length {
                arguments.mark_taken();
            }
            (Some(parsed.into_json()), None)
        }
        _ => (None, arguments.claim()),
    }
}

/// An output has no success flag, so it has no status of its own.
pub fn result_body<'a>(native_type: &str, item: Value<'a>) -> ToolResult<'a> {
    let content = match native_type {
        "tool_search_output" => {
            item.get("tools").exists().then(|| vec![Part::vendor(NAMESPACE, "tools", item.get("tools"))])
        }
        "image_generation_call" => item.take("result").map(|data| vec![Part::media(PartKind::Image, None, data)]),
        _ => parts::body(item.get("output")),
    };
    let call_id = if native_type == "image_generation_call" { item.peek("id") } else { item.take("call_id") };
    let status = if native_type.ends_with("call_output") { None } else { executions::status(item) };
    ToolResult { call_id, status, content, ..ToolResult::default() }
}

impl Mapper<'_> {
    pub(super) fn call(
        &mut self,
        native: &Native<'_>,
        later: Option<&Native<'_>>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let mut call = call_body(native.subtype, native.payload);
        if let Some(shown) = later.and_then(Shown::of) {
            (call.provider, call.subagent) = (executions::provider(&shown), executions::subagent(&shown));
        }
        let companion = matches!(call.kind, Some(ToolKind::Plan | ToolKind::Question)).then(|| call.clone());
        self.stamp(native, slot::MAIN).write(out, call)?;
        let Some(call) = companion else { return Ok(()) };
        let input = call.input.as_ref().map(Json::document).unwrap_or_default();
        if call.kind == Some(ToolKind::Question) {
            return self.questions(native, &call, input.root(), out);
        }
        let step = |step: Value<'_>| PlanItem {
            text: step.peek::<String>("step").map(Text::from),
            status: step.peek::<String>("status").map(Text::from),
        };
        let items = input.root().get("plan").exists().then(|| input.root().get("plan").items().map(step).collect());
        let plan = Plan {
            plan_type: PlanType::Items,
            call_id: call.call_id.clone(),
            text: input.root().peek("explanation"),
            items,
            ..Plan::default()
        };
        if plan.items.is_some() { self.stamp(native, slot::COMPANION).companion().write(out, plan) } else { Ok(()) }
    }

    /// A search or an image that the model's provider ran. No output item follows.
    pub(super) fn hosted_call(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let item = native.payload;
        let held = self.waiting.take(item.get("id"), |ui| ui == Ui::Tool);
        let joined = held.as_ref().map(|held| Native::new(held.line()));
        if let Some((joined, shown)) = joined.as_ref().and_then(|joined| Some((joined, Shown::of(joined)?))) {
            self.absorb(joined, native);
            ["action", "result", "revised_prompt", "status"]
                .iter()
                .for_each(|key| shown.item.get(key).take_if_repeats(item.get(key)));
        }
        let result = (native.subtype == "image_generation_call").then(|| result_body(native.subtype, item));
        self.stamp(native, slot::MAIN).joining(joined.as_ref()).write(out, call_body(native.subtype, item))?;
        self.account_joined(joined.as_ref(), out);
        result.map_or(Ok(()), |result| self.stamp(native, slot::RESULT).companion().write(out, result))
    }

    pub(super) fn output(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let item = native.payload;
        let id = item.get("call_id").or(item.get("id"));
        let held = self.waiting.take(id, |ui| ui.is_tool() || ui == Ui::VerifiedAnswer);
        let joined = held.as_ref().map(|held| Native::new(held.line()));
        let shown = joined.as_ref().and_then(Shown::of);
        let mut result = result_body(native.subtype, item);
        if let Some((joined, shown)) = joined.as_ref().zip(shown) {
            self.absorb(joined, native);
            shown.item.get("output").take_if_repeats(item.get("output"));
            result = executions::outcome(&shown, result);
        }
        let stamp = self.stamp(native, slot::MAIN).joining(joined.as_ref());
        stamp.write_with(out, result, |meta| shown.iter().for_each(|shown| shown.destinations(meta)))?;
        self.account_joined(joined.as_ref(), out);
        self.answers(native, out)
    }
}
