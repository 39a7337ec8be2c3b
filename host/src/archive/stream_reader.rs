use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::{Result, ensure};
use asr_core::source::Compression;

use super::{Entry, layout};

/// The longest record. One made from the longest native line stays below it.
const MAX_RECORD: u64 = 2 << 30;
const BUFFER: u64 = 128 << 10;

/// Reads the lines of a stream file, plain or compressed, and hashes them.
pub struct StreamReader {
    input: BufReader<Hashing>,
    line: Vec<u8>,
    lines: u64,
    longest: u64,
}

struct Hashing {
    input: Box<dyn Read>,
    hasher: blake3::Hasher,
}

impl Read for Hashing {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.input.read(buffer).inspect(|&length| _ = self.hasher.update(&buffer[..length]))
    }
}

impl StreamReader {
    pub fn new(file: File, compression: Option<Compression>) -> Result<Self> {
        let size = file.metadata()?.len();
        // Past this a compressed stream is a bomb, not a record.
        let longest = MAX_RECORD.min(size.saturating_mul(1000).saturating_add(512 << 20));
        let (input, capacity): (Box<dyn Read>, _) = match compression {
            Some(compression) => (compression.decoder(file)?, BUFFER),
            None => (Box::new(file), size.clamp(1, BUFFER)),
        };
        let input = BufReader::with_capacity(capacity as usize, Hashing { input, hasher: blake3::Hasher::new() });
        Ok(Self { input, line: Vec::new(), lines: 0, longest })
    }

    pub fn of_entry(root: &Path, entry: &Entry) -> Result<Self> {
        let reader = Self::new(layout::open_inside(root, &entry.path)?, Compression::of(entry.path.as_ref()))?;
        Ok(Self { longest: reader.longest.min(entry.bytes), ..reader })
    }

    /// Without its line ending.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>> {
        self.line.clear();
        loop {
            let available = self.input.fill_buf()?;
            let newline = memchr::memchr(b'\n', available);
            let length = newline.map_or(available.len(), |at| at + 1);
            self.line.extend_from_slice(&available[..length]);
            self.input.consume(length);
            ensure!(
                self.line.len() as u64 <= self.longest,
                "line {} is longer than a record of it can be",
                self.lines + 1
            );
            if newline.is_some() || length == 0 {
                break;
            }
        }
        self.lines += u64::from(!self.line.is_empty());
        Ok((!self.line.is_empty()).then(|| self.line.trim_ascii_end()))
    }

    /// The number of the line that was read last.
    pub fn line_number(&self) -> u64 {
        self.lines
    }

    /// Checks a stream that was read to its end.
    pub fn verify(&self, entry: &Entry) -> Result<()> {
        let Entry { record_count, digest, .. } = entry;
        ensure!(self.lines == *record_count, "it has {} records, but the manifest says {record_count}", self.lines);
        ensure!(
            layout::spell_digest(&self.input.get_ref().hasher.finalize()) == *digest,
            "its digest is not the manifest's"
        );
        Ok(())
    }
}
