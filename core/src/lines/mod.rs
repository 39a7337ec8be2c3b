//! Reading JSON Lines files, plain or compressed, as people and crashes really leave them.
//!
//! Only LF ends a line. A byte-order mark, CRLF, blank lines and a missing final newline change nothing.
//! Whole records that share a line with each other, or with a torn one, are recovered.

mod chunk;
mod chunker;
mod input;
mod salvage;

use std::ops::ControlFlow;
use std::sync::mpsc;

use anyhow::Result;
use chunk::{CheckedChunk, Chunk};
use chunker::Chunker;
pub(crate) use input::Digest;

use crate::json::{Document, Value};
use crate::record::GapReason;
use crate::source::Source;

pub const DEFAULT_MAX_LINE: usize = 256 << 20;

/// Smaller files are not worth a second thread.
const READ_AHEAD_FROM: u64 = 2 << 20;
/// How many chunks of ordinary lines, and how many of long ones, may be between the reader and the mapper.
const CHUNKS_IN_FLIGHT: [usize; 2] = [5, 2];

/// Where a line stands in its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// The physical line, from 1.
    pub line: u64,
    /// 0, except for later records on a line that holds several.
    pub piece: u32,
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if self.piece == 0 { self.line.fmt(f) } else { write!(f, "{}+{}", self.line, self.piece) }
    }
}

/// The start of a line, from which a later pass can read. The default is the start of the file.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bookmark {
    offset: u64,
    lines: u64,
}

/// One JSON value of a file, or damage where one should be.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub place: Place,
    /// The length with one byte for the line's end, however that is spelled.
    pub bytes: u64,
    /// Absent if the line is damaged.
    pub value: Value<'a>,
    pub damage: Option<Damage<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Damage<'a> {
    pub flaw: Flaw,
    /// Empty for a line that was too long to hold.
    pub bytes: &'a [u8],
    pub length: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flaw {
    Syntax(crate::json::SyntaxError),
    /// The file ends inside the line.
    Unfinished,
    TooLong,
}

impl Flaw {
    pub fn reason(self) -> GapReason {
        use crate::json::SyntaxError::{TooDeep, TooManyValues};
        match self {
            Self::TooLong | Self::Syntax(TooDeep | TooManyValues) => GapReason::OverLimit,
            Self::Syntax(_) => GapReason::Unparseable,
            Self::Unfinished => GapReason::Incomplete,
        }
    }
}

impl std::fmt::Display for Flaw {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Syntax(error) => error.fmt(f),
            Self::Unfinished => f.write_str("the file ends inside the line"),
            Self::TooLong => f.write_str("longer than --max-line"),
        }
    }
}

/// A line that outlives the reader's buffer.
#[derive(Clone)]
pub struct HeldLine {
    place: Place,
    bytes: u64,
    document: Document<'static>,
}

impl<'a> Line<'a> {
    /// Treats a document that is not a line of a file, such as a database row, as one.
    pub fn of_document(bytes: &'a [u8], parsed: &'a Result<Document<'a>, crate::json::SyntaxError>) -> Self {
        let length = bytes.len() as u64;
        let damage = parsed.as_ref().err().map(|&error| Damage { flaw: Flaw::Syntax(error), bytes, length });
        let value = parsed.as_ref().map(Document::root).unwrap_or_default();
        Self { place: Place::default(), bytes: length, value, damage }
    }

    /// Copies a line that is not damaged.
    pub fn hold(&self) -> HeldLine {
        HeldLine { place: self.place, bytes: self.bytes, document: self.value.to_document() }
    }
}

impl HeldLine {
    pub fn line(&self) -> Line<'_> {
        Line { place: self.place, bytes: self.bytes, value: self.document.root(), damage: None }
    }
}

