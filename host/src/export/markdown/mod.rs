//! A document for each session: the conversation as it now stands, with the turns that it inherits.

mod writer;

use std::io::Write;

use anyhow::Result;
use asr_core::record::*;
use writer::Writer;

use super::diff::Diff;
use super::prose::{is_safe_url, url_of};
use super::{Export, Media};
use crate::captions::{self, ASSISTANT, Notes, Standing};
use crate::spell::moment;
use crate::view::{self, Calls, Conversation, Step, Transcript};

const FLUSH_AT: usize = 128 << 10;

pub fn write(export: &Export<'_>, transcript: &Transcript<'_>, out: &mut dyn Write) -> Result<()> {
    let conversation = Conversation::of(transcript, export.library)?;
    let (writer, notes, calls, shown, standing, speaker) = Default::default();
    let mut document = Document { export, writer, notes, calls, shown, standing, speaker, last_call: 0 };
    document.heading(transcript);
    if let Some(session) = conversation.missing_ancestor() {
        document.writer.note(&captions::missing_history(session));
    }
    conversation.steps(false, |step| {
        // The writer looks back at what it wrote, but never beyond the block that it is in.
        if document.writer.out.len() >= FLUSH_AT {
            out.write_all(document.writer.out.as_bytes())?;
            document.writer.out.clear();
        }
        document.step(&step)
    })?;
    Ok(writeln!(out, "{}", document.writer.out)?)
}

struct Document<'d> {
    export: &'d Export<'d>,
    writer: Writer,
    notes: Notes,
    /// Each call's number and name.
    calls: Calls<(usize, String)>,
    last_call: usize,
    /// The standing that was announced last, and that of the record in hand.
    shown: Standing,
    standing: Standing,
    speaker: String,
}

