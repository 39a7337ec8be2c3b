//! Messages. One is written many times as it grows or is restored, so only what is new in it becomes records.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::{Kind, Text, Value};
use asr_core::record::{Author, Basis, CopiedFrom, Envelope, Message, Origin, Part, Role};
use asr_core::transcript::Mark;
use asr_core::{Emitter, Result};

use crate::list::{Item, Known, Print, Sender, print};
use crate::log::Log;
use crate::parts;

const ACKNOWLEDGEMENT: &str = "Got it. Thanks for the additional context!";
const INTERRUPTED: &str = "[The previous response was interrupted before it completed.]";

/// One writing of a message: a line, an element of a list, or an update.
pub struct Version<'a> {
    /// Its index in the list's messages.
    pub message: usize,
    pub value: Value<'a>,
    pub envelope: Envelope<'a>,
}

/// Whether a model wrote the message here. The CLI's insertions and replays name none.
fn is_response(message: Value<'_>) -> bool {
    let is_recorded = message.get("content").kind() == Kind::String && canned_text(message).is_none();
    message.get("type").tag() == "gemini" && (message.get("model").or(message.get("tokens")).exists() || is_recorded)
}

fn canned_text(message: Value<'_>) -> Option<&str> {
    let first = parts::of(message.get("content")).next().map(parts::words);
    first.filter(|words| [ACKNOWLEDGEMENT, INTERRUPTED].contains(words) && !message.get("tokens").exists())
}

fn is_replayed(message: Value<'_>) -> bool {
    message.get("type").tag() == "gemini" && !is_response(message) && canned_text(message) != Some(INTERRUPTED)
}

