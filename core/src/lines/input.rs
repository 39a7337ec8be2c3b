//! A source's bytes, decompressed and hashed.

use std::fs::File;
use std::io::{self, Read, Seek};

use crate::hash::Hasher128;
use crate::protocol::Segment;
use crate::source::Source;

pub(super) fn open(source: &Source) -> io::Result<Box<dyn Read + Send>> {
    let file = File::open(&source.path)?.take(source.size);
    match source.compression() {
        Some(compression) if source.size > 0 => compression.decoder(file),
        _ => Ok(Box::new(file)),
    }
}

/// Like [`open`], from `offset` in the decompressed bytes.
pub(super) fn open_at(source: &Source, offset: u64) -> io::Result<Box<dyn Read + Send>> {
    if offset == 0 || source.is_compressed() {
        let mut input = open(source)?;
        io::copy(&mut input.by_ref().take(offset), &mut io::sink())?;
        return Ok(input);
    }
    let mut file = File::open(&source.path)?;
    file.seek(io::SeekFrom::Start(offset))?;
    Ok(Box::new(file.take(source.size.saturating_sub(offset))))
}

/// Hashes a file, and notes the hash on passing the length that it had at an earlier run.
pub(crate) struct Digest {
    hasher: Hasher128,
    /// Only a stream that is written whole has segments.
    is_wanted: bool,
    length: u64,
    known_length: u64,
    hash_at_known: Option<u128>,
}

impl Digest {
    pub fn new(known_length: u64, is_wanted: bool) -> Self {
        Self { hasher: Hasher128::new(), is_wanted, length: 0, known_length, hash_at_known: None }
    }

    pub fn update(&mut self, mut bytes: &[u8]) {
        if !self.is_wanted {
            return;
        }
        let to_known = self.known_length.checked_sub(self.length).and_then(|rest| usize::try_from(rest).ok());
        self.length += bytes.len() as u64;
        if let Some((known, rest)) = to_known.and_then(|length| bytes.split_at_checked(length)) {
            self.hasher.write(known);
            self.hash_at_known = Some(self.hasher.finish_128());
            bytes = rest;
        }
        self.hasher.write(bytes);
    }

    pub fn extends(&self, known: &Segment) -> bool {
        known.length == 0 || self.hash_at_known.is_some_and(|hash| spell(hash) == known.hash)
    }

    pub fn segment(&self, id: &str) -> Option<Segment> {
        self.is_wanted.then(|| Segment { id: id.into(), length: self.length, hash: spell(self.hasher.finish_128()) })
    }
}

fn spell(hash: u128) -> String {
    format!("xxh3:{hash:032x}")
}
