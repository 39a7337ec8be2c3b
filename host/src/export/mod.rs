//! Formats that other people and tools read. Each is written once, over records, and sees them only redacted.

mod asr01;
mod atif;
mod chat;
mod destination;
mod diff;
mod html;
mod interchange;
mod markdown;
mod media;
mod otlp;
mod prose;
mod tables;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use anyhow::{Result, bail};
pub use chat::ChatDialect;
pub use destination::Destination;
use jiff::tz::TimeZone;
pub use media::Media;

use crate::archive::file_stem;
use crate::outcome::{Outcome, Progress};
pub use crate::redact::{REDACTED, Redactor};
use crate::view::Transcript;
use crate::{Library, Session, UsageError, schedule};

pub struct Format {
    pub name: &'static str,
    /// One line for `--help`.
    pub about: &'static str,
    sink: Sink,
}

type WriteSession = fn(&Export<'_>, &Transcript<'_>, &mut dyn Write) -> Result<()>;

enum Sink {
    /// A file for each session, named by [`Export::session_path`].
    PerSession { ending: &'static str, write: WriteSession },
    /// One file with each session's lines in turn.
    Lines { file: &'static str, write: WriteSession },
    /// One file that the format writes itself, at [`Destination::claim_main`].
    File { file: &'static str, write: fn(&Export<'_>) -> Result<()> },
    /// Files that only make sense together. Those of an earlier export that are not written again are removed.
    Folder { write: fn(&Export<'_>) -> Result<()> },
}

pub const FORMATS: &[Format] = &[
    Format { name: "html", about: "A site to read in a browser, offline", sink: Sink::Folder { write: html::write } },
    Format {
        name: "markdown",
        about: "A document for each session",
        sink: Sink::PerSession { ending: ".md", write: markdown::write },
    },
    Format {
        name: "sqlite",
        about: "Tables in one database, with full-text search",
        sink: Sink::File { file: "sessions.sqlite", write: tables::sqlite::write },
    },
    Format {
        name: "parquet",
        about: "The same tables, partitioned for DuckDB and Spark",
        sink: Sink::Folder { write: tables::parquet::write },
    },
    Format {
        name: "asr-0.1",
        about: "The published Agent Session Record, a stream for each session",
        sink: Sink::PerSession { ending: ".jsonl", write: asr01::write },
    },
    Format {
        name: "atif",
        about: "Agent trajectories, as Harbor reads them",
        sink: Sink::PerSession { ending: atif::ENDING, write: atif::write },
    },
    Format {
        name: "otlp",
        about: "OpenTelemetry traces with GenAI attributes",
        sink: Sink::Lines { file: "traces.jsonl", write: otlp::write },
    },
    Format {
        name: "chat",
        about: "Fine-tuning examples, from what the model really held",
        sink: Sink::Lines { file: "chat.jsonl", write: chat::write },
    },
];

pub struct ExportOptions {
    /// `None` exports credentials as they are.
    pub redactor: Option<Redactor>,
    /// For days, and for times that people read.
    pub zone: TimeZone,
    pub chat_dialect: ChatDialect,
}

/// One run of one format.
pub struct Export<'e> {
    pub library: &'e Library,
    /// By agent and ID.
    pub sessions: &'e [&'e Session],
    pub options: &'e ExportOptions,
    /// `None` when writing to standard output, where there is no place for side files.
    destination: Option<Destination>,
    progress: &'e dyn Progress,
    outcome: Mutex<Outcome>,
    /// Lines for the side file, by agent and ID.
    provenance: Mutex<BTreeMap<(String, String), Vec<u8>>>,
}

/// Where an export goes.
pub enum Target<'t> {
    /// A folder, or a file if the export is one file and the name has an ending.
    Path(&'t Path),
    Stream(&'t mut dyn Write),
}

impl Format {
    pub fn named(name: &str) -> Option<&'static Self> {
        FORMATS.iter().find(|format| format.name == name)
    }

    /// Writes `sessions`. One that fails is named in the outcome, and the others are still written.
    pub fn export(
        &self,
        library: &Library,
        sessions: &[&Session],
        target: Target<'_>,
        options: &ExportOptions,
        progress: &dyn Progress,
    ) -> Result<Outcome> {
        let mut export = Export {
            library,
            sessions,
            options,
            destination: None,
            progress,
            outcome: Mutex::new(Outcome::of(library)),
            provenance: Mutex::default(),
        };
        progress.begin(sessions);
        match (target, &self.sink) {
            (Target::Stream(out), Sink::PerSession { write, .. } | Sink::Lines { write, .. }) => {
                export.write_in_order(*write, out)?
            }
            (Target::Stream(_), _) => {
                bail!(UsageError(format!("{} cannot go to standard output; name a place with -o", self.name)))
            }
            (Target::Path(_), _) if sessions.is_empty() => {}
            (Target::Path(path), _) => {
                library.check_output(path)?;
                export.write_to(path, self)?;
            }
        }
        let outcome = export.outcome.into_inner().unwrap_or_else(PoisonError::into_inner);
        Ok(Outcome { redacted: options.redactor.as_ref().map(Redactor::count), ..outcome })
    }
}

impl<'e> Export<'e> {
    fn write_to(&mut self, path: &Path, Format { name, sink, .. }: &Format) -> Result<()> {
        let is_file = !path.is_dir() && path.extension().is_some();
        let main = match *sink {
            Sink::PerSession { ending, .. }
                if self.sessions.len() == 1 && is_file && path.to_string_lossy().ends_with(ending) =>
            {
                Some(ending)
            }
            Sink::Lines { file, .. } | Sink::File { file, .. } => Some(file),
            _ => None,
        };
        self.destination = Some(Destination::open(name, path, main, is_file && main.is_some())?);
        let destination = self.destination()?;
        let written = match *sink {
            Sink::PerSession { ending, write } if main.is_none() => {
                self.each_session(|transcript| {
                    destination
                        .write(&self.session_path(transcript.session, ending), |out| write(self, transcript, out))
                });
                Ok(())
            }
            Sink::PerSession { write, .. } | Sink::Lines { write, .. } => {
                let main = destination.write(destination.main(), |out| self.write_in_order(write, out));
                main.and_then(|()| self.write_provenance(destination))
            }
            Sink::File { write, .. } | Sink::Folder { write } => write(self),
        };
        let closed = destination.close(written.is_ok() && matches!(sink, Sink::Folder { .. }));
        written.and(closed)
    }

