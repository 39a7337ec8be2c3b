//! Walks a session's records and fills its pages.

use std::collections::BTreeMap;

use anyhow::Result;
use asr_core::json::Text;
use asr_core::record::*;
use jiff::Timestamp;
use jiff::civil::Date;
use maud::{Html, html};

use super::forks::Forks;
use super::frame::Plain;
use super::layout::{Block, Tool};
use super::pages::{Pages, Place};
use super::{Entry, blocks, page_path};
use crate::captions::{self, ASSISTANT, Notes, Standing};
use crate::export::Export;
use crate::export::prose::url_of;
use crate::spell::moment;
use crate::view::{self, Calls, Conversation, Meter, Step, Transcript};

pub fn write(export: &Export<'_>, transcript: &Transcript<'_>, mut children: Vec<&Entry>) -> Result<Entry> {
    let (session, summary) = (transcript.session, transcript.summary());
    children.sort_by_key(|child| (&child.summary.started_at, &child.name));
    let mut walk = Walk::new(export, transcript, &children);
    // Inherited turns are shown here only if there is no page to link to.
    if summary.inherits_from.iter().all(|from| export.exported(from).is_some()) {
        transcript.records(|seq, record| {
            walk.step(&Step { record, session, seq, is_inherited: false, is_undone: transcript.is_undone(seq) })
        })?;
    } else {
        let conversation = Conversation::of(transcript, export.library)?;
        if let Some(missing) = conversation.missing_ancestor() {
            walk.pages.add(blocks::warning(&captions::missing_history(missing)))?;
        }
        conversation.steps(true, |step| walk.step(&step))?;
    }
    let Walk { pages, forks, tokens_by_day, .. } = walk;
    let entry = Entry {
        name: session.name(),
        agent: session.agent().to_owned(),
        url: url_of(&page_path(export, session, 1)),
        title: captions::title(transcript),
        summary: summary.clone(),
        origin: forks.origin,
        tokens_by_day,
    };
    pages.finish(&entry, &children)?;
    Ok(entry)
}

struct Walk<'w> {
    export: &'w Export<'w>,
    cwd: Option<&'w str>,
    pages: Pages<'w>,
    forks: Forks<'w>,
    /// Each call's place and name.
    calls: Calls<(Place, String)>,
    notes: Notes,
    speaker: String,
    meter: Meter,
    tokens_by_day: BTreeMap<Date, u64>,
}

