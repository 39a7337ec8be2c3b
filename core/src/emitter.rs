//! The provider's end of a stream.

use std::cell::Cell;
use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use foldhash::HashSet;

use crate::coverage::{Fate, Tally};
use crate::json::{Encode, Leftover, ObjectWriter, Text, Value};
use crate::lines::{self, Damage, Digest, Flaw, Line, LineFormat, ReadError};
use crate::protocol::{Info, Job, Need, Report};
use crate::record::{Agent, Body, Envelope, FORMAT_VERSION, Gap, Producer, ProducerSource, Record, Session};
use crate::secrets::Secrets;
use crate::source::{Notice, Source, SourceStatus};

const BATCH: usize = 96 << 10;

/// What is the same for all of a provider's sessions.
pub(crate) struct Identity {
    pub info: Info,
    kept_members: HashSet<String>,
    /// What comes before the name of a record's first `_meta` member, and before those of the others.
    meta_leads: [String; 2],
}

impl Identity {
    pub fn new(info: Info) -> Self {
        let meta_leads =
            [",\"_meta\":{", ","].map(|lead| format!("{lead}\"{}/", Text::from(&info.namespace).escaped()));
        Self { kept_members: info.kept_members.iter().cloned().collect(), meta_leads, info }
    }
}

/// Takes one session's records, and keeps account of the lines they came from.
pub struct Emitter<'e> {
    identity: &'e Identity,
    job: &'e Job,
    sink: &'e mut dyn FnMut(&[u8], &[u64]) -> bool,
    batch: Batch,
    secrets: Secrets,
    tally: Tally,
    report: Report,
    skips: Option<fn(&[u8]) -> bool>,
    extends_known: Option<bool>,
    /// The provider was stopped because the host has all that it needs.
    is_satisfied: bool,
}

#[derive(Default)]
struct Batch {
    records: Vec<u8>,
    ends: Vec<u64>,
}

thread_local!(static SPARE_BATCH: Cell<Batch> = Cell::default());

impl<'e> Emitter<'e> {
    pub(crate) fn new(identity: &'e Identity, job: &'e Job, sink: &'e mut dyn FnMut(&[u8], &[u64]) -> bool) -> Self {
        let (secrets, tally, report) = Default::default();
        Self {
            identity,
            job,
            sink,
            batch: SPARE_BATCH.take(),
            secrets,
            tally,
            report,
            skips: None,
            extends_known: None,
            is_satisfied: false,
        }
    }

    pub fn need(&self) -> Need {
        self.job.need
    }

    /// The longest line or document to hold in memory.
    pub fn max_line(&self) -> usize {
        self.job.max_line
    }

    /// How to read lines within this job's limits. See [`LineFormat::is_record`].
    pub fn line_format(&self, is_record: fn(Value<'_>) -> bool) -> LineFormat {
        LineFormat { is_record, skips: self.skips, max_line: self.job.max_line, threads: self.job.threads }
    }

    /// From now on, passes over lines for which `skips` holds, judging by their bytes. Has no effect when
    /// the host needs everything.
    pub fn skip_lines(&mut self, skips: Option<fn(&[u8]) -> bool>) {
        self.skips = skips.filter(|_| self.job.need != Need::Everything);
    }

    /// A header with the members that every stream has.
    pub fn header<'a>(
        &self,
        session_id: impl Into<Text<'a>>,
        native_format: &'a str,
        lossy: &[&'a str],
    ) -> Session<'a> {
        let Info { name, version, .. } = &self.identity.info;
        Session {
            format_version: FORMAT_VERSION.into(),
            agent: Agent { name: name.clone().into(), version: None },
            session_id: session_id.into(),
            producer: Producer {
                name: format!("asr-host/{name}").into(),
                version: version.clone().into(),
                method: "converted".into(),
                source: ProducerSource { format: native_format.into() },
                lossy: Some(lossy.iter().map(|&loss| loss.into()).collect()),
            },
            ..Session::default()
        }
    }

