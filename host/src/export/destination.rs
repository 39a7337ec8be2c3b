//! An export's files. A hidden list beside them says which are ours, so that no other is ever overwritten.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use asr_core::source::Source;

use crate::archive::Archive;
use crate::private;

const LIST: &str = ".asr-host-export";

/// A file's size and modification time when we had written it; `None` if we were interrupted.
type Stamp = Option<(u64, i64)>;

/// By path: each file's stamp, and the format that wrote it.
type List = BTreeMap<String, (Stamp, String)>;

pub struct Destination {
    format: &'static str,
    folder: PathBuf,
    main: String,
    /// Goes before the names of other files when the export was named as a file.
    prefix: String,
    earlier: List,
    written: Mutex<Written>,
}

struct Written {
    list: Option<File>,
    paths: std::collections::BTreeSet<String>,
}

impl Destination {
    /// `path` is the main file itself if `is_file`, and otherwise the folder that gets a file called `main`.
    pub(super) fn open(format: &'static str, path: &Path, main: Option<&str>, is_file: bool) -> Result<Self> {
        let path = private::resolve(path)?;
        let (folder, main, prefix) = match (path.parent(), path.file_name().and_then(|name| name.to_str())) {
            (Some(folder), Some(name)) if is_file => (folder.to_owned(), name.to_owned(), format!("{name}.")),
            _ => (path, main.unwrap_or_default().to_owned(), String::new()),
        };
        if let Some(archive) = folder.ancestors().find(|place| Archive::is_at(place)) {
            bail!("{} names an archive, which holds no export; choose another place with -o", archive.display());
        }
        let list = Source::at(folder.join(LIST)).and_then(|list| fs::read_to_string(list.path)).unwrap_or_default();
        let earlier = list
            .lines()
            .filter_map(|line| serde_json::from_str::<(String, (Stamp, String))>(line).ok())
            .filter(|(path, _)| is_inside(path))
            .collect();
        Ok(Self {
            format,
            folder,
            main,
            prefix,
            earlier,
            written: Mutex::new(Written { list: None, paths: Default::default() }),
        })
    }

    /// The name of the export's one main file.
    pub fn main(&self) -> &str {
        &self.main
    }

    /// The path, from the export's folder, for a file that goes with the main one.
    pub fn beside_main(&self, name: &str) -> String {
        format!("{}{name}", self.prefix)
    }

    /// Writes a file at a relative path, or leaves none if `content` fails. Does nothing if this run has
    /// written that path already, so a file that is named by its content is written once.
    pub fn write(&self, path: &str, content: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let Some(file) = self.create(path)? else { return Ok(()) };
        let mut out = BufWriter::with_capacity(128 << 10, file);
        let written = content(&mut out).and_then(|()| out.flush().with_context(|| format!("cannot write {path}")));
        written.inspect_err(|_| _ = fs::remove_file(self.folder.join(path)))
    }

    /// Makes the main file, empty, for a library that opens it by its path.
    pub fn claim_main(&self) -> Result<PathBuf> {
        self.create(&self.main).map(|_| self.folder.join(&self.main))
    }

    /// Creates a file at a relative path. `None` if this run has done so already.
    pub fn create(&self, path: &str) -> Result<Option<File>> {
        ensure!(is_inside(path), "{path} is not a path inside the export");
        let target = self.folder.join(path);
        {
            let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
            if written.paths.contains(path) {
                return Ok(None);
            }
            if target.symlink_metadata().is_ok() && !self.is_ours(path) {
                bail!(
                    "{} was not written by an export, or was changed since; move it, or choose another place with -o",
                    target.display()
                );
            }
            self.note(&mut written, path).with_context(|| format!("cannot write to {}", self.folder.display()))?;
        }
        private::create_file(&target).map(Some).with_context(|| format!("cannot write {}", target.display()))
    }

    /// Before the file exists, so that an interrupted export can be run again.
    fn note(&self, written: &mut Written, path: &str) -> Result<()> {
        let list = match &mut written.list {
            Some(list) => list,
            None => written.list.insert(self.write_list(&self.earlier)?),
        };
        list.write_all(format!("{}\n", serde_json::to_string(&(path, (Stamp::None, self.format)))?).as_bytes())?;
        written.paths.insert(path.to_owned());
        Ok(())
    }

    fn write_list(&self, files: &List) -> Result<File> {
        let lines: Vec<_> =
            files.iter().map(|file| serde_json::to_string(&file).map(|line| line + "\n")).collect::<Result<_, _>>()?;
        let mut list = private::create_file(&self.folder.join(LIST))?;
        list.write_all(lines.concat().as_bytes())?;
        Ok(list)
    }

    fn stamp(&self, path: &str) -> Stamp {
        Source::at(self.folder.join(path)).ok().map(|file| (file.size, file.mtime))
    }

    fn is_ours(&self, path: &str) -> bool {
        let is_reachable = || self.folder.join(path).canonicalize().is_ok_and(|file| file.starts_with(&self.folder));
        self.earlier.get(path).is_some_and(|(stamp, _)| stamp.is_none() || *stamp == self.stamp(path)) && is_reachable()
    }

    /// With `removes_stale`, removes the files that an earlier export of this format wrote and this one did not.
    pub(super) fn close(&self, removes_stale: bool) -> Result<()> {
        let written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        if written.paths.is_empty() {
            return Ok(());
        }
        let mut files = self.earlier.clone();
        files.retain(|path, (_, format)| {
            let is_stale = removes_stale && !written.paths.contains(path) && format == self.format;
            !(is_stale && self.is_ours(path) && fs::remove_file(self.folder.join(path)).is_ok())
        });
        files.extend(written.paths.iter().map(|path| (path.clone(), (self.stamp(path), self.format.to_owned()))));
        files.retain(|path, (stamp, _)| stamp.is_some() || !written.paths.contains(path));
        self.write_list(&files).map(drop)
    }
}

fn is_inside(path: &str) -> bool {
    !path.is_empty() && Path::new(path).components().all(|part| matches!(part, Component::Normal(_)))
}
