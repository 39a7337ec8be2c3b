//! Checking streams and archives: shapes, `seq`, references and digests.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use asr_core::json::{Decode, Document, Kind};
use asr_core::parallel;
use asr_core::record::{Body, FORMAT_VERSION, Inherits, Record, Rewind, Session, StreamRules};
use asr_core::source::Source;

use crate::archive::{Archive, BlobReader, Entry, MANIFEST, StreamReader};

/// After this many faults the rest of a file is not read.
const MOST_FAULTS: usize = 100;

#[derive(Debug, Default)]
pub struct Validation {
    pub streams: usize,
    pub records: u64,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        write!(f, "{}{line}: {}", self.file, self.message)
    }
}

/// Checks an archive, or a file of one or more streams.
pub fn validate(path: &Path, threads: usize) -> Result<Validation> {
    if Archive::is_at(path) {
        return Ok(validate_archive(&Archive::open_on(path, threads)?, threads));
    }
    ensure!(!path.is_dir(), "{} has no {MANIFEST}; name an archive or a stream", path.display());
    let open = || {
        let source = Source::at(crate::private::resolve(path)?)?;
        anyhow::Ok((StreamReader::new(File::open(&source.path)?, source.compression())?, source.path))
    };
    let (mut reader, resolved) = open().with_context(|| format!("cannot read {}", path.display()))?;
    let archive = resolved.ancestors().nth(3).unwrap_or(&resolved);
    let mut checker = Checker::new(path.display().to_string(), archive, None);
    checker.check_all(&mut reader);
    Ok(checker.found)
}

fn validate_archive(archive: &Archive, threads: usize) -> Validation {
    let shown = |path: &str| archive.path().join(path).display().to_string();
    let entries: Vec<_> = archive.entries().collect();
    let checkers = parallel::map(&entries, threads, |entry| {
        let mut checker = Checker::new(shown(&entry.path), archive.root(), Some(entry));
        let read = StreamReader::of_entry(archive.root(), entry)
            .and_then(|mut reader| if checker.check_all(&mut reader) { reader.verify(entry) } else { Ok(()) });
        checker.note(None, read);
        checker.note(
            None,
            entry.coverage().and_then(|coverage| coverage.check_balance()).context("its coverage does not add up"),
        );
        (checker.found, checker.inherited)
    });

    let mut total = Validation::default();
    let mut inherited = BTreeMap::<String, BTreeMap<String, Fault>>::new();
    for (index, (found, bases)) in checkers.into_iter().enumerate() {
        total.streams += found.streams;
        total.records += found.records;
        total.faults.extend(found.faults);
        for (session, id, fault) in bases.into_iter().filter(|_| !archive.is_older_version(index)) {
            inherited.entry(session).or_default().insert(id, fault);
        }
    }
    let mut keys = BTreeSet::new();
    for entry in archive.manifest().sessions.iter().filter(|entry| !keys.insert(entry.key())) {
        let message = format!("{}:{} is listed twice as current", entry.agent, entry.session_id);
        total.faults.push(Fault { file: shown(MANIFEST), line: None, message });
    }
    total.faults.extend(unresolved(archive, inherited));
    total
}

/// The references into other sessions that no version of those resolves. A shard may lack the session altogether.
fn unresolved(archive: &Archive, mut inherited: BTreeMap<String, BTreeMap<String, Fault>>) -> Vec<Fault> {
    let mut present = BTreeSet::new();
    for entry in archive.entries() {
        let name = format!("{}:{}", entry.agent, entry.session_id);
        let (Some(ids), Ok(mut reader)) = (inherited.get_mut(&name), StreamReader::of_entry(archive.root(), entry))
        else {
            continue;
        };
        while !ids.is_empty()
            && let Ok(Some(line)) = reader.next_line()
        {
            let document = Document::parse_record(line, Document::default()).unwrap_or_default();
            ids.remove(document.root().get("id").tag());
        }
        present.insert(name);
    }
    inherited.into_iter().filter(|(name, _)| present.contains(name)).flat_map(|(_, ids)| ids.into_values()).collect()
}

struct Checker<'c> {
    file: String,
    entry: Option<&'c Entry>,
    blobs: BlobReader<'c>,
    rules: StreamRules,
    seq: u64,
    /// The header's `localThroughId`, until that record comes.
    last_copied: Option<String>,
    /// References into other sessions, each with the fault that it is if it does not resolve.
    inherited: Vec<(String, String, Fault)>,
    found: Validation,
}