    /// Writes a record with no `_meta`.
    pub fn write<'a>(&mut self, envelope: Envelope<'a>, body: impl Into<Body<'a>>) -> Result<()> {
        self.write_with(envelope, body, |_| {})
    }

    /// Writes a record. `meta` runs after the body was built, and not at all if the host does not need the record.
    #[inline]
    pub fn write_with<'a>(
        &mut self,
        envelope: Envelope<'a>,
        body: impl Into<Body<'a>>,
        mut meta: impl FnMut(&mut Meta<'_>),
    ) -> Result<()> {
        self.write_record(&Record { envelope, body: body.into(), json: Value::default() }, &mut meta)
    }

    fn write_record(&mut self, record: &Record<'_>, meta: &mut dyn FnMut(&mut Meta<'_>)) -> Result<()> {
        let is_needed = match (self.job.need, &record.body) {
            (Need::Everything, _) | (_, Body::Session(_)) | (Need::Usage, Body::Gap(_)) => true,
            (Need::Usage, _) => record.spend().is_some() || record.running_cost().is_some(),
            (Need::Conversation, body) => matches!(body, Body::Message(_) | Body::ToolCall(_) | Body::ToolResult(_)),
            (Need::Header, _) => false,
        };
        if !is_needed {
            return Ok(());
        }
        self.report.summary.add_scrubbed(record, |text| self.secrets.scrub_text(text));

        let out = &mut self.batch.records;
        let start = out.len();
        out.extend_from_slice(b"{\"type\":\"");
        out.extend_from_slice(record.body.kind().as_bytes());
        out.push(b'"');
        let mut object = ObjectWriter::new(out);
        record.envelope.write_members(&mut object);
        record.body.write_members(&mut object);
        let mut writer = Meta { out, leads: &self.identity.meta_leads, is_open: false };
        meta(&mut writer);
        if writer.is_open {
            out.push(b'}');
        }
        out.push(b'}');

        if !self.secrets.is_empty()
            && let Some(scrubbed) = self.secrets.scrub_record(&out[start..])?
        {
            out.truncate(start);
            out.extend_from_slice(scrubbed.as_str().as_bytes());
        }
        out.push(b'\n');
        self.batch.ends.push(out.len() as u64);
        self.is_satisfied = self.job.need == Need::Header;
        ensure!(!self.is_satisfied, "the host needs only the header");
        if out.len() >= BATCH { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let accepted = self.batch.ends.is_empty() || (self.sink)(&self.batch.records, &self.batch.ends);
        self.batch.records.clear();
        self.batch.ends.clear();
        ensure!(accepted, "the host stopped the conversion");
        Ok(())
    }

    /// Gives each line of `source` to `map`, which must [account](Self::account) for it, then or later.
    /// `segment_id` names the file in a way that survives moving and compressing it.
    ///
    /// If the file cannot be read to its end, it is reported as unreadable and the cause is returned, so that
    /// a session that has begun can write a gap.
    pub fn read_lines(
        &mut self,
        source: &Source,
        segment_id: &str,
        is_record: fn(Value<'_>) -> bool,
        mut map: impl FnMut(&mut Self, Line<'_>) -> Result<()>,
    ) -> Result<Option<ReadError>> {
        let mut mapped = Ok(());
        let mut digest = self.digest(segment_id);
        let outcome = self.line_format(is_record).read(source, &mut digest, &mut |line| {
            self.count_read(line.bytes);
            mapped = map(self, line);
            if mapped.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        mapped?;
        self.add_segment(segment_id, &digest);
        Ok(outcome.err().inspect(|error| self.notice(source, SourceStatus::Unreadable, error)))
    }

    /// Reads a file that is one document, or reports it as unreadable. [Count](Self::count_read) its parts as lines.
    pub fn read_whole(&mut self, source: &Source, segment_id: &str) -> Result<Vec<u8>, ReadError> {
        let bytes = lines::read_whole(source, self.job.max_line);
        let bytes = bytes.inspect_err(|error| self.notice(source, SourceStatus::Unreadable, error))?;
        let mut digest = self.digest(segment_id);
        digest.update(&bytes);
        self.add_segment(segment_id, &digest);
        Ok(bytes)
    }

    fn digest(&self, segment_id: &str) -> Digest {
        let known = self.job.known.iter().find(|known| known.id == segment_id);
        Digest::new(known.map_or(0, |known| known.length), self.job.need == Need::Everything)
    }

    fn add_segment(&mut self, id: &str, digest: &Digest) {
        if let Some(known) = self.job.known.iter().find(|known| known.id == id) {
            *self.extends_known.get_or_insert(true) &= digest.extends(known);
        }
        self.report.segments.extend(digest.segment(id));
    }

    /// Counts one unit that was read by other means than [`read_lines`](Self::read_lines), such as a row.
    pub fn count_read(&mut self, bytes: u64) {
        self.tally.lines_read += 1;
        self.tally.bytes_read += bytes;
    }

    /// Takes back the count of a line that another session reads and accounts for.
    pub fn leave_to_another(&mut self, line: &Line<'_>) {
        self.tally.lines_read = self.tally.lines_read.saturating_sub(1);
        self.tally.bytes_read = self.tally.bytes_read.saturating_sub(line.bytes);
    }

    /// Says what became of a line. Call it once per line, after its members were taken. The parts of
    /// `native_type` are joined with slashes.
    pub fn account(&mut self, line: &Line<'_>, native_type: &[&str], fate: Fate) {
        if self.job.need == Need::Everything {
            self.tally.add(native_type, fate, line.bytes, line.value, &self.identity.kept_members);
        }
    }

    /// Accounts for a damaged line and returns its gap, which holds the bytes without any known secret.
    pub fn gap(&mut self, line: &Line<'_>, damage: Damage<'_>) -> Gap<'static> {
        self.account(line, &["(damaged)"], Fate::Damaged);
        self.report.degraded |= damage.flaw == Flaw::TooLong;
        let mut gap =
            Gap { byte_length: Some(damage.length), ..Gap::new(damage.flaw.reason(), damage.flaw.to_string()) };
        // For a lesser need a provider may not have looked for secrets.
        if self.job.need != Need::Everything {
            return gap;
        }
        match String::from_utf8(self.secrets.scrub_damaged(damage.bytes).into_owned()) {
            Ok(text) => gap.text = (!text.is_empty()).then(|| text.into()),
            Err(error) => gap.base64 = Some(base64_simd::STANDARD.encode_to_string(error.as_bytes()).into()),
        }
        gap
    }

    /// Removes `secret` from every later record, if it has eight characters or more.
    pub fn withhold(&mut self, secret: &str) {
        self.secrets.add(secret);
    }

    /// Reports that one of the session's sources was not simply converted.
    pub fn notice(&mut self, source: &Source, status: SourceStatus, detail: impl std::fmt::Display) {
        self.report.degraded |= status == SourceStatus::Unreadable;
        self.report.notices.push(Notice::new(&source.path, status, detail));
    }

    /// Asks to be converted again when another session of the same store appears, changes or goes.
    pub fn depends_on(&mut self, session_id: &str) {
        if !self.report.depends_on.iter().any(|known| known == session_id) {
            self.report.depends_on.push(session_id.to_owned());
        }
    }

    /// Says that something the stream draws on is unavailable, so that it never replaces a fuller one.
    pub fn mark_degraded(&mut self) {
        self.report.degraded = true;
    }

    pub(crate) fn finish(mut self, outcome: Result<()>) -> Result<Report> {
        if !self.is_satisfied {
            outcome?;
        }
        self.flush()?;
        if self.batch.records.capacity() <= 16 * BATCH {
            SPARE_BATCH.set(self.batch);
        }
        let extends_known = self.extends_known == Some(true);
        Ok(Report { coverage: self.tally.finish(), extends_known, ..self.report })
    }
}

/// Writes a record's `_meta`. Names get the provider's namespace.
pub struct Meta<'m> {
    out: &'m mut Vec<u8>,
    leads: &'m [String; 2],
    is_open: bool,
}

impl Meta<'_> {
    #[inline(never)]
    fn key(&mut self, name: &'static str) {
        self.out.extend_from_slice(self.leads[usize::from(self.is_open)].as_bytes());
        self.out.extend_from_slice(name.as_bytes());
        self.out.extend_from_slice(b"\":");
    }

    /// Writes `value` unless it is absent.
    #[inline]
    pub fn put(&mut self, name: &'static str, value: impl Encode) {
        if !value.is_absent() {
            self.key(name);
            value.encode(self.out);
            self.is_open = true;
        }
    }

    /// Takes a native value and writes it, unless it is absent or `null`.
    #[inline]
    pub fn take(&mut self, name: &'static str, value: Value<'_>) {
        self.put(name, value.claim::<Value<'_>>());
    }

    /// Writes what is left of a native line under `native`. Call it last.
    #[inline]
    pub fn native(&mut self, leftover: Leftover<'_>) {
        self.leftover("native", leftover);
    }

    /// Writes what is left of a native value under `name`, if anything is.
    pub fn leftover(&mut self, name: &'static str, leftover: Leftover<'_>) {
        let start = self.out.len();
        self.key(name);
        if leftover.write(self.out) {
            self.is_open = true;
        } else {
            self.out.truncate(start);
        }
    }
}
