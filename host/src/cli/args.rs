//! What can be typed, and what it means.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use clap::builder::{PossibleValue, PossibleValuesParser};
use clap::{Args, Parser, Subcommand};
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};

use super::terminal;
use crate::export::{ChatDialect, FORMATS};
use crate::query::Grouping;
use crate::{Filter, Library, ReadOptions, Registry, Shard, UsageError};

const ARCHIVE: &str = "archive";

const EXAMPLES: &str = "\
Examples:
  asr-host convert                           Archive every installed agent into ./asr-archive
  asr-host list --tree                       See the sessions, with forks and subagents nested
  asr-host show --current                    Read the newest session of this folder
  asr-host usage --by model --since 7d       Count a week's tokens
  asr-host convert --format html -o site     Make pages to share, with credentials redacted";

/// Turns the session logs of coding agents into archives, answers, pages and training data
#[derive(Parser)]
#[command(name = "asr-host", version, after_help = EXAMPLES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub enum Command {
    /// Convert homes, logs or archives into an archive or an export
    #[command(after_help = "\
Examples:
  asr-host convert -o ~/agent-archive --compress
  asr-host convert ~/.codex laptop.tar.zst -o merged
  asr-host convert --current --format markdown -o notes")]
    Convert(Convert),
    /// List sessions, oldest first
    List(List),
    /// Read a session's conversation as it now stands
    Show(Show),
    /// See what the model held at the end of a session, or at one of its records
    Context(Context),
    /// Count tokens and recorded cost
    Usage(Usage),
    /// Search prompts, replies and tool traffic
    Search(Search),
    /// Show what became of every native line
    Coverage(Coverage),
    /// Check a stream or an archive, and name the file and line of each fault
    Validate {
        /// An archive, or a file of streams
        path: PathBuf,
    },
    /// List, install, remove and check provider plugins
    #[command(subcommand)]
    Plugins(Plugins),
    /// Time a provider on a home, beside plain reading
    Bench(Bench),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Print the man page
    Man,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Load a provider plugin. It is native code and runs with your rights
    #[arg(long, global = true, value_name = "FILE")]
    pub plugin: Vec<PathBuf>,
    /// How many threads to use [default: one per core]
    #[arg(long, short, global = true, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// The longest native line to read; a longer one becomes a gap
    #[arg(long, global = true, value_name = "SIZE", default_value = "256MiB", value_parser = parse_size)]
    pub max_line: usize,
}