impl<'c> Checker<'c> {
    fn new(file: String, root: &'c Path, entry: Option<&'c Entry>) -> Self {
        let (rules, inherited, found) = Default::default();
        Self { file, entry, blobs: BlobReader::new(root), rules, seq: 0, last_copied: None, inherited, found }
    }

    fn note(&mut self, line: Option<u64>, result: Result<()>) {
        self.found.faults.extend(result.err().map(|error| Fault {
            file: self.file.clone(),
            line,
            message: format!("{error:#}"),
        }));
    }

    /// Returns whether the file was read to its end.
    fn check_all(&mut self, reader: &mut StreamReader) -> bool {
        while self.found.faults.len() < MOST_FAULTS {
            let number = reader.line_number() + 1;
            match reader.next_line() {
                Ok(Some([])) if self.entry.is_none() => {}
                Ok(Some(line)) => {
                    let checked = self.check_line(line, number);
                    self.note(Some(number), checked);
                    self.found.records += 1;
                    self.seq += 1;
                }
                Ok(None) => {
                    let ended = self.end_stream();
                    self.note(None, ended);
                    return true;
                }
                Err(error) => {
                    self.note(Some(number), Err(error));
                    break;
                }
            }
        }
        false
    }

    fn end_stream(&mut self) -> Result<()> {
        ensure!(self.found.records > 0, "it holds no record");
        self.last_copied.take().map_or(Ok(()), |id| Err(anyhow::anyhow!("`localThroughId` \"{id}\" names no record")))
    }

    fn check_line(&mut self, line: &[u8], number: u64) -> Result<()> {
        let restored = self.blobs.restore(line)?;
        let document = Document::parse_record(
            restored.as_ref().map_or(line, |json| json.as_str().as_bytes()),
            Document::default(),
        )?;
        let json = document.root();
        let (seq, kind, id) = (json.peek::<u64>("seq"), json.get("type").tag(), json.get("id").tag());
        if self.entry.is_none() && self.seq > 0 && seq == Some(0) && kind == "session" {
            let ended = self.end_stream();
            self.note(Some(number), ended);
            (self.rules, self.seq) = (StreamRules::default(), 0);
        }
        if seq != Some(self.seq) {
            self.note(Some(number), Err(anyhow::anyhow!("`seq` must be {}", self.seq)));
            // One missing line is one fault, not one for every line after it.
            self.seq = seq.unwrap_or(self.seq).min(u64::MAX - 1);
        }
        self.last_copied.take_if(|last| last == id);
        let record = Record::decode(json);
        let references = record.as_ref().map_or(Ok(()), |record| self.rules.check_references(&record.body));
        self.rules.admit(kind.as_bytes(), id.as_bytes())?;
        references?;
        let meta = json.get("_meta");
        ensure!(matches!(meta.kind(), Kind::Absent | Kind::Object), "`_meta` must be an object");
        ensure!(
            meta.member_values().all(|member| member.escaped_key().contains('/')),
            "a key of `_meta` has no namespace"
        );
        match &record?.body {
            Body::Session(header) => self.check_header(header, number),
            Body::Rewind(Rewind { inherits: Some(inherits), .. }) => {
                self.add_inherited(inherits, number);
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_header(&mut self, header: &Session<'_>, number: u64) -> Result<()> {
        self.found.streams += 1;
        if let Some(inherits) = header.lineage.as_ref().and_then(|lineage| lineage.inherits.as_ref()) {
            self.last_copied = inherits.local_through_id.as_ref().map(|id| id.escaped().to_owned());
            self.add_inherited(inherits, number);
        }
        ensure!(
            header.format_version == FORMAT_VERSION,
            "format version `{}` is not `{FORMAT_VERSION}`",
            header.format_version
        );
        let is_listed =
            |entry: &Entry| header.agent.name == entry.agent.as_str() && header.session_id == entry.session_id.as_str();
        ensure!(self.entry.is_none_or(is_listed), "the header names another session than the manifest does");
        Ok(())
    }

    fn add_inherited(&mut self, inherits: &Inherits<'_>, number: u64) {
        if let (Some(from), Some(id)) = (&inherits.from, &inherits.through_id) {
            let fault = Fault {
                file: self.file.clone(),
                line: Some(number),
                message: format!("`throughId` {id:?} names no record of {from}"),
            };
            self.inherited.push((from.to_string(), id.escaped().to_owned(), fault));
        }
    }
}
