//! Messages that the model saw.

use asr_core::hash::xxh3_64;
use asr_core::json::{Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result};

use super::shown::{Shown, Ui};
use super::{Mapper, parts, slot};
use crate::native::{Native, passthrough, texts};
use crate::{NAMESPACE, authorship, session_ref};

/// Whether Codex classified the message's parts. A list of another length than the content is not trusted.
pub fn has_kinds(item: Value<'_>) -> bool {
    ["content_item_kinds", "content_item_metadata"].iter().any(|key| classification(item, key).exists())
}

fn classification<'a>(item: Value<'a>, key: &str) -> Value<'a> {
    let list = passthrough(item).get(key);
    if list.exists() && list.items().count() == item.get("content").items().count() { list } else { Value::default() }
}

/// For telling whether two lines hold the same prompt.
pub fn prompt_hash(text: Option<Text<'_>>) -> Option<u64> {
    text.map(|text| xxh3_64(text.escaped().as_bytes()))
}

impl Mapper<'_> {
    pub(super) fn message(
        &mut self,
        native: &Native<'_>,
        next: Option<&Native<'_>>,
        announced: Option<u64>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let item = native.payload;
        // A prompt's event comes directly after it, or in an imported thread directly before.
        let is_typed = match next {
            _ if announced.is_some() && announced == prompt_hash(texts(item).next()) && self.is_imported(native) => {
                Some(true)
            }
            Some(next) if !self.facts.is_bare => Some(Shown::of(next).is_some_and(|shown| shown.ui == Ui::UserMessage)),
            _ => None,
        };
        let mut message = self.message_body(item, is_typed, self.prompter(native));
        if self.is_imported(native) {
            message.origin = Some(Origin::Imported);
            message
                .content
                .iter_mut()
                .flatten()
                .filter(|part| part.origin == Some(Origin::Prompt))
                .for_each(|part| part.origin = None);
        }
        self.retainable.add(item, self.segment, native.line.place);
        let is_seen = message.role != Role::System;
        self.write_joined(native, message, is_seen, out)?;
        self.question_reply(native, out)
    }

    /// Reasoning, encrypted checkpoints and tool declarations.
    pub(super) fn model_state(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.write_joined(native, model_state(native.subtype, native.payload), true, out)
    }

    /// Writes a message with the UI item that has its ID, if one is waiting.
    fn write_joined(
        &mut self,
        native: &Native<'_>,
        message: Message<'_>,
        is_seen: bool,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let held = self
            .waiting
            .take(native.payload.get("id"), |ui| matches!(ui, Ui::AgentMessage | Ui::Reasoning | Ui::HookPrompt));
        let joined = held.as_ref().map(|held| Native::new(held.line()));
        let shown = joined.as_ref().and_then(Shown::of);
        let mut message: Message<'_> = message;
        if let (Some(joined), Some(shown)) = (&joined, shown) {
            self.absorb(joined, native);
            shown.item.get("phase").take_if_repeats(native.payload.get("phase"));
            let display = shown.display_parts();
            let mut texts = display.iter().flat_map(|part| part.text.iter().chain(part.summary.iter().flatten()));
            let is_same = display.iter().all(|part| part.native.is_none())
                && texts.all(|text| parts::hold(message.parts(), text) && says_all(&message, text));
            message.display_content = (!is_same).then_some(display);
        }
        let stamp = self.stamp(native, slot::MAIN).joining(joined.as_ref());
        let stamp = if is_seen { stamp } else { stamp.out_of_context() };
        stamp.write_with(out, message, |meta| shown.iter().for_each(|shown| shown.destinations(meta)))?;
        self.account_joined(joined.as_ref(), out);
        Ok(())
    }

    fn is_imported(&self, native: &Native<'_>) -> bool {
        let turn = native.turn_id().text();
        turn.as_ref().or(self.turn.as_ref()).is_some_and(|turn| turn.escaped().starts_with("external-import"))
    }

    /// Whoever gives input at this line. What a subagent copied was typed to its parent.
    pub(super) fn prompter(&self, native: &Native<'_>) -> Author {
        if self.in_review || (self.facts.is_delegated && !self.is_copied(native.line.place)) {
            Author::Agent
        } else {
            Author::Human
        }
    }

    /// `is_typed` is what the events around an unclassified user message say, if there are any.
    pub(super) fn message_body<'a>(&self, item: Value<'a>, is_typed: Option<bool>, prompter: Author) -> Message<'a> {
        let role: Role = item.take("role").unwrap_or_default();
        let mut content = parts::body(item.get("content")).unwrap_or_default();
        let mut message = Message { message_id: item.take("id"), phase: phase(item), ..Message::default() };
        match role {
            Role::Assistant => message.author = Some(Author::Model),
            _ if has_kinds(item) => classify(&mut content, item, &prompter),
            Role::User => {
                derive_user(&mut content, is_typed, prompter);
                message.author_source = content.iter().any(|part| part.author.is_some()).then_some(Basis::Derived);
            }
            _ if authorship::is_contextual(item) => {
                (message.author, message.origin, message.author_source) =
                    (Some(Author::Harness), Some(Origin::Injected), Some(Basis::Derived));
            }
            _ => {}
        }
        if content.iter().any(|part| matches!(part.kind, PartKind::Image | PartKind::ResourceLink)) {
            for part in &mut content {
                (part.author, part.origin) = part
                    .as_text()
                    .and_then(authorship::image_label)
                    .unwrap_or((part.author.take(), part.origin.take()));
            }
        }
        // State that is sealed with a message is no item of its own, so it rides on the part that it came with.
        match (parts::encrypted(item), content.last_mut()) {
            (opaque @ Some(_), Some(last)) => last.opaque = opaque,
            (opaque, _) => content.extend(opaque.map(Part::opaque)),
        }
        Message { role, content: Some(content), ..message }
    }

    pub(super) fn agent_mail(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let held = self.waiting.take_trigger();
        let joined = held.as_ref().map(|held| Native::new(held.line()));
        let mut mail = self.mail_body(native.payload, native);
        mail.triggers_turn = mail.triggers_turn.or_else(|| joined?.payload.take("trigger_turn"));
        let stamp = self.stamp(native, slot::MAIN).in_turn(passthrough(native.payload).get("turn_id"));
        stamp.joining(joined.as_ref()).write(out, mail)?;
        self.account_joined(joined.as_ref(), out);
        Ok(())
    }

    pub(super) fn mail_body<'a>(&self, item: Value<'a>, native: &Native<'_>) -> Message<'a> {
        // A user's fork is a root of its own, so what it copied was sent in a tree that the line does not name.
        let root = self.facts.root.as_deref().filter(|_| self.facts.is_delegated || !self.is_copied(native.line.place));
        let address = |path: Value<'a>, kind: Option<&'static str>| {
            Some(Address { session: root.map(session_ref), address: Some(path.claim()?), kind: kind.map(Text::from) })
        };
        let others = parts::each(item.get("other_recipients"), |path| address(path, Some("additional")));
        let mut content = parts::body(item.get("content")).unwrap_or_default();
        content.retain(|part| part.as_text().is_none_or(|text| !text.is_empty()));
        content.extend(parts::encrypted(item).map(Part::opaque));
        Message {
            role: Role::User,
            message_id: item.take("id"),
            author: Some(Author::Agent),
            origin: Some(Origin::InterSession),
            from: address(item.get("author"), None),
            recipients: std::iter::once(address(item.get("recipient"), Some("primary")))
                .chain(others)
                .flatten()
                .collect(),
            triggers_turn: item.take("trigger_turn"),
            content: Some(content),
            ..Message::default()
        }
    }
}

