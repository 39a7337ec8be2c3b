//! Cuts a file into chunks that end where a line does.

use std::io::{self, Read};

use super::chunk::Chunk;
use super::input::{self, Digest};
use super::{Bookmark, LineFormat};
use crate::source::Source;

/// Small enough that a chunk and its records stay in the processor's cache.
const STEP: usize = 128 << 10;
/// Large enough that handing a chunk to another thread costs little, and those in flight still fit in the cache.
const LARGE_STEP: usize = 512 << 10;
const LONG_LINE: usize = 1 << 20;
/// A pass that wants only the first line should not read or scan many more.
const FIRST_STEP: usize = 4 << 10;

pub(super) struct Chunker<'s> {
    source: &'s Source,
    format: LineFormat,
    input: Box<dyn Read + Send>,
    digest: Option<&'s mut Digest>,
    /// The start of a line that the last chunk ended in.
    carried: Vec<u8>,
    step: usize,
    full_step: usize,
    lines: u64,
    bytes: u64,
    ended: bool,
    /// Reported once the lines before it have been.
    failure: Option<io::Error>,
}

impl<'s> Chunker<'s> {
    pub fn open(source: &'s Source, format: LineFormat, digest: Option<&'s mut Digest>) -> io::Result<Self> {
        Self::open_at(source, format, digest, Bookmark::default())
    }

    pub fn open_at(
        source: &'s Source,
        format: LineFormat,
        digest: Option<&'s mut Digest>,
        at: Bookmark,
    ) -> io::Result<Self> {
        Ok(Self {
            source,
            format,
            input: input::open_at(source, at.offset)?,
            step: if digest.is_some() { STEP } else { FIRST_STEP },
            full_step: STEP,
            digest,
            carried: Vec::new(),
            lines: at.lines,
            bytes: at.offset,
            ended: false,
            failure: None,
        })
    }

    /// Where the next chunk starts.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark { offset: self.bytes - self.carried.len() as u64, lines: self.lines }
    }

    pub fn use_large_chunks(&mut self) {
        self.full_step = LARGE_STEP;
    }

    /// Whether the next line is known to need a buffer of unusual size.
    pub fn is_in_long_line(&self) -> bool {
        self.carried.len() >= LONG_LINE
    }

    /// Replaces the lines of `chunk` with the next ones. `false` at the end of the file. With large chunks, it is
    /// left empty where a [long line](Self::is_in_long_line) begins, so that the caller can bring another.
    pub fn fill(&mut self, chunk: &mut Chunk) -> io::Result<bool> {
        chunk.clear();
        while chunk.is_empty() && !self.ended {
            let Some(end) = self.read_whole_lines(chunk) else { return Ok(true) };
            let mut at = 0;
            while at < end {
                self.lines += 1;
                let rest = &chunk.bytes[at..end];
                at = match self
                    .format
                    .skips
                    .and_then(|skips| memchr::memchr(b'\n', rest).filter(|&length| skips(&rest[..length])))
                {
                    Some(length) => at + length + 1,
                    None => chunk.add_line(self.lines, at..end, self.format.max_line, self.format.is_record),
                };
            }
            if self.ended {
                chunk.drop_unfinished(|| self.source.has_changed());
            }
        }
        match self.failure.take_if(|_| chunk.is_empty()) {
            Some(failure) => Err(failure),
            None => Ok(!chunk.is_empty()),
        }
    }

    /// Returns how many bytes of the chunk are whole lines, or the last line of the file.
    fn read_whole_lines(&mut self, chunk: &mut Chunk) -> Option<usize> {
        const BOM_AND_CR: usize = 4;
        let stops_at_long_line = self.full_step == LARGE_STEP && !self.is_in_long_line();
        let mut filled = self.carried.len();
        grow(&mut chunk.bytes, filled);
        chunk.bytes[..filled].copy_from_slice(&self.carried);
        self.carried.clear();
        let mut searched = 0;
        loop {
            filled += self.read_step(&mut chunk.bytes, filled);
            if self.ended {
                return Some(filled);
            }
            if let Some(newline) = memchr::memrchr(b'\n', &chunk.bytes[searched..filled]) {
                let end = searched + newline + 1;
                self.carried.extend_from_slice(&chunk.bytes[end..filled]);
                return Some(end);
            }
            if filled > self.format.max_line.saturating_add(BOM_AND_CR) {
                self.skip_long_line(chunk, filled as u64);
                return Some(0);
            }
            if stops_at_long_line && filled >= LONG_LINE {
                self.carried.extend_from_slice(&chunk.bytes[..filled]);
                return None;
            }
            searched = filled;
        }
    }

    fn skip_long_line(&mut self, chunk: &mut Chunk, mut length: u64) {
        while !self.ended {
            let read = self.read_step(&mut chunk.bytes, 0);
            let newline = memchr::memchr(b'\n', &chunk.bytes[..read]);
            length += newline.unwrap_or(read) as u64;
            if let Some(newline) = newline {
                self.carried.extend_from_slice(&chunk.bytes[newline + 1..read]);
                break;
            }
        }
        self.lines += 1;
        chunk.add_too_long(self.lines, length);
    }

    fn read_step(&mut self, bytes: &mut Vec<u8>, at: usize) -> usize {
        grow(bytes, at + self.step);
        let read = loop {
            match self.check_expansion().and_then(|()| self.input.read(&mut bytes[at..at + self.step])) {
                Ok(read) => break read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => {
                    self.failure = Some(error);
                    break 0;
                }
            }
        };
        if let Some(digest) = &mut self.digest {
            digest.update(&bytes[at..at + read]);
        }
        self.bytes += read as u64;
        self.ended = read == 0;
        self.step = self.full_step.min(self.step * 2);
        read
    }

    /// Real logs come nowhere near these ratios; a decompression bomb passes them at once.
    fn check_expansion(&self) -> io::Result<()> {
        let most_bytes = self
            .source
            .size
            .saturating_mul(1000)
            .saturating_add(2 * self.format.max_line.max(super::DEFAULT_MAX_LINE) as u64);
        let most_lines = self.source.size.saturating_add(100_000);
        if self.bytes > most_bytes || self.lines > most_lines {
            return Err(io::Error::other(
                "it expands far more than a session log can; decompress it first if it is one",
            ));
        }
        Ok(())
    }
}

fn grow(bytes: &mut Vec<u8>, length: usize) {
    if bytes.len() < length {
        bytes.resize(length, 0);
    }
}
