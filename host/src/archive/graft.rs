//! Continuing a full stream with what is new in a poorer one.
//!
//! When a session grows after its parent has vanished or its store has broken, the new conversion has the new
//! turns, but no longer knows what is inherited, what is a copy, or the title. The held stream knows.

use std::path::Path;

use anyhow::Result;
use asr_core::hash::xxh3_64;
use asr_core::json::{Document, Value};
use asr_core::record::Summary;
use foldhash::HashSet;

use super::stream_writer::StreamWriter;
use super::{BlobReader, Entry, StreamReader};
use crate::stream::{RawRecord, RecordParser};

/// Writes the held history, then the records that only `new` has, then the fuller current state.
pub fn graft(root: &Path, held: &Entry, new: &Entry, writer: &mut StreamWriter) -> Result<Summary> {
    let (mut summary, mut blobs, mut parser) = (Summary::default(), BlobReader::new(root), RecordParser::default());
    let mut written = HashSet::default();
    let mut copy = |entry: &Entry, is_wanted: &mut dyn FnMut(u64, Value<'_>) -> bool| {
        each_record(root, entry, |number, line, record| {
            if !is_wanted(number, record) || !written.insert(id(record)) {
                return Ok(());
            }
            let restored = blobs.restore(line)?;
            parser.parse(restored.as_ref().map_or(line, |json| json.as_str().as_bytes()), |record| {
                summary.add(record);
                Ok(())
            })?;
            Ok(writer.push(RawRecord(line))?)
        })
    };
    let is_state = |record: Value<'_>| record.get("assembly").exists();
    let is_gap = |record: Value<'_>, reason| record.get("type").tag() == "gap" && record.get("reason").tag() == reason;

    // What follows the last context record may stand for the unfinished end of the file, which `new` has whole.
    let has_grown = new.segments.iter().any(|segment| !held.segments.contains(segment));
    let mut settled = 1;
    each_record(root, held, |number, _, record| {
        let is_settled = !is_state(record) && !is_gap(record, "incomplete") && record.peek("inContext") != Some(false);
        settled = if is_settled { number } else { settled };
        Ok(())
    })?;
    copy(held, &mut |number, record| (number <= settled || !has_grown) && !is_state(record))?;
    if has_grown {
        copy(new, &mut |number, record| number > 1 && !is_state(record) && !is_gap(record, "missing_base"))?;
    }
    copy(new, &mut |_, record| is_state(record))?;
    // Which segment was live then says nothing about a session that went on.
    copy(held, &mut |_, record| is_state(record) && !(has_grown && record.get("type").tag() == "rewind"))?;
    Ok(summary)
}

fn id(record: Value<'_>) -> u64 {
    xxh3_64(record.get("id").raw().as_bytes())
}

fn each_record(root: &Path, entry: &Entry, mut visit: impl FnMut(u64, &[u8], Value<'_>) -> Result<()>) -> Result<()> {
    let (mut reader, mut number) = (StreamReader::of_entry(root, entry)?, 0);
    while let Some(line) = reader.next_line()? {
        number += 1;
        visit(number, line, Document::parse_record(line, Document::default())?.root())?;
    }
    reader.verify(entry)
}
