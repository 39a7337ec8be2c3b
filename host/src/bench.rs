//! Timing any provider, stage by stage, beside plain reading of the same files.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, ensure};
use asr_core::protocol::Job;
use asr_core::source::{Source, SourceStatus};
use asr_core::{lines, parallel};
use serde::Serialize;

use crate::archive::{self, WriteOptions};
use crate::{Filter, Library, ReadOptions, Registry, Session, private, schedule};

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Benchmark {
    pub providers: BTreeSet<String>,
    pub threads: usize,
    pub sessions: usize,
    /// Native bytes, decompressed.
    pub bytes: u64,
    pub records: u64,
    pub stages: Vec<Stage>,
    /// The most that the process has held in memory. Known on Linux only.
    pub peak_memory_bytes: Option<u64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Stage {
    pub name: &'static str,
    pub about: &'static str,
    pub seconds: f64,
    pub megabytes_per_second: Option<f64>,
    pub records_per_second: Option<f64>,
}

/// Each stage is a pass of its own over the same sessions. The archive is written to a temporary folder.
pub fn run(registry: &Registry, path: PathBuf, options: ReadOptions) -> Result<Benchmark> {
    let (library, discovering) = timed(|| Library::open(registry, &[path], options))?;
    let (sessions, threads) = (library.select(&Filter::default())?, library.threads());
    ensure!(library.archives().is_empty(), "bench times providers; name a native home");
    ensure!(!sessions.is_empty(), "found no session; check the path and --provider");

    let files = files(&library, &sessions);
    let read = || parallel::map(&files, threads, lines::read_through).into_iter().sum::<std::io::Result<u64>>();
    // Once untimed, so that no stage pays for a cold disk.
    read()?;
    let (read_bytes, reading) = timed(|| Ok(read()?))?;
    let convert =
        |session: &Session, threads| session.read_raw(Job { threads, ..Job::default() }, &mut |_| Ok(())).map(drop);
    let ((), converting) = timed(|| schedule::largest_first(&sessions, threads, convert).into_iter().collect())?;
    let scratch = private::scratch_folder(&std::env::temp_dir())?;
    let (outcome, archiving) =
        timed(|| archive::update(scratch.path(), &library, &sessions, WriteOptions::default(), &()))?;
    ensure!(outcome.failures.is_empty(), "{}", outcome.failures.join("; "));

    let stage = |name, about, seconds: f64, bytes: Option<u64>, records: Option<u64>| Stage {
        name,
        about,
        seconds,
        megabytes_per_second: bytes.map(|bytes| bytes as f64 / 1e6 / seconds),
        records_per_second: records.map(|records| records as f64 / seconds),
    };
    let (bytes, records) = (Some(outcome.bytes_read), Some(outcome.records));
    Ok(Benchmark {
        providers: sessions.iter().map(|session| session.agent().to_owned()).collect(),
        threads,
        sessions: outcome.converted,
        bytes: outcome.bytes_read,
        records: outcome.records,
        stages: vec![
            stage("discover", "list the sessions", discovering, None, None),
            stage("read", "plain reading, for comparison", reading, Some(read_bytes), None),
            stage("convert", "read, parse, map, cross the ABI", converting, bytes, records),
            stage("archive", "convert, number, hash, write, sync", archiving, bytes, records),
        ],
        peak_memory_bytes: peak_memory(),
    })
}

fn timed<R>(work: impl FnOnce() -> Result<R>) -> Result<(R, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64()))
}

/// The sessions' files, and the databases that discovery named.
fn files(library: &Library, sessions: &[&Session]) -> Vec<Source> {
    let stores =
        library.homes().iter().flat_map(|home| &home.notices).filter(|notice| notice.status == SourceStatus::Converted);
    let stores = stores.filter_map(|notice| Source::at(&notice.path).ok());
    let mut files: Vec<_> = sessions.iter().flat_map(|session| session.sources()).cloned().chain(stores).collect();
    files.sort_by(|left, right| (right.size, &left.path).cmp(&(left.size, &right.path)));
    files.dedup();
    files
}

fn peak_memory() -> Option<u64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kilobytes = status.lines().find_map(|line| line.strip_circumfix("VmHWM:", " kB"))?.trim();
    Some(kilobytes.parse::<u64>().ok()? * 1024)
}
