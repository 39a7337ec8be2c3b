use std::path::Path;

use anyhow::{Result, bail};

use super::Verdict;
use super::args::{Convert, Global};
use super::report::{self, Bar};
use super::table::{count, number, size};
use super::terminal::{self, Stdout};
use crate::archive::{self, WriteOptions};
use crate::outcome::Outcome;
use crate::{Filter, Library, UsageError, stream};

pub fn run(global: &Global, args: &Convert, out: &mut Stdout) -> Result<Verdict> {
    let filter = Filter { shard: args.shard, ..args.filters.resolve()? };
    let output = args.output.as_deref().unwrap_or(Path::new("asr-archive"));
    let library = global.library(&args.paths, &args.filters.provider)?;
    let outcome = write(&library, &filter, args, output, out)?;

    report::problems(&outcome);
    // An empty share is a normal result of sharding.
    if outcome.converted + outcome.unchanged == 0 && (args.shard.is_none() || library.all().is_empty()) {
        if outcome.has_failed() {
            return Ok(Verdict::Failure);
        }
        let paths: Vec<_> = library.paths().iter().map(|path| path.display().to_string()).collect();
        bail!("found no session in {}; check the path, --provider and the filters", paths.join(", "));
    }
    terminal::note(&summary(&outcome, output));
    Ok(Verdict::unless(outcome.has_failed() || (args.strict && !outcome.gaps.is_empty())))
}

fn write(library: &Library, filter: &Filter, args: &Convert, output: &Path, out: &mut Stdout) -> Result<Outcome> {
    if output == "-" {
        if args.compress {
            bail!(UsageError("--compress is for archives; pipe standard output through zstd instead".into()));
        }
        let sessions = library.select(filter)?;
        let sessions = if filter.shard.is_some() { sessions } else { library.with_ancestors(sessions) };
        return stream::write_all(library, &sessions, out, &());
    }
    let sessions = library.select_copies(filter)?;
    if library.all().is_empty() && !archive::Archive::is_at(output) && Outcome::of(library).notices.is_empty() {
        return Ok(Outcome::of(library));
    }
    archive::update(output, library, &sessions, WriteOptions { compress: args.compress }, &Bar::new())
}

fn summary(outcome: &Outcome, output: &Path) -> String {
    let mut parts = vec![format!("Converted {}", count(outcome.converted, "session"))];
    if outcome.converted > 0 {
        parts[0] += &format!(" ({} read, {})", size(outcome.bytes_read), count(outcome.records, "record"));
    }
    if output != "-" {
        parts[0] += &format!(" into {}", output.display());
    }
    let others = [
        (outcome.unchanged, "unchanged"),
        (outcome.superseded, "kept as older versions"),
        (outcome.gone, "kept after their source went"),
    ];
    parts.extend(
        others
            .iter()
            .filter(|(amount, _)| *amount > 0)
            .map(|(amount, what)| format!("{} {what}", number(*amount as u64))),
    );
    parts.extend(outcome.redacted.map(|amount| format!("{} redacted", count(amount, "credential"))));
    parts.join("; ") + "."
}
