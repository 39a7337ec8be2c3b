//! An archive's folder while it is being written: the lock, and the steps that keep it valid.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use foldhash::HashSet;

use super::layout::{self, COVERAGE, FOLDERS, LOCK, MANIFEST};
use super::ledger::Ledger;
use super::{Manifest, SourceRow, manifest_file};
use crate::coverage::CoverageReport;
use crate::outcome::Progress;
use crate::private;

/// Held by one writer at a time. The lock file names its holder, and is emptied by a run that finishes.
pub struct Lock {
    file: File,
    /// The last writer did not finish, so files that the manifest does not name may be lying about.
    pub was_interrupted: bool,
}

impl Lock {
    pub fn acquire(path: &Path, progress: &dyn Progress) -> Result<Self> {
        ensure!(!path.is_symlink(), "{} is a link", path.display());
        let mut file = private::file_options().create(true).open(path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => {
                let holder = fs::read_to_string(path).unwrap_or_default();
                progress.waiting_for(if holder.is_empty() { "another process" } else { holder.trim() });
                file.lock()?;
            }
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
        let was_interrupted = file.metadata()?.len() > 0;
        file.write_all(Self::holder().as_bytes())?;
        Ok(Self { file, was_interrupted })
    }

    /// Whether `path` is still the file that this lock is on.
    pub fn is_at(&self, path: &Path) -> bool {
        File::open(path).is_ok_and(|other| matches!(other.try_lock(), Err(TryLockError::WouldBlock)))
            && fs::read_to_string(path).map_or(cfg!(windows), |holder| holder == Self::holder())
    }

    /// Always of one length, so that it overwrites the last holder's.
    fn holder() -> String {
        format!("process {:<10}\n", std::process::id())
    }

    pub fn release(self) -> io::Result<()> {
        self.file.set_len(0)
    }
}

pub struct Folder {
    /// With links resolved.
    pub root: PathBuf,
    pub lock: Lock,
    threads: usize,
    /// Whether files must reach the disk. Not so for a scratch folder that is packed afterwards.
    is_durable: bool,
}

impl Folder {
    /// Opens an archive, or makes one where there is nothing or an empty folder.
    pub fn open(path: &Path, threads: usize, is_durable: bool, progress: &dyn Progress) -> Result<(Self, Manifest)> {
        let root = private::resolve(path)?;
        if !root.exists() {
            create(&root)?;
        }
        let is_ours = |entry: fs::DirEntry| [LOCK, &partial(MANIFEST)].iter().any(|name| entry.file_name() == *name);
        if !manifest_file::is_in(&root) && !fs::read_dir(&root)?.flatten().all(is_ours) && !manifest_file::is_in(&root)
        {
            bail!("it is not empty and not an archive; choose another folder with -o");
        }
        let folder = Self { lock: Lock::acquire(&root.join(LOCK), progress)?, root, threads, is_durable };
        if !folder.root.join(MANIFEST).exists() {
            folder.replace(MANIFEST, |out| Ok(out.write_all(&manifest_file::empty()?)?))?;
        }
        folder.refuse_links()?;
        let manifest = manifest_file::read(&folder.root, path, threads)?;
        if folder.lock.was_interrupted {
            folder.sweep(&manifest);
        }
        Ok((folder, manifest))
    }

    /// Through a linked folder, an archive from elsewhere could have files written or removed outside it.
    fn refuse_links(&self) -> Result<()> {
        for top in FOLDERS.map(|name| self.root.join(name)) {
            let inner = fs::read_dir(&top).into_iter().flatten().flatten().map(|entry| entry.path());
            if let Some(link) = std::iter::once(top).chain(inner).find(|path| path.is_symlink()) {
                bail!("{} is a link, and an archive holds none", link.display());
            }
        }
        Ok(())
    }

    /// Removes what an unfinished run left behind.
    pub fn sweep(&self, manifest: &Manifest) {
        let named: HashSet<_> = manifest.files().into_iter().map(|path| self.root.join(path)).collect();
        let is_ours =
            |name: &str| name.ends_with(".jsonl") || name.ends_with(".partial") || blake3::Hash::from_hex(name).is_ok();
        let children = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        for inner in FOLDERS.into_iter().flat_map(|name| children(self.root.join(name))) {
            for file in children(inner.clone()).chain([inner]).filter(|file| !named.contains(file)) {
                if is_ours(file.file_name().unwrap_or_default().to_string_lossy().trim_end_matches(".zst")) {
                    _ = fs::remove_file(file);
                }
            }
        }
    }

