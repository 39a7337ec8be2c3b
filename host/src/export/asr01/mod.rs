//! The published Agent Session Record 0.1: a stream for each session, with undone work in its place.

mod tools;
mod values;

use std::io::Write;

use anyhow::Result;
use asr_core::hash::xxh3_64;
use asr_core::json::{Encode, Json, Text};
use asr_core::record::{
    Body, Compaction, ConfigChange, Evidence, Gap, GapReason, Inference, InheritMode, Lineage, Message, Part, Record,
    Scope, Session, SessionInfo, Tokens, UsageSummary, Vcs,
};
use foldhash::HashSet;
use values::{EXTENSION, Losses, absolute_path, record_id, session_reference};

use super::Export;
use super::interchange::{Member, Members, Object, Output, object, rfc3339};
use crate::view::Transcript;

/// What no stream holds. Vendor records and `_meta` are left out as only their provider knows what in them is opaque.
const ALWAYS_MISSING: [&str; 4] = ["approvals", "commits", "native_data", "tools"];
const NO_META: Object<()> = Object(());

pub fn write(_: &Export<'_>, transcript: &Transcript<'_>, out: &mut dyn Write) -> Result<()> {
    let mut stream = Stream {
        transcript,
        out: Output::new(out),
        is_undone: false,
        cwd: None,
        links: tools::Links::default(),
        inferences: HashSet::default(),
        losses: Losses::default(),
    };
    transcript.records(|seq, record| {
        stream.is_undone = transcript.is_undone(seq);
        stream.add(record)
    })?;
    if transcript.has_gauges() {
        stream.losses.add("running_totals");
    }
    stream.finish()
}

struct Stream<'s> {
    transcript: &'s Transcript<'s>,
    out: Output<&'s mut dyn Write>,
    /// Of the record that is being written.
    is_undone: bool,
    cwd: Option<Text<'static>>,
    links: tools::Links,
    /// Hashes of the response IDs that are taken.
    inferences: HashSet<u64>,
    losses: Losses,
}

