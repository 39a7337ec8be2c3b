//! Version 1 messages, from files or from the `message` and `part` tables.

use asr_core::Result;
use asr_core::coverage::Fate;
use asr_core::hash::xxh3_64;
use asr_core::json::{Json, Text, Value};
use asr_core::record::{Activity, Assembly, CopiedFrom, Envelope, Origin, Part, Requester, State, StopReason, Vendor};

use crate::session::Facts;
use crate::store::Row;
use crate::stream::{Stream, Unit};
use crate::tool::Tool;
use crate::{NAMESPACE, content};

const COMMAND_NOTICE: &str = "The following tool was executed by the user";

/// What the messages so far say about the next.
#[derive(Default)]
pub struct Turn {
    /// The user ran a command or a subtask, which the next message holds as a tool call.
    is_command: bool,
    compaction: Option<Request>,
    /// After a request that was too large, OpenCode compacts and sends the prompt again.
    may_resend: bool,
    last_prompt: Option<(u64, Text<'static>)>,
    /// The prompt's `summary`, which changes until its turn ends.
    summary: Option<(Row, Envelope<'static>, Json<'static>)>,
}

/// A request for a summary.
struct Request {
    message_id: String,
    tail_id: Option<String>,
    is_automatic: Option<bool>,
    is_overflow: bool,
}

fn kind<'u>(part: &'u Unit<'_>) -> &'u str {
    part.value().get("type").tag()
}

impl Turn {
    pub fn message(
        &mut self,
        unit: &Unit<'_>,
        parts: &[Unit<'_>],
        facts: &Facts<'_>,
        stream: &mut Stream<'_, '_>,
    ) -> Result<()> {
        let has_steps =
            || parts.iter().any(|part| matches!(kind(part), "step-start" | "step-finish" | "tool" | "reasoning"));
        let role = unit.value().take_tag("role");
        let is_known = matches!(role, "user" | "assistant") || !unit.value().exists();
        if !is_known {
            stream.vendor(unit.row, &[], "message", unit.value())?;
            for part in parts.iter().filter(|part| part.value().exists()) {
                stream.vendor(part.row, &[&part.row.id], kind(part), part.value())?;
            }
        } else if role == "assistant" || (role.is_empty() && has_steps()) {
            self.assistant(unit, parts, stream)?;
        } else if stream.out.need().includes_conversation() {
            self.user(unit, parts, facts, stream)?;
        } else {
            self.is_command = is_command(parts);
        }
        stream.account(unit, role, if is_known { Fate::Mapped } else { Fate::Unknown })?;
        parts.iter().try_for_each(|part| {
            let fate = match kind(part) {
                _ if !is_known => Fate::Unknown,
                "text" | "reasoning" | "tool" if role == "assistant" => Fate::Mapped,
                "text" | "file" | "compaction" | "subtask" | "agent" | "step-start" | "step-finish" => Fate::Joined,
                "patch" | "snapshot" | "retry" => Fate::Vendor,
                _ => Fate::Unknown,
            };
            stream.account(part, kind(part), fate)
        })
    }

    /// Writes what had to wait for the end of the turn.
    pub fn end(&mut self, assembly: Option<Assembly>, stream: &mut Stream<'_, '_>) -> Result<()> {
        let Some((row, envelope, native)) = self.summary.take() else { return Ok(()) };
        let vendor = Vendor { kind: format!("{NAMESPACE}/summary").into(), native };
        stream.write(&row, Envelope { assembly, ..envelope }, vendor, Value::default()).map(drop)
    }

    fn user(
        &mut self,
        unit: &Unit<'_>,
        parts: &[Unit<'_>],
        facts: &Facts<'_>,
        stream: &mut Stream<'_, '_>,
    ) -> Result<()> {
        let (row, summary) = (unit.row, unit.value().get("summary"));
        stream.envelope.turn_id = Some(row.id.clone().into());
        let (mut sent, mut shown) = (Vec::new(), Vec::new());
        self.compaction = None;
        for part in parts.iter().map(Unit::value).filter(|part| part.exists()) {
            let (converted, is_sent) = self.user_part(&row.id, part);
            if is_sent { &mut sent } else { &mut shown }.push(converted);
        }
        self.is_command = is_command(parts);
        let typed = sent.iter().find(|part| part.author.is_none());
        let prompt = typed.map(|part| xxh3_64(part.text.as_ref().map_or("", Text::escaped).as_bytes()));
        let mut envelope = stream.envelope(&[]);
        if std::mem::take(&mut self.may_resend)
            && let Some((_, record)) = self.last_prompt.clone().filter(|(last, _)| Some(*last) == prompt)
        {
            envelope
                .copied_from
                .get_or_insert(CopiedFrom { session: Some(crate::reference(facts.id)), record: Some(record) });
        } else if let Some(prompt) = prompt {
            self.last_prompt = Some((prompt, envelope.id.clone()));
        }
        if let Some(native) = summary.claim::<Json<'_>>().filter(|native| native.as_str() != r#"{"diffs":[]}"#) {
            let row = Row { table: row.table, id: row.id.clone(), seq: row.seq, ..Row::default() };
            self.summary = Some((row, stream.envelope(&["summary"]), native.into_owned()));
        }
        let mut message = content::from_user(&row.id, prompt.is_some(), facts, sent);
        message.display_content = Some(shown).filter(|shown| !shown.is_empty());
        stream.write_joined(unit, envelope, message, &parts.iter().collect::<Vec<_>>()).map(drop)
    }

    /// Also says whether the model gets the part.
    fn user_part<'a>(&mut self, message_id: &str, part: Value<'a>) -> (Part<'a>, bool) {
        match part.get("type").tag() {
            "text" | "subtask" if part.get("text").or(part.get("prompt")).text().is_some() => {
                part.take_tag("type");
                let text = Part::text(part.get("text").or(part.get("prompt")).claim::<Text<'_>>().unwrap_or_default());
                let text = if part.take("synthetic") == Some(true) { content::injected(text) } else { text };
                (text, part.take("ignored") != Some(true))
            }
            // The model gets a text file or a folder as synthetic text instead.
            "file" => {
                (content::file(part), !matches!(part.get("mime").tag(), "text/plain" | "application/x-directory"))
            }
            "compaction" => {
                let (tail_id, is_automatic) = (part.take("tail_start_id"), part.peek("auto"));
                let is_overflow = part.get("overflow").is_true();
                self.compaction = Some(Request { message_id: message_id.into(), tail_id, is_automatic, is_overflow });
                (content::injected(content::derived("What did we do so far?")), true)
            }
            kind => (Part::vendor(NAMESPACE, if kind.is_empty() { "part" } else { kind }, part), false),
        }
    }

    fn assistant(&mut self, unit: &Unit<'_>, parts: &[Unit<'_>], stream: &mut Stream<'_, '_>) -> Result<()> {
        let (message, error) = (unit.value(), unit.value().get("error"));
        let is_command =
            std::mem::take(&mut self.is_command) && !parts.iter().any(|part| kind(part).starts_with("step-"));
        let has_answer = parts.iter().any(|part| !matches!(kind(part), "step-start" | "reasoning"));
        let is_summary = message.take::<bool>("summary") == Some(true);
        stream.envelope.turn_id = message.take("parentID").map(Text::into_owned);
        stream.envelope.in_context = (error.exists() && !(content::is_abort(error) && has_answer)).then_some(false);
        let failure = content::failure(error);

        // Early releases kept all the requests of a turn in one message, which has only the last one's usage.
        let finishes = parts.iter().filter(|part| kind(part) == "step-finish").count();
        let steps: Vec<_> = if finishes > 1 {
            parts.split_inclusive(|part| kind(part) == "step-finish").collect()
        } else {
            vec![parts]
        };
        for (index, &parts) in steps.iter().enumerate() {
            let number = if index == 0 { String::new() } else { (index + 1).to_string() };
            let step = Step { unit, parts, number, is_only: steps.len() == 1, is_command, is_summary };
            step.write(stream)?;
        }
        (stream.envelope.inference_id, stream.envelope.in_context) = (None, None);
        if error.exists() {
            let stop_reason = Some(if content::is_abort(error) { StopReason::Cancelled } else { StopReason::Error });
            let state = State { state: Activity::Idle, stop_reason, error: failure, ..State::default() };
            stream.write(unit.row, stream.envelope(&["state"]), state, Value::default())?;
        } else if is_summary && message.get("finish").or(message.get("time").get("completed")).exists() {
            self.compact(unit, parts, stream)?;
        }
        Ok(())
    }