impl Document<'_> {
    fn heading(&mut self, transcript: &Transcript<'_>) {
        let summary = transcript.summary();
        self.writer.markup("# ").inline(&captions::title(transcript));
        self.writer.block().code_span(&transcript.session.name());
        let started = summary.started_at.as_deref().map(|time| moment(Some(time), &self.export.options.zone));
        for fact in started.into_iter().chain(summary.cwd.clone()).chain(captions::figures(summary)) {
            self.writer.markup(" · ").inline(&fact);
        }
        for (link, parent) in captions::parents(summary) {
            self.writer.block().markup(link).markup(" ").code_span(parent);
        }
    }

    /// Starts a block, after saying so if the standing has changed.
    fn block(&mut self) -> &mut Writer {
        if self.standing != self.shown {
            self.writer.block().markup("___").note(&self.standing.caption());
            (self.shown, self.speaker) = (self.standing.clone(), String::new());
        }
        self.writer.block()
    }

    /// Starts a block under the speaker's heading.
    fn spoken(&mut self, speaker: &str, record: &Record<'_>) -> &mut Writer {
        self.block();
        if speaker != self.speaker || speaker != ASSISTANT {
            speaker.clone_into(&mut self.speaker);
            self.writer.markup("## ").inline(speaker);
            if let Some(ts) = record.envelope.ts.as_ref().filter(|_| speaker != ASSISTANT) {
                self.writer.markup(" · ").markup(&moment(Some(&ts.decode()), &self.export.options.zone));
            }
        }
        self.writer.block()
    }

    fn step(&mut self, step: &Step<'_, '_>) -> Result<()> {
        self.standing = Standing::of(step);
        self.calls.follow(step.record);
        match &step.record.body {
            Body::Message(message) if message.echo != Some(true) => self.message(message, step.record)?,
            Body::ToolCall(call) => self.call(call, step.record),
            Body::ToolResult(result) => self.result(result)?,
            Body::FileChange(change) => {
                self.block().inline(&captions::change(change)).markup(" ").code_span(&change.path.decode());
                Diff::of(change).iter().for_each(|diff| self.code("diff", &diff.text));
            }
            Body::Plan(plan) => self.plan(plan),
            Body::InputResponse(InputResponse { answers: Some(answers), .. }) => {
                answers
                    .iter()
                    .for_each(|answer| _ = self.block().markup("**Answer:** ").inline(&captions::answer(answer)));
            }
            Body::Compaction(compaction) => {
                self.block().markup("___").note(&captions::compaction(compaction));
                compaction.summary.iter().for_each(|text| self.writer.quoted(|quote| quote.formatted(&text.decode())));
            }
            Body::Gap(gap) => _ = self.block().note(&captions::gap(gap)),
            body => self.notes.about(body).iter().for_each(|note| _ = self.block().note(note)),
        }
        Ok(())
    }

    fn message(&mut self, message: &Message<'_>, record: &Record<'_>) -> Result<()> {
        let is_injected = view::is_injected(message);
        let (added, spoken): (Vec<_>, Vec<_>) =
            message.parts().iter().partition(|part| is_injected || view::is_added(message, part));
        if let Some(text) = added.iter().find_map(|part| part.as_text()) {
            self.block().markup("_Injected:_ ").code_span(&captions::opening(text, 80));
        }
        if spoken.iter().any(|part| part.kind != PartKind::Reasoning || view::reasoning(part).next().is_some()) {
            self.spoken(&captions::speaker(message), record);
        }
        for part in spoken {
            match part.as_text() {
                Some(text) if captions::is_markdown(message, part) => self.writer.block().formatted(&text.decode()),
                Some(text) => self.writer.plain(&text.decode()),
                None if part.kind == PartKind::Reasoning => view::reasoning(part).for_each(|text| {
                    self.writer.quoted(|quote| quote.markup("_Reasoning_").block().formatted(&text.decode()))
                }),
                None => self.attachment(part)?,
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &ToolCall<'_>, record: &Record<'_>) {
        let name = captions::tool_name(call);
        let is_users = call.requested_by == Some(Requester::User);
        self.spoken(if is_users { "User" } else { ASSISTANT }, record).markup("**").inline(&name).markup("**");
        self.code("", &view::call_input(call));
        self.last_call += 1;
        self.calls.add_call(call.call_id.as_ref(), (self.last_call, format!("{name} {}", captions::gist(call))));
    }

    fn result(&mut self, result: &ToolResult<'_>) -> Result<()> {
        let call = self.calls.add_result(result.call_id.as_ref()).map(|(call, _)| call.clone());
        self.block().markup(if call.is_some() { "Result" } else { captions::LONE_RESULT });
        // One that does not directly follow its call names it.
        if let Some((_, name)) = call.filter(|(number, _)| *number != self.last_call) {
            self.writer.markup(" of ").code_span(name.trim_end());
            self.last_call += 1;
        }
        let facts = captions::result_facts(result);
        if !facts.is_empty() {
            self.writer.markup(" (").inline(&facts).markup(")");
        }
        self.code("", &view::result_text(result));
        result.parts().iter().filter(|part| part.kind != PartKind::Text).try_for_each(|part| self.attachment(part))
    }

    fn plan(&mut self, plan: &Plan<'_>) {
        self.block().markup("**").inline(&captions::plan(plan)).markup("**");
        plan.text.iter().for_each(|text| self.writer.quoted(|quote| quote.formatted(&text.decode())));
        for item in plan.items.iter().flatten() {
            let text = item.text.as_ref().map(|text| text.decode()).unwrap_or_default();
            self.writer.block().markup(if captions::is_done(item) { "☑ " } else { "☐ " }).inline(&text);
        }
    }

    fn code(&mut self, language: &str, code: &str) {
        if !code.trim().is_empty() {
            self.writer.code_block(language, code);
        }
    }

    fn attachment(&mut self, part: &Part<'_>) -> Result<()> {
        let label = captions::attachment(part);
        if let Ok(destination) = self.export.destination()
            && let Some(media) = Media::of(part)
        {
            let up = if destination.main().is_empty() { "../" } else { "" };
            let url = format!("{up}{}", url_of(&media.save(destination)?));
            self.writer.block().markup(if media.is_image() { "!" } else { "" }).link(&label, &url);
        } else if let Some(url) = part.uri.as_ref().map(|uri| uri.decode()).filter(|url| is_safe_url(url)) {
            self.writer.block().link(&label, &url);
        } else {
            self.writer.note(&label);
        }
        Ok(())
    }
}
