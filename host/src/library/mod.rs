//! The sessions in any number of native homes and archives, behind one interface.

mod filter;
mod session;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, bail};
use asr_core::Input;
use asr_core::client::Client;
use asr_core::lines::DEFAULT_MAX_LINE;
use asr_core::record::Summary;
use asr_core::source::{Notice, user_home};
pub use filter::{Filter, Shard};
pub(crate) use session::Origin;
pub use session::Session;

use crate::archive::Archive;
use crate::outcome::Outcome;
use crate::{Registry, private};

#[derive(Clone, Debug)]
pub struct ReadOptions {
    /// Only these providers; all if empty.
    pub providers: Vec<String>,
    /// The longest native line to hold in memory, in bytes.
    pub max_line: usize,
    pub threads: usize,
}

impl Default for ReadOptions {
    fn default() -> Self {
        let threads = std::thread::available_parallelism().map_or(1, usize::from);
        Self { providers: Vec::new(), max_line: DEFAULT_MAX_LINE, threads }
    }
}

/// One provider's discovery of one path.
pub(crate) struct Home {
    pub client: Client,
    pub input: Input,
    pub handle: u64,
    pub notices: Vec<Notice>,
}

impl Drop for Home {
    fn drop(&mut self) {
        self.client.release(self.handle);
    }
}

/// Every session of the inputs. Opening lists them; nothing is converted until a session is read.
pub struct Library {
    /// Sorted by agent and ID, so the copies and versions of a session are neighbours.
    sessions: Vec<Session>,
    homes: Vec<Arc<Home>>,
    archives: Vec<Arc<Archive>>,
    paths: Vec<PathBuf>,
    failures: Vec<String>,
    options: ReadOptions,
}

impl Library {
    /// Opens homes, folders or files inside them, and archives. With no paths, opens the home of every
    /// provider that has one on this machine.
    pub fn open(registry: &Registry, paths: &[PathBuf], options: ReadOptions) -> Result<Self> {
        let (sessions, homes, archives, failures) = Default::default();
        let mut library = Self { sessions, homes, archives, paths: Vec::new(), failures, options };
        if paths.is_empty() {
            library.add_default_homes(registry)?;
        }
        for path in paths {
            if let Err(error) = path.metadata() {
                bail!("cannot read {}: {error}; name an agent's home, a log in it, or an archive", path.display());
            }
            library.add_path(registry, path)?;
        }
        library.sessions.sort_by(|left, right| left.key().cmp(&right.key()));
        Ok(library)
    }

