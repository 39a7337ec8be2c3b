//! Chat fine-tuning JSONL: an example for each stretch of the model's context between compactions.

use std::io::{Seek, Write};

use anyhow::Result;
use asr_core::json::{Encode, Text};
use asr_core::record::{Body, Message, Part, PartKind, Record, Role, plain_text};
use tempfile::SpooledTempFile;

use super::Export;
use super::interchange::{
    Call, CallIds, Either, Output, Piece, Reader, Response, Responses, arguments, as_json_text, is_redundant, object,
    paragraphs, part_as_text, reasoning, system_prompt,
};
use crate::view::{ContextStep, Conversation, Transcript};

/// Messages that wait for one to train on go to a temporary file past this size.
const MOST_WAITING: usize = 16 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum ChatDialect {
    /// Arguments as a string of JSON, and no reasoning
    #[default]
    Openai,
    /// Arguments as an object, and `reasoning_content`, as most chat templates read them
    OpenModel,
}

pub fn write(export: &Export<'_>, transcript: &Transcript<'_>, out: &mut dyn Write) -> Result<()> {
    let conversation = Conversation::of(transcript, export.library)?;
    let mut responses = Responses::new(Examples {
        out,
        waiting: Output::new(SpooledTempFile::new(MOST_WAITING)),
        provenance: Output::new(Vec::new()),
        dialect: export.options.chat_dialect,
        session: transcript.session.name(),
        system_prompt: system_prompt(transcript)?,
        missing_ancestor: conversation.missing_ancestor().map(str::to_owned),
        coming_summary: String::new(),
        example: Example::default(),
    });
    let read = conversation.context_steps(|step| match step {
        ContextStep::Appended(step) => responses.add(step.record, step.is_inherited || step.record.is_copy()),
        ContextStep::Kept(record) => responses.add(record, true),
        ContextStep::Compacted(step) => compact(&mut responses, step.record),
    });
    // The line is ended whatever happened, as the next session's follows it.
    let (read, ended) = (read.and_then(|()| responses.flush()), responses.reader.end_example());
    export.note_provenance(transcript.session, responses.reader.provenance.sink);
    read.and(ended)
}

fn compact(responses: &mut Responses<Examples<'_>>, record: &Record<'_>) -> Result<()> {
    if let Body::Compaction(compaction) = &record.body {
        responses.reader.coming_summary = compaction.summary.as_ref().map(Text::to_string).unwrap_or_default();
    }
    responses.flush()?;
    let examples = &mut responses.reader;
    examples.end_example()?;
    examples.coming_summary.clear();
    examples.missing_ancestor = None;
    examples.example.after_compaction = Some(record.envelope.id.to_string());
    Ok(())
}

struct Examples<'o> {
    out: &'o mut dyn Write,
    /// An example ends on a message that is trained on, so others are written only once one follows.
    waiting: Output<SpooledTempFile>,
    provenance: Output<Vec<u8>>,
    dialect: ChatDialect,
    session: String,
    system_prompt: Option<Text<'static>>,
    missing_ancestor: Option<String>,
    coming_summary: String,
    example: Example,
}

#[derive(Default)]
struct Example {
    after_compaction: Option<String>,
    messages: u64,
    is_past_system: bool,
    call_ids: CallIds,
    trained: u64,
    first_trained: String,
    last_trained: String,
    unanswered_calls: u64,
    unpaired_results: u64,
    opaque_parts: u64,
}

impl Reader for Examples<'_> {
    fn read(&mut self, piece: Piece<'_>, is_context_only: bool) -> Result<()> {
        match piece {
            Piece::Response(response) => self.response(response, !is_context_only),
            Piece::Other(Record { body: Body::Message(message), .. }) => self.input(message),
            _ => {
                self.example.unpaired_results += 1;
                Ok(())
            }
        }
    }
}

