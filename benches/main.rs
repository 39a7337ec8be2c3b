//! Benchmarks on generated homes. Compare figures within one run: each group has its own yardstick.

mod homes;
mod plugin_library;

use std::hint::black_box;
use std::path::{Path, PathBuf};
use std::time::Duration;

use asr_host::archive::{self, WriteOptions};
use asr_host::export::{ExportOptions, FORMATS, Redactor, Target};
use asr_host::json::Document;
use asr_host::{Filter, Library, Need, ReadOptions, Registry, query};
use criterion::measurement::WallTime;
use criterion::{BatchSize, BenchmarkGroup, Criterion, Throughput};
use serde_json::value::RawValue;

const HOME_BYTES: u64 = 20_000_000;

struct Home {
    folder: tempfile::TempDir,
    files: Vec<PathBuf>,
}

impl Home {
    fn new(write: homes::WriteHome, bytes: u64) -> Self {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), bytes, 11);
        let entries = walkdir::WalkDir::new(folder.path()).into_iter().flatten();
        Self {
            files: entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect(),
            folder,
        }
    }

    fn throughput(&self) -> Throughput {
        Throughput::BytesDecimal(self.files.iter().map(|file| file.metadata().unwrap().len()).sum())
    }

    /// On one thread, so that figures compare across machines.
    fn open(&self, registry: &Registry) -> Library {
        Library::open(registry, &[self.folder.path().into()], ReadOptions { threads: 1, ..ReadOptions::default() })
            .unwrap()
    }

    /// Discovers and converts, keeping nothing.
    fn convert(&self, registry: &Registry) -> usize {
        let library = self.open(registry);
        library.summaries(&library.select(&Filter::default()).unwrap()).0.len()
    }
}

fn group<'c>(criterion: &'c mut Criterion, name: &str, home: &Home) -> BenchmarkGroup<'c, WallTime> {
    let mut group = criterion.benchmark_group(name);
    group.throughput(home.throughput());
    group
}

fn scanner(criterion: &mut Criterion, home: &Home) {
    let text: String = home.files.iter().map(|file| std::fs::read_to_string(file).unwrap()).collect();
    let lines: Vec<_> = text.lines().collect();
    let mut group = group(criterion, "scanner", home);
    let index = |spent, line: &&str| black_box(Document::parse_record(line.as_bytes(), spent).unwrap()).recycle();
    group.bench_function("span index", |bencher| bencher.iter(|| lines.iter().fold(Document::default(), index)));
    group.bench_function("serde_json RawValue", |bencher| {
        bencher.iter(|| lines.iter().filter(|line| serde_json::from_str::<&RawValue>(line).is_ok()).count())
    });
    group.bench_function("serde_json Value", |bencher| {
        bencher.iter(|| lines.iter().filter(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()).count())
    });
}

fn mapping(criterion: &mut Criterion) {
    let registry = Registry::linked();
    for (name, write) in homes::ALL {
        let home = Home::new(*write, HOME_BYTES);
        group(criterion, "mapping", &home).bench_function(*name, |bencher| bencher.iter(|| home.convert(&registry)));
    }
}

fn abi(criterion: &mut Criterion, home: &Home) {
    let (linked, mut loaded) = (Registry::linked(), Registry::default());
    loaded.load(&plugin_library::plugin_library("asr-codex-plugin")).unwrap();
    let small = Home::new(homes::codex::write_home, 1);
    for (name, registry) in [("linked", &linked), ("loaded", &loaded)] {
        group(criterion, "abi", home).bench_function(name, |bencher| bencher.iter(|| home.convert(registry)));
        let library = small.open(registry);
        let session = library.select(&Filter::default()).unwrap()[0];
        criterion.bench_function(&format!("abi/{name}, one header"), |bencher| {
            bencher.iter(|| session.records(Need::Header, 1, |_| Ok(())).unwrap())
        });
    }
}

fn sinks(criterion: &mut Criterion, home: &Home) {
    let library = home.open(&Registry::linked());
    let sessions = library.select(&Filter::default()).unwrap();
    let mut group = group(criterion, "sink", home);
    let mut bench = |name: &str, write: &dyn Fn(&Path) -> asr_host::Result<asr_host::outcome::Outcome>| {
        let run = |out: &mut tempfile::TempDir| assert!(!write(out.path()).unwrap().has_failed());
        group.bench_function(name, |bencher| {
            bencher.iter_batched_ref(|| tempfile::tempdir().unwrap(), run, BatchSize::PerIteration)
        });
    };
    for (name, compress) in [("archive", false), ("archive, compressed", true)] {
        bench(name, &|out| archive::update(out, &library, &sessions, WriteOptions { compress }, &()));
    }
    let options = ExportOptions {
        redactor: Some(Redactor::new(&[]).unwrap()),
        zone: jiff::tz::TimeZone::UTC,
        chat_dialect: Default::default(),
    };
    for format in FORMATS {
        bench(format.name, &|out| format.export(&library, &sessions, Target::Path(out), &options, &()));
    }
    bench("usage", &|_| Ok(query::usage(&library, &Filter::default(), query::Grouping::Day, &options.zone)?.outcome));
}

fn main() {
    let quick = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    let (mut criterion, home) = (quick.configure_from_args(), Home::new(homes::codex::write_home, HOME_BYTES));
    scanner(&mut criterion, &home);
    mapping(&mut criterion);
    abi(&mut criterion, &home);
    sinks(&mut criterion, &home);
    criterion.final_summary();
}