    fn write_in_order(&self, write: WriteSession, out: &mut dyn Write) -> Result<()> {
        let each = |session: &Session, threads, out: &mut dyn Write| {
            Ok(self.with_transcript(session, threads, |transcript| write(self, transcript, out)))
        };
        schedule::in_order(self.sessions, self.library.threads(), out, each).map(drop)
    }

    /// Keeps a line for each that `session` has in the main file, for a format with no room to say where they are from.
    fn note_provenance(&self, session: &Session, lines: Vec<u8>) {
        let key = (session.agent().to_owned(), session.id().to_owned());
        self.provenance.lock().unwrap_or_else(PoisonError::into_inner).insert(key, lines);
    }

    fn write_provenance(&self, destination: &Destination) -> Result<()> {
        let sessions = self.provenance.lock().unwrap_or_else(PoisonError::into_inner);
        if sessions.is_empty() {
            return Ok(());
        }
        // With another ending than the main file's, so that `*.jsonl` does not take it for data.
        let path = destination.beside_main("provenance.ndjson");
        destination.write(&path, |out| Ok(sessions.values().try_for_each(|lines| out.write_all(lines))?))
    }

    /// Fails when writing to standard output.
    pub fn destination(&self) -> Result<&Destination> {
        self.destination.as_ref().ok_or_else(|| anyhow::anyhow!("standard output has no room for other files"))
    }

    /// `<agent>/<sessionId><ending>`, made safe, with forward slashes.
    pub fn session_path(&self, session: &Session, ending: &str) -> String {
        format!("{}/{}{ending}", file_stem(session.agent()), file_stem(session.id()))
    }

    /// The session named `<agent>:<sessionId>`, if it is part of this export.
    pub fn exported(&self, name: &str) -> Option<&'e Session> {
        let key = name.split_once(':')?;
        self.sessions.binary_search_by(|session| session.key().cmp(&key)).ok().map(|at| self.sessions[at])
    }

    /// Works on all sessions in parallel. Returns, in their order, the results of those that did not fail.
    pub fn each_session<R: Send>(&self, work: impl Fn(&Transcript<'_>) -> Result<R> + Sync) -> Vec<R> {
        self.each_of(self.sessions, work)
    }

    /// Like [`each_session`](Self::each_session), for some of them.
    pub fn each_of<R: Send>(
        &self,
        sessions: &[&Session],
        work: impl Fn(&Transcript<'_>) -> Result<R> + Sync,
    ) -> Vec<R> {
        let results = schedule::largest_first(sessions, self.library.threads(), |session, threads| {
            self.with_transcript(session, threads, &work)
        });
        results.into_iter().flatten().collect()
    }

    /// Reads one session for `work`, and notes in the outcome how that went. `None` if it failed or was no session.
    pub fn with_transcript<R>(
        &self,
        session: &Session,
        threads: usize,
        work: impl FnOnce(&Transcript<'_>) -> Result<R>,
    ) -> Option<R> {
        let result = Transcript::read(session, threads, self.options.redactor.as_ref())
            .map(Transcript::without_gauges)
            .and_then(|transcript| {
                let result = (!transcript.is_empty()).then(|| work(&transcript)).transpose()?;
                let mut outcome = self.outcome.lock().unwrap_or_else(PoisonError::into_inner);
                outcome.add_converted(session, transcript.report());
                Ok(result)
            });
        self.progress.advance(session.size());
        result.unwrap_or_else(|error| {
            self.outcome.lock().unwrap_or_else(PoisonError::into_inner).add_failure(session, &error);
            None
        })
    }
}