    fn compact(&mut self, unit: &Unit<'_>, parts: &[Unit<'_>], stream: &mut Stream<'_, '_>) -> Result<()> {
        let request = self.compaction.take();
        let first = request.as_ref().map_or(&unit.row.id, |request| &request.message_id);
        let mut compaction =
            stream.compact(first, request.as_ref().and_then(|request| request.tail_id.as_deref()), true);
        let texts = parts.iter().filter(|part| kind(part) == "text").filter_map(|part| part.value().peek("text"));
        compaction.summary = Some(Text::join(texts, "\n"));
        compaction.compaction_id = Some(unit.row.id.clone().into());
        if let Some(request) = request {
            compaction.trigger =
                request.is_automatic.map(|is_automatic| if is_automatic { "auto" } else { "manual" }.into());
            self.may_resend = request.is_overflow;
        }
        stream.write(unit.row, stream.envelope(&["compaction"]), compaction, Value::default()).map(drop)
    }
}

fn is_command(parts: &[Unit<'_>]) -> bool {
    let is_notice = |part: Value<'_>| part.get("synthetic").is_true() && part.get("text").tag() == COMMAND_NOTICE;
    parts.iter().any(|part| kind(part) == "subtask" || is_notice(part.value()))
}

/// The parts of one request to the model.
struct Step<'s> {
    unit: &'s Unit<'s>,
    parts: &'s [Unit<'s>],
    /// Empty for the first of a message.
    number: String,
    is_only: bool,
    is_command: bool,
    is_summary: bool,
}

