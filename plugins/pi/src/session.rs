//! One session file as a stream: the header, and each type of entry.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::{Text, Value};
use asr_core::lines::Line;
use asr_core::record::{
    Author, Body, Compaction, CompactionKind, ConfigChange, Envelope, Evidence, ForkedFrom, Gap, GapReason, Inference,
    Inherits, Lineage, Message, Origin, Part, Role, Session, SessionInfo, TitleSource, ToolResult,
};
use asr_core::tree::{Copies, Entry, Link, Occurrence, Tree};
use asr_core::{Emitter, Result};
use foldhash::HashMap;

use crate::discover::{Log, Plan};
use crate::messages::{self, FileCall};
use crate::{NAMESPACE, is_record, reference};

/// pi stores neither its own version, nor the state of the repository, nor where turns begin.
const LOSSES: &[&str] = &["agent_version", "vcs", "turns"];

/// What a context edit must know of the entry that it replaces. Any other is a user message.
pub(crate) enum Speaker {
    System,
    Assistant,
    Tool { call_id: Option<Text<'static>> },
}

pub(crate) struct Mapper<'p> {
    log: &'p Log,
    copies: Option<&'p Copies>,
    pub tree: Tree,
    pub speakers: HashMap<Key, Speaker>,
    /// The calls that change a file and have no result yet.
    pub file_calls: HashMap<Key, FileCall>,
    /// How many whole lines came before this one. Format 1 refers to entries by that number.
    index: u64,
}

pub(crate) fn convert(plan: &Plan, out: &mut Emitter<'_>) -> Result<()> {
    let log = plan.log();
    let copies = plan.copies(out.line_format(is_record));
    write_header(log, copies, out)?;
    let (tree, speakers, file_calls) = Default::default();
    let mut mapper = Mapper { log, copies, tree, speakers, file_calls, index: 0 };
    if let Some(error) = out.read_lines(&log.source, &log.id, is_record, |out, line| mapper.map_line(out, line))? {
        out.write(Envelope::new("unreadable"), Gap::new(GapReason::Unreadable, error.to_string()))?;
    }
    mapper.tree.write_losses(out)
}

fn write_header(log: &Log, copies: Option<&Copies>, out: &mut Emitter<'_>) -> Result<()> {
    let parent = log.parent.as_ref().map(|parent| parent.id.as_str());
    parent.into_iter().chain(copies.into_iter().flat_map(Copies::owners)).for_each(|other| out.depends_on(other));
    if log.parent.as_ref().is_some_and(|parent| !parent.is_present) {
        out.mark_degraded();
    }
    let native = log.header.as_ref().map(|(_, header)| header.document()).unwrap_or_default();
    let native = native.root();
    let format = format!("pi-session-{}", native.peek::<u64>("version").unwrap_or(1));
    ["type", "id"].into_iter().for_each(|key| native.get(key).mark_taken());
    let header = Session {
        started_at: native.take("timestamp"),
        cwd: native.take("cwd"),
        lineage: lineage(log, copies),
        ..out.header(&log.id, if native.exists() { &format } else { "pi-session" }, LOSSES)
    };
    out.write_with(Envelope::new("header"), header, |meta| meta.native(native.leftover()))
}

fn lineage(log: &Log, copies: Option<&Copies>) -> Option<Lineage<'static>> {
    let named = log.parent.as_ref().map(|parent| (parent.id.as_str(), Evidence::NativeField));
    let Some((parent, evidence)) = named.or_else(|| Some((copies?.owners().next_back()?, Evidence::Derived))) else {
        return log.header.as_ref().map(|_| Lineage::root());
    };
    let is_known_to_be_fresh = log.parent.as_ref().is_some_and(|parent| parent.is_present);
    let inherits = copies.and_then(|copies| copies.inherits(reference(parent)));
    Some(Lineage {
        forked_from: Some(ForkedFrom { session: reference(parent), ordinal: None, evidence }),
        inherits: inherits.or_else(|| is_known_to_be_fresh.then(Inherits::none)),
        ..Lineage::default()
    })
}

fn key_of(id: Value<'_>) -> Option<Key> {
    id.text().map(|id| Key::of_id(id.escaped()))
}

fn key_at(index: u64) -> Key {
    Key::of_facts([index.to_le_bytes()])
}

