//! A session's records as rows. Copies and echoes have none, so that every count and sum is right as it stands.

use std::collections::BTreeMap;

use anyhow::Result;
use asr_core::json::Text;
use asr_core::record::*;
use asr_core::time;

use super::schema::*;
use crate::export::diff::Diff;
use crate::view::{self, Calls, Meter, Totals, Transcript};

/// Beyond this, the oldest call stops waiting, and a result that still comes goes to `extra_results`.
const MOST_WAITING_BYTES: usize = 48 << 20;

pub fn of_session(transcript: &Transcript<'_>, emit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
    let mut rows = Rows {
        transcript,
        emit,
        name: transcript.session.name(),
        meter: Meter::default(),
        calls: Calls::default(),
        waiting: BTreeMap::new(),
        waiting_bytes: 0,
        cost_growth: Some(Vec::new()),
        session: SessionRow::default(),
    };
    transcript.records(|seq, record| rows.add(seq, record))?;
    rows.finish()
}

struct Rows<'r> {
    transcript: &'r Transcript<'r>,
    emit: &'r mut dyn FnMut(Row) -> Result<()>,
    name: String,
    meter: Meter,
    calls: Calls<usize>,
    /// The calls that have no result yet, by `seq`.
    waiting: BTreeMap<usize, (Option<Time>, CallRow)>,
    waiting_bytes: usize,
    /// `None` once a response has had a cost of its own.
    cost_growth: Option<Vec<Row>>,
    /// What the summary does not know of the session.
    session: SessionRow,
}

impl Rows<'_> {
    fn add(&mut self, seq: usize, record: &Record<'_>) -> Result<()> {
        self.meter.advance(record);
        self.calls.follow(record);
        self.add_usage(seq, record)?;
        let is_undone = self.transcript.is_undone(seq);
        match &record.body {
            Body::Session(Session { repos, .. }) | Body::SessionInfo(SessionInfo { repos, .. }) => self.add_repo(repos),
            Body::ToolCall(call) => self.add_call(seq, record, call)?,
            Body::ToolResult(result) => self.add_result(seq, record, result)?,
            _ if record.is_copy() => {}
            Body::Message(message) if message.echo != Some(true) => {
                self.write(seq, MessageRow { is_undone, ..message_row(record, message) })?
            }
            Body::FileChange(change) => self.write(seq, ChangeRow { is_undone, ..change_row(record, change) })?,
            _ => {}
        }
        Ok(())
    }

    fn row(&self, seq: usize, fields: impl Fields) -> Row {
        Row::new(&self.name, seq, self.meter.time().map(Time), fields)
    }

    fn write(&mut self, seq: usize, fields: impl Fields) -> Result<()> {
        let row = self.row(seq, fields);
        (self.emit)(row)
    }

    fn add_repo(&mut self, repos: &[Repo<'_>]) {
        let Some(repo) = repos.first() else { return };
        self.session.git_remote = self.session.git_remote.take().or(text(&repo.remote));
        self.session.git_branch = self.session.git_branch.take().or(text(&repo.branch));
    }

    fn add_usage(&mut self, seq: usize, record: &Record<'_>) -> Result<()> {
        let is_undone = self.transcript.is_undone(seq);
        if let Some(spend) = record.spend() {
            let mut totals = Totals::default();
            totals.add(&spend);
            self.cost_growth.take_if(|_| !totals.cost.is_empty());
            let model = spend.model.and_then(Model::name).map(Text::to_string);
            self.write(seq, UsageRow { model, is_undone, ..usage_row(record, totals) })?;
        }
        if let Some(growth) = self.meter.cost_growth(record) {
            let row = self.row(seq, UsageRow { is_undone, ..usage_row(record, growth) });
            if let Some(rows) = &mut self.cost_growth {
                rows.push(row);
            }
        }
        Ok(())
    }

    fn add_call(&mut self, seq: usize, record: &Record<'_>, call: &ToolCall<'_>) -> Result<()> {
        self.calls.add_call(call.call_id.as_ref(), seq);
        if record.is_copy() {
            return Ok(());
        }
        let row = CallRow { is_undone: self.transcript.is_undone(seq), ..call_row(record, call) };
        self.waiting_bytes += waiting_weight(&row);
        self.waiting.insert(seq, (self.meter.time().map(Time), row));
        while self.waiting_bytes > MOST_WAITING_BYTES && self.waiting.len() > 1 {
            self.give_up_oldest()?;
        }
        Ok(())
    }

    fn give_up_oldest(&mut self) -> Result<()> {
        let Some((seq, (time, call))) = self.waiting.pop_first() else { return Ok(()) };
        self.waiting_bytes -= waiting_weight(&call);
        (self.emit)(Row::new(&self.name, seq, time, call))
    }

    fn add_result(&mut self, seq: usize, record: &Record<'_>, result: &ToolResult<'_>) -> Result<()> {
        let call_seq = self.calls.add_result(result.call_id.as_ref()).map(|(seq, _)| *seq);
        if record.is_copy() {
            return Ok(());
        }
        let row = result_row(record, result);
        let Some((call_seq, (time, call))) = call_seq.and_then(|seq| self.waiting.remove_entry(&seq)) else {
            let call_seq = call_seq.map(|seq| seq as u64);
            return self.write(seq, ResultRow { call_seq, is_undone: self.transcript.is_undone(seq), ..row });
        };
        self.waiting_bytes -= waiting_weight(&call);
        let ResultRow { status, exit_code, duration_ms, output, .. } = row;
        let server = call.server.or(server(&result.provider));
        let subagent = call.subagent.or(subagent(&result.subagent));
        let result_seq = Some(seq as u64);
        let answered = CallRow { server, subagent, result_seq, status, exit_code, duration_ms, output, ..call };
        (self.emit)(Row::new(&self.name, call_seq, time, answered))
    }

    fn finish(mut self) -> Result<()> {
        while !self.waiting.is_empty() {
            self.give_up_oldest()?;
        }
        self.cost_growth.into_iter().flatten().try_for_each(&mut *self.emit)?;
        let summary = self.transcript.summary().clone();
        let time = |time: Option<String>| time::to_millis(&time?).map(Time);
        let session = SessionRow {
            session_id: self.transcript.session.id().to_owned(),
            agent_version: summary.agent_version,
            end_time: time(summary.ended_at),
            title: summary.title,
            first_prompt: summary.first_prompt,
            cwd: summary.cwd,
            spawned_by: summary.spawned_by,
            forked_from: summary.forked_from,
            prompts: summary.prompts,
            tool_calls: summary.tool_calls,
            input_tokens: summary.tokens.input,
            output_tokens: summary.tokens.output,
            gaps: summary.gaps,
            ..self.session
        };
        (self.emit)(Row::new(&self.name, 0, time(summary.started_at), session))
    }
}

