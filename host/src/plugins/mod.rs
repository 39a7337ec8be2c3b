//! The providers that a run can use: those linked in, and those loaded from libraries.

mod loader;

use std::collections::BTreeMap;
use std::env::consts::{DLL_EXTENSION, DLL_PREFIX};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use asr_abi::ProviderTableRef;
use asr_core::client::Client;
use asr_core::source::{folder_from_env, user_home};
pub use loader::load;

use crate::{UsageError, private};

pub struct Plugin {
    pub client: Client,
    /// The library that it was loaded from; `None` if it is linked in.
    pub file: Option<PathBuf>,
}

/// Providers by name. One that is added later replaces an earlier one of its name.
#[derive(Default)]
pub struct Registry {
    plugins: BTreeMap<String, Plugin>,
    warnings: Vec<String>,
}

impl Registry {
    /// The providers that are built in.
    pub fn linked() -> Self {
        let mut registry = Self::default();
        for linked in inventory::iter::<asr_core::Linked> {
            let added = registry.add(linked.0(), None).map(drop);
            registry.warnings.extend(added.err().map(|error| format!("{error:#}")));
        }
        registry
    }

    /// The linked providers, then those in the user's plugin folder, then those on `ASR_PLUGIN_PATH`.
    /// A library that does not load is left out, with a [warning](Self::warnings).
    pub fn installed() -> Self {
        let mut registry = Self::linked();
        let listed = std::env::var_os("ASR_PLUGIN_PATH").unwrap_or_default();
        let mut listed: Vec<_> = std::env::split_paths(&listed).filter(|path| !path.as_os_str().is_empty()).collect();
        // As with PATH, the first entry wins.
        listed.reverse();
        for place in user_folder().into_iter().chain(listed) {
            // A relative entry would load code from wherever the user happens to stand.
            if place.is_relative() {
                registry
                    .warnings
                    .push(format!("ASR_PLUGIN_PATH: {} is not an absolute path; ignored", place.display()));
                continue;
            }
            for file in libraries_at(&place) {
                let loaded = registry.load(&file).map(drop);
                registry.warnings.extend(loaded.err().map(|error| format!("{error:#}; skipped")));
            }
        }
        registry
    }

    /// Loads a plugin. It is native code, and runs with the user's rights.
    pub fn load(&mut self, file: &Path) -> Result<&Plugin> {
        self.add(load(file)?, Some(file)).with_context(|| format!("cannot use plugin {}", file.display()))
    }

    /// Adds a provider by its table, from [`asr_core::table!`].
    pub fn add(&mut self, table: ProviderTableRef, file: Option<&Path>) -> Result<&Plugin> {
        let client = Client::connect(table)?;
        let name = client.info().name.clone();
        self.plugins.insert(name.clone(), Plugin { client, file: file.map(Path::to_owned) });
        self.get(&name)
    }

    pub fn get(&self, name: &str) -> Result<&Plugin> {
        self.plugins.get(name).ok_or_else(|| {
            let known = self.plugins.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            UsageError(format!("unknown provider `{name}`; use one of {known}, or load its plugin with --plugin FILE"))
                .into()
        })
    }

    /// In the order of their names.
    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        self.plugins.values()
    }

    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}

/// Where `install` puts plugins.
pub fn user_folder() -> Option<PathBuf> {
    let data = if cfg!(windows) {
        folder_from_env("LOCALAPPDATA")
    } else {
        let usual = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
        folder_from_env("XDG_DATA_HOME")
            .filter(|folder| folder.is_absolute())
            .or_else(|| Some(user_home()?.join(usual)))
    };
    data.filter(|folder| folder.is_absolute()).map(|folder| folder.join("asr-host").join("plugins"))
}

fn libraries_at(place: &Path) -> Vec<PathBuf> {
    if place.is_file() {
        return vec![place.to_owned()];
    }
    let entries = fs::read_dir(place).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files: Vec<_> =
        entries.filter(|file| file.extension().is_some_and(|ending| ending == DLL_EXTENSION)).collect();
    files.sort();
    files
}

fn installed_path(name: &str) -> Result<PathBuf> {
    let folder = user_folder().context("there is no folder for plugins; set HOME or XDG_DATA_HOME")?;
    Ok(folder.join(format!("{DLL_PREFIX}{}.{DLL_EXTENSION}", crate::archive::file_stem(name))))
}

/// Copies a plugin into the user's folder, and returns its name and new path.
pub fn install(file: &Path) -> Result<(String, PathBuf)> {
    let name = Registry::default().load(file)?.client.info().name.clone();
    let target = installed_path(&name)?;
    // By rename, so that a running host never maps half a library.
    let partial = target.with_extension("partial");
    let copy = || {
        let mut copy = private::create_file(&partial)?;
        std::io::copy(&mut fs::File::open(file)?, &mut copy)?;
        copy.sync_all()?;
        fs::rename(&partial, &target)
    };
    copy().with_context(|| format!("cannot write {}", target.display()))?;
    Ok((name, target))
}

/// Removes an installed plugin, even one that no longer loads, and returns its path.
pub fn remove(name: &str) -> Result<PathBuf> {
    let target = installed_path(name)?;
    if target.symlink_metadata().is_err() {
        bail!("no plugin `{name}` is installed; see `asr-host plugins list`");
    }
    fs::remove_file(&target).with_context(|| format!("cannot remove {}", target.display()))?;
    Ok(target)
}