impl Mapper<'_> {
    fn map_line(&mut self, out: &mut Emitter<'_>, line: Line<'_>) -> Result<()> {
        let (mut entry, value) = (Entry::new(line), line.value);
        if entry.write_if_damaged(out)? {
            return Ok(());
        }
        let index = self.index;
        self.index += 1;
        let kind = value.take_tag("type");
        if self.log.header.as_ref().is_some_and(|(place, _)| *place == line.place) {
            value.mark_taken();
            out.account(&line, &[kind], Fate::Mapped);
            return Ok(());
        }
        if !is_record(value) && !value.get("parentId").exists() || kind == "session" {
            return entry.keep(out, NAMESPACE, &[kind], Fate::Unknown);
        }
        entry.ts = value.take("timestamp");
        entry.copied_from = self.copies.and_then(|copies| copies.owner_at(line.place)).map(reference);
        self.place(out, &mut entry, index)?;
        if !out.need().includes_conversation() && !value.get("message").or(value).get("usage").exists() {
            return Ok(());
        }

        let role = value.get("message").take_tag("role");
        match self.map_entry(out, entry.clone(), kind, role)? {
            Fate::Mapped => {
                // These are free in form, so coverage does not report what is in them as unknown.
                let holder = value.get("message").or(value);
                ["details", "usage"].iter().for_each(|key| holder.get(key).mark_taken());
                out.account(&line, &[kind, role], Fate::Mapped);
                Ok(())
            }
            fate => entry.keep(out, NAMESPACE, &[kind, role], fate),
        }
    }

    fn place(&mut self, out: &mut Emitter<'_>, entry: &mut Entry<'_>, index: u64) -> Result<()> {
        let value = entry.line.value;
        let id = key_of(value.get("id"));
        (entry.key, entry.parent) = (id.or(Some(key_at(index))), key_of(value.get("parentId")));
        let occurrence = self.tree.occurrence(entry);
        if occurrence != Occurrence::First {
            entry.copied_from.get_or_insert_with(|| reference(&self.log.id));
        }
        match occurrence {
            Occurrence::Repeated => {
                entry.in_context = false;
                Ok(())
            }
            _ if id.is_none() => self.tree.enter_next(entry),
            _ => self.tree.enter(out, entry, Link::Child),
        }
    }

    /// Writes the records of an entry and returns `Mapped`, or says why it has to be kept whole.
    fn map_entry(&mut self, out: &mut Emitter<'_>, entry: Entry<'_>, kind: &str, role: &str) -> Result<Fate> {
        let value = entry.line.value;
        let body: Body<'_> = match kind {
            "message" => return self.map_message(out, entry, role),
            "compaction" | "context_edit" if !entry.in_context => return Ok(Fate::Vendor),
            "compaction" => return self.map_compaction(out, entry).map(|()| Fate::Mapped),
            "context_edit" => return self.map_context_edit(out, &entry),
            "branch_summary" => {
                let call = messages::inference(value, Some("branch_summary".into()));
                let summary = value.take::<Text<'_>>("summary").filter(|summary| !summary.is_empty());
                self.tree.write(out, &entry, [summary_message(summary).into()])?;
                return write_side_call(out, entry, call).map(|()| Fate::Mapped);
            }
            "custom_message" => messages::injected(value).into(),
            "usage" => {
                let call = messages::inference(value, value.take("kind"));
                return side_call_entry(entry).write(out, call).map(|()| Fate::Mapped);
            }
            "model_change" => ConfigChange { model: value.take("modelId"), ..Default::default() }.into(),
            "thinking_level_change" => {
                ConfigChange { effort: value.take("thinkingLevel"), ..Default::default() }.into()
            }
            "session_info" => {
                let title = Some(value.take("name").unwrap_or_default());
                SessionInfo { title, title_source: Some(TitleSource::User), ..Default::default() }.into()
            }
            "label" | "custom" => return Ok(Fate::Vendor),
            _ => return Ok(Fate::Unknown),
        };
        self.tree.write(out, &entry, [body]).map(|()| Fate::Mapped)
    }

    /// The context becomes the system message, the summary, and the branch from the first kept entry on.
    fn map_compaction(&mut self, out: &mut Emitter<'_>, entry: Entry<'_>) -> Result<()> {
        let value = entry.line.value;
        let summary: Option<Text<'_>> = value.take("summary");
        let first_kept = key_of(value.get("firstKeptEntryId")).or(value.peek("firstKeptEntryIndex").map(key_at));
        if first_kept.is_some_and(|first| !self.tree.holds(first)) {
            self.tree.declare_lost("context");
        }
        let mut items = Vec::new();
        let system = value.get("systemMessage");
        if system.take_tag("role") == "system" {
            items.push(self.tree.inline(messages::system(system)));
        }
        items.push(self.tree.inline(summary_message(summary.clone())));
        let keeps_system = value.get("systemFold").tag() == "summarized";
        let is_system = |key: Option<Key>| matches!(key.and_then(|key| self.speakers.get(&key)), Some(Speaker::System));
        items.extend(self.tree.items_from(first_kept).into_iter().filter(|item| keeps_system || !is_system(item.key)));

        let call = messages::inference(value, Some("compaction".into()));
        let compaction_id = value.peek("id");
        let compaction = Compaction { compaction_id, kind: CompactionKind::Summary, summary, ..Default::default() };
        self.tree.compact(out, &entry, compaction, items)?;
        write_side_call(out, entry, call)
    }

    /// An edit of something that is not in the context, such as a failed response, changes nothing.
    fn map_context_edit(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>) -> Result<Fate> {
        let value = entry.line.value;
        let Some(target) = key_of(value.get("targetId")) else { return Ok(Fate::Unknown) };
        let replacement = value.get("replacement");
        let content = || Some(messages::parts(replacement.get("content")));
        let bodies: Vec<Body<'_>> = match self.speakers.get(&target) {
            _ if !replacement.exists() => Vec::new(),
            Some(Speaker::System) => return Ok(Fate::Vendor),
            Some(Speaker::Assistant) => messages::response(replacement.get("content")),
            Some(Speaker::Tool { call_id }) => {
                vec![ToolResult { call_id: call_id.clone(), content: content(), ..Default::default() }.into()]
            }
            None => vec![messages::injected(replacement).into()],
        };
        let with = bodies.into_iter().map(|body| self.tree.inline(body)).collect();
        Ok(if self.tree.edit(out, entry, target, with)? { Fate::Mapped } else { Fate::Vendor })
    }
}

fn summary_message(summary: Option<Text<'_>>) -> Message<'_> {
    Message {
        role: Role::User,
        author: Some(Author::Harness),
        origin: Some(Origin::Summary),
        content: summary.map(|summary| vec![Part::text(summary)]),
        ..Message::default()
    }
}

fn side_call_entry(entry: Entry<'_>) -> Entry<'_> {
    Entry { inference_id: Some(messages::inference_id(&entry)), ..entry }
}

fn write_side_call(out: &mut Emitter<'_>, entry: Entry<'_>, call: Inference<'_>) -> Result<()> {
    if call.usage.is_none() {
        return Ok(());
    }
    side_call_entry(entry).write_beside(out, "inference", call)
}