impl Log<'_> {
    /// Adds or replaces a message. `next` is the line or message after it.
    pub fn message(&mut self, value: Value<'_>, next: Value<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        let sender = match value.get("type").tag() {
            "user" => Sender::User,
            "gemini" => Sender::Gemini,
            _ => Sender::Interface,
        };
        let id = Some(value.get("id").tag()).filter(|id| !id.is_empty()).unwrap_or(value.get("id").raw());
        let timestamp = print(value.get("timestamp").raw());
        let found = self.list.find(id).filter(|&known| self.list.messages[known].sender == sender);
        let message = match found {
            Some(message) => message,
            None => {
                self.flush_unmetered(out)?;
                self.is_replaying = is_replayed(value) || (self.is_replaying && !is_response(value));
                self.summary.take_if(|_| is_response(value));
                let mut known = Known::default();
                (known.sender, known.is_response, known.timestamp) = (sender, is_response(value), timestamp);
                self.list.register(id, known)
            }
        };
        self.list.push(message);
        self.version(message, value, next, out)?;
        let known = &self.list.messages[message];
        if found.is_some() || known.body.is_some() || known.is_response {
            value.take::<Text<'_>>("id");
            value.take_tag("type");
            if known.timestamp == timestamp {
                value.take::<Text<'_>>("timestamp");
            }
        } else if sender == Sender::User && out.need().includes_conversation() {
            self.stream.carriers.extend(value.leftover().to_json());
            value.mark_taken();
            return Ok(Fate::Joined);
        }
        Ok(if found.is_some() { Fate::Joined } else { Fate::Mapped })
    }

    /// Replaces the content or the tool results of a message.
    pub fn update(&mut self, update: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let found = update.get("id").text().and_then(|id| self.list.find(id.escaped()));
        let Some(message) = found else { return Ok(()) };
        update.get("id").mark_taken();
        self.version(message, update, Value::default(), out)
    }

    fn version(&mut self, message: usize, value: Value<'_>, next: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let known = &mut self.list.messages[message];
        known.is_response |= value.get("tokens").exists() && known.sender == Sender::Gemini;
        let (sender, id) = (known.sender, value.peek::<Text<'_>>("id"));
        let owner =
            self.forks.and_then(|forks| forks.owners.other_than(&self.session.id, Key::of_id(value.get("id").tag())));
        owner.inspect(|owner| out.depends_on(owner));
        let envelope = Envelope {
            ts: value.peek("timestamp"),
            inference_id: id.filter(|_| known.is_response),
            copied_from: owner.map(|owner| CopiedFrom { session: Some(crate::reference(owner)), record: None }),
            ..Envelope::default()
        };
        let version = Version { message, value, envelope };
        if parts::of(value.get("content")).next().is_none()
            && ["\"\"", "[]", "null"].contains(&value.get("content").raw())
        {
            value.get("content").mark_taken();
        }
        match sender {
            _ if !out.need().includes_conversation() => {}
            Sender::User => self.user(&version, next, out)?,
            Sender::Gemini => self.gemini(&version, out)?,
            Sender::Interface => self.notice(&version, out)?,
        }
        self.usage(&version, out)
    }

    fn user(&mut self, version: &Version<'_>, next: Value<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let (parts, has_results) = self.sent_results(version, out)?;
        let display = version.value.get("displayContent");
        let Some(fingerprint) = self.new_body(version, &parts) else {
            let texts = || parts.iter().map(|&part| parts::words(part));
            parts::of(display)
                .filter(|&shown| texts().any(|text| text == parts::words(shown)))
                .for_each(parts::take_repeat);
            return Ok(());
        };
        let injectors = parts::injectors(&parts);
        let own = parts.iter().zip(&injectors).find(|(_, injector)| injector.is_none()).map(|(&part, _)| part);
        let is_first = self.list.messages[version.message].body.is_none();
        let is_snapshot = own.is_some_and(|own| parts::opening(own).starts_with("<state_snapshot>"));
        let is_summary = canned_text(next) == Some(ACKNOWLEDGEMENT)
            || (is_snapshot && !next.get("$set").exists() && !is_response(next));
        let is_replay = is_first && !is_response(next) && (self.is_replaying || is_replayed(next));
        let (author, origin) = match own {
            None => (injectors.iter().flatten().next().cloned().unwrap_or(Author::Harness), Origin::Injected),
            Some(_) if is_summary => (Author::Harness, Origin::Summary),
            Some(_) if has_results => (Author::Harness, Origin::Injected),
            Some(_) if self.is_subagent => (Author::Agent, Origin::Prompt),
            Some(_) => (Author::Human, Origin::Prompt),
        };
        if origin == Origin::Summary && is_first {
            self.summary = own.and_then(|own| parts::text(own).text()).map(Text::into_owned);
        }
        let key = own.filter(|_| origin == Origin::Prompt).map(|own| parts::fingerprint(&[own]));
        let original = key.filter(|_| is_replay).and_then(|key| self.texts.get(&key).copied());
        let content =
            parts.iter().zip(injectors).map(|(&part, injector)| parts::injected(parts::convert(part), injector));
        let message = Message {
            role: Role::User,
            author: Some(author),
            author_source: Some(Basis::Derived),
            origin: Some(origin),
            content: Some(content.collect()),
            display_content: display.exists().then(|| parts::of(display).map(parts::convert).collect()),
            ..Message::default()
        };
        let mark = self.write_body(version, fingerprint, original, message, out)?;
        self.texts.extend(key.filter(|_| original.is_none()).map(|key| (key, mark)));
        Ok(())
    }

    fn gemini(&mut self, version: &Version<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let content = parts::of(version.value.get("content"));
        content.clone().for_each(|part| self.take_if_kept(part.get("thoughtSignature")));
        let (thoughts, parts): (Vec<_>, Vec<_>) =
            content.filter(|part| !part.get("functionCall").exists()).partition(|part| part.get("thought").is_true());
        self.thoughts(version, &thoughts, out)?;
        if let Some(fingerprint) = self.new_body(version, &parts) {
            let is_response = self.list.messages[version.message].is_response;
            let is_canned = !is_response && canned_text(version.value).is_some();
            let original = self.texts.get(&fingerprint).copied().filter(|_| !is_response && !is_canned);
            let message = Message {
                role: Role::Assistant,
                author: Some(if is_canned { Author::Harness } else { Author::Model }),
                author_source: is_canned.then_some(Basis::Derived),
                origin: is_canned.then_some(Origin::Injected),
                content: Some(parts.into_iter().map(parts::convert).collect()),
                ..Message::default()
            };
            let mark = self.write_body(version, fingerprint, original, message, out)?;
            self.texts.entry(fingerprint).or_insert(mark);
        }
        self.calls(version, out)
    }

    /// `thoughts` has subjects and descriptions. Restored history has the same as `parts`.
    fn thoughts(&mut self, version: &Version<'_>, parts: &[Value<'_>], out: &mut Emitter<'_>) -> Result<()> {
        let listed = version.value.get("thoughts");
        let spell =
            |thought: Value<'_>| match (thought.peek::<Text<'_>>("subject"), thought.peek::<Text<'_>>("description")) {
                (Some(subject), text) if !subject.is_empty() => {
                    Text::join(["**".into(), subject, "** ".into(), text.unwrap_or_default()], "")
                }
                (_, text) => text.unwrap_or_default().into_owned(),
            };
        let from_list: Vec<_> = listed.items().map(spell).collect();
        let from_parts: Vec<_> = parts.iter().filter_map(|part| part.peek::<Text<'_>>("text")).collect();
        let fingerprint =
            |texts: &[Text<'_>]| texts.iter().fold(0, |sum: Print, text| sum.rotate_left(1) ^ print(text.escaped()));
        let (list_print, parts_print) = (fingerprint(&from_list), fingerprint(&from_parts));
        let (summary, new_print) =
            if from_list.is_empty() { (from_parts, parts_print) } else { (from_list, list_print) };
        let known = &mut self.list.messages[version.message];
        let is_new = known.thoughts.is_none() && !summary.is_empty();
        if is_new {
            known.thoughts = Some(new_print);
        }
        if known.thoughts == Some(parts_print) {
            parts.iter().for_each(|part| _ = (part.take::<Text<'_>>("text"), part.take::<bool>("thought")));
        }
        if listed.raw() == "[]" || (!is_new && known.thoughts == Some(list_print)) {
            listed.mark_taken();
        }
        if is_new {
            listed.items().for_each(|thought| _ = ["subject", "description"].map(|key| thought.take::<Text<'_>>(key)));
            let message = Message {
                role: Role::Assistant,
                message_id: version.value.peek("id"),
                author: Some(Author::Model),
                content: Some(vec![Part::reasoning(Some(summary), None, None)]),
                ..Message::default()
            };
            let mark = self.stream.write(out, "thoughts", &version.envelope, message, listed)?;
            self.list.add_item(version.message, Item::Record(mark));
        }
        Ok(())
    }

    /// `info`, `warning`, `error` and the like, which only the interface shows.
    fn notice(&mut self, version: &Version<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let parts: Vec<_> = parts::of(version.value.get("content")).collect();
        let fingerprint = parts::fingerprint(&parts);
        if self.list.messages[version.message].body.is_some_and(|(known, _)| known == fingerprint) {
            parts.into_iter().for_each(parts::take_repeat);
            return Ok(());
        }
        version.value.take::<Text<'_>>("timestamp");
        let message = Message {
            role: Role::System,
            message_id: version.value.take("id"),
            author: Some(Author::Harness),
            display_content: Some(parts.into_iter().map(parts::convert).collect()),
            ..Message::default()
        };
        let mark =
            self.stream.write(out, "text", &version.envelope.clone().out_of_context(), message, version.value)?;
        self.list.messages[version.message].body = Some((fingerprint, mark));
        Ok(())
    }

    /// The fingerprint of the text, unless there is none or a record holds it already.
    fn new_body(&self, version: &Version<'_>, parts: &[Value<'_>]) -> Option<Print> {
        let fingerprint = parts::fingerprint(parts);
        let known = self.list.messages[version.message].body.map_or(print(""), |(known, _)| known);
        if known == fingerprint {
            parts.iter().copied().for_each(parts::take_repeat);
        }
        (known != fingerprint && !parts.is_empty()).then_some(fingerprint)
    }

    fn write_body<'a>(
        &mut self,
        version: &Version<'a>,
        fingerprint: Print,
        original: Option<Mark>,
        message: Message<'a>,
        out: &mut Emitter<'_>,
    ) -> Result<Mark> {
        let earlier = self.list.messages[version.message].body.map(|(_, mark)| mark);
        let revised = earlier.filter(|_| message.origin != Some(Origin::Injected));
        let envelope = self.stream.repeating(revised.or(original), &self.session.id, &version.envelope);
        let message = Message { message_id: version.value.peek("id"), ..message };
        let mark = self.stream.write(out, "text", &envelope, message, Value::default())?;
        self.list.messages[version.message].body = Some((fingerprint, mark));
        match earlier {
            Some(_) => self.list.touch(version.message),
            None => self.list.add_item(version.message, Item::Body),
        }
        Ok(mark)
    }

    /// Takes a long string that an earlier leftover holds, such as a tool's description.
    pub fn take_if_kept(&mut self, value: Value<'_>) {
        if value.tag().len() > 200 && !self.kept_strings.insert(print(value.tag())) {
            value.mark_taken();
        }
    }
}
