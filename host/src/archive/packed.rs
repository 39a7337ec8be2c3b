//! An archive as one `.tar.zst` file.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use asr_core::source::Source;

use super::folder::{Lock, sync_folder};
use super::layout::{self, COVERAGE, LOCK, MANIFEST};
use super::manifest_file;
use crate::outcome::Progress;
use crate::private;

const LEVEL: i32 = 3;

pub fn is_packed(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(b".tar.zst") && !path.is_dir()
}

pub fn unpack_to_scratch(path: &Path) -> Result<tempfile::TempDir> {
    let scratch = private::scratch_folder(&std::env::temp_dir())?;
    unpack(path, scratch.path())?;
    Ok(scratch)
}

/// Takes only regular files under the archive's own names, so nothing in the file can reach outside `folder`.
fn unpack(path: &Path, folder: &Path) -> Result<()> {
    let unpack = || {
        let mut allowance = Source::at(path)?.size.saturating_mul(1000).saturating_add(512 << 20);
        let mut tar = tar::Archive::new(zstd::Decoder::new(File::open(path)?)?.take(allowance));
        for member in tar.entries()? {
            let mut member = member?;
            let name = String::from_utf8_lossy(&member.path_bytes()).trim_start_matches("./").to_owned();
            let kind = member.header().entry_type();
            if kind.is_dir() || name == LOCK {
                continue;
            }
            ensure!(
                kind.is_file() && (layout::is_inner(&name) || [MANIFEST, COVERAGE].contains(&&*name)),
                "it holds {name}, which no archive does"
            );
            allowance = allowance.checked_sub(member.size()).context("it expands far more than an archive can")?;
            io::copy(&mut member, &mut private::create_file(&folder.join(name))?)?;
        }
        ensure!(manifest_file::is_in(folder), "it has no {MANIFEST}");
        Ok(())
    };
    unpack().with_context(|| format!("cannot open the archive {}", path.display()))
}

/// A packed archive that is being updated, by way of a folder beside it.
pub struct Workspace {
    target: PathBuf,
    beside: PathBuf,
    _lock: Lock,
}

impl Workspace {
    pub fn open(path: &Path, progress: &dyn Progress) -> Result<Self> {
        let target = private::resolve(path)?;
        let mut name = std::ffi::OsString::from(".");
        name.extend([target.file_name().unwrap_or_default(), ".partial".as_ref()]);
        let beside = target.with_file_name(name);
        let lock = loop {
            private::create_folder(&beside)?;
            let lock = Lock::acquire(&beside.join(LOCK), progress)?;
            // The writer that we waited for removes the folder, and its lock with it.
            if lock.is_at(&beside.join(LOCK)) {
                break lock;
            }
        };
        let workspace = Self { target, beside, _lock: lock };
        _ = fs::remove_dir_all(workspace.folder());
        if workspace.target.exists() {
            unpack(&workspace.target, &workspace.folder())?;
        }
        Ok(workspace)
    }

    pub fn folder(&self) -> PathBuf {
        self.beside.join("archive")
    }

    /// Replaces the file with the folder's content.
    pub fn pack(&self, threads: usize) -> Result<()> {
        let (folder, partial) = (self.folder(), self.beside.join("archive.tar.zst"));
        let names = manifest_file::read(&folder, &self.target, threads)?.files();

        let mut encoder = zstd::Encoder::new(private::create_file(&partial)?, LEVEL)?;
        encoder.multithread(threads as u32)?;
        encoder.include_checksum(true)?;
        let mut tar = tar::Builder::new(encoder);
        for name in [MANIFEST, COVERAGE].into_iter().chain(names.iter().map(String::as_str)) {
            let file = File::open(folder.join(name))?;
            let mut header = tar::Header::new_gnu();
            header.set_size(file.metadata()?.len());
            header.set_mode(0o600);
            tar.append_data(&mut header, name, file)?;
        }
        tar.into_inner()?.finish()?.sync_all()?;
        fs::rename(partial, &self.target)?;
        Ok(self.target.parent().map_or(Ok(()), sync_folder)?)
    }
}

impl Drop for Workspace {
    fn drop(&mut self) {
        // The lock goes last, so that the next writer finds nothing of ours.
        _ = fs::remove_dir_all(self.folder());
        _ = fs::remove_file(self.beside.join("archive.tar.zst"));
        _ = fs::remove_file(self.beside.join(LOCK));
        _ = fs::remove_dir(&self.beside);
    }
}
