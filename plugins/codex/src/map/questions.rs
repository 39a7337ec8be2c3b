//! Questions to the user and their answers. Secret answers were withheld before these lines got here.

use asr_core::json::{Document, Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result, WITHHELD};

use super::{Mapper, slot};
use crate::native::{Native, texts};
use crate::secrets::{self, QUESTION_TOOL};

const REPLY_TAG: &str = "send_user_message_question_reply";
/// More calls than this wait for their message only if it never comes.
const MOST_UNSHOWN: usize = 64;

fn request<'a>(call_id: Option<Text<'a>>, is_blocking: bool, questions: Value<'a>) -> Option<InputRequest<'a>> {
    let choice = |option: Value<'a>| Choice {
        label: option.get("label").or(option).read(),
        description: option.peek("description"),
    };
    let question = |question: Value<'a>| Question {
        id: question.peek("id"),
        id_source: None,
        header: question.peek("header"),
        text: question.get("question").or(question.get("title")).read(),
        options: question.get("options").items().map(choice).collect(),
        secret: if secrets::is_secret(question) { Some(true) } else { question.peek("isSecret") },
    };
    let questions: Vec<_> = questions.items().map(question).collect();
    (!questions.is_empty()).then_some(InputRequest {
        mode: InputMode::Questions,
        call_id,
        blocking: Some(is_blocking),
        questions,
    })
}

fn answer<'a>(question_id: Option<Text<'a>>, values: Vec<Text<'a>>) -> Answer<'a> {
    if values.iter().any(|value| *value == WITHHELD) {
        return Answer { question_id, values: None, withheld: Some(true) };
    }
    Answer { question_id, values: Some(values), withheld: None }
}

impl Mapper<'_> {
    fn write_companion<'a>(
        &'a self,
        native: &'a Native<'a>,
        body: Option<impl Into<Body<'a>>>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        body.map_or(Ok(()), |body| self.stamp(native, slot::COMPANION).companion().write(out, body))
    }

    pub(super) fn questions(
        &mut self,
        native: &Native<'_>,
        call: &ToolCall<'_>,
        input: Value<'_>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let is_blocking = call.name.as_ref().is_some_and(|name| *name == QUESTION_TOOL);
        if !is_blocking {
            self.async_calls.drain(..self.async_calls.len().saturating_sub(MOST_UNSHOWN));
            self.async_calls.push_back(native.payload.get("call_id").tag().to_owned());
        }
        self.write_companion(native, request(call.call_id.clone(), is_blocking, input.get("questions")), out)
    }

    /// The message that shows asynchronous questions is the request, unless a stored call was already.
    pub(super) fn async_questions(
        &mut self,
        native: &Native<'_>,
        questions: Value<'_>,
        call_id: Option<Text<'_>>,
        out: &mut Emitter<'_>,
    ) -> Result<()> {
        let asked = self.async_calls.iter().position(|call| call_id.as_ref().is_none_or(|id| *id == call.as_str()));
        if !questions.exists() || asked.and_then(|at| self.async_calls.remove(at)).is_some() {
            return Ok(());
        }
        self.write_companion(native, request(call_id, false, questions), out)
    }

    /// The answers in the output of a blocking call.
    pub(super) fn answers(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let call = native.payload.get("call_id");
        let asked = self.secrets.asked_by(call);
        if asked.is_empty() {
            return Ok(());
        }
        let output = native.payload.get("output");
        let Some(text) = output.string().or_else(|| output.items().next()?.get("text").string()) else {
            return Ok(());
        };
        let stored = Document::parse(&*text).unwrap_or_default();
        let stored = stored.root();
        let keyed = stored
            .get("answers")
            .members()
            .map(|(id, values)| answer(Some(id), values.peek("answers").unwrap_or_default()));
        let listed = stored.items().enumerate().map(|(index, entry)| {
            let asked = asked.get(index);
            let chosen = entry
                .peek::<u64>("choice")
                .and_then(|choice| asked?.options.get(usize::try_from(choice).ok()?.checked_sub(1)?))
                .map(Text::from);
            let values = chosen.into_iter().chain(["choice", "other", "note"].iter().filter_map(|key| entry.peek(key)));
            answer(
                asked.and_then(|asked| asked.id.as_ref()).map(Text::from).or_else(|| entry.peek("id")),
                values.collect(),
            )
        });
        let answers = match text == WITHHELD {
            true => Some(
                asked.iter().map(|asked| answer(asked.id.as_ref().map(Text::from), vec![WITHHELD.into()])).collect(),
            ),
            false => secrets::is_answers(stored).then(|| keyed.chain(listed).collect()),
        };
        self.write_companion(
            native,
            answers.map(|answers| InputResponse { call_id: call.read(), answers: Some(answers) }),
            out,
        )
    }

    /// Retained answers whose call has no output in the turn, as when a script asked.
    pub(super) fn verified_answer(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let call = native.payload.get("call_id");
        let answers = native.payload.get("questions").items().map(|entry| {
            let id = self.secrets.matching(call, entry).next().and_then(|asked| asked.id.as_ref());
            answer(id.map(Text::from), entry.take("answer").into_iter().collect())
        });
        self.stamp(native, slot::MAIN)
            .write(out, InputResponse { call_id: call.claim(), answers: Some(answers.collect()) })
    }

    /// Asynchronous questions are answered by a later user message.
    pub(super) fn question_reply(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let is_user = native.payload.get("role").tag() == "user";
        let Some(text) = texts(native.payload)
            .find(|text| is_user && text.escaped().starts_with(['<', '\\', ' ']) && text.escaped().contains(REPLY_TAG))
        else {
            return Ok(());
        };
        let text = text.decode();
        let inner = text
            .trim()
            .strip_prefix(&format!("<{REPLY_TAG}>"))
            .and_then(|rest| rest.strip_suffix(&format!("</{REPLY_TAG}>")));
        let Some(replies) = inner.and_then(|inner| Document::parse(inner).ok()) else { return Ok(()) };
        let answers = replies
            .root()
            .items()
            .map(|reply| answer(reply.peek("questionItemId"), reply.peek("answer").into_iter().collect()));
        self.write_companion(native, Some(InputResponse { call_id: None, answers: Some(answers.collect()) }), out)
    }
}