/// Whether the interface showed a whole part, as opposed to one with its plan or citations cut out.
fn says_all(message: &Message<'_>, shown: &Text<'_>) -> bool {
    shown.is_empty()
        || message.parts().iter().any(|part| part.kind != PartKind::Text || part.text.as_ref() == Some(shown))
}

/// `partial_answer` and any other phase stay in the native members.
pub fn phase(item: Value<'_>) -> Option<Phase> {
    let native = item.get("phase");
    let phase = match native.tag() {
        "commentary" => Some(Phase::Commentary),
        "final_answer" => Some(Phase::Final),
        _ => None,
    };
    if phase.is_some() || !native.exists() {
        native.mark_taken();
    }
    phase
}

fn classify(content: &mut [Part<'_>], item: Value<'_>, prompter: &Author) {
    let (mut kinds, mut metadata) =
        (classification(item, "content_item_kinds").items(), classification(item, "content_item_metadata").items());
    for part in content {
        let (kind, provenance) = (kinds.next().map(Value::tag), metadata.next().unwrap_or_default().get("provenance"));
        let origin = kind.and_then(authorship::origin_of_kind);
        (part.author, part.origin) = match kind.map(|kind| authorship::by_kind(kind, prompter)) {
            Some(known @ (_, Some(_))) => known,
            _ if origin.is_some() => (authorship::by_provenance(provenance, prompter).0, origin),
            // A rendered goal or a heartbeat comes from the user without anyone having typed it.
            _ if kind.is_some_and(|kind| kind.starts_with("user.")) => (None, None),
            _ => authorship::by_provenance(provenance, prompter),
        };
    }
}

fn derive_user(content: &mut [Part<'_>], is_typed: Option<bool>, prompter: Author) {
    let markers: Vec<_> = content
        .iter()
        .map(|part| part.as_text().filter(|_| is_typed != Some(true)).and_then(authorship::by_marker))
        .collect();
    // Only a person's input is announced by an event, so an agent's goes by its markers alone.
    let is_unmarked = markers.iter().all(Option::is_none);
    let is_input = is_typed == Some(true) || (is_unmarked && (is_typed.is_none() || prompter == Author::Agent));
    for (part, marker) in content.iter_mut().zip(markers) {
        (part.author, part.origin) =
            if is_input { (Some(prompter.clone()), Some(Origin::Prompt)) } else { marker.unwrap_or_default() };
    }
}

pub fn model_state<'a>(kind: &str, item: Value<'a>) -> Message<'a> {
    let texts = |key| {
        let entry = |entry: Value<'a>| entry.take::<Text<'a>>("text").inspect(|_| entry.get("type").mark_taken());
        let entries = parts::each(item.get(key), entry);
        item.get(key).exists().then(|| entries.into_iter().flatten().collect::<Vec<_>>())
    };
    let (role, author, part) = match kind {
        "reasoning" => {
            let text = texts("content").filter(|texts| !texts.is_empty()).map(|texts| Text::join(texts, "\n"));
            (Role::Assistant, Author::Model, Some(Part::reasoning(texts("summary"), text, parts::encrypted(item))))
        }
        "additional_tools" => (
            item.take("role").unwrap_or(Role::Developer),
            Author::Harness,
            Some(Part::vendor(NAMESPACE, kind, item.get("tools"))),
        ),
        _ => (Role::Assistant, Author::Model, parts::encrypted(item).map(Part::opaque)),
    };
    Message {
        role,
        author: Some(author),
        message_id: item.take("id"),
        content: Some(part.into_iter().collect()),
        ..Message::default()
    }
}
