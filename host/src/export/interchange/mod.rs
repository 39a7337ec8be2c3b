//! What the JSON formats for other tools share.

mod json;
mod responses;

use anyhow::{Result, bail};
use asr_core::hash::xxh3_64;
use asr_core::json::Text;
use asr_core::record::{Body, Message, Part, PartKind, Role};
use foldhash::HashMap;
use jiff::Timestamp;
pub(super) use json::{
    Either, Member, Members, Object, Output, Portable, USUAL_BYTES, arguments, as_json_text, object,
};
pub(super) use responses::{Call, Piece, Reader, Response, Responses};

use crate::view::Transcript;

/// The base instructions in a session's header, reading no further than that.
pub fn system_prompt(transcript: &Transcript<'_>) -> Result<Option<Text<'static>>> {
    let mut found = None;
    let read = transcript.records(|_, record| {
        let Body::Session(header) = &record.body else { return Ok(()) };
        found = Some(header.system_prompt.clone().filter(|prompt| !prompt.is_empty()).map(Text::into_owned));
        bail!("the header has been read")
    });
    found.map_or_else(|| read.map(|()| None), Ok)
}

/// Whether instructions have no words of their own: an agent may send its base instructions as a message too.
pub fn is_redundant(message: &Message<'_>, system_prompt: Option<&Text<'_>>) -> bool {
    let says_nothing = |part: &Part<'_>| {
        matches!(part.kind, PartKind::Other(_)) || part.as_text().is_some_and(|text| Some(text) == system_prompt)
    };
    matches!(message.role, Role::System | Role::Developer) && message.parts().iter().all(says_nothing)
}

/// Gives each call an ID that no other has: its own if possible, else that with a number.
#[derive(Default)]
pub struct CallIds {
    uses: HashMap<u64, u64>,
}

impl CallIds {
    pub fn assign(&mut self, native: Option<&Text<'_>>) -> String {
        let native = native.map(Text::decode).filter(|id| !id.is_empty() && id != "null");
        let mut id = native.map_or_else(|| "call".to_owned(), |id| id.into_owned());
        loop {
            let uses = self.uses.entry(xxh3_64(id.as_bytes())).or_default();
            *uses += 1;
            if *uses == 1 {
                return id;
            }
            id = format!("{id}_{uses}");
        }
    }

    /// The ID itself, unless it is taken.
    pub fn claim(&mut self, native: &Text<'_>) -> Option<String> {
        let is_free = !self.uses.contains_key(&xxh3_64(native.decode().as_bytes()));
        is_free.then(|| self.assign(Some(native)))
    }
}

/// `None` for what is no time, or none that an agent can have run at.
pub fn moment(time: &str) -> Option<Timestamp> {
    time.parse().ok().filter(|time| *time >= Timestamp::UNIX_EPOCH)
}

/// A time in the one spelling that every reader of RFC 3339 accepts.
pub fn rfc3339<'t>(time: Option<&'t Text<'_>>) -> Option<Text<'t>> {
    let time = time?;
    let moment = moment(time.escaped())?;
    let is_plain = matches!(
        time.escaped().as_bytes().split_at_checked(19).unwrap_or_default(),
        ([_, _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', _, _, b':', b'0'..=b'5', _], [b'Z'] | [b'.', .., b'Z'])
    );
    Some(if is_plain { time.borrowed() } else { moment.to_string().into() })
}

/// Texts with an empty line between them, still escaped.
pub fn paragraphs<'t>(texts: impl IntoIterator<Item = Text<'t>>) -> Text<'t> {
    let mut texts = texts.into_iter().filter(|text| !text.is_empty()).peekable();
    let first = texts.next().unwrap_or_default();
    if texts.peek().is_none() { first } else { Text::join([first].into_iter().chain(texts), "\n\n") }
}

/// A part where only text can stand. Reasoning and opaque state have no such form.
pub fn part_as_text<'p>(part: &'p Part<'_>) -> Option<Text<'p>> {
    match part.kind {
        PartKind::Text => part.text.as_ref().map(Text::borrowed),
        PartKind::ResourceLink => part.uri.as_ref().map(Text::borrowed),
        PartKind::Reasoning | PartKind::Opaque => None,
        _ => Some(format!("[{}]", part.kind).into()),
    }
}

/// The readable reasoning of a part: its text, else its summary.
pub fn reasoning<'p>(part: &'p Part<'_>) -> Option<Text<'p>> {
    let summary = || paragraphs(part.summary.iter().flatten().map(Text::borrowed));
    let text = || part.text.as_ref().filter(|text| !text.is_empty()).map_or_else(summary, Text::borrowed);
    (part.kind == PartKind::Reasoning).then(text).filter(|text| !text.is_empty())
}
