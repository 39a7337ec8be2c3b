//! Opening a plugin library. The only `unsafe` code of the host is here.

use std::fs::File;
use std::path::Path;

use abi_stable::library::AbiHeaderRef;
use anyhow::{Context, Result, anyhow, bail, ensure};
use asr_abi::{ProviderTableRef, SYMBOL, VERSION};
use asr_core::source::Source;
use object::{Object, ObjectSegment, ReadCache};

const REBUILD: &str = "rebuild it against this host's asr-core";

/// Loads a library for the rest of the process, and returns its table once the layout has been checked.
pub fn load(file: &Path) -> Result<ProviderTableRef> {
    // A bare file name would start the system's search for libraries.
    let absolute = std::path::absolute(file).map_err(Into::into);
    let table = absolute.and_then(|file| inspect(&file).and_then(|()| open(&file)));
    table.with_context(|| format!("cannot load plugin {}", file.display()))
}

/// Reads the file as data first: loading runs its code, and a truncated library kills the process.
fn inspect(file: &Path) -> Result<()> {
    const DAMAGED: &str = "it is truncated, or not a shared library; build or download it again";
    let size = Source::at(file)?.size;
    let bytes = ReadCache::new(File::open(file)?);
    let library = object::File::parse(&bytes).map_err(|_| anyhow!(DAMAGED))?;
    let mut extents = library.segments().map(|segment| segment.file_range());
    ensure!(extents.all(|(start, length)| start.saturating_add(length) <= size), DAMAGED);

    let family = SYMBOL.trim_end_matches(|letter: char| letter.is_ascii_digit());
    let exports = library.exports().and_then(Iterator::collect::<Result<Vec<_>, _>>).map_err(|_| anyhow!(DAMAGED))?;
    let names = exports.iter().filter_map(|export| std::str::from_utf8(export.name().into_name()?).ok());
    // Mach-O puts an underscore before every name.
    let versions: Vec<_> = names.filter_map(|name| name.trim_start_matches('_').strip_prefix(family)).collect();
    match versions.first() {
        _ if versions.contains(&VERSION.to_string().as_str()) => Ok(()),
        Some(version) => bail!("it has ABI version {version} and this host has {VERSION}; {REBUILD}"),
        None => bail!("it is not an asr-host plugin; a plugin's crate calls asr_core::export!"),
    }
}

#[allow(unsafe_code)]
fn open(file: &Path) -> Result<ProviderTableRef> {
    // SAFETY: loading runs the library's initialisers. The user chose to trust it by naming or installing it.
    let library: libloading::Library = unsafe {
        cfg_select! {
            unix => {{
                use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
                Library::open(Some(file), RTLD_NOW | RTLD_LOCAL)
            }}
            _ => libloading::Library::new(file),
        }
    }?
    .into();
    // The table points into the library, so it is never unloaded.
    let library = Box::leak(Box::new(library));
    // SAFETY: by the ABI this symbol is a static library header. `upgrade` checks its magic string and version
    // before anything else of it is used.
    let header = *unsafe { library.get::<AbiHeaderRef>(SYMBOL.as_bytes()) }?;
    let header = header.upgrade().map_err(|_| anyhow!("its header is of another ABI version; {REBUILD}"))?;
    ensure!(header.layout().is_some(), "it was built without a layout to check; {REBUILD}");
    header.init_root_module().map_err(|_| anyhow!("its table is not that of ABI version {VERSION}; {REBUILD}"))
}