    fn clients<'r>(&self, registry: &'r Registry) -> Result<Vec<&'r Client>> {
        if self.options.providers.is_empty() {
            return Ok(registry.plugins().map(|plugin| &plugin.client).collect());
        }
        self.options.providers.iter().map(|name| Ok(&registry.get(name)?.client)).collect()
    }

    fn input(&self, path: &Path) -> Result<Input> {
        Ok(Input { path: private::resolve(path)?, max_line: self.options.max_line, threads: self.options.threads })
    }

    fn add_default_homes(&mut self, registry: &Registry) -> Result<()> {
        let clients = self.clients(registry)?;
        let homes: Vec<_> =
            clients.iter().filter_map(|&client| Some((client, client.info().home.as_deref()?))).collect();
        for (client, home) in homes.iter().filter(|(_, home)| home.exists()) {
            self.add_home(client, self.input(home)?);
        }
        if self.paths.is_empty() {
            let sought: Vec<_> = homes.iter().map(|(_, home)| home.display().to_string()).collect();
            let sought =
                if sought.is_empty() { "HOME is not set".into() } else { format!("looked for {}", sought.join(", ")) };
            bail!("found no agent's home ({sought}); give its path");
        }
        Ok(())
    }

    fn add_path(&mut self, registry: &Registry, path: &Path) -> Result<()> {
        let input = self.input(path)?;
        if Archive::is_at(path) {
            return self.add_archive(registry, input.path);
        }
        let mut clients = self.clients(registry)?;
        // A user's whole home folder, or a backup of one, has the agents' homes in hidden folders.
        let inner_home = |client: &Client| {
            let usual = client.info().home.as_ref()?.strip_prefix(user_home()?).ok()?;
            usual.to_string_lossy().starts_with('.').then(|| input.path.join(usual))
        };
        let inner: Vec<_> = clients
            .iter()
            .filter_map(|&client| Some((client, inner_home(client).filter(|home| home.exists())?)))
            .collect();
        if !inner.is_empty() {
            return inner
                .into_iter()
                .try_for_each(|(client, home)| self.input(&home).map(|input| self.add_home(client, input)));
        }
        if self.options.providers.len() != 1 {
            clients.retain(|client| {
                client.recognizes(&input).unwrap_or_else(|error| {
                    self.failures.push(format!("{}: {error:#}", path.display()));
                    false
                })
            });
        }
        if clients.is_empty() {
            self.failures.push(format!(
                "no provider recognizes {}; name one with --provider, or check the path",
                path.display()
            ));
        }
        clients.into_iter().for_each(|client| self.add_home(client, input.clone()));
        Ok(())
    }

    fn add_home(&mut self, client: &Client, input: Input) {
        if self.homes.iter().any(|home| home.input.path == input.path && home.client.info().name == client.info().name)
        {
            return;
        }
        self.paths.push(input.path.clone());
        match client.discover(&input) {
            Ok(found) => {
                let home =
                    Arc::new(Home { client: client.clone(), input, handle: found.handle, notices: found.notices });
                let listings = found.sessions.into_iter().enumerate();
                self.sessions.extend(
                    listings
                        .map(|(index, listing)| Session::new(Origin::Native { home: home.clone(), index, listing })),
                );
                self.homes.push(home);
            }
            Err(error) => self.failures.push(format!("{}: {error:#}", input.path.display())),
        }
    }

    fn add_archive(&mut self, registry: &Registry, path: PathBuf) -> Result<()> {
        let archive = Arc::new(Archive::open_on(&path, self.threads())?);
        let providers = &self.options.providers;
        // An archive needs no plugin, so it may name providers that this host lacks.
        for name in providers.iter().filter(|name| !archive.entries().any(|entry| entry.agent == **name)) {
            registry.get(name)?;
        }
        let wanted =
            archive.entries().enumerate().filter(|(_, entry)| providers.is_empty() || providers.contains(&entry.agent));
        self.sessions
            .extend(wanted.map(|(index, _)| Session::new(Origin::Archived { archive: archive.clone(), index })));
        self.archives.push(archive);
        self.paths.push(path);
        Ok(())
    }

    pub fn threads(&self) -> usize {
        self.options.threads
    }

    /// The inputs, with links resolved.
    pub fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// The inputs that could not be listed, with the cause.
    pub fn failures(&self) -> &[String] {
        &self.failures
    }

    /// The current version of the session named `<agent>:<sessionId>`.
    pub fn find(&self, name: &str) -> Option<&Session> {
        self.current(self.copies_named(name))
    }

    /// The summaries of those `sessions` that can be read, and what went wrong with the others.
    pub fn summaries<'l>(&self, sessions: &[&'l Session]) -> (Vec<(&'l Session, &'l Summary)>, Outcome) {
        let native: Vec<_> = sessions.iter().copied().filter(|session| session.entry().is_none()).collect();
        crate::schedule::largest_first(&native, self.threads(), |session, threads| session.report(threads).is_ok());
        let mut outcome = Outcome::of(self);
        native.iter().for_each(|session| _ = outcome.note_read(session, session.report(1), |report| report));
        let summaries = sessions
            .iter()
            .filter_map(|&session| Some((session, session.summary(1).ok().filter(|summary| summary.records > 0)?)));
        (summaries.collect(), outcome)
    }

    /// For a process that is about to end, and need not free thousands of sessions one by one.
    pub(crate) fn abandon(self) {
        if !self.archives.iter().any(|archive| archive.is_unpacked()) {
            std::mem::forget(self);
        }
    }

    /// Refuses an output that lies inside an input, where the next run would read it or an agent delete it.
    pub(crate) fn check_output(&self, out: &Path) -> Result<()> {
        let resolved = private::resolve(out)?;
        if let Some(input) = self.paths.iter().find(|input| resolved.starts_with(input)) {
            bail!("the output {} is inside the input {}; choose another place with -o", out.display(), input.display());
        }
        Ok(())
    }

    pub(crate) fn homes(&self) -> &[Arc<Home>] {
        &self.homes
    }

    pub(crate) fn archives(&self) -> &[Arc<Archive>] {
        &self.archives
    }

    /// Every copy and version of every session.
    pub(crate) fn all(&self) -> &[Session] {
        &self.sessions
    }

    pub(crate) fn copies_of(&self, key: (&str, &str)) -> &[Session] {
        let rest = &self.sessions[self.sessions.partition_point(|session| session.key() < key)..];
        &rest[..rest.iter().take_while(|session| session.key() == key).count()]
    }

    fn copies_named(&self, name: &str) -> &[Session] {
        name.split_once(':').map_or(&[], |key| self.copies_of(key))
    }

    /// Of several copies, the one that went on longest; the first of equals.
    fn current<'l>(&self, copies: &'l [Session]) -> Option<&'l Session> {
        match copies.iter().filter(|copy| !copy.is_older_version()).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            ref rivals => rivals.iter().rev().copied().max_by_key(|copy| copy.recency(self.threads())),
        }
    }
}
