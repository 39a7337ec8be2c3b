//! Version 2 messages, from the `session_message` table.

use asr_core::Result;
use asr_core::coverage::Fate;
use asr_core::json::{Json, Text, Value};
use asr_core::record::{
    Activity, Body, ConfigChange, Envelope, Exec, Message, Origin, Part, Requester, Role, SessionInfo, State, Status,
    StopReason, ToolCall, ToolKind, ToolResult,
};

use crate::content;
use crate::session::Facts;
use crate::stream::{Stream, Unit};
use crate::tool::Tool;

/// `parts` are rows of `session_part`, which add to an assistant's `content`.
pub fn message(unit: &Unit<'_>, parts: &[Unit<'_>], facts: &Facts<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
    let (row, value) = (unit.row, unit.value());
    let mut fate = Fate::Mapped;
    match row.kind.as_str() {
        "assistant" => assistant(unit, parts, stream)?,
        _ if !value.exists() => {}
        "compaction" => compaction(unit, facts, stream)?,
        "shell" => shell(unit, stream)?,
        kind => match simple(&row.id, kind, value, facts) {
            Some(body) => _ = stream.write(row, stream.envelope(&[]), body, value)?,
            None => {
                fate = if kind == "location-switched" { Fate::Vendor } else { Fate::Unknown };
                stream.vendor(row, &[], kind, value)?;
            }
        },
    }
    stream.account(unit, &row.kind, fate)?;
    parts.iter().try_for_each(|part| stream.account(part, &part.row.kind, Fate::Mapped))
}

/// The types that make one record.
fn simple<'a>(id: &'a str, kind: &str, value: Value<'a>, facts: &Facts<'_>) -> Option<Body<'a>> {
    let text = || value.take::<Text<'_>>("text").map(Part::text);
    Some(match kind {
        "user" => {
            let text = text().filter(|text| text.as_text().is_some_and(|text| !text.is_empty()));
            let parts = text.into_iter().chain(value.get("files").items().map(attachment));
            content::from_user(id, true, facts, parts.collect()).into()
        }
        "synthetic" | "skill" => content::from_user(id, false, facts, vec![text()?]).into(),
        "system" => Message { role: Role::System, ..content::from_user(id, false, facts, vec![text()?]) }.into(),
        "idle" => {
            let stop_reason = value.take::<Text<'_>>("outcome").map(|outcome| match outcome.escaped() {
                "succeeded" => StopReason::EndTurn,
                "failed" => StopReason::Error,
                "interrupted" => StopReason::Cancelled,
                other => other.into(),
            });
            State {
                state: Activity::Idle,
                stop_reason,
                error: content::failure(value.get("error")),
                ..State::default()
            }
            .into()
        }
        "model-switched" => {
            let model = value.get("model");
            ConfigChange { model: model.take("id"), effort: model.take("variant"), ..ConfigChange::default() }.into()
        }
        "agent-switched" => {
            asr_core::shape!(
                struct Options<'a> { agent: Text<'a> = "agent" }
            );
            ConfigChange {
                options: Some(Json::encode(&Options { agent: value.take("agent")? })),
                ..ConfigChange::default()
            }
            .into()
        }
        _ => return None,
    })
}

/// The model gets a text file as text. Its stored form stays beside it.
fn attachment(file: Value<'_>) -> Part<'_> {
    let decoded =
        || String::from_utf8(base64_simd::STANDARD.decode_to_vec(file.get("data").text()?.escaped()).ok()?).ok();
    match (file.get("mime").tag() == "text/plain").then(decoded).flatten() {
        Some(text) => {
            content::injected(Part { name: file.take("name"), mime_type: file.take("mime"), ..Part::text(text) })
        }
        None => content::file(file),
    }
}

fn assistant(unit: &Unit<'_>, parts: &[Unit<'_>], stream: &mut Stream<'_, '_>) -> Result<()> {
    let (row, message) = (unit.row, unit.value());
    stream.envelope.inference_id = Some(row.id.clone().into());
    let mut tools = Vec::new();
    let content = message.get("content").items().chain(parts.iter().map(Unit::value));
    let is_needed = stream.out.need().includes_conversation();
    for (index, part) in content.enumerate().filter(|(_, part)| is_needed && part.exists()) {
        let slot = index.to_string();
        match part.get("type").tag() {
            kind @ ("text" | "reasoning") => {
                let mut envelope = stream.envelope(&[&slot]);
                // The reasoning of a response that failed is not sent back.
                envelope.in_context = (kind == "reasoning" && message.get("error").exists()).then_some(false);
                stream.write(row, envelope, content::from_model(&row.id, part), part)?;
            }
            "tool" => {
                let tool = Tool { row, slot, part, requested_by: Requester::Model };
                tool.write_call(stream)?;
                tools.push(tool);
            }
            other => stream.vendor(row, &[&slot], other, part)?,
        }
    }
    tools.iter().try_for_each(|tool| tool.write_result(stream))?;
    if message.get("content").items().next().is_some() || message.get("content").raw() == "[]" {
        message.get("content").mark_taken();
    }
    if message.exists() {
        let mut inference = content::inference(message, message);
        inference.partial = (!message.get("time").get("completed").exists()).then_some(true);
        stream.write(row, stream.envelope(&["inference"]), inference, message)?;
    }
    Ok(())
}

