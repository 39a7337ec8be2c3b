//! Entries of type `message`, by role.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::{Json, Number, Text, Value};
use asr_core::record::{
    Author, Basis, Body, Cost, CostSource, Derivation, Exec, FileChange, FileOp, Inference, Message, Model, Opaque,
    Origin, Part, PartKind, Requester, Role, Status, Tokens, ToolCall, ToolKind, ToolResult, Visibility,
};
use asr_core::tree::Entry;
use asr_core::{Emitter, Result};

use crate::NAMESPACE;
use crate::session::{Mapper, Speaker};

/// What the result of `edit` or `write` does not say itself.
pub(crate) struct FileCall {
    path: Text<'static>,
    op: Option<FileOp>,
}

impl Mapper<'_> {
    pub(crate) fn map_message(&mut self, out: &mut Emitter<'_>, entry: Entry<'_>, role: &str) -> Result<Fate> {
        let message = entry.line.value.get("message");
        match role {
            "user" => self.tree.write(out, &entry, [prompt(message).into()]),
            "assistant" => self.map_response(out, entry, message),
            "toolResult" => self.map_result(out, &entry, message),
            "bashExecution" => self.map_user_command(out, entry, message),
            "custom" | "hookMessage" => self.tree.write(out, &entry, [injected(message).into()]),
            "system" => {
                self.speakers.extend(entry.key.map(|key| (key, Speaker::System)));
                self.tree.write(out, &entry, [system(message).into()])
            }
            _ => {
                self.tree.declare_lost("context");
                return Ok(Fate::Unknown);
            }
        }?;
        Ok(Fate::Mapped)
    }

    fn map_response<'a>(&mut self, out: &mut Emitter<'_>, mut entry: Entry<'a>, message: Value<'a>) -> Result<()> {
        let has_failed = matches!(message.get("stopReason").tag(), "error" | "aborted");
        let response_id = message.take::<Text<'_>>("responseId");
        entry.inference_id = response_id.or_else(|| Some(inference_id(&entry)));
        entry.in_context &= !has_failed;
        let mut inference = inference(message, None);
        inference.partial = (has_failed && inference.usage.is_some()).then_some(true);
        if inference.partial.is_some() {
            self.tree.declare_lost("usage");
        }
        let bodies = response(message.get("content"));
        for call in message.get("content").items() {
            let op = match call.get("name").tag() {
                "edit" => Some(FileOp::Modify),
                "write" => None,
                _ => continue,
            };
            let path = call.get("arguments").peek::<Text<'_>>("path").map(Text::into_owned);
            self.file_calls.extend(path.map(|path| (Key::of_id(call.get("id").tag()), FileCall { path, op })));
        }
        self.speakers.extend(entry.key.map(|key| (key, Speaker::Assistant)));
        self.tree.write(out, &entry, bodies)?;
        entry.write_beside(out, "inference", inference)
    }

    fn map_result<'a>(&mut self, out: &mut Emitter<'_>, entry: &Entry<'a>, message: Value<'a>) -> Result<()> {
        let call_id: Option<Text<'_>> = message.take("toolCallId");
        let (content, details) = (parts(message.get("content")), message.get("details"));
        let text = content.first().and_then(Part::as_text).map_or("", Text::escaped);
        let shown = details.get("truncation").get("content");
        if !shown.tag().is_empty() && text.starts_with(shown.tag()) {
            shown.mark_taken();
        }
        if details.get("fullOutputPath").exists() {
            self.tree.declare_lost("tool_output");
        }
        let is_shell = message.get("toolName").tag() == "bash";
        let status = message.take("isError").map(|is_error| match is_error {
            true if is_shell && text.ends_with("Command aborted") => Status::Cancelled,
            true => Status::Error,
            false => Status::Ok,
        });
        let failed_with = || text.rsplit_once("Command exited with code ")?.1.parse().ok();
        let exit_code = if is_shell && status == Some(Status::Error) { failed_with() } else { None };

        let call = self.file_calls.remove(&Key::of_id(message.get("toolCallId").tag()));
        let change = call.map(|FileCall { path, op }| FileChange {
            path,
            op,
            status: status.clone(),
            call_id: call_id.clone(),
            patch: details.take("patch"),
            ..FileChange::default()
        });
        let speaker = Speaker::Tool { call_id: call_id.clone().map(Text::into_owned) };
        self.speakers.extend(entry.key.map(|key| (key, speaker)));
        let result = ToolResult {
            call_id,
            status,
            duration_ms: message.take("durationMs"),
            exec: Exec { exit_code, ..Exec::default() }.non_empty(),
            content: Some(content),
            ..ToolResult::default()
        };
        // A tool that calls a model itself reports what that used.
        let nested = message.get("usage").exists().then(|| inference(message, Some("tool".into())));
        self.tree.write(out, entry, [result.into()])?;
        change.map_or(Ok(()), |change| entry.write_beside(out, "change", change))?;
        let Some(nested) = nested else { return Ok(()) };
        Entry { inference_id: Some(inference_id(entry)), ..entry.clone() }.write_beside(out, "inference", nested)
    }

    /// The model reads of a command that the user ran in a message, never in a call.
    fn map_user_command<'a>(&mut self, out: &mut Emitter<'_>, mut entry: Entry<'a>, run: Value<'a>) -> Result<()> {
        let command: Text<'_> = run.take("command").unwrap_or_default();
        let exec = Exec {
            command: Some(Json::encode(&command)),
            exit_code: run.take("exitCode"),
            output: run.take("output"),
            ..Exec::default()
        };
        let status = match (run.take("cancelled"), exec.exit_code) {
            (Some(true), _) => Some(Status::Cancelled),
            (_, code) => code.map(|code| if code == 0 { Status::Ok } else { Status::Error }),
        };
        let report = Part {
            derivation: Some(Derivation { method: "rendered".into() }),
            ..Part::text(command_report(&command, &exec, run))
        };
        entry.in_context &= run.take("excludeFromContext") != Some(true);
        self.tree.write(out, &entry, [Message::injected(Role::User, vec![report]).into()])?;

        let call_id = Some(format!("user-{}", entry.line.place).into());
        let call = ToolCall {
            call_id: call_id.clone(),
            name: Some("bash".into()),
            kind: Some(ToolKind::Execute),
            requested_by: Some(Requester::User),
            input_text: Some(command),
            ..ToolCall::default()
        };
        entry.write_beside(out, "call", call)?;
        entry.write_beside(out, "result", ToolResult { call_id, status, exec: Some(exec), ..ToolResult::default() })
    }
}

