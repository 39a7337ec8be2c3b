//! Records as a person reads them in a terminal.

use std::io::{Result, Write};

use asr_core::json::Text;
use asr_core::record::*;
use jiff::tz::TimeZone;

use super::terminal::{Stdout, Style, one_line, printable};
use crate::captions::{self, Notes, Standing};
use crate::spell::{count, moment, shortened};
use crate::view::{self, Step, Transcript};

/// Folded text keeps this many lines from its start, and half as many from its end.
const HEAD_LINES: usize = 8;
const LONGEST_LINE: usize = 300;

pub struct Page<'p> {
    out: &'p mut Stdout,
    zone: TimeZone,
    is_full: bool,
    /// Shows what the harness injected like any other message, instead of naming it in one line.
    shows_injected: bool,
    /// The one that was announced last.
    standing: Standing,
    notes: Notes,
}

impl<'p> Page<'p> {
    pub fn new(out: &'p mut Stdout, zone: TimeZone, is_full: bool, shows_injected: bool) -> Self {
        let (standing, notes) = Default::default();
        Self { out, zone, is_full, shows_injected: shows_injected || is_full, standing, notes }
    }

    pub fn heading(&mut self, transcript: &Transcript<'_>) -> Result<()> {
        let summary = transcript.summary();
        self.line(Some(Style::Bold), 0, &one_line(summary.label()))?;
        let tokens = summary.tokens.total().map(|tokens| count(tokens, "token"));
        let facts = [
            Some(transcript.session.name()),
            Some(moment(summary.started_at.as_deref(), &self.zone)),
            summary.cwd.clone(),
            tokens,
        ];
        self.line(Some(Style::Dim), 0, &facts.into_iter().flatten().collect::<Vec<_>>().join(" · "))?;
        captions::parents(summary)
            .try_for_each(|(link, other)| self.line(Some(Style::Dim), 0, &format!("{link} {other}")))
    }

    pub fn step(&mut self, step: &Step<'_, '_>) -> Result<()> {
        let standing = Standing::of(step);
        if standing != self.standing && step.record.is_in_context() {
            self.rule(Style::Yellow, &standing.caption())?;
            self.standing = standing;
        }
        self.record(step.record)
    }

    pub fn record(&mut self, record: &Record<'_>) -> Result<()> {
        match &record.body {
            Body::Message(message) if message.echo != Some(true) => self.message(message, record.envelope.ts.as_ref()),
            Body::ToolCall(call) => {
                self.line(Some(Style::Cyan), 2, &format!("→ {}", captions::tool_name(call)))?;
                self.folded(None, &view::call_input(call))
            }
            Body::ToolResult(result) => self.result(result),
            Body::FileChange(change) => self.note(&format!("{} {}", captions::change(change), change.path)),
            Body::Compaction(compaction) => self.rule(Style::Yellow, &captions::compaction(compaction)),
            Body::Plan(plan @ Plan { plan_type: PlanType::Document | PlanType::Goal, text: Some(text), .. }) => {
                self.note(&captions::plan(plan))?;
                self.folded(None, &text.decode())
            }
            Body::Gap(gap) => self.rule(Style::Red, &captions::gap(gap)),
            body => self.notes.about(body).map_or(Ok(()), |note| self.note(&note)),
        }
    }

    fn message(&mut self, message: &Message<'_>, ts: Option<&Text<'_>>) -> Result<()> {
        let parts = message.parts();
        let is_injected = view::is_injected(message);
        if is_injected && !self.shows_injected {
            let opening = parts.iter().find_map(Part::as_text).map(|text| captions::opening(text, 60));
            return self.note(&format!("{} (injected): {}", message.role, opening.unwrap_or_default()));
        }
        if parts.iter().all(|part| part.kind == PartKind::Reasoning) {
            return parts.iter().try_for_each(|part| self.part(part, true));
        }
        let author = parts
            .iter()
            .find_map(|part| message.author_of(part))
            .filter(|author| !matches!(author, Author::Human | Author::Model));
        let author = author.map(|author| format!(" ({author})")).unwrap_or_default();
        let time = ts.map(|ts| format!("  {}", moment(Some(&ts.decode()), &self.zone))).unwrap_or_default();
        writeln!(self.out)?;
        let style = if message.role == Role::Assistant { Style::Green } else { Style::Bold };
        self.line(Some(style), 0, &format!("{}{author}{time}", message.role))?;
        parts.iter().try_for_each(|part| self.part(part, is_injected))
    }

    fn result(&mut self, result: &ToolResult<'_>) -> Result<()> {
        let exit = result.exec.as_ref().and_then(|exec| exec.exit_code).map(|code| format!("exit {code}"));
        let facts: Vec<_> = [result.status.as_ref().map(Status::to_string), exit].into_iter().flatten().collect();
        let style = if result.status == Some(Status::Error) { Style::Red } else { Style::Cyan };
        self.line(Some(style), 2, &format!("← {}", if facts.is_empty() { "result".into() } else { facts.join(", ") }))?;
        self.folded(Some(Style::Dim), &view::result_text(result))?;
        result.parts().iter().filter(|part| part.kind != PartKind::Text).try_for_each(|part| self.part(part, true))
    }

    fn part(&mut self, part: &Part<'_>, folds: bool) -> Result<()> {
        match (&part.kind, part.as_text()) {
            (_, Some(text)) if folds => self.folded(None, &text.decode()),
            (_, Some(text)) => text.decode().lines().try_for_each(|line| self.line(None, 2, line)),
            (PartKind::Reasoning, _) => {
                self.note("reasoning")?;
                view::reasoning(part).try_for_each(|text| self.folded(Some(Style::Dim), &text.decode()))
            }
            _ => self.note(&captions::attachment(part)),
        }
    }

    fn folded(&mut self, style: Option<Style>, text: &str) -> Result<()> {
        let total = text.lines().count();
        let hidden = if self.is_full || total <= 2 * HEAD_LINES { 0..0 } else { HEAD_LINES..total - HEAD_LINES / 2 };
        for (index, line) in text.lines().enumerate() {
            if !hidden.contains(&index) {
                self.line(style, 4, &shortened(line, if self.is_full { usize::MAX } else { LONGEST_LINE }))?;
            } else if index == hidden.start {
                self.line(Some(Style::Dim), 4, &format!("… {} (--full shows them)", count(hidden.len(), "more line")))?;
            }
        }
        Ok(())
    }

    fn note(&mut self, text: &str) -> Result<()> {
        self.line(Some(Style::Dim), 2, &format!("· {}", one_line(text)))
    }

    fn rule(&mut self, style: Style, text: &str) -> Result<()> {
        writeln!(self.out)?;
        self.line(Some(style), 0, &format!("── {} ──", one_line(text)))
    }

    fn line(&mut self, style: Option<Style>, indent: usize, text: &str) -> Result<()> {
        let text = printable(text.trim_end());
        let indent = if text.is_empty() { 0 } else { indent };
        writeln!(
            self.out,
            "{:indent$}{}",
            "",
            style.map_or(text.as_ref().into(), |style| self.out.palette().paint(style, &text))
        )
    }
}