fn compaction(unit: &Unit<'_>, facts: &Facts<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
    let (row, value) = (unit.row, unit.value());
    if value.get("tokens").or(value.get("cost")).exists() {
        let mut inference = content::inference(value, value);
        inference.purpose = Some("compaction".into());
        let envelope = Envelope { inference_id: Some(row.id.clone().into()), ..stream.envelope(&["inference"]) };
        stream.write(row, envelope, inference, Value::default())?;
    }
    if !matches!(value.get("status").tag(), "completed" | "") {
        return stream.vendor(row, &[], "compaction", value);
    }
    value.take_tag("status");
    // The model gets the kept messages as text after the summary. Only some releases store that text.
    let (summary, recent) =
        (value.take::<Text<'_>>("summary"), value.take::<Text<'_>>("recent").filter(|recent| !recent.is_empty()));
    let tail_id = value.get("metadata").take::<String>("keepID").filter(|_| recent.is_none());
    let parts = summary.iter().chain(&recent).map(|text| Part::text(text.borrowed())).collect();
    let message = Message { origin: Some(Origin::Summary), ..content::from_user(&row.id, false, facts, parts) };
    stream.write(row, stream.envelope(&[]), message, Value::default())?;

    let mut compaction = stream.compact(&row.id, tail_id.as_deref(), false);
    (compaction.compaction_id, compaction.trigger) = (Some(row.id.as_str().into()), value.take("reason"));
    compaction.summary = summary;
    stream.write(row, stream.envelope(&["compaction"]), compaction, value)?;
    if tail_id.is_some() {
        let lossy = SessionInfo { lossy: vec!["context".into()], ..SessionInfo::default() };
        stream.write(row, stream.envelope(&["lossy"]), lossy, Value::default())?;
    }
    Ok(())
}

/// A command that the user ran.
fn shell(unit: &Unit<'_>, stream: &mut Stream<'_, '_>) -> Result<()> {
    let (row, value) = (unit.row, unit.value());
    // The model hears of a background command from a `synthetic` message.
    stream.envelope.in_context = value.get("metadata").get("background").is_true().then_some(false);
    let call_id = value.take("shellID").or_else(|| value.take("callID")).or_else(|| Some(Text::from(&row.id)));
    let call = ToolCall {
        call_id: call_id.clone(),
        name: Some("shell".into()),
        kind: Some(ToolKind::Execute),
        requested_by: Some(Requester::User),
        input_text: value.take("command"),
        ..ToolCall::default()
    };
    stream.write(row, stream.envelope(&["call"]), call, Value::default())?;
    let (exit_code, output) =
        (value.take("exit"), value.take::<Text<'_>>("output").or_else(|| value.get("output").take("output")));
    let status = match (value.get("status").tag(), exit_code) {
        ("running", _) => Status::InProgress,
        ("killed", _) => Status::Cancelled,
        ("timeout", _) => Status::Error,
        (_, Some(0)) => Status::Ok,
        (_, Some(_)) => Status::Error,
        (_, None) => Status::Unknown,
    };
    let exec = Some(Exec { command: value.peek("command"), exit_code, ..Exec::default() });
    let content = output.map(|output| vec![Part::text(output)]);
    let result = ToolResult { call_id, status: Some(status), exec, content, ..ToolResult::default() };
    stream.write(row, stream.envelope(&["result"]), result, value).map(drop)
}
