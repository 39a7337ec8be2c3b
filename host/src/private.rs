//! Output that only its owner can read.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// Creates a folder and any that are missing above it.
pub fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

pub fn file_options() -> OpenOptions {
    let mut options = OpenOptions::new();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options.write(true);
    options
}

/// Creates a file, and its folder if need be. Whatever had the name is unlinked, never written through.
pub fn create_file(path: &Path) -> io::Result<File> {
    let create = || file_options().create_new(true).open(path);
    create().or_else(|error| {
        match (error.kind(), path.parent()) {
            (io::ErrorKind::AlreadyExists, _) => fs::remove_file(path)?,
            (io::ErrorKind::NotFound, Some(folder)) => create_folder(folder)?,
            _ => return Err(error),
        }
        create()
    })
}

/// A folder that is removed when dropped.
pub fn scratch_folder(inside: &Path) -> io::Result<tempfile::TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix(".asr-host-").tempdir_in(inside)
}

/// The absolute path with links resolved, as far as it exists.
pub fn resolve(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path).with_context(|| format!("cannot resolve {}", path.display()))?;
    let mut resolved = PathBuf::new();
    for component in path.components() {
        if component == std::path::Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(component);
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    Ok(resolved)
}