impl<'w> Walk<'w> {
    fn new(export: &'w Export<'w>, transcript: &'w Transcript<'w>, children: &[&'w Entry]) -> Self {
        let forks = Forks::new(transcript.session.name(), children);
        let (cwd, pages) = (transcript.summary().cwd.as_deref(), Pages::new(export, transcript));
        let (calls, notes, speaker, meter, tokens_by_day) = Default::default();
        Self { export, cwd, pages, forks, calls, notes, speaker, meter, tokens_by_day }
    }

    fn step(&mut self, step: &Step<'_, '_>) -> Result<()> {
        let record = step.record;
        self.pages.standing = Standing::of(step);
        self.calls.follow(record);
        self.show(record)?;
        if step.is_inherited {
            return Ok(());
        }
        self.count(record);
        self.forks.add(record).into_iter().try_for_each(|child| self.pages.add_fork(child))
    }

    fn count(&mut self, record: &Record<'_>) {
        self.meter.advance(record);
        if let Some(tokens) = record.spend().and_then(|spend| spend.tokens.total())
            && let Some(time) = self.meter.time().and_then(|time| Timestamp::from_millisecond(time).ok())
        {
            let day = self.tokens_by_day.entry(self.export.options.zone.to_datetime(time).date()).or_default();
            *day = day.saturating_add(tokens);
        }
    }

    fn show(&mut self, record: &Record<'_>) -> Result<()> {
        let markup = match &record.body {
            Body::Session(Session { system_prompt: Some(prompt), .. }) => {
                return self.pages.add(Block::injected(prompt, blocks::code("", &prompt.decode())));
            }
            Body::Message(message) if message.echo != Some(true) => return self.message(message, record),
            Body::ToolCall(call) => return self.call(call, record),
            Body::ToolResult(result) => return self.result(result),
            Body::FileChange(change) => blocks::change(change, self.cwd),
            Body::Plan(plan) => blocks::plan(plan),
            Body::InputRequest(request) => blocks::questions(request),
            Body::InputResponse(InputResponse { answers: Some(answers), .. }) => blocks::answers(answers),
            Body::Compaction(compaction) => blocks::compaction(compaction),
            Body::Gap(gap) => blocks::warning(&captions::gap(gap)),
            body => match self.notes.about(body) {
                Some(note) => blocks::note(&note),
                None => return Ok(()),
            },
        };
        self.pages.add(markup)
    }

    fn message(&mut self, message: &Message<'_>, record: &Record<'_>) -> Result<()> {
        let (destination, is_injected) = (self.export.destination()?, view::is_injected(message));
        let mut spoken = String::new();
        for part in message.parts() {
            if is_injected || view::is_added(message, part) {
                let text = part.as_text().map_or_else(Text::default, Text::borrowed);
                self.pages.add(Block::injected(&text, blocks::verbatim(part, destination)?))?;
            } else {
                spoken += &blocks::part(part, captions::is_markdown(message, part), destination)?.into_string();
            }
        }
        if spoken.is_empty() {
            return Ok(());
        }
        let spoken = Html::from_already_escaped(spoken);
        let speaker = captions::speaker(message);
        if speaker == ASSISTANT {
            self.introduce_assistant(record)?;
            return self.pages.add(spoken);
        }
        let sender = message.from.as_ref().and_then(|from| from.session.as_ref());
        let heading = self.heading(speaker, self.session_url(sender), record);
        let opening = message.prompt_parts().find_map(Part::as_text).map(|text| captions::opening(text, 70));
        self.pages.add_prompt(html! { (heading) (spoken) }, opening.unwrap_or_else(|| self.speaker.clone()))
    }

    fn heading(&mut self, speaker: String, url: Option<String>, record: &Record<'_>) -> Html {
        self.speaker = speaker;
        html! {
            h2.speaker {
                @if let Some(url) = url { a href=(url) { (Plain(&self.speaker)) } } @else { (Plain(&self.speaker)) }
                @if let Some(ts) = &record.envelope.ts {
                    " " span.time { (moment(Some(&ts.decode()), &self.export.options.zone)) }
                }
            }
        }
    }

    fn introduce_assistant(&mut self, record: &Record<'_>) -> Result<()> {
        if self.speaker == ASSISTANT {
            return Ok(());
        }
        let heading = self.heading(ASSISTANT.into(), None, record);
        self.pages.add(heading)
    }

    fn session_url(&self, name: Option<&Text<'_>>) -> Option<String> {
        Some(self.pages.url(self.export.exported(&name?.decode())?, 1))
    }

    fn subagent_url(&self, subagent: &Option<Subagent<'_>>) -> Option<String> {
        self.session_url(subagent.as_ref()?.session.as_ref())
    }

    fn call(&mut self, call: &ToolCall<'_>, record: &Record<'_>) -> Result<()> {
        if call.requested_by != Some(Requester::User) {
            self.introduce_assistant(record)?;
        }
        let name = captions::tool_name(call);
        self.pages.add(Block::Tool(Box::new(Tool {
            name: name.clone(),
            gist: captions::gist(call),
            subagent: self.subagent_url(&call.subagent),
            body: vec![blocks::code("input", &view::call_input(call)).into()],
            ..Tool::default()
        })))?;
        self.calls.add_call(call.call_id.as_ref(), (self.pages.last_place(), name));
        Ok(())
    }

    /// A result joins its call, unless that is on an earlier page.
    fn result(&mut self, result: &ToolResult<'_>) -> Result<()> {
        let outcome = Tool {
            facts: captions::result_facts(result),
            status: result.status.clone(),
            subagent: self.subagent_url(&result.subagent),
            is_open: result.parts().iter().any(|part| part.kind == PartKind::Image),
            body: blocks::result(result, self.export.destination()?)?.into_iter().map(Html::into_string).collect(),
            ..Tool::default()
        };
        let call = self.calls.add_result(result.call_id.as_ref()).map(|(call, _)| &*call);
        let Some(outcome) = self.pages.join(call.map(|(place, _)| *place), outcome) else { return Ok(()) };
        let name = call.map_or(captions::LONE_RESULT.into(), |(_, name)| format!("Result of {name}"));
        self.pages.add(Block::Tool(Box::new(Tool { name, ..outcome })))
    }
}
