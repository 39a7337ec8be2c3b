//! A run of whole lines with the index of each.

use std::cell::Cell;
use std::ops::Range;

use super::{Damage, Flaw, Line, Place, salvage};
use crate::json::scan::{self, Limits, Node};
use crate::json::{SyntaxError, Value};

const BOM: &[u8] = "\u{feff}".as_bytes();

#[derive(Default)]
pub(super) struct Chunk {
    /// Stays at its greatest length, so that reading into it again costs no zeroing.
    pub bytes: Vec<u8>,
    /// Compact copies of the lines that had white space.
    compacted: Vec<u8>,
    nodes: Vec<Node>,
    entries: Vec<Entry>,
}

struct Entry {
    place: Place,
    text: Range<usize>,
    length: u64,
    content: Content,
}

enum Content {
    Json { nodes: Range<usize>, compacted: Option<Range<usize>> },
    Damaged(Flaw),
}

type Checked<'c> = &'c str;

self_cell::self_cell!(
    /// A chunk whose UTF-8 was checked by the thread that read it, which has the time and has it in its cache.
    pub(super) struct CheckedChunk {
        owner: Chunk,
        #[covariant]
        dependent: Checked,
    }
);

impl CheckedChunk {
    pub fn of(chunk: Chunk) -> Self {
        Self::new(chunk, Chunk::text)
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.borrow_owner().lines_of(self.borrow_dependent())
    }
}

impl Chunk {
    /// Lends this thread's chunk, so that a run over many small files allocates once.
    pub fn with_spare<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        const MOST_KEPT: usize = 4 << 20;
        thread_local!(static SPARE: Cell<Chunk> = Cell::default());
        let mut chunk = SPARE.take();
        let result = work(&mut chunk);
        if chunk.bytes.len() <= MOST_KEPT {
            SPARE.set(chunk);
        }
        result
    }

    pub fn clear(&mut self) {
        self.compacted.clear();
        self.nodes.clear();
        self.entries.clear();
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Indexes the line that starts `rest`, and returns where the next one starts.
    #[inline]
    pub fn add_line(
        &mut self,
        number: u64,
        rest: Range<usize>,
        max_line: usize,
        is_record: fn(Value<'_>) -> bool,
    ) -> usize {
        let place = Place { line: number, piece: 0 };
        let bytes = &self.bytes[rest.clone()];
        let first_node = self.nodes.len();
        if let Ok(length) = scan::scan(bytes, &mut self.nodes, Limits::NATIVE) {
            if bytes.get(length) == Some(&b'\n') && length <= max_line {
                let content = Content::Json { nodes: first_node..self.nodes.len(), compacted: None };
                self.push(place, rest.start..rest.start + length, content);
                return rest.start + length + 1;
            }
            self.nodes.truncate(first_node);
        }
        let newline = memchr::memchr(b'\n', bytes).map(|at| rest.start + at);
        self.add_irregular(place, rest.start..newline.unwrap_or(rest.end), newline.is_some(), max_line, is_record);
        newline.map_or(rest.end, |at| at + 1)
    }

    fn add_irregular(
        &mut self,
        mut place: Place,
        mut text: Range<usize>,
        is_terminated: bool,
        max_line: usize,
        is_record: fn(Value<'_>) -> bool,
    ) {
        if self.bytes[text.clone()].starts_with(BOM) {
            text.start += BOM.len();
        }
        while self.bytes[text.clone()].ends_with(b"\r") {
            text.end -= 1;
        }
        if text.len() > max_line {
            return self.add_too_long(place.line, text.len() as u64);
        }
        if self.bytes[text.clone()].trim_ascii().is_empty() {
            return;
        }
        let error = match self.index(text.clone()) {
            Ok(content) => return self.push(place, text, content),
            Err(error) => error,
        };
        if error != SyntaxError::Invalid {
            return self.push(place, text, Content::Damaged(Flaw::Syntax(error)));
        }
        for piece in salvage::split(&self.bytes[text.clone()], is_record) {
            let piece = text.start + piece.start..text.start + piece.end;
            let content = self.index(piece.clone()).unwrap_or_else(|error| {
                Content::Damaged(if !is_terminated && piece.end == text.end {
                    Flaw::Unfinished
                } else {
                    Flaw::Syntax(error)
                })
            });
            self.push(place, piece, content);
            place.piece += 1;
        }
    }

    fn index(&mut self, text: Range<usize>) -> Result<Content, SyntaxError> {
        let (first_node, first_byte) = (self.nodes.len(), self.compacted.len());
        let was_compacted = scan::scan_whole(&self.bytes[text], &mut self.nodes, &mut self.compacted, Limits::NATIVE)?;
        let compacted = was_compacted.then_some(first_byte..self.compacted.len());
        Ok(Content::Json { nodes: first_node..self.nodes.len(), compacted })
    }

    #[inline]
    fn push(&mut self, place: Place, text: Range<usize>, content: Content) {
        self.entries.push(Entry { place, length: text.len() as u64, text, content });
    }

    pub fn add_too_long(&mut self, number: u64, length: u64) {
        let place = Place { line: number, piece: 0 };
        self.entries.push(Entry { place, text: 0..0, length, content: Content::Damaged(Flaw::TooLong) });
    }

    /// Forgets an unfinished last line if its writer `is_still_writing`.
    pub fn drop_unfinished(&mut self, is_still_writing: impl FnOnce() -> bool) {
        self.entries.pop_if(|entry| matches!(entry.content, Content::Damaged(Flaw::Unfinished)) && is_still_writing());
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'_>> {
        self.lines_of(self.text())
    }

    fn start(&self) -> usize {
        self.entries.first().map_or(0, |entry| entry.text.start)
    }

    /// Checking all lines at once is much quicker. If that fails this is empty, and they are checked one by one.
    fn text(&self) -> &str {
        let end = self.entries.iter().map(|entry| entry.text.end).max().unwrap_or(0);
        simdutf8::basic::from_utf8(&self.bytes[self.start()..end]).unwrap_or_default()
    }

    fn lines_of<'c>(&'c self, all: &'c str) -> impl Iterator<Item = Line<'c>> {
        let start = self.start();
        self.entries.iter().map(move |entry| {
            let bytes = &self.bytes[entry.text.clone()];
            let value = match &entry.content {
                Content::Json { nodes, compacted } => {
                    let checked =
                        all.get(entry.text.start - start..entry.text.end - start).filter(|_| compacted.is_none());
                    checked
                        .map_or_else(
                            || {
                                simdutf8::basic::from_utf8(
                                    compacted.clone().map_or(bytes, |range| &self.compacted[range]),
                                )
                            },
                            Ok,
                        )
                        .map(|text| Value::new(text, &self.nodes[nodes.clone()]))
                        .map_err(|_| Flaw::Syntax(SyntaxError::NotUtf8))
                }
                Content::Damaged(flaw) => Err(*flaw),
            };
            let damage = value.err().map(|flaw| Damage { flaw, bytes, length: entry.length });
            let line_end = u64::from(entry.place.piece == 0);
            Line { place: entry.place, bytes: entry.length + line_end, value: value.unwrap_or_default(), damage }
        })
    }
}
