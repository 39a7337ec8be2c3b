//! Messages that are stored more than once: in several files of a session, or in a session that imported them.

use std::cmp::Reverse;
use std::ops::ControlFlow;

use asr_core::Emitter;
use asr_core::copies::{Holder, Key, Owners};
use asr_core::json::Value;
use asr_core::source::SourceStatus;
use foldhash::{HashMap, HashSet};

use crate::chat::Chat;
use crate::discover::Session;
use crate::parts;

/// Who owns the messages of imported sessions.
pub struct Forks {
    pub owners: Owners,
    origins: HashMap<String, String>,
}

impl Forks {
    pub fn among(sessions: &[Session], max_line: usize) -> Self {
        let chats = || sessions.iter().flat_map(|session| &session.chats);
        let named: HashSet<_> = chats().filter_map(|chat| chat.head.imported_from.clone()).collect();
        let is_named = |chat: &Chat| named.contains(&chat.source.plain_name());
        let found: HashSet<_> = chats().filter(|chat| is_named(chat)).map(|chat| chat.source.plain_name()).collect();
        let holder = |session: &Session, keep: &dyn Fn(&Key) -> bool| Holder {
            session_id: session.id.clone(),
            fork_depth: session.is_import().into(),
            started: session.started().and_then(asr_core::time::to_millis),
            keys: session.chats.iter().flat_map(|chat| Contents::of(chat, max_line).keys).filter(keep).collect(),
        };
        let (imports, others): (Vec<_>, Vec<_>) = sessions.iter().partition(|session| session.is_import());
        let imports: Vec<_> = imports.into_iter().map(|session| holder(session, &|_| true)).collect();
        let imported: HashSet<_> = imports.iter().flat_map(|import| &import.keys).collect();
        // A file from outside the home may be an export of any session in it.
        let others = others.into_iter().filter(|other| found.len() < named.len() || other.chats.iter().any(is_named));
        let others = others.map(|session| holder(session, &|key| imported.contains(key)));
        let owners = Owners::among(others.chain(imports.iter().cloned()));
        let origins = imports.iter().filter_map(|Holder { session_id, keys, .. }| {
            Some((session_id.clone(), owners.origin_of(session_id, keys)?.to_owned()))
        });
        Self { origins: origins.collect(), owners }
    }

    pub fn origin(&self, session_id: &str) -> Option<&str> {
        self.origins.get(session_id).map(String::as_str)
    }
}

/// The files of a session that hold something of their own, in the order to read them.
pub fn distinct_chats<'c>(chats: &'c [Chat], out: &mut Emitter<'_>) -> Vec<&'c Chat> {
    if let [only] = chats {
        return vec![only];
    }
    let mut candidates: Vec<_> = chats.iter().map(|chat| (chat, Contents::of(chat, out.max_line()))).collect();
    candidates.sort_by_cached_key(|(chat, contents)| {
        (Reverse(contents.keys.len()), chat.is_document, Reverse(contents.bytes), chat.source.plain_name())
    });
    let mut seen = HashSet::<Key>::default();
    let mut is_first = true;
    candidates.retain(|(chat, contents)| {
        let known = seen.len();
        seen.extend(&contents.keys);
        let is_distinct = std::mem::take(&mut is_first) || seen.len() > known || contents.is_damaged;
        if !is_distinct {
            out.notice(&chat.source, SourceStatus::Duplicate, "another file of the session holds its messages");
        }
        is_distinct
    });
    // The last file sets the final context, so a subagent that shares the session's ID comes first.
    candidates.sort_by_cached_key(|(chat, contents)| {
        let is_current = !chat.source.name().contains(".unreadable-");
        (!contents.is_subagent, is_current, chat.head.started.clone(), !chat.is_document)
    });
    candidates.into_iter().map(|(chat, _)| chat).collect()
}

#[derive(Default)]
struct Contents {
    /// Each message of the conversation, and the usage of each, once.
    keys: Vec<Key>,
    bytes: usize,
    is_subagent: bool,
    is_damaged: bool,
}

impl Contents {
    fn of(chat: &Chat, max_line: usize) -> Self {
        let (mut contents, mut seen) = (Self::default(), HashSet::default());
        let outcome = chat.skim(max_line, |line| {
            contents.bytes += line.raw().len();
            contents.is_subagent |= line.get("kind").tag() == "subagent";
            contents.is_damaged |= !line.exists();
            let messages = line.get("$set").or(line).get("messages").items().chain([line]);
            contents.keys.extend(messages.flat_map(keys_of).flatten().filter(|&key| seen.insert(key)));
            ControlFlow::Continue(())
        });
        contents.is_damaged |= outcome.is_err();
        contents
    }
}

fn keys_of(message: Value<'_>) -> [Option<Key>; 2] {
    let id = message.get("id").tag();
    // The session context has the same ID in every session.
    let is_context =
        || parts::of(message.get("content")).all(|part| parts::opening(part).starts_with("<session_context>"));
    let counts = match message.get("type").tag() {
        "user" => !is_context(),
        kind => kind == "gemini",
    };
    [counts.then(|| Key::of_id(id)), message.get("tokens").exists().then(|| Key::of_facts([id, "tokens"]))]
}
