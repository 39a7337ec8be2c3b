//! Gathering the records of each model response: its messages, its calls with their results, and its usage.
//!
//! Agents store these in different orders, and some with nothing that links them. Usage may come before the
//! output or after the results, and results and injected messages may stand between the calls.

use anyhow::Result;
use asr_core::json::{Decode, Document, Text};
use asr_core::record::{
    Activity, Author, Body, Inference, Message, Model, Part, Record, Role, Scope, ToolCall, ToolResult, UsageSummary,
};

use crate::view::Calls;

/// Past this, a response is taken as complete. Results that it awaits do not count.
const MOST_HELD: usize = 16 << 20;

pub struct Call<'r> {
    pub record: &'r Record<'r>,
    pub call: &'r ToolCall<'r>,
    pub results: Vec<(&'r Record<'r>, &'r ToolResult<'r>)>,
}

/// One that failed, or a side call, has only its usage.
pub struct Response<'r> {
    pub first: &'r Record<'r>,
    pub messages: Vec<(&'r Record<'r>, &'r Message<'r>)>,
    pub calls: Vec<Call<'r>>,
    /// An `inference`, or a `usage_summary` that is not cumulative.
    pub usage: Option<&'r Record<'r>>,
}

pub enum Piece<'r> {
    Response(Response<'r>),
    /// A call outside the context, such as a user's or a script's.
    Execution(Call<'r>),
    /// Any other record, including a result whose call is not in the latest response.
    Other(&'r Record<'r>),
}

pub trait Reader {
    /// `is_marked` is what was given with the piece's first record.
    fn read(&mut self, piece: Piece<'_>, is_marked: bool) -> Result<()>;
}

impl<'r> Response<'r> {
    fn starting_at(first: &'r Record<'r>) -> Self {
        Self { first, messages: Vec::new(), calls: Vec::new(), usage: None }
    }

    pub fn has_output(&self) -> bool {
        !self.messages.is_empty() || !self.calls.is_empty()
    }

    pub fn parts(&self) -> impl Iterator<Item = &'r Part<'r>> {
        self.messages.iter().flat_map(|(_, message)| message.parts())
    }

    pub fn model(&self) -> Option<&'r Model<'r>> {
        match &self.usage?.body {
            Body::Inference(Inference { model, .. }) | Body::UsageSummary(UsageSummary { model, .. }) => model.as_ref(),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Output,
    Usage,
    /// Usage that is not the open response's.
    SideUsage,
    Execution,
    /// An awaited one is the first for a call of the response.
    Result {
        is_awaited: bool,
    },
    Other,
}

struct Held {
    document: Document<'static>,
    place: Place,
    is_marked: bool,
    /// For a call, where its results are held.
    results: Vec<usize>,
}

/// What is known of the response that is being gathered.
#[derive(Default)]
struct Open {
    id: Option<Text<'static>>,
    turn: Option<Text<'static>>,
    is_marked: bool,
    has_output: bool,
    has_usage: bool,
    /// Something came after its output, so only output with its ID can still be its own.
    has_spoken: bool,
    /// A new turn began, so the same goes for usage.
    is_past: bool,
    unanswered: usize,
}

/// Passes records on to a [`Reader`] in order, except that those of a response come together.
pub struct Responses<R> {
    pub reader: R,
    open: Option<Open>,
    held: Vec<Held>,
    held_bytes: usize,
    /// Outside the context, and in it.
    calls: [Calls<usize>; 2],
}

impl<R: Reader> Responses<R> {
    pub fn new(reader: R) -> Self {
        Self { reader, open: None, held: Vec::new(), held_bytes: 0, calls: Default::default() }
    }

    /// Output and usage that differ in `is_marked` are never one response.
    pub fn add(&mut self, record: &Record<'_>, is_marked: bool) -> Result<()> {
        if self.held_bytes > MOST_HELD {
            self.flush()?;
        }
        let is_seen = record.is_in_context();
        let place = match &record.body {
            Body::Message(message) if is_seen && is_output(message) => self.place_output(record, is_marked)?,
            Body::ToolCall(call) => {
                let place = if is_seen { self.place_output(record, is_marked)? } else { Place::Execution };
                self.open.iter_mut().for_each(|open| open.unanswered += usize::from(is_seen));
                self.calls[usize::from(is_seen)].add_call(call.call_id.as_ref(), self.held.len());
                place
            }
            Body::ToolResult(result) => self.place_result(result, is_seen),
            Body::Inference(Inference { purpose: None, .. })
            | Body::UsageSummary(UsageSummary { cumulative: false, scope: Scope::Response, .. }) => {
                self.place_usage(record, is_marked)?
            }
            Body::Inference(_) | Body::UsageSummary(UsageSummary { cumulative: false, .. }) => Place::SideUsage,
            Body::UsageSummary(_) => return Ok(()),
            _ => self.place_other(record)?,
        };
        if place == Place::Other && self.held.is_empty() {
            return self.reader.read(Piece::Other(record), is_marked);
        }
        if place != (Place::Result { is_awaited: true }) {
            self.held_bytes += record.json.raw().len();
        }
        self.held.push(Held { document: record.json.to_document(), place, is_marked, results: Vec::new() });
        Ok(())
    }

    fn begin(&mut self, record: &Record<'_>, is_marked: bool) -> Result<&mut Open> {
        self.flush()?;
        let (id, turn) = (record.envelope.inference_id.clone(), record.envelope.turn_id.clone());
        let (id, turn) = (id.map(Text::into_owned), turn.map(Text::into_owned));
        Ok(self.open.insert(Open { id, turn, is_marked, ..Open::default() }))
    }

    /// The open response, if `record` has its ID or, for want of IDs, if it `fits`.
    fn joined(&mut self, record: &Record<'_>, is_marked: bool, fits: fn(&Open) -> bool) -> Option<&mut Open> {
        let envelope = &record.envelope;
        self.open.as_mut().filter(|open| open.is_marked == is_marked).filter(|open| {
            let is_other_turn = open.turn.is_some() && envelope.turn_id.is_some() && open.turn != envelope.turn_id;
            match (&open.id, &envelope.inference_id) {
                (Some(open), Some(id)) => open == id,
                (Some(_), None) => false,
                (None, _) => !open.is_past && !is_other_turn && fits(open),
            }
        })
    }

    fn place_output(&mut self, record: &Record<'_>, is_marked: bool) -> Result<Place> {
        match self.joined(record, is_marked, |open| !open.has_spoken) {
            Some(open) => open.has_output = true,
            None => self.begin(record, is_marked)?.has_output = true,
        }
        Ok(Place::Output)
    }

    fn place_usage(&mut self, record: &Record<'_>, is_marked: bool) -> Result<Place> {
        if let Some(open) = self.joined(record, is_marked, |_| true).filter(|open| !open.has_usage) {
            open.has_usage = true;
            open.has_spoken |= open.has_output;
        } else if self.open.as_ref().is_some_and(|open| open.unanswered > 0 && !open.is_past) {
            return Ok(Place::SideUsage);
        } else {
            self.begin(record, is_marked)?.has_usage = true;
        }
        Ok(Place::Usage)
    }

    fn place_result(&mut self, result: &ToolResult<'_>, is_seen: bool) -> Place {
        let (call, at) = (self.calls[usize::from(is_seen)].add_result(result.call_id.as_ref()), self.held.len());
        let is_first = call.as_ref().is_some_and(|(_, is_first)| *is_first);
        if let Some(open) = self.open.as_mut().filter(|_| is_seen) {
            open.has_spoken |= open.has_output;
            open.unanswered = open.unanswered.saturating_sub(usize::from(is_first));
        }
        let Some(call) = call.and_then(|(call, _)| self.held.get_mut(*call)) else { return Place::Other };
        call.results.push(at);
        Place::Result { is_awaited: is_first && is_seen }
    }

    fn place_other(&mut self, record: &Record<'_>) -> Result<Place> {
        let Some(open) = &mut self.open else { return Ok(Place::Other) };
        match &record.body {
            Body::Message(message) => {
                open.has_spoken |= open.has_output;
                open.is_past |= message.prompt_parts().next().is_some();
            }
            Body::State(state) => open.is_past |= state.state == Activity::Running,
            Body::Compaction(_) => self.flush()?,
            _ => {}
        }
        let is_too_large = record.json.raw().len() > MOST_HELD;
        if self
            .open
            .as_ref()
            .is_some_and(|open| open.unanswered == 0 && (is_too_large || (open.is_past && open.has_usage)))
        {
            self.flush()?;
        }
        Ok(Place::Other)
    }

    /// Takes the open response as complete.
    pub fn flush(&mut self) -> Result<()> {
        let held = std::mem::take(&mut self.held);
        let is_open = self.open.take().is_some();
        (self.held_bytes, self.calls) = Default::default();
        let records: Vec<_> = held.iter().map(Held::record).collect::<Result<_>>()?;
        let mut pieces = Vec::new();
        for (item, record) in held.iter().zip(&records) {
            if is_open && pieces.is_empty() {
                pieces.push((Piece::Response(Response::starting_at(record)), item.is_marked));
            }
            let call = |call| {
                let results = item.results.iter().filter_map(|&at| match &records[at].body {
                    Body::ToolResult(result) => Some((&records[at], result)),
                    _ => None,
                });
                Call { record, call, results: results.collect() }
            };
            match (item.place, &record.body, pieces.first_mut()) {
                (Place::Result { .. }, ..) => {}
                (Place::Output, Body::Message(message), Some((Piece::Response(response), _))) => {
                    response.messages.push((record, message));
                }
                (Place::Output, Body::ToolCall(body), Some((Piece::Response(response), _))) => {
                    response.calls.push(call(body));
                }
                (Place::Usage, _, Some((Piece::Response(response), _))) => response.usage = Some(record),
                (Place::SideUsage, ..) => {
                    let response = Response { usage: Some(record), ..Response::starting_at(record) };
                    pieces.push((Piece::Response(response), item.is_marked));
                }
                (Place::Execution, Body::ToolCall(body), _) => {
                    pieces.push((Piece::Execution(call(body)), item.is_marked))
                }
                _ => pieces.push((Piece::Other(record), item.is_marked)),
            }
        }
        pieces.into_iter().try_for_each(|(piece, is_marked)| self.reader.read(piece, is_marked))
    }
}

impl Held {
    /// An item of a replacement has no envelope.
    fn record(&self) -> Result<Record<'_>> {
        let json = self.document.root();
        Ok(Record { envelope: json.read().unwrap_or_default(), body: Body::decode(json)?, json })
    }
}

/// A harness or another agent can speak in the assistant's role too.
fn is_output(message: &Message<'_>) -> bool {
    message.role == Role::Assistant && matches!(message.author, None | Some(Author::Model))
}
