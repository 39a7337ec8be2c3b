//! `show` and `context`.

use std::io::Write;

use anyhow::{Result, bail};
use asr_core::record::Record;

use super::args::{Context, Global, OneSession, Show};
use super::json_list::JsonList;
use super::page::Page;
use super::terminal::{self, Stdout};
use super::{Verdict, report};
use crate::outcome::Outcome;
use crate::stream::RawRecord;
use crate::view::{Conversation, Step, Transcript};
use crate::{Library, UsageError};

pub fn show(global: &Global, args: &Show, out: &mut Stdout) -> Result<Verdict> {
    with_session(global, &args.one, |library, transcript| {
        let conversation = conversation(library, transcript, None)?;
        if args.one.query.json {
            return JsonList::write(out, |out| conversation.steps(args.all, |step| write_step(&step, out)));
        }
        let mut page = Page::new(out, args.one.query.filters.zone(), args.one.full, false);
        page.heading(transcript)?;
        conversation.steps(args.all, |step| Ok(page.step(&step)?))
    })
}

pub fn context(global: &Global, args: &Context, out: &mut Stdout) -> Result<Verdict> {
    with_session(global, &args.one, |library, transcript| {
        let conversation = conversation(library, transcript, args.at.as_deref())?;
        if args.one.query.json {
            return JsonList::write(out, |out| conversation.context(|item| Ok(writeln!(out, "{{{}", members(item))?)));
        }
        let mut page = Page::new(out, args.one.query.filters.zone(), args.one.full, true);
        conversation.context(|item| Ok(page.record(item)?))
    })
}

fn with_session(
    global: &Global,
    args: &OneSession,
    work: impl FnOnce(&Library, &Transcript<'_>) -> Result<()>,
) -> Result<Verdict> {
    let (library, mut filter) = args.query.open(global)?;
    filter.sessions.extend(args.id.clone());
    let session = match library.select(&filter)?[..] {
        [session] => session,
        [] => return report::query(&Outcome::of(&library), true),
        _ => bail!(UsageError("name one session, or use --current; see `asr-host list`".into())),
    };
    let transcript = Transcript::read(session, library.threads(), None)?;
    let mut outcome = Outcome::default();
    outcome.add_converted(session, transcript.report());
    if !transcript.is_empty() {
        work(&library, &transcript)?;
    }
    report::query(&outcome, transcript.is_empty())
}

fn conversation<'t, 'l>(
    library: &'l Library,
    transcript: &'t Transcript<'l>,
    at: Option<&str>,
) -> Result<Conversation<'t, 'l>> {
    let conversation = at.map_or_else(
        || Conversation::of(transcript, library),
        |record| Conversation::at(transcript, record, library),
    )?;
    if let Some(ancestor) = conversation.missing_ancestor() {
        terminal::warning(&format!("the history inherited from {ancestor} is not in the inputs"));
    }
    Ok(conversation)
}

/// The record, with its `seq` and with `inheritedFrom` and `undone` where they apply.
fn write_step(step: &Step<'_, '_>, out: &mut dyn Write) -> Result<()> {
    write!(out, "{{\"seq\":{},", step.seq)?;
    if step.is_inherited {
        write!(out, "\"inheritedFrom\":{},", serde_json::to_string(&step.session.name())?)?;
    }
    Ok(writeln!(out, "{}{}", if step.is_undone { "\"undone\":true," } else { "" }, members(step.record))?)
}

/// The record's JSON after its opening brace and any `seq`, which only an archived record has.
fn members<'a>(record: &Record<'a>) -> &'a str {
    let raw = record.json.raw();
    &raw[raw.len() - RawRecord(raw.as_bytes()).members().len()..]
}
