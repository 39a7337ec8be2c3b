//! OpenTelemetry traces with GenAI attributes: a trace for each session, with a span for each turn, response and call.

mod content;
mod span;

use std::io::Write;

use anyhow::Result;
use asr_core::json::Text;
use asr_core::record::{
    Activity, Body, Failure, Inference, Model, Record, Role, Spend, State, Status, StopReason, Summary, ToolResult,
};
use content::Messages;
use span::{Attributes, Lines, Span, SpanKind, Trace};

use super::Export;
use super::interchange::{
    Call, Piece, Reader, Response, Responses, arguments, as_json_text, moment, paragraphs, part_as_text,
};
use crate::view::{Transcript, result_text};

pub fn write(_: &Export<'_>, transcript: &Transcript<'_>, out: &mut dyn Write) -> Result<()> {
    let (session, summary) = (transcript.session, transcript.summary());
    let mut resource = Attributes::default();
    resource.label("service.name", Some(session.agent()));
    resource.label("service.version", summary.agent_version.as_ref());
    let start = summary.started_at.as_deref().and_then(nanos).unwrap_or_default();
    let mut responses = Responses::new(Spans {
        lines: Lines::new(Trace::of(&session.name()), &resource, out),
        agent: session.agent(),
        session_id: session.id(),
        now: start,
        extent: (start, start),
        turn: None,
        input: Messages::default(),
        effort: None,
        system_prompt: None,
    });
    let read = transcript.records(|seq, record| {
        let is_traced = match &record.body {
            _ if record.is_copy() || record.envelope.assembly.is_some() && record.spend().is_none() => false,
            Body::Message(_) => record.is_in_context(),
            Body::Session(_) | Body::State(_) | Body::ConfigChange(_) | Body::Compaction(_) => true,
            body => body.carries_context() || record.spend().is_some(),
        };
        if is_traced { responses.add(record, transcript.is_undone(seq)) } else { Ok(()) }
    });
    let written = read.and_then(|()| responses.flush()).and_then(|()| responses.reader.finish(summary));
    // The line is ended whatever happened, as the next session's follows it.
    written.and(responses.reader.lines.end_line())
}

fn nanos(time: &str) -> Option<u64> {
    moment(time)?.as_nanosecond().try_into().ok()
}

fn time_of(record: &Record<'_>) -> Option<u64> {
    nanos(record.envelope.ts.as_ref()?.escaped())
}

struct Spans<'s> {
    lines: Lines<'s>,
    agent: &'s str,
    session_id: &'s str,
    /// When the last thing that is known ended. It stands in for times that were not recorded.
    now: u64,
    /// Of all spans so far.
    extent: (u64, u64),
    turn: Option<Turn>,
    /// What the model has been told since its last response, tool results aside.
    input: Messages,
    effort: Option<String>,
    system_prompt: Option<Text<'static>>,
}

struct Turn {
    span: Span,
    id: Option<Text<'static>>,
    has_prompt: bool,
    is_undone: bool,
}

impl Reader for Spans<'_> {
    fn read(&mut self, piece: Piece<'_>, is_undone: bool) -> Result<()> {
        match piece {
            Piece::Response(response) => {
                self.enter_turn(response.first, is_undone)?;
                self.response(&response, is_undone)?;
                response.calls.iter().try_for_each(|call| self.call(call, is_undone))
            }
            Piece::Execution(call) => {
                self.enter_turn(call.record, is_undone).and_then(|()| self.call(&call, is_undone))
            }
            Piece::Other(record) => self.other(record, is_undone),
        }
    }
}

