//! Holds any provider to the contract. `asr-host plugins check` runs the same checks.
//!
//! A provider's test calls [`check`] with the result of [`table!`](crate::table) and a small home.

use std::fs;
use std::path::Path;

use crate::hash::Hasher128;
use anyhow::{Context, Result, ensure};
use asr_abi::ProviderTableRef;

use crate::client::Client;
use crate::json::{Decode, Document};
use crate::protocol::{Input, Job};
use crate::record::Record;

/// How many times the home is copied with every file cut shorter.
const TRUNCATIONS: u64 = 12;

/// What a provider that passed was tried on.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Checked {
    pub sessions: usize,
    pub records: usize,
    pub lines: u64,
    pub truncated_copies: u64,
}

/// Checks that on `home` the provider writes valid records, accounts for every line, writes the same bytes
/// from a moved copy on more threads, and neither fails nor panics on copies whose files are cut short.
pub fn check(table: ProviderTableRef, home: &Path) -> Result<Checked> {
    check_client(&Client::connect(table)?, home)
}

/// Like [`check`], for a provider that is already connected.
pub fn check_client(client: &Client, home: &Path) -> Result<Checked> {
    let home = std::path::absolute(home)?;
    let (checked, digest) = convert_all(client, &home, 1)?;
    ensure!(checked.sessions > 0, "it found no session in {}", home.display());
    ensure!(client.recognizes(&Input::new(&home))?, "it does not recognize {}", home.display());
    ensure!(convert_all(client, &home, 1)?.1 == digest, "two runs on the same home gave different bytes");

    for cut in 0..=TRUNCATIONS {
        let scratch = tempfile::tempdir()?;
        let copy = scratch.path().join(home.file_name().unwrap_or("home".as_ref()));
        copy_shortened(&home, &copy, |size| size - size * cut / TRUNCATIONS)?;
        let outcome = convert_all(client, &copy, 2);
        let (_, moved) = outcome.with_context(|| format!("with {cut}/{TRUNCATIONS} of each file cut off"))?;
        ensure!(cut > 0 || moved == digest, "a moved copy of the home gave different bytes");
    }
    Ok(Checked { truncated_copies: TRUNCATIONS, ..checked })
}

/// Also returns a hash of the streams that does not depend on their order.
fn convert_all(client: &Client, home: &Path, threads: usize) -> Result<(Checked, u128)> {
    let found = client.discover(&Input { threads, ..Input::new(home) })?;
    let (mut checked, mut digest) = (Checked::default(), 0_u128);
    for (index, listing) in found.sessions.iter().enumerate() {
        let (mut hasher, records_before) = (Hasher128::new(), checked.records);
        let report = client.convert(&Job { handle: found.handle, index, threads, ..Job::default() }, |batch| {
            batch.records().try_for_each(|record| {
                Record::decode(Document::parse_record(record.trim_ascii_end(), Document::default())?.root())?;
                hasher.write(record);
                checked.records += 1;
                Ok(())
            })
        });
        checked.lines += report.with_context(|| format!("session {}", listing.session_id))?.coverage.lines;
        checked.sessions += usize::from(checked.records > records_before);
        digest = digest.wrapping_add(hasher.finish_128());
    }
    client.release(found.handle);
    Ok((checked, digest))
}

fn copy_shortened(from: &Path, to: &Path, new_size: impl Fn(u64) -> u64) -> Result<()> {
    use std::io::Read;
    for entry in walkdir::WalkDir::new(from).follow_links(true).into_iter().flatten() {
        let target = if entry.depth() == 0 { to.to_owned() } else { to.join(entry.path().strip_prefix(from)?) };
        if entry.file_type().is_dir() {
            fs::create_dir_all(target)?;
        } else if entry.file_type().is_file() {
            let mut start = fs::File::open(entry.path())?.take(new_size(entry.metadata()?.len()));
            std::io::copy(&mut start, &mut fs::File::create(target)?)?;
        }
    }
    Ok(())
}