impl Examples<'_> {
    fn push(&mut self, role: &str, message: &impl Encode) -> Result<()> {
        let mut before = ",";
        if self.example.messages == 0 {
            before = r#"{"messages":["#;
            // No example may begin with the assistant.
            if self.system_prompt.is_some() || role == "assistant" {
                let content = self.system_prompt.as_ref().map(Text::borrowed).unwrap_or_default();
                self.waiting.write(before, &object! { "role": "system", "content": content }, "")?;
                before = ",";
            }
        }
        self.example.messages += 1;
        self.example.is_past_system |= role != "system";
        self.waiting.write(before, message, "").map(drop)
    }

    fn input(&mut self, message: &Message<'_>) -> Result<()> {
        if is_redundant(message, self.system_prompt.as_ref()) {
            return Ok(());
        }
        let parts = message.parts();
        self.example.opaque_parts += parts.iter().filter(|part| part.kind == PartKind::Opaque).count() as u64;
        let role = match message.role {
            Role::Assistant => "assistant",
            // Many templates refuse a system message once the conversation has begun.
            Role::System | Role::Developer if !self.example.is_past_system => "system",
            _ => "user",
        };
        if role == "user" && parts.iter().any(|part| image_data(part).is_some()) {
            return self.user_parts(parts);
        }
        let (content, weight) =
            (paragraphs(parts.iter().filter_map(part_as_text)), (role == "assistant").then_some(0_u64));
        if content.is_empty() {
            return Ok(());
        }
        self.push(role, &object! { "role": role, "content": content, "weight": weight })
    }

    fn user_parts<'p>(&mut self, parts: impl IntoIterator<Item = &'p Part<'p>>) -> Result<()> {
        let content = parts.into_iter().filter_map(|part| match image_data(part) {
            Some(url) => Some(Either::Left(object! { "type": "image_url", "image_url": object! { "url": url } })),
            None => Some(Either::Right(object! { "type": "text", "text": part_as_text(part)? })),
        });
        let content: Vec<_> = content.collect();
        if content.is_empty() { Ok(()) } else { self.push("user", &object! { "role": "user", "content": content }) }
    }

    fn response(&mut self, mut response: Response<'_>, is_trained: bool) -> Result<()> {
        // The request for a summary is not in the context, so its reply would answer nothing.
        let is_summary = |(_, message): &(_, &Message<'_>)| {
            let text = plain_text(message.parts());
            !text.trim().is_empty() && self.coming_summary.trim_end().ends_with(text.trim())
        };
        if !self.coming_summary.is_empty() && response.calls.is_empty() {
            response.messages.pop_if(|last| is_summary(last));
        }
        self.example.unanswered_calls += response.calls.extract_if(.., |call| call.results.is_empty()).count() as u64;
        let text = paragraphs(response.parts().filter_map(part_as_text));
        if text.is_empty() && response.calls.is_empty() {
            return Ok(());
        }
        let ids: Vec<_> =
            response.calls.iter().map(|call| self.example.call_ids.assign(call.call.call_id.as_ref())).collect();
        let dialect = self.dialect;
        let thoughts = response.parts().filter(|_| dialect == ChatDialect::OpenModel).filter_map(reasoning);
        let message = object! {
            "role": "assistant",
            "content": Some(text).filter(|text| !text.is_empty()),
            "reasoning_content": Some(paragraphs(thoughts)).filter(|text| !text.is_empty()),
            "tool_calls": response.calls.iter().zip(&ids).map(|(call, id)| tool_call(call, id, dialect)).collect::<Vec<_>>(),
            "weight": u64::from(is_trained),
        };
        self.push("assistant", &message)?;
        if is_trained {
            self.commit(response.first)?;
        }
        self.results(&response.calls, &ids)
    }

    /// Tool messages hold only text, so their images follow them in a user message.
    fn results<'r>(&mut self, calls: &[Call<'r>], ids: &[String]) -> Result<()> {
        let parts = |call: &Call<'r>| call.results.clone().into_iter().flat_map(|(_, result)| result.parts());
        for (call, id) in calls.iter().zip(ids) {
            let content = paragraphs(parts(call).filter_map(part_as_text));
            self.push("tool", &object! { "role": "tool", "tool_call_id": id, "content": content })?;
        }
        self.user_parts(calls.iter().flat_map(parts).filter(|part| image_data(part).is_some()))
    }

    fn commit(&mut self, trained: &Record<'_>) -> Result<()> {
        let waiting = &mut self.waiting.sink;
        waiting.rewind()?;
        std::io::copy(waiting, self.out)?;
        *waiting = SpooledTempFile::new(MOST_WAITING);
        self.example.last_trained = trained.envelope.id.to_string();
        if self.example.trained == 0 {
            self.example.first_trained.clone_from(&self.example.last_trained);
        }
        self.example.trained += 1;
        Ok(())
    }

    fn end_example(&mut self) -> Result<()> {
        self.waiting.sink = SpooledTempFile::new(MOST_WAITING);
        let example = std::mem::take(&mut self.example);
        if example.trained == 0 {
            return Ok(());
        }
        self.out.write_all(b"]}\n")?;
        let any = |count: u64| Some(count).filter(|count| *count > 0);
        let provenance = object! {
            "session": &self.session,
            "afterCompaction": example.after_compaction,
            "missingAncestor": self.missing_ancestor.as_ref(),
            "trained": object! { "messages": example.trained, "from": example.first_trained, "through": example.last_trained },
            "leftOut": object! {
                "unansweredCalls": any(example.unanswered_calls),
                "unpairedResults": any(example.unpaired_results),
                "opaqueParts": any(example.opaque_parts),
            },
        };
        self.provenance.write("", &provenance, "\n").map(drop)
    }
}

fn tool_call<'c>(call: &'c Call<'_>, id: &'c str, dialect: ChatDialect) -> impl Encode {
    let arguments = arguments(call.record, call.call);
    let arguments = match dialect {
        ChatDialect::Openai => Either::Left(as_json_text(&arguments)),
        ChatDialect::OpenModel => Either::Right(arguments),
    };
    let name = call.call.name.as_ref().map(Text::decode).filter(|name| !name.is_empty()).unwrap_or("unknown".into());
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    let name: String = name.chars().take(64).map(allowed).collect();
    object! { "id": id, "type": "function", "function": object! { "name": name, "arguments": Some(arguments) } }
}

/// An inline image, written as a `data:` URL without a copy of its own.
struct DataUrl<'p>(&'p Text<'p>, &'p Text<'p>);

fn image_data<'p>(part: &'p Part<'p>) -> Option<DataUrl<'p>> {
    (part.kind == PartKind::Image).then_some(DataUrl(part.mime_type.as_ref()?, part.data.as_ref()?))
}

impl Encode for DataUrl<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        let pieces = ["\"data:", self.0.escaped(), ";base64,", self.1.escaped(), "\""];
        out.reserve(pieces.iter().map(|piece| piece.len()).sum::<usize>() + 64);
        pieces.iter().for_each(|piece| out.extend_from_slice(piece.as_bytes()));
    }
}