impl Spans<'_> {
    /// A span under the current turn, of no length yet.
    fn span(&self, operation: &str, subject: Option<&str>, record: &Record<'_>, is_undone: bool) -> Span {
        let mut attributes = Attributes::default();
        attributes.label("gen_ai.conversation.id", Some(self.session_id));
        attributes.label("asr.record.id", Some(record.envelope.id.borrowed()));
        attributes.flag("asr.undone", is_undone);
        let time = time_of(record).unwrap_or(self.now);
        Span {
            id: self.lines.trace.span_id(operation, record.envelope.id.escaped()),
            parent: Some(self.turn.as_ref().map_or_else(|| self.lines.trace.root_id(), |turn| turn.span.id.clone())),
            name: subject.map_or_else(|| operation.to_owned(), |subject| format!("{operation} {subject}")),
            kind: SpanKind::Internal,
            start: time,
            end: time,
            attributes,
            links: Vec::new(),
            error: None,
        }
    }

    /// Like [`span`](Self::span), for an operation that the conventions define.
    fn operation(&self, operation: &str, subject: Option<&str>, record: &Record<'_>, is_undone: bool) -> Span {
        let mut span = self.span(operation, subject, record, is_undone);
        span.attributes.label("gen_ai.operation.name", Some(operation));
        span
    }

    fn write(&mut self, mut span: Span) -> Result<()> {
        span.end = span.end.max(span.start);
        self.now = self.now.max(span.end);
        self.extent = (self.extent.0.min(span.start), self.extent.1.max(span.end));
        if let Some(Turn { span: turn, .. }) = &mut self.turn {
            (turn.start, turn.end) = (turn.start.min(span.start), turn.end.max(span.end));
        }
        self.lines.write(span)
    }

    /// A turn begins with a new turn ID or, where there are none, with a new prompt.
    fn enter_turn(&mut self, record: &Record<'_>, is_undone: bool) -> Result<()> {
        let is_prompt = matches!(&record.body, Body::Message(message) if message.prompt_parts().next().is_some());
        let id = &record.envelope.turn_id;
        let goes_on = self.turn.as_ref().is_some_and(|turn| match (&turn.id, id) {
            _ if turn.is_undone != is_undone => false,
            (Some(current), Some(id)) => current == id,
            _ => !(is_prompt && turn.has_prompt),
        });
        if !goes_on {
            self.end_turn()?;
            let mut span = self.operation("invoke_agent", Some(self.agent), record, is_undone);
            span.attributes.label("gen_ai.agent.name", Some(self.agent));
            self.now = span.start;
            self.turn = Some(Turn { span, id: None, has_prompt: false, is_undone });
        }
        if let Some(turn) = &mut self.turn {
            turn.has_prompt |= is_prompt;
            turn.id = turn.id.take().or_else(|| id.clone().map(Text::into_owned));
        }
        Ok(())
    }

    fn end_turn(&mut self) -> Result<()> {
        let Some(Turn { mut span, id, .. }) = self.turn.take() else { return Ok(()) };
        span.attributes.label("asr.turn.id", id);
        span.end = span.end.max(self.now);
        self.write(span)
    }

    fn other(&mut self, record: &Record<'_>, is_undone: bool) -> Result<()> {
        match &record.body {
            Body::Session(header) => self.system_prompt = header.system_prompt.clone().map(Text::into_owned),
            Body::ConfigChange(change) if change.effort.is_some() || change.snapshot == Some(true) => {
                self.effort = change.effort.as_ref().map(Text::to_string);
            }
            Body::State(state) => self.state(record, state, is_undone)?,
            Body::Message(message) => {
                self.enter_turn(record, is_undone)?;
                self.now = self.now.max(time_of(record).unwrap_or_default());
                self.input.begin(match message.role {
                    Role::Assistant => "assistant",
                    Role::System | Role::Developer => "system",
                    _ => "user",
                });
                message.parts().iter().for_each(|part| self.input.part(part));
            }
            Body::Compaction(compaction) => {
                self.input.begin("system");
                self.input.summary(compaction.summary.clone().unwrap_or_default());
                self.write(self.span("compaction", None, record, is_undone))?;
            }
            Body::ToolResult(result) => {
                let mut span = self.span("tool_result", None, record, is_undone);
                span.attributes.label("gen_ai.tool.call.id", result.call_id.clone());
                add_results(&mut span, &[result]);
                self.write(span)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn state(&mut self, record: &Record<'_>, state: &State<'_>, is_undone: bool) -> Result<()> {
        if state.state == Activity::Running {
            return self.enter_turn(record, is_undone);
        }
        let Some(Turn { span, .. }) = &mut self.turn else { return Ok(()) };
        span.end = span.end.max(time_of(record).unwrap_or_default());
        if state.error.is_some() || state.stop_reason == Some(StopReason::Error) {
            span.error = Some(failure("error", state.error.as_ref()));
        }
        span.attributes.label("asr.stop_reason", state.stop_reason.as_ref().map(StopReason::as_str));
        self.end_turn()
    }

    /// It runs from the end of what went before to its last output.
    fn response(&mut self, response: &Response<'_>, is_undone: bool) -> Result<()> {
        let model = response.model();
        let name = model.and_then(|model| model.requested.as_ref().or(model.id.as_ref())).map(Text::decode);
        let mut span = self.operation("chat", name.as_deref(), response.first, is_undone);
        let messages = response.messages.iter().map(|(record, _)| *record);
        let last_output = messages.chain(response.calls.iter().map(|call| call.record)).filter_map(time_of).max();
        (span.kind, span.start, span.end) =
            (SpanKind::Client, span.start.min(self.now), last_output.unwrap_or(span.end));

        let attributes = &mut span.attributes;
        let Model { id, requested, provider, .. } = model.cloned().unwrap_or_default();
        attributes.label("gen_ai.provider.name", provider.or(Some(self.agent.into())));
        attributes.label("gen_ai.request.model", requested);
        attributes.label("gen_ai.request.reasoning.level", self.effort.as_ref());
        attributes.label("gen_ai.response.model", id);
        attributes.label("gen_ai.response.id", response.usage.unwrap_or(response.first).envelope.inference_id.clone());
        if let Some(Record { body: Body::Inference(Inference { stop_reason, purpose, .. }), .. }) = response.usage {
            attributes.labels("gen_ai.response.finish_reasons", stop_reason.clone());
            attributes.label("asr.purpose", purpose.clone());
        }
        response.usage.and_then(Record::spend).inspect(|spend| add_usage(attributes, spend));
        if response.has_output() {
            let mut output = Messages::default();
            output.begin("assistant");
            response.parts().for_each(|part| output.part(part));
            response.calls.iter().for_each(|call| output.call(call));
            std::mem::take(&mut self.input).write("gen_ai.input.messages", attributes);
            output.write("gen_ai.output.messages", attributes);
        }
        self.write(span)
    }

    fn call(&mut self, Call { record, call, results }: &Call<'_>, is_undone: bool) -> Result<()> {
        let name = call.name.as_ref().map_or("unknown".into(), Text::decode);
        let mut span = self.operation("execute_tool", Some(&name), record, is_undone);
        span.end = results.iter().filter_map(|(record, _)| time_of(record)).max().unwrap_or(span.start);
        span.attributes.label("gen_ai.tool.name", Some(name));
        span.attributes.label("gen_ai.tool.call.id", call.call_id.clone());
        span.attributes.label("gen_ai.tool.type", Some("function"));
        span.attributes.label("asr.requested_by", call.requested_by.as_ref().map(|by| by.as_str()));
        span.attributes.content("gen_ai.tool.call.arguments", Some(as_json_text(&arguments(record, call))));
        add_results(&mut span, &results.iter().map(|(_, result)| *result).collect::<Vec<_>>());
        if let Some(child) = call.subagent.as_ref().and_then(|subagent| subagent.session.as_ref()) {
            span.links = vec![Trace::of(&child.decode()).link("subagent")];
        }
        self.write(span)
    }

    fn finish(&mut self, summary: &Summary) -> Result<()> {
        self.end_turn()?;
        let mut attributes = Attributes::default();
        attributes.label("gen_ai.conversation.id", Some(self.session_id));
        attributes.label("gen_ai.agent.name", Some(self.agent));
        attributes.label("gen_ai.agent.version", summary.agent_version.as_ref());
        attributes.label("asr.title", summary.title.as_ref());
        attributes.label("asr.cwd", summary.cwd.as_ref());
        attributes.integer("asr.gaps", Some(summary.gaps).filter(|gaps| *gaps > 0));
        self.system_prompt.iter().for_each(|prompt| content::write_instructions(prompt, &mut attributes));
        let parents = [("spawned_by", &summary.spawned_by), ("forked_from", &summary.forked_from)];
        self.lines.write(Span {
            id: self.lines.trace.root_id(),
            parent: None,
            name: format!("session {}", self.agent),
            kind: SpanKind::Internal,
            start: self.extent.0,
            end: self.extent.1,
            attributes,
            links: parents.iter().filter_map(|(link, parent)| Some(Trace::of(parent.as_ref()?).link(link))).collect(),
            error: None,
        })
    }
}

fn add_usage(attributes: &mut Attributes, Spend { tokens, cost, .. }: &Spend<'_, '_>) {
    attributes.integer("gen_ai.usage.input_tokens", tokens.input);
    attributes.integer("gen_ai.usage.output_tokens", tokens.output);
    attributes.integer("gen_ai.usage.cache_read.input_tokens", tokens.cache_read);
    attributes.integer("gen_ai.usage.cache_write.input_tokens", tokens.cache_write);
    attributes.integer("gen_ai.usage.reasoning.output_tokens", tokens.reasoning);
    attributes.double("asr.cost.amount", cost.and_then(|cost| Some(cost.amount.as_ref()?.to_f64())));
    attributes.label("asr.cost.currency", cost.map(|cost| cost.currency.borrowed()));
}

fn add_results(span: &mut Span, results: &[&ToolResult<'_>]) {
    let Some(last) = results.last() else { return };
    let text = paragraphs(results.iter().flat_map(|result| result.parts()).filter_map(part_as_text));
    let text = if text.is_empty() { result_text(last).into() } else { text };
    span.attributes.content("gen_ai.tool.call.result", Some(text));
    span.attributes
        .integer("process.exit.code", results.iter().rev().find_map(|result| result.exec.as_ref()?.exit_code));
    span.error = results.iter().find_map(|result| match &result.status {
        Some(status @ (Status::Error | Status::Denied | Status::Cancelled)) => {
            Some(failure(status.as_str(), result.error.as_ref()))
        }
        _ => None,
    });
    let child = results.iter().find_map(|result| result.subagent.as_ref()?.session.as_ref());
    span.links.extend(child.map(|child| Trace::of(&child.decode()).link("subagent")));
}

fn failure(kind: &str, failure: Option<&Failure<'_>>) -> (String, Option<String>) {
    (kind.to_owned(), failure.and_then(|failure| failure.message.as_ref()).map(Text::to_string))
}