/// How to read a provider's files.
#[derive(Clone, Copy)]
pub struct LineFormat {
    /// Tells a whole record from an object inside one. Consulted only to recover records from a damaged line.
    pub is_record: fn(Value<'_>) -> bool,
    /// Lines for which this holds are passed over without being scanned or counted.
    pub skips: Option<fn(&[u8]) -> bool>,
    pub max_line: usize,
    pub threads: usize,
}

/// Why a file could not be read to its end. The lines before that point were delivered.
pub type ReadError = std::io::Error;

impl LineFormat {
    pub fn new(is_record: fn(Value<'_>) -> bool, max_line: usize) -> Self {
        Self { is_record, skips: None, max_line, threads: 1 }
    }

    /// Looks through a file without counting its lines, until `visit` breaks. For the pass that writes
    /// records, use [`Emitter::read_lines`](crate::Emitter::read_lines).
    pub fn skim(self, source: &Source, mut visit: impl FnMut(Line<'_>) -> ControlFlow<()>) -> Result<(), ReadError> {
        let mut chunker = Chunker::open(source, self, None)?;
        self.drive(source, &mut chunker, &mut visit)
    }

    /// Like [`skim`](Self::skim), from `start`. Each line comes with a bookmark at it or shortly before it.
    pub fn skim_from(
        self,
        source: &Source,
        start: Bookmark,
        mut visit: impl FnMut(Bookmark, Line<'_>) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        let mut chunker = Chunker::open_at(source, self, None, start)?;
        Chunk::with_spare(|chunk| {
            let mut bookmark = start;
            while chunker.fill(chunk)? && chunk.lines().try_for_each(|line| visit(bookmark, line)).is_continue() {
                bookmark = chunker.bookmark();
            }
            Ok(())
        })
    }

    /// The first line that is whole JSON, among the first few.
    pub fn first_line(self, source: &Source) -> Result<Option<HeldLine>, ReadError> {
        let mut first = None;
        Self { threads: 1, ..self }.skim(source, |line| {
            first = line.damage.is_none().then(|| line.hold());
            if first.is_some() || line.place.line > 100 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        Ok(first)
    }

    /// Reads a whole file, and passes its bytes through `digest`.
    pub(crate) fn read(
        self,
        source: &Source,
        digest: &mut Digest,
        visit: &mut dyn FnMut(Line<'_>) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        self.drive(source, &mut Chunker::open(source, self, Some(digest))?, visit)
    }

    fn drive(
        self,
        source: &Source,
        chunker: &mut Chunker<'_>,
        visit: &mut dyn FnMut(Line<'_>) -> ControlFlow<()>,
    ) -> Result<(), ReadError> {
        let expansion = if source.is_compressed() { 4 } else { 1 };
        if self.threads > 1 && source.size.saturating_mul(expansion) >= READ_AHEAD_FROM {
            return read_ahead(chunker, visit);
        }
        Chunk::with_spare(|chunk| {
            while chunker.fill(chunk)? && chunk.lines().try_for_each(&mut *visit).is_continue() {}
            Ok(())
        })
    }
}

/// Reads and scans on a second thread, while this one maps.
fn read_ahead(chunker: &mut Chunker<'_>, visit: &mut dyn FnMut(Line<'_>) -> ControlFlow<()>) -> Result<(), ReadError> {
    chunker.use_large_chunks();
    let (send_full, full) = mpsc::channel::<(CheckedChunk, usize)>();
    let [(return_usual, usual), (return_long, long)] = [(); 2].map(|()| mpsc::channel());
    let returns = [return_usual, return_long];
    for (pool, count) in returns.iter().zip(CHUNKS_IN_FLIGHT) {
        (0..count).for_each(|_| _ = pool.send(Chunk::default()));
    }
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            let pools = [usual, long];
            loop {
                let pool = usize::from(chunker.is_in_long_line());
                let Ok(mut chunk) = pools[pool].recv() else { return Ok(()) };
                if !chunker.fill(&mut chunk)? || send_full.send((CheckedChunk::of(chunk), pool)).is_err() {
                    return Ok(());
                }
            }
        });
        for (chunk, pool) in full {
            if chunk.lines().try_for_each(&mut *visit).is_break() {
                break;
            }
            _ = returns[pool].send(chunk.into_owner());
        }
        drop(returns);
        reader.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// All of a small file that is not made of lines, decompressed. Fails past `limit` bytes.
pub fn read_whole(source: &Source, limit: usize) -> Result<Vec<u8>, ReadError> {
    use std::io::Read;
    let too_long = || ReadError::new(std::io::ErrorKind::FileTooLarge, "longer than --max-line");
    if source.size > limit as u64 && !source.is_compressed() {
        return Err(too_long());
    }
    let mut bytes = Vec::with_capacity(source.size.min(limit as u64) as usize);
    input::open(source)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit { Err(too_long()) } else { Ok(bytes) }
}

/// The first `length` bytes of a file, decompressed, or as many of them as can be read.
pub fn read_start(source: &Source, length: usize) -> Result<Vec<u8>, ReadError> {
    use std::io::Read;
    let mut bytes = Vec::with_capacity(length);
    match input::open(source)?.take(length as u64).read_to_end(&mut bytes) {
        Err(error) if bytes.is_empty() => Err(error),
        _ => Ok(bytes),
    }
}

/// Reads and decompresses a file and does nothing with it, as a yardstick. Returns its length.
pub fn read_through(source: &Source) -> Result<u64, ReadError> {
    let capacity = source.size.saturating_mul(4).clamp(1, 128 << 10) as usize;
    std::io::copy(&mut std::io::BufReader::with_capacity(capacity, input::open(source)?), &mut std::io::sink())
}

/// Whether the lines of `shorter` are the first lines of `longer`. Its last may be a torn one of those.
pub fn is_prefix(format: LineFormat, shorter: &Source, longer: &Source) -> Result<bool, ReadError> {
    use crate::hash::xxh3_128;
    let content = |line: &Line<'_>, length: usize| {
        let bytes = line.damage.map_or(line.value.raw().as_bytes(), |damage| damage.bytes);
        (xxh3_128(&bytes[..length.min(bytes.len())]), length.min(bytes.len()))
    };
    let mut expected = Vec::new();
    format.skim(shorter, |line| {
        expected.push(content(&line, usize::MAX));
        ControlFlow::Continue(())
    })?;
    let mut expected = expected.into_iter().peekable();
    format.skim(longer, |line| match expected.next_if(|&(hash, length)| content(&line, length) == (hash, length)) {
        Some(_) => ControlFlow::Continue(()),
        None => ControlFlow::Break(()),
    })?;
    Ok(expected.next().is_none())
}
