use std::path::Path;

use anyhow::{Result, bail};

use super::Verdict;
use super::args::{Convert, Global};
use super::report::{self, Bar};
use super::terminal::{self, Stdout};
use crate::archive::{self, WriteOptions};
use crate::export::{ExportOptions, Format, Redactor, Target};
use crate::outcome::Outcome;
use crate::spell::{count, number, size};
use crate::{Filter, Library, UsageError, stream};

pub fn run(global: &Global, args: &Convert, out: &mut Stdout) -> Result<Verdict> {
    let filter = Filter { shard: args.shard, ..args.filters.resolve()? };
    let output = &args.output.clone().unwrap_or_else(|| format!("asr-{}", args.format).into());
    let format = Format::named(&args.format);
    if format.is_none() && !args.redact.is_empty() {
        bail!(UsageError("--redact is for exports, as an archive stays exact; choose one with --format".into()));
    }
    if args.dialect.is_some() && args.format != "chat" {
        bail!(UsageError("--dialect is for fine-tuning examples; add --format chat".into()));
    }
    if args.compress && (format.is_some() || output == "-") {
        bail!(UsageError("--compress is for archives; compress other output with zstd".into()));
    }
    let library = global.library(&args.paths, &args.filters.provider)?;
    let outcome = match format {
        Some(format) => export(format, &library, &filter, args, output, out)?,
        None => write(&library, &filter, args, output, out)?,
    };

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
    library.abandon();
    Ok(Verdict::unless(outcome.has_failed() || (args.strict && !outcome.gaps.is_empty())))
}

fn write(library: &Library, filter: &Filter, args: &Convert, output: &Path, out: &mut Stdout) -> Result<Outcome> {
    if output == "-" {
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

fn export(
    format: &Format,
    library: &Library,
    filter: &Filter,
    args: &Convert,
    output: &Path,
    out: &mut Stdout,
) -> Result<Outcome> {
    let redactor = (!args.no_redact).then(|| Redactor::new(&args.redact)).transpose()?;
    let options = ExportOptions { redactor, zone: args.filters.zone(), chat_dialect: args.dialect.unwrap_or_default() };
    let sessions = library.select(filter)?;
    if output == "-" {
        return format.export(library, &sessions, Target::Stream(out), &options, &());
    }
    format.export(library, &sessions, Target::Path(output), &options, &Bar::new())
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