/// The words in which pi tells the model of a user's command.
fn command_report(command: &Text<'_>, exec: &Exec<'_>, run: Value<'_>) -> Text<'static> {
    let mut pieces = vec!["Ran `".into(), command.borrowed(), "`\n".into()];
    match exec.output.as_ref().filter(|output| !output.is_empty()) {
        Some(output) => pieces.extend(["```\n".into(), output.borrowed(), "\n```".into()]),
        None => pieces.push("(no output)".into()),
    }
    match exec.exit_code {
        _ if run.get("cancelled").is_true() => pieces.push("\n\n(command cancelled)".into()),
        None | Some(0) => {}
        Some(code) => pieces.push(format!("\n\nCommand exited with code {code}").into()),
    }
    if let Some(path) = run.peek("fullOutputPath").filter(|_| run.get("truncated").is_true()) {
        pieces.extend(["\n\n[Output truncated. Full output: ".into(), path, "]".into()]);
    }
    Text::join(pieces, "")
}

fn prompt(message: Value<'_>) -> Message<'_> {
    Message {
        role: Role::User,
        author: Some(Author::Human),
        author_source: Some(Basis::Derived),
        origin: Some(Origin::Prompt),
        content: Some(parts(message.get("content"))),
        ..Message::default()
    }
}

/// Text from an extension.
pub(crate) fn injected(message: Value<'_>) -> Message<'_> {
    Message { author: Some(Author::Hook), ..Message::injected(Role::User, parts(message.get("content"))) }
}

/// The content, then each section of the prompt as a part with its name.
pub(crate) fn system(message: Value<'_>) -> Message<'_> {
    let mut content = parts(message.get("content"));
    content.retain(|part| !part.as_text().is_some_and(Text::is_empty));
    let sections = message.get("sections").members().filter(|(_, section)| section.exists());
    content.extend(
        sections
            .filter_map(|(name, section)| Some(Part { name: Some(name), ..Part::text(section.claim::<Text<'_>>()?) })),
    );
    Message::injected(Role::System, content)
}

/// One record for each block, and an empty message for a response that has none.
pub(crate) fn response(content: Value<'_>) -> Vec<Body<'_>> {
    let said = |content| {
        Message { role: Role::Assistant, author: Some(Author::Model), content: Some(content), ..Default::default() }
            .into()
    };
    let block = |block| match Value::get(block, "type").tag() {
        "toolCall" => tool_call(block).into(),
        _ => said(vec![part(block)]),
    };
    let bodies: Vec<_> = content.items().map(block).collect();
    if bodies.is_empty() { vec![said(parts(content))] } else { bodies }
}

fn tool_call(block: Value<'_>) -> ToolCall<'_> {
    block.get("type").mark_taken();
    let kind = match block.get("name").tag() {
        "bash" | "powershell" => ToolKind::Execute,
        "read" => ToolKind::Read,
        "edit" | "write" => ToolKind::Edit,
        "grep" | "find" | "ls" => ToolKind::Search,
        "subagent" => ToolKind::Subagent,
        _ => ToolKind::from("other"),
    };
    ToolCall {
        call_id: block.take("id"),
        name: block.take("name"),
        kind: Some(kind),
        requested_by: Some(Requester::Model),
        input: block.take("arguments"),
        ..ToolCall::default()
    }
}

/// Content is a string or a list of blocks.
pub(crate) fn parts(content: Value<'_>) -> Vec<Part<'_>> {
    Part::all_in(content, part)
}

fn part(block: Value<'_>) -> Part<'_> {
    let kind = block.take_tag("type");
    let known = match kind {
        "text" => block.take::<Text<'_>>("text").map(Part::text),
        "image" => block.take("data").map(|data| Part::media(PartKind::Image, block.take("mimeType"), data)),
        "thinking" => Some(reasoning(block)),
        _ => None,
    };
    known.unwrap_or_else(|| Part::vendor(NAMESPACE, kind, block))
}

fn reasoning(block: Value<'_>) -> Part<'_> {
    let signature = block.take::<Text<'_>>("thinkingSignature").filter(|signature| !signature.is_empty());
    let opaque = signature.map(|data| Opaque { format: "pi.thinking_signature".into(), data });
    if block.take("redacted") == Some(true) {
        return Part { visibility: Some(Visibility::Redacted), ..Part::reasoning(None, None, opaque) };
    }
    Part::reasoning(None, block.take("thinking"), opaque)
}

/// For a call that has no response ID. A copy keeps its entry's ID and time.
pub(crate) fn inference_id(entry: &Entry<'_>) -> Text<'static> {
    let id = entry.line.value.peek("id").unwrap_or_else(|| entry.line.place.to_string().into());
    Text::join([id].into_iter().chain(entry.ts.clone()), "@")
}

/// `holder` is the message or entry that has the `usage`.
pub(crate) fn inference<'a>(holder: Value<'a>, purpose: Option<Text<'a>>) -> Inference<'a> {
    let usage = holder.get("usage");
    let tokens = Tokens {
        input: usage.take("input"),
        cache_read: usage.take("cacheRead"),
        cache_write: usage.take("cacheWrite"),
        output: usage.take("output"),
        reasoning: usage.take("reasoning"),
    };
    let counts = tokens.with_cache_added().into_usage();
    if usage.peek("totalTokens") == tokens.with_cache_added().total() {
        usage.get("totalTokens").mark_taken();
    }
    let amount = usage.get("cost").take::<Number<'_>>("total").filter(|total| counts.is_some() || total.to_f64() > 0.0);
    let is_reported = usage.get("cost").get("totalFromProvider").is_true();
    let source = if is_reported { CostSource::Reported } else { CostSource::Estimated };
    let (asked, answered) = (holder.take("model"), holder.take("responseModel"));
    let (id, requested) = if answered.is_some() { (answered, asked) } else { (asked, None) };
    Inference {
        model: Model { id, requested, requested_source: None, provider: holder.take("provider") }.non_empty(),
        usage: counts,
        cost: amount.map(|amount| Cost { source, ..Cost::estimated_dollars(amount) }),
        stop_reason: holder.take("stopReason"),
        purpose,
        partial: None,
    }
}
