//! One session as a stream: gives each line its place in the tree, and hands it to the mapping of its type.

use std::ops::ControlFlow;

use asr_core::coverage::Fate;
use asr_core::json::{Text, Value};
use asr_core::lines::{Line, ReadError};
use asr_core::record::{Activity, Body, ConfigChange, Envelope, Gap, GapReason, Instructions, State};
use asr_core::tree::{Copies, Entry, Link, Occurrence, Tree};
use asr_core::{Emitter, Result, time};

use crate::compaction::Boundary;
use crate::discover::{Home, Plan};
use crate::log::Log;
use crate::repeated::Repeated;
use crate::response::Responses;
use crate::state::Settings;
use crate::tools::Tools;
use crate::{NAMESPACE, authors, header, is_record, key_of, reference, side_files};

/// Members whose content is free in form, so that coverage does not report what is in them as unknown.
const FREE_FORM: [&str; 3] = ["toolUseResult", "attachment", "compactMetadata"];

pub(crate) struct Mapper<'p> {
    pub home: &'p Home,
    pub log: &'p Log,
    copies: Option<&'p Copies>,
    pub forked_from: Option<String>,
    /// The time of a fork's first line of its own.
    pub forked_at: Option<i64>,
    pub tree: Tree,
    pub responses: Responses,
    pub tools: Tools,
    pub settings: Settings,
    pub boundary: Option<Boundary>,
    turn_id: Option<Text<'static>>,
    repeated: Repeated,
}

pub(crate) fn convert(Plan { home, number }: &Plan, out: &mut Emitter<'_>) -> Result<()> {
    let log = &home.logs[*number];
    let copies = home.kin.copies(&home.logs, *number, out.line_format(is_record));
    let (first, forked_from) = header::write(home, log, copies, out)?;
    let mut mapper = Mapper {
        home,
        log,
        copies,
        forked_from,
        forked_at: None,
        tree: Tree::default(),
        responses: Responses::default(),
        tools: Tools::default(),
        settings: Settings::default(),
        boundary: None,
        turn_id: None,
        repeated: Repeated::after_header(first.as_ref().map(|first| first.line().value).unwrap_or_default()),
    };
    if !log.is_subagent() {
        side_files::write_logs(home, log, out)?;
    }
    let failure = mapper.map_lines(out)?;
    mapper.close_boundary(out)?;
    mapper.responses.close(out, &mut mapper.tree)?;
    write_failure(out, "unreadable", failure)?;
    mapper.finish(out)
}

pub(crate) fn write_failure(out: &mut Emitter<'_>, id: &str, failure: Option<ReadError>) -> Result<()> {
    failure.map_or(Ok(()), |error| out.write(Envelope::new(id), Gap::new(GapReason::Unreadable, error.to_string())))
}