fn waiting_weight(call: &CallRow) -> usize {
    size_of::<CallRow>() + [&call.input, &call.input_text].into_iter().flatten().map(String::len).sum::<usize>()
}

fn message_row(record: &Record<'_>, message: &Message<'_>) -> MessageRow {
    let parts = message.parts();
    let is_prompt = record.human_prompt().is_some();
    let lead = message.prompt_parts().next().or(parts.first());
    let reasoning: Vec<_> = parts.iter().flat_map(view::reasoning).map(Text::decode).collect();
    let is_attachment =
        |part: &&Part<'_>| matches!(part.kind, PartKind::Image | PartKind::Audio | PartKind::ResourceLink);
    MessageRow {
        turn_id: text(&record.envelope.turn_id),
        role: message.role.to_string(),
        author: word(lead.and_then(|part| part.author.as_ref()).or(message.author.as_ref())),
        origin: word(lead.and_then(|part| part.origin.as_ref()).or(message.origin.as_ref())),
        phase: word(message.phase.as_ref()),
        is_prompt,
        is_injected: view::is_injected(message),
        in_context: record.is_in_context(),
        text: parts.iter().any(|part| part.as_text().is_some()).then(|| plain_text(parts).into_owned()),
        reasoning: (!reasoning.is_empty()).then(|| reasoning.join("\n\n")),
        attachments: parts.iter().filter(is_attachment).count() as u64,
        ..MessageRow::default()
    }
}

fn call_row(record: &Record<'_>, call: &ToolCall<'_>) -> CallRow {
    CallRow {
        turn_id: text(&record.envelope.turn_id),
        call_id: text(&call.call_id),
        parent_call_id: text(&call.parent_call_id),
        name: text(&call.name),
        kind: word(call.kind.as_ref()),
        requested_by: word(call.requested_by.as_ref()),
        server: server(&call.provider),
        subagent: subagent(&call.subagent),
        in_context: record.is_in_context(),
        input: call.input.as_ref().map(|input| input.as_str().to_owned()),
        input_text: text(&call.input_text),
        ..CallRow::default()
    }
}

fn result_row(record: &Record<'_>, result: &ToolResult<'_>) -> ResultRow {
    ResultRow {
        turn_id: text(&record.envelope.turn_id),
        call_id: text(&result.call_id),
        in_context: record.is_in_context(),
        status: word(result.status.as_ref()),
        exit_code: result.exec.as_ref().and_then(|exec| exec.exit_code),
        duration_ms: result.duration_ms,
        output: Some(view::result_text(result).into_owned()),
        ..ResultRow::default()
    }
}

fn usage_row(record: &Record<'_>, Totals { responses, tokens, mut cost }: Totals) -> UsageRow {
    let (currency, cost) = cost.pop_first().unzip();
    UsageRow {
        turn_id: text(&record.envelope.turn_id),
        is_response: responses > 0,
        input_tokens: tokens.input,
        cache_read_tokens: tokens.cache_read,
        cache_write_tokens: tokens.cache_write,
        output_tokens: tokens.output,
        reasoning_tokens: tokens.reasoning,
        total_tokens: tokens.total(),
        cost,
        currency,
        ..UsageRow::default()
    }
}

fn change_row(record: &Record<'_>, change: &FileChange<'_>) -> ChangeRow {
    let diff = Diff::of(change);
    let (lines_added, lines_removed) = diff.as_ref().map(Diff::added_and_removed).unzip();
    ChangeRow {
        turn_id: text(&record.envelope.turn_id),
        call_id: text(&change.call_id),
        path: change.path.to_string(),
        old_path: text(&change.old_path),
        op: word(change.op.as_ref()),
        status: word(change.status.as_ref()),
        lines_added,
        lines_removed,
        diff: diff.map(|diff| diff.text),
        ..ChangeRow::default()
    }
}

fn server(provider: &Option<ToolProvider<'_>>) -> Option<String> {
    text(&provider.as_ref()?.server)
}

fn subagent(subagent: &Option<Subagent<'_>>) -> Option<String> {
    text(&subagent.as_ref()?.session)
}

fn text(text: &Option<Text<'_>>) -> Option<String> {
    text.as_ref().map(|text| text.decode().into_owned())
}

fn word(word: Option<&impl ToString>) -> Option<String> {
    word.map(ToString::to_string)
}
