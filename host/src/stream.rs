//! Numbering records, and writing whole streams one after another.

use std::fmt::NumBuffer;
use std::io::Write;

use anyhow::Result;
use asr_core::json::{Decode, Document};
use asr_core::protocol::Job;
use asr_core::record::Record;

use crate::outcome::{Outcome, Progress};
use crate::{Library, Session, schedule};

/// One record as its origin gave it: a line of JSON with or without `seq`.
#[derive(Clone, Copy)]
pub(crate) struct RawRecord<'r>(pub &'r [u8]);

const SEQ: &[u8] = b"{\"seq\":";

impl<'r> RawRecord<'r> {
    /// What follows the opening brace and any `seq`.
    #[inline]
    pub fn members(self) -> &'r [u8] {
        let members = match self.0.strip_prefix(SEQ) {
            Some(numbered) => numbered.splitn(2, |&byte| byte == b',').nth(1),
            None => self.0.get(1..),
        };
        members.unwrap_or_default()
    }

    /// Both as written.
    #[inline]
    pub fn type_and_id(self) -> Option<(&'r [u8], &'r [u8])> {
        asr_core::client::type_and_id(self.members())
    }

    /// Appends the record as line `seq` of a stream.
    #[inline]
    pub fn write_numbered(self, seq: u64, out: &mut Vec<u8>) {
        out.extend_from_slice(SEQ);
        out.extend_from_slice(seq.format_into(&mut NumBuffer::new()).as_bytes());
        out.push(b',');
        out.extend_from_slice(self.members());
        out.push(b'\n');
    }
}

/// Parses record after record with one index.
#[derive(Default)]
pub(crate) struct RecordParser {
    spent: Document<'static>,
}

impl RecordParser {
    pub fn parse(&mut self, line: &[u8], visit: impl FnOnce(&Record<'_>) -> Result<()>) -> Result<()> {
        let document = Document::parse_record(line, std::mem::take(&mut self.spent))?;
        visit(&Record::decode(document.root())?)?;
        self.spent = document.recycle();
        Ok(())
    }
}

/// Writes the streams of `sessions` to `out` in order. They are self-contained: media stays inline.
pub fn write_all(
    library: &Library,
    sessions: &[&Session],
    out: &mut dyn Write,
    progress: &dyn Progress,
) -> Result<Outcome> {
    const FLUSH_AT: usize = 256 << 10;
    progress.begin(sessions);
    let results = schedule::in_order(sessions, library.threads(), out, |session, threads, out| {
        let (mut lines, mut seq) = (Vec::new(), 0);
        let report = session.read_raw(Job { threads, ..Job::default() }, &mut |record| {
            record.write_numbered(seq, &mut lines);
            seq += 1;
            if lines.len() >= FLUSH_AT {
                out.write_all(&lines)?;
                lines.clear();
            }
            Ok(())
        })?;
        out.write_all(&lines)?;
        progress.advance(session.size());
        Ok(report)
    })?;
    let mut outcome = Outcome::of(library);
    sessions.iter().zip(results).for_each(|(session, result)| _ = outcome.note_read(session, result, |report| report));
    Ok(outcome)
}