impl Mapper<'_> {
    fn map_lines(&mut self, out: &mut Emitter<'_>) -> Result<Option<ReadError>> {
        let log = self.log;
        if log.sidechain.is_none() {
            return out.read_lines(&log.source, &log.id, is_record, |out, line| self.map_line(out, line));
        }
        let mut mapped = Ok(());
        let outcome = log.skim(out.line_format(is_record), |line| {
            out.count_read(line.bytes);
            mapped = self.map_line(out, line);
            if mapped.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        mapped.map(|()| outcome.err())
    }

    fn map_line(&mut self, out: &mut Emitter<'_>, line: Line<'_>) -> Result<()> {
        let (mut entry, value) = (Entry::new(line), line.value);
        if entry.write_if_damaged(out)? {
            return Ok(());
        }
        if self.log.is_foreign(value) {
            out.leave_to_another(&line);
            return Ok(());
        }
        let kind = value.take_tag("type");
        entry.ts = value.take("timestamp");
        entry.key = key_of(value.get("uuid"));
        let subtype = match kind {
            "attachment" => value.get("attachment").get("type").tag(),
            "progress" => value.get("data").get("type").tag(),
            "system" => value.take_tag("subtype"),
            _ => "",
        };
        let is_in_tree = entry.key.is_some() || matches!(kind, "user" | "assistant");
        let fate = if is_in_tree {
            self.map_tree_line(out, &mut entry, kind, subtype)
        } else {
            self.map_state(out, &entry, kind)
        };
        match fate? {
            Some(fate @ (Fate::Vendor | Fate::Unknown)) => entry.keep(out, NAMESPACE, &[kind, subtype], fate),
            Some(fate) => {
                account(out, &line, &[kind, subtype], fate);
                Ok(())
            }
            None => Ok(()),
        }
    }

    /// `None` for a line that is accounted for later, or not needed.
    fn map_tree_line<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        entry: &mut Entry<'a>,
        kind: &str,
        subtype: &str,
    ) -> Result<Option<Fate>> {
        let value = entry.line.value;
        let owner = self.copies.filter(|_| entry.key.is_some()).and_then(|copies| copies.owner_at(entry.line.place));
        entry.copied_from = owner.map(reference);
        if self.forked_from.is_some() && owner.is_none() && self.forked_at.is_none() {
            self.forked_at = time::to_millis(value.get("timestamp").tag());
        }
        if let Some(turn_id) = value.take::<Text<'_>>("promptId").filter(|id| self.turn_id.as_ref() != Some(id)) {
            self.turn_id = Some(turn_id.into_owned());
        }
        entry.turn_id = self.turn_id.clone();
        if !out.need().includes_conversation() {
            return self.count_usage(out, entry, kind).map(|()| None);
        }
        entry.parent = key_of(value.get("parentUuid"));
        let occurrence = self.tree.occurrence(entry);
        if occurrence != Occurrence::First {
            entry.copied_from.get_or_insert_with(|| reference(&self.log.id));
        }
        if occurrence == Occurrence::Repeated {
            return Ok(Some(Fate::Vendor));
        }
        entry.in_context = self.log.is_subagent() || !value.get("isSidechain").is_true();
        self.repeated.take(out, entry)?;
        if value.get("isCompactSummary").is_true() {
            return self.map_summary(out, entry).map(Some);
        }
        if !matches!(kind, "attachment" | "progress") {
            self.close_boundary(out)?;
        }
        match (kind, subtype) {
            ("assistant", _) => self.map_assistant(out, entry).map(Some),
            ("user", _) => self.map_user(out, entry).map(Some),
            ("attachment", _) => self.map_attachment(out, entry, subtype).map(Some),
            ("system", "compact_boundary") => self.open_boundary(out, entry).map(|()| None),
            ("system", _) => self.map_system(out, entry, subtype).map(Some),
            _ => self.keep_aside(out, entry, if kind == "progress" { Fate::Vendor } else { Fate::Unknown }).map(Some),
        }
    }

    /// Places a line in the tree and writes its records.
    pub fn write<'a>(
        &mut self,
        out: &mut Emitter<'_>,
        entry: &Entry<'a>,
        link: Link,
        bodies: impl IntoIterator<Item = Body<'a>>,
    ) -> Result<Fate> {
        match link {
            _ if !entry.in_context => self.tree.enter(out, entry, Link::Aside),
            Link::Child if entry.key.is_none() => self.tree.enter_next(entry),
            link => self.tree.enter(out, entry, link),
        }?;
        self.tree.write(out, entry, bodies).map(|()| Fate::Mapped)
    }

    pub fn keep_aside(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, fate: Fate) -> Result<Fate> {
        self.tree.enter(out, entry, Link::Aside).map(|()| fate)
    }

    fn map_user(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>) -> Result<Fate> {
        let value = entry.line.value;
        let content = value.get("message").get("content");
        if !content.exists() {
            return self.keep_aside(out, entry, Fate::Unknown);
        }
        value.get("message").take_tag("role");
        if has_results(content) {
            return self.map_results(out, entry);
        }
        let message = authors::user_message(value, self.log.is_subagent());
        let stop = authors::interruption(&message);
        if !value.get("isMeta").is_true() {
            self.responses.close(out, &mut self.tree)?;
        }
        let link = if value.get("isMeta").is_true() { self.trailer() } else { Link::Child };
        self.write(out, entry, link, [message.into()])?;
        stop.map_or(Ok(()), |stop| entry.write_beside(out, "state", stop))?;
        Ok(Fate::Mapped)
    }

    /// What the harness adds while calls are answered, or before a summary, is part of their node.
    fn trailer(&self) -> Link {
        if self.responses.has_calls() || self.boundary.is_some() { Link::Trailer } else { Link::Child }
    }

    fn map_attachment(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, subtype: &str) -> Result<Fate> {
        let value = entry.line.value;
        if subtype == "queued_command" {
            self.settings.has_queued_command = true;
            return self.write(out, entry, Link::Child, [authors::queued(value, self.log.is_subagent()).into()]);
        }
        let Some(message) = authors::rendered(value, subtype) else {
            if !["prompt_snapshot", "command_permissions"].contains(&subtype) && !subtype.starts_with("hook_") {
                self.tree.declare_lost("injected_context");
            }
            return self.keep_aside(out, entry, Fate::Vendor);
        };
        let files = value.get("attachment").get("files").items().filter(|_| subtype == "instructions");
        let instructions = files.map(|file| {
            let kind = file.take::<String>("type").map_or_else(|| "file".into(), |kind| kind.to_lowercase().into());
            Instructions { kind, path: file.take("path"), text: file.take("content") }.into()
        });
        let bodies: Vec<Body<'_>> = [message.into()].into_iter().chain(instructions).collect();
        self.write(out, entry, self.trailer(), bodies)
    }

    fn map_system(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, subtype: &str) -> Result<Fate> {
        let value = entry.line.value;
        match subtype {
            "local_command" => self.write(out, entry, Link::Child, [authors::command_echo(value).into()]),
            "turn_duration" => {
                self.responses.close(out, &mut self.tree)?;
                self.write(out, entry, Link::Aside, [State { state: Activity::Idle, ..State::default() }.into()])
            }
            "model_fallback" => {
                let change = ConfigChange { model: value.take("fallbackModel"), ..ConfigChange::default() };
                self.write(out, entry, Link::Aside, [change.into()])
            }
            "microcompact_boundary" => {
                self.tree.declare_lost("context");
                self.keep_aside(out, entry, Fate::Vendor)
            }
            "api_error" | "stop_hook_summary" | "away_summary" | "bridge_status" | "informational" | "" => {
                self.keep_aside(out, entry, Fate::Vendor)
            }
            _ => self.keep_aside(out, entry, Fate::Unknown),
        }
    }
}

pub(crate) fn has_results(content: Value<'_>) -> bool {
    content.items().any(|block| block.get("type").tag() == "tool_result")
}

/// For a line whose records were written.
pub(crate) fn account(out: &mut Emitter<'_>, line: &Line<'_>, native_type: &[&str], fate: Fate) {
    match native_type {
        ["assistant", ..] => line.value.get("message").get("usage").mark_taken(),
        _ => FREE_FORM.iter().for_each(|key| line.value.get(key).mark_taken()),
    }
    out.account(line, native_type, fate);
}
