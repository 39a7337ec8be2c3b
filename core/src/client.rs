//! The host's side of the ABI: calls a provider's table and holds its answers to the contract.

use std::panic::{AssertUnwindSafe, catch_unwind};

use abi_stable::sabi_trait::TD_Opaque;
use abi_stable::sabi_types::RMut;
use abi_stable::std_types::RSlice;
use anyhow::{Context, Result, anyhow, ensure};
use asr_abi::{BatchSink, BatchSink_TO, ProviderTableRef};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::json::{Decode, Document};
use crate::protocol::{Discovered, Info, Input, Job, Need, Report};
use crate::record::{Record, StreamRules};

/// Bounds the memory spent on checking one stream as it passes. `validate` has no such bound.
const MOST_IDS: usize = 800_000;

/// A provider, reached through its table whether it is linked or loaded.
#[derive(Clone)]
pub struct Client {
    table: ProviderTableRef,
    info: Info,
}

/// Whole records without `seq`, each a line that starts `{"type":`.
#[derive(Clone, Copy)]
pub struct Batch<'b> {
    bytes: &'b [u8],
    ends: &'b [u64],
}

impl<'b> Batch<'b> {
    /// Each record, with its newline.
    pub fn records(self) -> impl Iterator<Item = &'b [u8]> {
        let starts = std::iter::once(&0).chain(self.ends);
        starts
            .zip(self.ends)
            .map(move |(&start, &end)| self.bytes.get(start as usize..end as usize).unwrap_or_default())
    }
}

impl Client {
    pub fn connect(table: ProviderTableRef) -> Result<Self> {
        let info: Info = call(table, "info", &(), &mut |_| false)?;
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit() || letter == '-';
        ensure!(
            (1..=64).contains(&info.name.len()) && info.name.chars().all(is_plain),
            "its name {:?} is not made of lower-case letters, digits and hyphens",
            info.name
        );
        Ok(Self { table, info })
    }

    pub fn info(&self) -> &Info {
        &self.info
    }

    pub fn recognizes(&self, input: &Input) -> Result<bool> {
        call(self.table, "recognizes", input, &mut |_| false).with_context(|| self.blame())
    }

    pub fn discover(&self, input: &Input) -> Result<Discovered> {
        call(self.table, "discover", input, &mut |_| false).with_context(|| self.blame())
    }

    /// Frees the plans of one discovery.
    pub fn release(&self, handle: u64) {
        _ = call::<()>(self.table, "release", &handle, &mut |_| false);
    }

    /// Converts one session. An error from `accept` stops the provider and is returned as it is.
    pub fn convert(&self, job: &Job, mut accept: impl FnMut(Batch<'_>) -> Result<()>) -> Result<Report> {
        let mut rules = StreamRules::remembering(MOST_IDS);
        let mut accepted = Ok(());
        let report: Result<Report> = call(self.table, "convert", job, &mut |batch| {
            if accepted.is_ok() {
                let checked =
                    self.check(batch, &mut rules).context("it wrote a bad record").with_context(|| self.blame());
                accepted = checked.and_then(|()| accept(batch));
            }
            accepted.is_ok()
        });
        accepted?;
        let mut report = report.with_context(|| self.blame())?;
        report.summary.records = rules.records() as u64;
        if job.need == Need::Everything {
            report.coverage.check_balance().with_context(|| self.blame())?;
        }
        Ok(report)
    }

    fn check(&self, batch: Batch<'_>, rules: &mut StreamRules) -> Result<()> {
        ensure!(
            batch.ends.last().copied().unwrap_or(0) == batch.bytes.len() as u64,
            "the index does not fit the batch"
        );
        // Split beforehand, so that the lookups of IDs, which miss the cache in a long stream, overlap.
        let mut records = Vec::with_capacity(batch.ends.len());
        for record in batch.records() {
            let line = record.strip_suffix(b"\n").context("a record must end with a newline")?;
            let names = line.strip_prefix(b"{").and_then(type_and_id);
            records.push((line, names.context("a record must start with its `type` and `id`")?));
        }
        for (line, (kind, id)) in records {
            if !self.info.typed_writers {
                let document = Document::parse_record(line, Document::default())?;
                ensure!(document.root().raw().len() == line.len(), "a record must be compact JSON");
                ensure!(!document.root().get("seq").exists(), "`seq` is the host's to give");
                rules.check_references(&Record::decode(document.root())?.body)?;
            } else if matches!(kind, b"rewind" | b"compaction") {
                // A compaction's `_meta` can be most of a stream, and holds no reference.
                let before_meta = memchr::memmem::find(line, b",\"_meta\":{").map(|at| [&line[..at], b"}"].concat());
                let parse = |bytes| Document::parse_record(bytes, Document::default());
                let document = parse(before_meta.as_deref().unwrap_or(line)).or_else(|_| parse(line))?;
                rules.check_references(&Record::decode(document.root())?.body)?;
            }
            rules.admit(kind, id)?;
        }
        Ok(())
    }

    fn blame(&self) -> String {
        format!("provider `{}` failed", self.info.name)
    }
}

/// The `type` and `id`, as written, from the members of a record without `seq`.
pub fn type_and_id(members: &[u8]) -> Option<(&[u8], &[u8])> {
    fn string(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
        let mut end = 0;
        loop {
            match bytes.get(end)? {
                b'"' => break,
                b'\\' => end += 2,
                _ => end += 1,
            }
        }
        Some(bytes.split_at(end))
    }
    let (kind, rest) = string(members.strip_prefix(b"\"type\":\"")?)?;
    Some((kind, string(rest.strip_prefix(b"\",\"id\":\"")?)?.0))
}

struct Callback<'c> {
    accept: &'c mut dyn FnMut(Batch<'_>) -> bool,
    panic: Option<Box<dyn std::any::Any + Send>>,
}

impl BatchSink for Callback<'_> {
    fn accept(&mut self, records: RSlice<'_, u8>, ends: RSlice<'_, u64>) -> bool {
        let batch = Batch { bytes: records.as_slice(), ends: ends.as_slice() };
        // A panic must not cross the plugin's frames. It resumes once the call has returned.
        catch_unwind(AssertUnwindSafe(|| (self.accept)(batch))).unwrap_or_else(|panic| {
            self.panic = Some(panic);
            false
        })
    }
}

fn call<R: DeserializeOwned>(
    table: ProviderTableRef,
    method: &str,
    request: &impl Serialize,
    accept: &mut dyn FnMut(Batch<'_>) -> bool,
) -> Result<R> {
    let request = serde_json::to_vec(request)?;
    let mut callback = Callback { accept, panic: None };
    let sink = BatchSink_TO::from_ptr(RMut::new(&mut callback), TD_Opaque);
    let reply = table.call()(method.into(), request.as_slice().into(), sink);
    if let Some(panic) = callback.panic {
        std::panic::resume_unwind(panic);
    }
    let reply = reply.into_result().map_err(|error| anyhow!("{error}"))?;
    serde_json::from_str(simdutf8::basic::from_utf8(&reply)?)
        .with_context(|| format!("its reply to `{method}` cannot be read"))
}