impl Step<'_> {
    fn write(&self, stream: &mut Stream<'_, '_>) -> Result<()> {
        stream.envelope.inference_id = (!self.is_command).then(|| stream.envelope(&[&self.number]).id);
        let mut tools = Vec::new();
        if stream.out.need().includes_conversation() {
            for part in self.parts.iter().filter(|part| part.value().exists()) {
                tools.extend(self.part(part, stream)?);
            }
        }
        self.inference(stream)?;
        tools.iter().try_for_each(|tool| tool.write_result(stream))
    }

    fn part<'p>(&self, part: &'p Unit<'_>, stream: &mut Stream<'_, '_>) -> Result<Option<Tool<'p>>> {
        let (row, value) = (part.row, part.value());
        match kind(part) {
            "text" | "reasoning" => {
                let mut message = content::from_model(&self.unit.row.id, value);
                message.origin = self.is_summary.then_some(Origin::Summary);
                let mut envelope = stream.envelope(&[&row.id]);
                envelope.ts = value.get("time").take("start").and_then(asr_core::time::from_millis);
                stream.write(row, envelope, message, value)?;
            }
            "tool" => {
                let requested_by = if self.is_command { Requester::User } else { Requester::Model };
                let tool = Tool { row, slot: row.id.clone(), part: value, requested_by };
                return tool.write_call(stream).map(|()| Some(tool));
            }
            "step-start" | "step-finish" => {}
            other => stream.vendor(row, &[&row.id], other, value)?,
        }
        Ok(None)
    }

    /// `step-finish` repeats the usage of a message with one step.
    fn inference(&self, stream: &mut Stream<'_, '_>) -> Result<()> {
        let message = self.unit.value();
        let marks: Vec<_> =
            self.parts.iter().filter(|part| matches!(kind(part), "step-start" | "step-finish")).collect();
        let finish = marks.iter().find(|part| kind(part) == "step-finish").map(|part| part.value()).unwrap_or_default();
        let mut inference = content::inference(message, if self.is_only { message } else { finish });
        if self.is_only && inference.usage.is_none() && finish.exists() {
            inference = content::inference(message, finish);
        }
        for (repeat, key) in [("tokens", "tokens"), ("cost", "cost"), ("reason", "finish")] {
            if self.is_only {
                finish.get(repeat).take_if_repeats(message.get(key));
            }
        }
        inference.stop_reason = inference.stop_reason.or_else(|| finish.take("reason"));
        inference.purpose = self.is_summary.then(|| "compaction".into());
        inference.partial =
            (self.is_only && message.exists() && !message.get("time").get("completed").exists()).then_some(true);
        let envelope = Envelope { in_context: None, ..stream.envelope(&[&self.number, "inference"]) };
        if self.is_command && inference.usage.is_none() {
            let native = message.leftover().to_json().unwrap_or(Json::NULL);
            let vendor = Vendor { kind: format!("{NAMESPACE}/command").into(), native };
            return stream.write(self.unit.row, envelope, vendor, Value::default()).map(drop);
        }
        stream.write_joined(self.unit, envelope, inference, &marks).map(drop)
    }
}