#[derive(Args)]
pub struct Convert {
    /// A home, a folder or log inside one, or an archive [default: every installed agent's home]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// A folder, a file such as NAME.tar.zst, or - for standard output [default: ./asr-FORMAT]
    #[arg(long, short, value_name = "OUT")]
    pub output: Option<PathBuf>,
    /// What to write. Everything but the archive is made to be passed on, and has credentials redacted
    #[arg(long, short, default_value = ARCHIVE, value_parser = formats())]
    pub format: String,
    /// Also redact matches of this regular expression; repeatable
    #[arg(long, value_name = "REGEX", conflicts_with = "no_redact")]
    pub redact: Vec<String>,
    /// Export credentials as they are. Secret answers are still withheld
    #[arg(long)]
    pub no_redact: bool,
    /// How --format chat writes calls and reasoning [default: openai]
    #[arg(long)]
    pub dialect: Option<ChatDialect>,
    /// Store the archive's streams with zstd
    #[arg(long)]
    pub compress: bool,
    /// Convert only share I of N; merge the shares by converting their archives
    #[arg(long, value_name = "I/N")]
    pub shard: Option<Shard>,
    /// Exit with 1 if any session has a gap
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
pub struct List {
    /// Nest forks and subagents under the sessions they came from
    #[arg(long)]
    pub tree: bool,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct OneSession {
    /// An ID or unique prefix; not needed where the filters leave one session
    #[arg(value_name = "SESSION")]
    pub id: Option<String>,
    /// Fold nothing
    #[arg(long)]
    pub full: bool,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Show {
    /// Add undone turns, marked
    #[arg(long)]
    pub all: bool,
    #[command(flatten)]
    pub one: OneSession,
}

#[derive(Args)]
pub struct Context {
    /// The id or seq of the record just after which to look
    #[arg(long, value_name = "RECORD")]
    pub at: Option<String>,
    #[command(flatten)]
    pub one: OneSession,
}

#[derive(Args)]
pub struct Usage {
    /// What to group by
    #[arg(long, value_enum, default_value = "day", value_name = "KEY")]
    pub by: Grouping,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Search {
    /// A regular expression
    pub pattern: String,
    /// Match upper and lower case alike
    #[arg(long, short)]
    pub ignore_case: bool,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Coverage {
    /// The same as --from
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub query: Query,
}

#[derive(Args)]
pub struct Bench {
    /// A native home, or a folder or log inside one
    pub path: PathBuf,
    /// Only this provider; repeatable
    #[arg(long, value_name = "NAME")]
    pub provider: Vec<String>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Plugins {
    /// Show each provider with its version, ABI and origin
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Copy a plugin into your plugin folder, where every run finds it
    Install {
        /// A plugin library
        file: PathBuf,
    },
    /// Remove an installed plugin
    Remove {
        /// The name of its provider
        name: String,
    },
    /// Hold a provider to the contract on a small home
    Check {
        /// A plugin library, or the name of a provider
        file: PathBuf,
        /// A native home. It is copied 13 times into the temporary folder
        home: PathBuf,
    },
}

/// What every query takes.
#[derive(Args)]
pub struct Query {
    /// Read this home, log or archive; repeatable [default: every installed agent's home]
    #[arg(long, value_name = "PATH")]
    pub from: Vec<PathBuf>,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub filters: Filters,
}

#[derive(Args)]
#[command(next_help_heading = "Filters")]
pub struct Filters {
    /// Only this provider; repeatable
    #[arg(long, value_name = "NAME")]
    pub provider: Vec<String>,
    /// Only the session with this ID or unique prefix; repeatable
    #[arg(long, value_name = "ID")]
    pub session: Vec<String>,
    /// Only sessions active from this time on: 2027-01-31, 2027-01-31T09:00, or an age such as 7d
    #[arg(long, value_name = "TIME")]
    pub since: Option<String>,
    /// Only sessions begun by this time; a date includes that day
    #[arg(long, value_name = "TIME")]
    pub until: Option<String>,
    /// Only sessions that started in this folder or below it
    #[arg(long, value_name = "FOLDER")]
    pub cwd: Option<PathBuf>,
    /// Only the newest top-level session of the working directory
    #[arg(long)]
    pub current: bool,
    /// Read and show times in UTC instead of the local time zone
    #[arg(long)]
    pub utc: bool,
}

impl Global {
    pub fn threads(&self) -> usize {
        const MOST_THREADS: usize = 256;
        self.jobs.map_or_else(|| ReadOptions::default().threads, |jobs| jobs.get().min(MOST_THREADS))
    }

    pub fn registry(&self) -> Result<Registry> {
        let mut registry = Registry::installed();
        registry.warnings().iter().for_each(|warning| terminal::warning(warning));
        self.plugin.iter().try_for_each(|file| registry.load(file).map(drop))?;
        Ok(registry)
    }

    pub fn read_options(&self, providers: &[String]) -> ReadOptions {
        ReadOptions { providers: providers.to_vec(), max_line: self.max_line, threads: self.threads() }
    }

    pub fn library(&self, paths: &[PathBuf], providers: &[String]) -> Result<Library> {
        Library::open(&self.registry()?, paths, self.read_options(providers))
    }
}

impl Query {
    pub fn open(&self, global: &Global) -> Result<(Library, Filter)> {
        let filter = self.filters.resolve()?;
        Ok((global.library(&self.from, &self.filters.provider)?, filter))
    }
}

impl Filters {
    pub fn zone(&self) -> TimeZone {
        if self.utc { TimeZone::UTC } else { TimeZone::system() }
    }

    pub fn resolve(&self) -> Result<Filter> {
        let moment = |flag: &str, text: &Option<String>, is_end| {
            let Some(text) = text else { return Ok(None) };
            let advice = || {
                UsageError(format!(
                    "{flag} {text}: expected a date such as 2027-01-31, a time such as 2027-01-31T09:00, or an age such as 7d"
                ))
            };
            parse_moment(text, self.zone(), is_end).map(Some).ok_or_else(advice)
        };
        // A folder on another machine is compared as it is written.
        let cwd = self.cwd.as_ref().map(|folder| {
            if folder.is_relative() && folder.exists() { crate::private::resolve(folder) } else { Ok(folder.clone()) }
        });
        Ok(Filter {
            sessions: self.session.clone(),
            since: moment("--since", &self.since, false)?,
            until: moment("--until", &self.until, true)?,
            cwd: cwd.transpose()?,
            newest_in: self.current.then(std::env::current_dir).transpose()?,
            shard: None,
        })
    }
}

fn formats() -> PossibleValuesParser {
    let exports = FORMATS.iter().map(|format| PossibleValue::new(format.name).help(format.about));
    PossibleValuesParser::new(
        [PossibleValue::new(ARCHIVE).help("The private, exact record of everything")].into_iter().chain(exports),
    )
}

fn parse_moment(text: &str, zone: TimeZone, is_end: bool) -> Option<Timestamp> {
    if let Ok(exact) = text.parse() {
        return Some(exact);
    }
    let zoned = if let Ok(age) = text.parse::<Span>() {
        Timestamp::now().to_zoned_datetime(zone).checked_sub(age.abs())
    } else if text.contains([':', 'T']) {
        text.parse::<DateTime>().ok()?.to_zoned_datetime(zone)
    } else {
        let day: Date = text.parse().ok()?;
        if is_end { day.tomorrow().ok()? } else { day }.to_zoned_datetime(zone)
    };
    zoned.ok().map(|zoned| zoned.timestamp())
}

fn parse_size(text: &str) -> Result<usize, &'static str> {
    const LARGEST: usize = 1 << 30;
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let factor = match unit.trim().to_ascii_lowercase().trim_end_matches('b').trim_end_matches('i') {
        "" => Some(1),
        "k" => Some(1 << 10),
        "m" => Some(1 << 20),
        "g" => Some(1 << 30),
        _ => None,
    };
    let size = digits.parse::<usize>().ok().zip(factor).and_then(|(number, factor)| number.checked_mul(factor));
    size.filter(|size| (1..=LARGEST).contains(size)).ok_or("expected bytes or a size such as 512MiB, up to 1GiB")
}
