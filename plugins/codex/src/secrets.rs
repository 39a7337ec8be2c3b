//! Withholding secret answers, which Codex stores in clear text.
//!
//! A line is screened before it is mapped, so that no record, `_meta` member or vendor record can hold what
//! the screen took out. The answers found here also go to the emitter, which removes later repeats.

use std::borrow::Cow;

use asr_core::json::{Document, Json, Kind, Value};
use asr_core::{WITHHELD, without_url_credentials};
use foldhash::HashMap;
use memchr::memmem;

use crate::native::Native;

pub const QUESTION_TOOL: &str = "request_user_input";
const NOTE_PREFIX: &str = "user_note: ";
/// The members of an answer in the list form.
const LISTED_ANSWER: [&str; 5] = ["id", "choice", "other", "note", "skipped"];

#[derive(Clone)]
pub struct Asked {
    pub id: Option<String>,
    pub text: String,
    pub options: Vec<String>,
    is_secret: bool,
}

#[derive(Default)]
pub struct Secrets {
    /// By call ID.
    questions: HashMap<String, Vec<Asked>>,
    /// The calls with a secret question that have no output yet.
    open: Vec<String>,
    answers: Vec<String>,
    announced: usize,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.questions.is_empty() && self.answers.is_empty()
    }

    pub fn inherit(&mut self, ancestor: &Self) {
        for (call, questions) in &ancestor.questions {
            self.questions.entry(call.clone()).or_insert_with(|| questions.clone());
        }
        self.answers.extend(ancestor.answers.iter().cloned());
    }

    /// The secrets that were found since the last call.
    pub fn drain_new(&mut self) -> &[String] {
        &self.answers[std::mem::replace(&mut self.announced, self.answers.len())..]
    }

    /// The questions of a call; none if it asked none.
    pub fn asked_by(&self, call: Value<'_>) -> &[Asked] {
        self.questions.get(call.tag()).map_or(&[], Vec::as_slice)
    }

    /// The line without its secrets, or `None` if it has none.
    pub fn screen(&mut self, native: &Native<'_>) -> Option<Json<'static>> {
        let line = native.line.value;
        match (native.kind, native.subtype) {
            ("session_meta", _) => return self.screen_remote(line, native.payload.get("git").get("repository_url")),
            ("response_item", "function_call") => self.learn(native.payload),
            ("response_item", "function_call_output" | "custom_tool_call_output") => {
                let screened = self.screen_output(native.payload)?;
                let output = native.payload.get("output").span();
                return line.rewrite(|value| (value.span() == output).then(|| screened.clone()));
            }
            ("event_msg", _) if native.is_turn_edge() => self.open.clear(),
            ("response_item", "message" | "reasoning" | "custom_tool_call")
            | ("turn_context" | "token_usage_record", _) => {}
            ("event_msg", "token_count" | "agent_message" | "user_message") => {}
            ("event_msg", "item_completed")
                if matches!(native.native_type()[2], "CommandExecution" | "Reasoning" | "AgentMessage") => {}
            _ => return self.screen_anywhere(line),
        }
        None
    }

    fn learn(&mut self, call: Value<'_>) {
        if call.get("name").tag().rsplit(['.', '/']).next() != Some(QUESTION_TOOL) {
            return;
        }
        let Some(arguments) = call.get("arguments").string().and_then(|text| Document::parse(text).ok()) else {
            return;
        };
        let asked = |question: Value<'_>| Asked {
            id: question.peek("id"),
            text: question.peek("question").unwrap_or_default(),
            options: question
                .get("options")
                .items()
                .map(|option| option.get("label").or(option).read().unwrap_or_default())
                .collect(),
            is_secret: is_secret(question),
        };
        let questions: Vec<_> = arguments.root().get("questions").items().map(asked).collect();
        let id = call.get("call_id").tag();
        // A reused call ID must not make an earlier secret question look ordinary.
        let earlier = self.questions.remove(id).unwrap_or_default().into_iter().filter(|question| question.is_secret);
        self.open.extend(questions.iter().any(|question| question.is_secret).then(|| id.to_owned()));
        self.questions.insert(id.to_owned(), questions.into_iter().chain(earlier).collect());
    }

    /// For compactions, retained context, and lines that we do not know.
    fn screen_anywhere(&mut self, line: Value<'_>) -> Option<Json<'static>> {
        let mut replacements = HashMap::default();
        let open = self.open.clone();
        for object in line.descendants().filter(|value| value.kind() == Kind::Object) {
            self.learn(object);
            if let Some(screened) = self.screen_output(object) {
                replacements.insert(object.get("output").span(), screened);
            }
            for entry in object.get("questions").items().filter(|entry| entry.get("answer").exists()) {
                if is_withheld(self.matching(object.get("call_id"), entry)) {
                    replacements.insert(entry.get("answer").span(), self.withhold(entry.get("answer")));
                }
            }
        }
        self.open = open;
        if replacements.is_empty() { None } else { line.rewrite(|value| replacements.remove(&value.span())) }
    }

    /// The questions that a verified answer may be to. It has no question ID, and options may follow its text.
    pub fn matching<'s>(&'s self, call: Value<'_>, entry: Value<'_>) -> impl Iterator<Item = &'s Asked> + use<'s> {
        let stored: String = entry.peek("question").unwrap_or_default();
        let fits = move |asked: &&Asked| {
            stored.strip_prefix(&asked.text).is_some_and(|rest| rest.is_empty() || rest.starts_with('\n'))
        };
        self.asked_by(call).iter().filter(fits)
    }

    /// The `output` of `item` without its secrets.
    fn screen_output(&mut self, item: Value<'_>) -> Option<Json<'static>> {
        let (call, output) = (item.get("call_id"), item.get("output"));
        let has_secret_question =
            !self.questions.is_empty() && self.asked_by(call).iter().any(|question| question.is_secret);
        if has_secret_question {
            self.open.retain(|open| open != call.tag());
        }
        output.rewrite(|value| {
            let is_body = value.kind() == Kind::String
                && (value.span() == output.span() || matches!(value.escaped_key(), "text" | "content"));
            if !is_body || !(has_secret_question || resembles_answers(value.tag())) {
                return None;
            }
            let text = value.string()?;
            match Document::parse(&*text) {
                Ok(stored) if is_answers(stored.root()) => {
                    self.screen_answers(call, stored.root()).map(|json| Json::encode(json.as_str()))
                }
                // An answer in a form that we do not know cannot be told from the rest.
                Ok(stored) if has_secret_question => Some(self.withhold(stored.root())),
                Err(_) if has_secret_question && !text.starts_with("aborted") && !text.contains(QUESTION_TOOL) => {
                    Some(self.withhold(value))
                }
                _ => None,
            }
        })
    }

    fn screen_answers(&mut self, call: Value<'_>, stored: Value<'_>) -> Option<Json<'static>> {
        let asked = self.asked_by(call);
        let by_id = stored
            .get("answers")
            .members()
            .filter(|(id, _)| is_withheld(asked.iter().filter(|asked| asked.id.as_deref() == Some(&id.decode()))));
        let by_position = stored.items().enumerate().filter(|(index, _)| is_withheld(asked.get(*index).into_iter()));
        let values = by_id.flat_map(|(_, answer)| answer.get("answers").items());
        let values =
            values.chain(by_position.flat_map(|(_, answer)| ["choice", "other", "note"].map(|key| answer.get(key))));
        let secret: Vec<_> = values.filter(|value| value.exists()).map(Value::span).collect();
        stored.rewrite(|value| secret.contains(&value.span()).then(|| self.withhold(value)))
    }

    /// Notes every string in `answer` as a secret, and returns what stands in its place.
    fn withhold(&mut self, answer: Value<'_>) -> Json<'static> {
        answer.descendants().filter_map(Value::string).for_each(|text| self.remember(&text));
        Json::encode(WITHHELD)
    }

    fn remember(&mut self, answer: &str) {
        let pieces = std::iter::once(answer)
            .chain(answer.lines())
            .map(|piece| piece.strip_prefix(NOTE_PREFIX).unwrap_or(piece).trim());
        self.answers.extend(pieces.filter(|piece| *piece != WITHHELD).map(String::from));
    }

    fn screen_remote(&mut self, line: Value<'_>, remote: Value<'_>) -> Option<Json<'static>> {
        let url = remote.string()?;
        let Cow::Owned(clean) = without_url_credentials(&url) else { return None };
        // The remote also turns up in the output of git commands. A bare user name is too common to remove there.
        let user_info = url.split_once("://").and_then(|(_, rest)| rest.get(..=rest.rfind('@')?));
        self.answers
            .extend(user_info.filter(|info| clean != url && (info.contains(':') || info.len() > 30)).map(String::from));
        line.rewrite(|value| (value.span() == remote.span()).then(|| Json::encode(&clean)))
    }

    /// Whether a damaged line may hold a secret, so that only its length can be kept. Any answer that can
    /// still be made out is remembered, in case the model repeats it.
    pub fn screen_damaged(&mut self, bytes: &[u8]) -> bool {
        let holds = |needle: &str| memmem::find(bytes, needle.as_bytes()).is_some();
        let has_answers = holds(r#"\"answers\""#)
            || holds("verified_answer\"")
            || (holds("verified_answers\":[{") || holds(r#"\"other\":"#) && holds(r#"\"choice\":"#));
        if has_answers {
            let text = String::from_utf8_lossy(bytes).replace("\\\"", "\"");
            let starts = ["\"answers\":[\"", "\"answer\":\"", "\"other\":\"", "\"note\":\""];
            let options: Vec<_> = self.questions.values().flatten().flat_map(|asked| &asked.options).cloned().collect();
            for rest in starts.iter().flat_map(|start| text.split(start).skip(1)) {
                let values = rest
                    .split(['}', ']'])
                    .next()
                    .unwrap_or_default()
                    .split("\",\"")
                    .map(|value| value.trim_end_matches('"'));
                values
                    .filter(|value| !options.iter().any(|option| option == value))
                    .for_each(|value| self.remember(value));
            }
        }
        has_answers || !self.open.is_empty() || has_remote_credentials(bytes)
    }
}

pub fn is_secret(question: Value<'_>) -> bool {
    question.get("isSecret").is_true() || question.get("is_secret").is_true()
}

/// An answer is withheld if its question is secret or cannot be found.
fn is_withheld<'q>(questions: impl Iterator<Item = &'q Asked>) -> bool {
    questions.map(|question| question.is_secret).max().unwrap_or(true)
}

/// A look at the first bytes, so that ordinary output is not decoded.
fn resembles_answers(escaped: &str) -> bool {
    let start = &escaped.as_bytes()[..escaped.len().min(120)];
    let holds = |needle: &[u8]| memmem::find(start, needle).is_some();
    match start.first() {
        Some(b'{') => holds(b"answers\\"),
        Some(b'[') => holds(b"choice\\") || holds(b"other\\") || holds(b"skipped\\"),
        _ => false,
    }
}

/// `{"answers": {id: {"answers": [...]}}}`, or a list of `{id, choice, other, note, skipped}`.
pub fn is_answers(stored: Value<'_>) -> bool {
    let is_listed = |answer: Value<'_>| {
        answer.get("id").exists() && answer.member_values().all(|member| LISTED_ANSWER.contains(&member.escaped_key()))
    };
    let is_keyed =
        |answer: Value<'_>| answer.get("answers").kind() == Kind::Array && answer.member_values().count() == 1;
    match (stored.kind(), stored.get("answers").kind()) {
        (Kind::Array, _) => stored.items().all(is_listed),
        (_, Kind::Object) => stored.get("answers").member_values().all(is_keyed),
        _ => false,
    }
}

/// Whether a torn header has a remote with credentials, or ends where they could be.
fn has_remote_credentials(bytes: &[u8]) -> bool {
    const KEY: &[u8] = b"\"repository_url\":\"";
    let Some(at) = memmem::find(bytes, KEY) else { return false };
    let rest = String::from_utf8_lossy(&bytes[at + KEY.len()..]);
    rest.split_once('"').map_or(rest.contains("://"), |(url, _)| without_url_credentials(url) != url)
}