impl Stream<'_> {
    fn add(&mut self, record: &Record<'_>) -> Result<()> {
        self.links.follow(record);
        match &record.body {
            Body::Session(header) => self.header(record, header),
            Body::Message(message) if message.echo == Some(true) => Ok(()),
            Body::Message(message) => self.message(record, message),
            Body::ToolCall(call) => self.call(record, call),
            Body::ToolResult(result) => self.result(record, result),
            Body::FileChange(change) => self.file_change(record, change),
            Body::Inference(inference) => self.inference(record, inference),
            Body::UsageSummary(summary) => self.usage_summary(record, summary),
            Body::ConfigChange(change) => self.settings(record, change),
            Body::Compaction(compaction) => self.compaction(record, compaction),
            Body::SessionInfo(info) => self.info(record, info),
            Body::Vcs(vcs) => self.vcs(record, vcs),
            Body::Gap(gap) => self.gap(record, gap),
            Body::State(state) => self.extension(record, state),
            Body::Rewind(rewind) => self.extension(record, rewind),
            Body::InputRequest(request) => self.extension(record, request),
            Body::InputResponse(response) => self.extension(record, response),
            Body::Instructions(instructions) => self.extension(record, instructions),
            Body::Plan(plan) => self.extension(record, plan),
            Body::MemoryChange(change) => self.extension(record, change),
            Body::Vendor(_) => Ok(()),
        }
    }

    /// `meta` goes under our key of `_meta`.
    fn write(
        &mut self,
        kind: &str,
        record: &Record<'_>,
        members: Object<impl Members>,
        meta: Object<impl Members>,
    ) -> Result<()> {
        let envelope = &record.envelope;
        let mut id = record_id(envelope.id.borrowed());
        let mut inference_id = envelope.inference_id.as_ref().map(|id| self.free_id(id.borrowed()));
        // Other records name an inference by its `id`.
        if kind == "inference" {
            id =
                inference_id.take().filter(|id| self.inferences.insert(xxh3_64(id.escaped().as_bytes()))).unwrap_or(id);
        }
        let copied_from = envelope.copied_from.as_ref().map(|source| {
            let session = source.session.as_ref().and_then(session_reference);
            let record = source.record.as_ref().or(session.is_none().then_some(&envelope.id));
            object! { "session": session, "record": record.map(|id| record_id(id.borrowed())) }
        });
        let ts = rfc3339(envelope.ts.as_ref());
        if ts.is_none() && (envelope.ts.is_some() || record.body.carries_context()) {
            self.losses.add("timestamps");
        }
        let meta = object! { "undone": self.is_undone.then_some(true), "inContext": envelope.in_context, ..meta };
        let line = object! {
            "type": kind,
            "id": id,
            "ts": ts,
            "turnId": &envelope.turn_id,
            "inferenceId": inference_id,
            "copiedFrom": copied_from,
            "_meta": Object(Member(EXTENSION, meta, ())),
            ..members
        };
        self.out.write("", &line, "\n").map(drop)
    }

    /// An ID like `wanted` that no record of the session has.
    fn free_id<'t>(&self, mut wanted: Text<'t>) -> Text<'t> {
        while self.transcript.seq_of(&wanted.decode()).is_some() {
            wanted = format!("{wanted}+").into();
        }
        record_id(wanted)
    }

    fn header(&mut self, record: &Record<'_>, header: &Session<'_>) -> Result<()> {
        self.cwd = header.cwd.clone().map(Text::into_owned);
        let producer = object! {
            "name": env!("CARGO_PKG_NAME"),
            "version": env!("CARGO_PKG_VERSION"),
            "method": "converter",
            "source": &header.producer.source.format,
        };
        let inherited = self.transcript.summary().lossy.iter().map(|loss| match loss.as_str() {
            "exec.exit_code" => "exit_codes",
            loss => loss,
        });
        let members = object! {
            "formatVersion": "0.1",
            "agent": object! { "name": values::agent_name(&header.agent.name.decode()), "version": &header.agent.version },
            "sessionId": Some(header.session_id.borrowed()).filter(|id| !id.is_empty()).unwrap_or("unknown".into()),
            "producer": producer,
            "startedAt": rfc3339(header.started_at.as_ref()),
            "cwd": self.losses.unless("cwd", header.cwd.as_ref(), absolute_path),
            "repos": values::repos(&header.repos, header.cwd.as_ref(), &mut self.losses),
            "parent": header.lineage.as_ref().and_then(parent),
            "missing": ALWAYS_MISSING.into_iter().chain(inherited).collect::<Vec<_>>(),
            "extensions": vec![EXTENSION],
        };
        self.write("session", record, members, object! { "client": &header.client, "lineage": &header.lineage })?;
        let Some(prompt) = &header.system_prompt else { return Ok(()) };
        let message = object! {
            "type": "message",
            "id": self.free_id("asr-host.instructions".into()),
            "role": "system",
            "origin": "instructions",
            "content": vec![Part::text(prompt.borrowed())],
        };
        self.out.write("", &message, "\n").map(drop)
    }

    fn message(&mut self, record: &Record<'_>, message: &Message<'_>) -> Result<()> {
        if message.content.is_some() && message.display_content.is_some() {
            self.losses.add("display_content");
        }
        let members = object! {
            "role": &message.role,
            "author": &message.author,
            "origin": message.origin.as_ref().map(values::origin),
            "phase": &message.phase,
            "from": message.from.as_ref().and_then(|from| session_reference(from.session.as_ref()?)),
            "content": Some(values::parts(message.parts(), &mut self.losses)),
        };
        let meta = object! {
            "messageId": &message.message_id,
            "authorSource": &message.author_source,
            "recipients": &message.recipients,
        };
        self.write("message", record, members, meta)
    }

    fn inference(&mut self, record: &Record<'_>, inference: &Inference<'_>) -> Result<()> {
        let losses = &mut self.losses;
        let model = losses.unless("model", Some(inference), |inference| {
            let model = inference.model.as_ref().filter(|model| model.name().is_some())?;
            Some(object! { "provider": &model.provider, "id": &model.id, "requested": &model.requested })
        });
        let tokens = losses.unless("usage", Some(inference.usage), |usage| usage.map(Tokens::from)).unwrap_or_default();
        let mut count = |count| losses.unless("usage", count, values::count);
        let usage = object! {
            "inputTokens": count(tokens.input),
            "cacheReadTokens": count(tokens.cache_read),
            "cacheWriteTokens": count(tokens.cache_write),
            "outputTokens": count(tokens.output),
            "reasoningTokens": count(tokens.reasoning),
        };
        let cost = losses.unless("cost", Some(&inference.cost), |cost| values::cost(cost.as_ref()?));
        let members = object! { "model": model, "usage": usage, "cost": cost, "stopReason": &inference.stop_reason };
        self.write(
            "inference",
            record,
            members,
            object! { "purpose": &inference.purpose, "partial": inference.partial },
        )
    }

    fn usage_summary(&mut self, record: &Record<'_>, summary: &UsageSummary<'_>) -> Result<()> {
        match summary {
            UsageSummary { cumulative: true, .. } => {
                self.losses.add("running_totals");
                let Some(cost) = record.running_cost().and_then(values::cost) else { return Ok(()) };
                self.write("session_info", record, object! { "cost": cost }, NO_META)
            }
            UsageSummary { scope: Scope::Response, model, usage, cost, .. } => {
                let (model, cost) = (model.clone(), cost.clone());
                self.inference(record, &Inference { model, usage: *usage, cost, ..Inference::default() })
            }
            // Only a single model call may be written as an inference.
            _ => {
                self.losses.add("usage");
                self.extension(record, summary)
            }
        }
    }

    fn settings(&mut self, record: &Record<'_>, change: &ConfigChange<'_>) -> Result<()> {
        if change.options.is_some() {
            self.losses.add("agent_settings");
        }
        let settings = object! {
            "approval": &change.permission_mode,
            "sandbox": &change.sandbox,
            "modelSettings": object! { "reasoningEffort": &change.effort },
        };
        if settings.is_absent() && change.model.is_none() {
            return Ok(());
        }
        self.write(
            "session_info",
            record,
            object! { "agentSettings": Some(settings) },
            object! { "model": &change.model },
        )
    }

    fn compaction(&mut self, record: &Record<'_>, compaction: &Compaction<'_>) -> Result<()> {
        self.losses.add("context");
        if compaction.opaque.is_some() {
            self.losses.add("opaque_state");
        }
        let content: Vec<_> = compaction.summary.iter().map(|summary| Part::text(summary.borrowed())).collect();
        let members = object! { "role": "user", "author": "harness", "origin": "compaction", "content": Some(content) };
        self.write("message", record, members, object! { "kind": &compaction.kind, "trigger": &compaction.trigger })
    }

    fn info(&mut self, record: &Record<'_>, info: &SessionInfo<'_>) -> Result<()> {
        if !info.queued_input.is_empty() {
            self.losses.add("queued_input");
        }
        let repos = values::repos(&info.repos, self.cwd.as_ref(), &mut self.losses);
        let members = object! { "title": &info.title, "repos": repos };
        if members.is_absent() {
            let state = object! { "flags": &info.flags, "project": &info.project };
            return if state.is_absent() { Ok(()) } else { self.extension(record, &state) };
        }
        let meta = object! { "titleSource": &info.title_source, "flags": &info.flags, "project": &info.project };
        self.write("session_info", record, members, meta)
    }

    fn vcs(&mut self, record: &Record<'_>, vcs: &Vcs<'_>) -> Result<()> {
        let is_observed = matches!(vcs.evidence, Some(Evidence::NativeField | Evidence::NativeStructure));
        let members = object! {
            "action": &vcs.action,
            "status": "unknown",
            "evidence": if is_observed { "observed" } else { "reported" },
            "pr": object! { "url": &vcs.url },
        };
        self.write("vcs", record, members, object! { "head": &vcs.head })
    }

    fn gap(&mut self, record: &Record<'_>, gap: &Gap<'_>) -> Result<()> {
        let reason = match gap.reason {
            GapReason::Unparseable | GapReason::Incomplete => "unparseable",
            GapReason::MissingBase => "not_retained",
            _ => "unknown",
        };
        let meta = object! { "reason": &gap.reason, "byteLength": gap.byte_length };
        self.write("gap", record, object! { "reason": reason, "detail": &gap.detail }, meta)
    }

    /// A record that has no core type keeps its own, in our namespace.
    fn extension(&mut self, record: &Record<'_>, body: &impl Encode) -> Result<()> {
        let body = values::native(Json::encode(body).document().root(), &mut self.losses);
        self.write(&format!("{EXTENSION}/{}", record.body.kind()), record, NO_META, object! { "record": body })
    }

    fn finish(mut self) -> Result<()> {
        if self.out.has_mended {
            self.losses.add("lone_surrogates");
        }
        let missing: Vec<_> = self.losses.0.iter().collect();
        if missing.is_empty() {
            return Ok(());
        }
        let info =
            object! { "type": "session_info", "id": self.free_id("asr-host.missing".into()), "missing": missing };
        self.out.write("", &info, "\n").map(drop)
    }
}

fn parent<'l>(lineage: &'l Lineage<'l>) -> Option<impl Encode> {
    let (spawn, fork) = (lineage.spawned_by.as_ref(), lineage.forked_from.as_ref());
    let session = spawn.map(|spawn| &spawn.session).or(fork.map(|fork| &fork.session))?;
    let base = lineage
        .inherits
        .as_ref()
        .filter(|base| base.mode == InheritMode::Referenced && base.from.as_ref() == Some(session));
    Some(object! {
        "session": session_reference(session)?,
        "kind": if spawn.is_some() { "subagent" } else { "fork" },
        "callId": spawn.and_then(|spawn| spawn.call_id.as_ref()),
        "role": spawn.and_then(|spawn| spawn.role.as_ref()),
        "record": base.and_then(|base| base.through_id.clone()).map(record_id),
    })
}