    /// Makes `ledger` the archive. `written` are the files that this run has added.
    ///
    /// A stream that must move first gets a second name that nothing else can want, and a manifest that uses
    /// it. Only then are the names of current versions free to be given to other streams.
    pub fn commit(&self, ledger: &mut Ledger, sources: &[&SourceRow], mut written: Vec<String>) -> Result<()> {
        let mut retired = std::mem::take(&mut ledger.discarded);
        let mut rename = |ledger: &mut Ledger, written: &mut Vec<String>, is_final: bool| -> Result<bool> {
            let mut has_more = false;
            for versions in ledger.sessions_mut() {
                for (index, entry) in versions.iter_mut().enumerate() {
                    let current = (index == 0).then(|| layout::current_path(entry.key(), entry.is_compressed()));
                    if current.as_ref() == Some(&entry.path) {
                        continue;
                    }
                    has_more |= current.is_some() && !is_final;
                    let path = current.filter(|_| is_final).unwrap_or_else(|| layout::version_path(entry));
                    if path != entry.path {
                        self.link(&entry.path, &path).with_context(|| format!("cannot write {path}"))?;
                        written.push(path.clone());
                        retired.push(std::mem::replace(&mut entry.path, path));
                    }
                }
            }
            Ok(has_more)
        };
        if rename(ledger, &mut written, false)? {
            self.publish(ledger, sources, &std::mem::take(&mut written))?;
            rename(ledger, &mut written, true)?;
        }
        self.publish(ledger, sources, &written)?;
        if !retired.is_empty() {
            let named: HashSet<_> = ledger.sessions().flatten().map(|entry| &entry.path).collect();
            retired
                .iter()
                .filter(|path| !named.contains(path))
                .for_each(|path| _ = fs::remove_file(self.root.join(path)));
            // This fails, as it should, for a folder that holds an older version.
            let versions = self.root.join(layout::VERSIONS);
            fs::read_dir(&versions).into_iter().flatten().flatten().for_each(|agent| _ = fs::remove_dir(agent.path()));
            _ = fs::remove_dir(versions);
        }
        Ok(())
    }

    fn link(&self, from: &str, to: &str) -> Result<()> {
        let mut source = layout::open_inside(&self.root, from)?;
        let target = self.root.join(to);
        private::create_folder(target.parent().unwrap_or(&self.root))?;
        _ = fs::remove_file(&target);
        // Not every file system has hard links.
        if fs::hard_link(self.root.join(from), &target).is_err() {
            io::copy(&mut source, &mut private::create_file(&target)?)?;
        }
        Ok(())
    }

    fn publish(&self, ledger: &Ledger, sources: &[&SourceRow], written: &[String]) -> Result<()> {
        let current: Vec<_> = ledger.sessions().filter_map(<[_]>::first).collect();
        let older: Vec<_> = ledger.sessions().flat_map(|versions| versions.iter().skip(1)).collect();
        let (coverage, manifest) = (partial(COVERAGE), partial(MANIFEST));
        self.write(&coverage, |out| {
            let report = CoverageReport::of_entries(&current, self.threads)?;
            serde_json::to_writer_pretty(&mut *out, &report)?;
            Ok(writeln!(out)?)
        })?;
        self.write(&manifest, |out| manifest_file::write(&current, &older, sources, self.threads, out))?;
        self.sync(written.iter().chain([&coverage, &manifest]).map(String::as_str).collect())?;
        fs::rename(self.root.join(coverage), self.root.join(COVERAGE))?;
        fs::rename(self.root.join(manifest), self.root.join(MANIFEST))?;
        Ok(if self.is_durable { sync_folder(&self.root) } else { Ok(()) }?)
    }

    fn replace(&self, name: &str, content: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        self.write(&partial(name), content)?;
        Ok(fs::rename(self.root.join(partial(name)), self.root.join(name))?)
    }

    fn write(&self, name: &str, content: impl FnOnce(&mut BufWriter<File>) -> Result<()>) -> Result<()> {
        let path = self.root.join(name);
        let write = || {
            let mut out = BufWriter::new(private::create_file(&path)?);
            content(&mut out)?;
            anyhow::Ok(out.flush()?)
        };
        write().inspect_err(|_| _ = fs::remove_file(&path)).with_context(|| format!("cannot write {name}"))
    }

    fn sync(&self, paths: Vec<&str>) -> io::Result<()> {
        if !self.is_durable {
            return Ok(());
        }
        // One call for any number of files, though it also waits for other programs' writes.
        #[cfg(target_os = "linux")]
        if paths.len() > 32 {
            return Ok(rustix::fs::syncfs(File::open(&self.root)?)?);
        }
        let files: Vec<_> = paths.iter().map(|path| self.root.join(path)).filter(|file| file.exists()).collect();
        let folders: HashSet<_> =
            files.iter().flat_map(|file| file.ancestors().skip(1).take_while(|folder| *folder != self.root)).collect();
        files.iter().try_for_each(|file| File::options().write(true).open(file)?.sync_all())?;
        folders.into_iter().try_for_each(sync_folder)
    }
}

/// By rename, so that there is never a folder that is not yet an archive.
fn create(root: &Path) -> Result<()> {
    let parent = root.parent().context("it has no parent folder")?;
    private::create_folder(parent)?;
    let scratch = private::scratch_folder(parent)?;
    private::create_file(&scratch.path().join(MANIFEST))?.write_all(&manifest_file::empty()?)?;
    match fs::rename(scratch.path(), root) {
        Err(error) if !root.exists() => Err(error.into()),
        _ => Ok(()),
    }
}

fn partial(name: &str) -> String {
    format!("{name}.partial")
}

pub fn sync_folder(folder: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(folder)?.sync_all() } else { Ok(()) }
}
