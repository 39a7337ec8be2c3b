//! Large inline media, stored once and put back exactly.
//!
//! A base64 string becomes `{"$blob": "blake3:…", "prefix": "…"}`. So that native data cannot be mistaken for
//! that, any native key of the form `$blob`, `$$blob`, … gains a dollar sign in the archive.

use std::collections::BTreeSet;
use std::fs;
use std::io::{Read, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use asr_core::json::{Document, Json, Text, Value};
use base64_simd::STANDARD;
use foldhash::HashMap;

use super::layout;
use crate::private;

const SMALLEST: usize = 16 << 10;
/// The most that putting blobs back may make of one record.
const MOST_RESTORED: usize = 2 << 30;

asr_core::shape! {
    struct Reference<'a> { digest: Text<'a> = "$blob", prefix: Text<'a> = "prefix" }
}

/// The `blobs/` folder of an archive that is being written.
pub struct BlobStore<'s> {
    root: &'s Path,
    /// By a quick hash of the base64 text, so that a repeated image is not decoded again. The hash has a
    /// random seed, and its text cannot be chosen to collide.
    known: Mutex<HashMap<u128, Option<blake3::Hash>>>,
    seed: u64,
    written: Mutex<Vec<String>>,
}

impl<'s> BlobStore<'s> {
    pub fn new(root: &'s Path) -> Self {
        let seed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0);
        Self { root, known: Mutex::default(), seed, written: Mutex::default() }
    }

    /// The paths of the blobs that were new.
    pub fn into_written(self) -> Vec<String> {
        self.written.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    /// The record as the archive holds it, or `None` if that is the record as it is. Adds its blobs to `used`.
    #[inline]
    pub fn extract(&self, record: &[u8], used: &mut BTreeSet<String>) -> Result<Option<Json<'static>>> {
        if !may_hold_media(record) && !may_hold_blob_key(record) {
            return Ok(None);
        }
        let document = Document::parse_record(record, Document::default())?;
        let escaped = document.root().rewrite_keys(|key| is_blob_key(key.escaped()).then(|| format!("${key}")));
        let document = escaped.as_ref().map_or(document, Json::document);
        let model_state = model_state(document.root());
        let mut failure = None;
        let extracted = document.root().rewrite(|value| {
            let (prefix, base64) = media(value).filter(|_| !model_state.contains(&value.span()))?;
            let digest = layout::spell_digest(&self.store(base64).map_err(|error| failure = Some(error)).ok()??);
            let reference = Json::encode(&Reference { digest: digest.as_str().into(), prefix: prefix.into() });
            used.insert(digest);
            Some(reference)
        });
        failure.map_or(Ok(()), Err)?;
        Ok(extracted.or_else(|| escaped.clone()))
    }

    /// `None` unless encoding the blob again gives the same text. The strict decoder sees to that.
    fn store(&self, base64: &str) -> Result<Option<blake3::Hash>> {
        let known = || self.known.lock().unwrap_or_else(PoisonError::into_inner);
        let key = asr_core::hash::Hasher128::oneshot_with_seed(self.seed, base64.as_bytes());
        if let Some(hash) = known().get(&key) {
            return Ok(*hash);
        }
        let bytes = STANDARD.decode_to_vec(base64).ok();
        let hash = bytes.as_deref().map(blake3::hash);
        if let (Some(bytes), Some(hash)) = (&bytes, &hash) {
            let path = layout::blob_path(hash);
            self.write(&path, bytes).with_context(|| format!("cannot write {path}"))?;
        }
        known().insert(key, hash);
        Ok(hash)
    }

    fn write(&self, path: &str, bytes: &[u8]) -> std::io::Result<()> {
        // Held throughout, as two sessions may bring the same image at once.
        let mut written = self.written.lock().unwrap_or_else(PoisonError::into_inner);
        let target = self.root.join(path);
        if !target.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == bytes.len() as u64) {
            let partial = target.with_extension("partial");
            let stored = private::create_file(&partial).and_then(|mut file| file.write_all(bytes));
            stored.and_then(|()| fs::rename(&partial, target)).inspect_err(|_| _ = fs::remove_file(&partial))?;
            written.push(path.to_owned());
        }
        Ok(())
    }
}

fn may_hold_blob_key(record: &[u8]) -> bool {
    memchr::memchr_iter(b'$', record).any(|at| record[at..].starts_with(b"$blob\":"))
}

/// Any long enough base64 string covers one of these samples whole.
fn may_hold_media(record: &[u8]) -> bool {
    const SAMPLE: usize = 256;
    let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/');
    record.len() >= SMALLEST
        && record.chunks(SMALLEST / 2).any(|rest| rest.get(..SAMPLE).is_some_and(|sample| sample.iter().all(is_base64)))
}

/// The prefix and the base64 text of a string that may be media.
fn media(value: Value<'_>) -> Option<(&str, &str)> {
    let text = Some(value.tag()).filter(|text| text.len() >= SMALLEST)?;
    if text.starts_with("data:") {
        let comma = memchr::memchr(b',', &text.as_bytes()[..256])?;
        return Some(text.split_at(comma + 1))
            .filter(|(prefix, _)| prefix.ends_with(";base64,") && !prefix.contains('\\'));
    }
    let key = value.escaped_key().to_ascii_lowercase();
    let is_other =
        ["text", "inputtext", "id", "type"].contains(&&*key) || key.contains("encrypted") || key.contains("signature");
    (!is_other).then_some(("", text))
}

/// Where a record holds opaque model state, which stays inline.
fn model_state(record: Value<'_>) -> Vec<Range<usize>> {
    let holders =
        record.descendants().filter(|value| value.escaped_key() == "opaque" || value.get("type").tag() == "opaque");
    holders.map(|holder| holder.get("data").span()).filter(|span| span.len() >= SMALLEST).collect()
}

fn is_blob_key(key: &str) -> bool {
    key.starts_with('$') && key.trim_start_matches('$') == "blob"
}

/// Puts blobs back into the records of one stream.
pub struct BlobReader<'r> {
    root: &'r Path,
    /// Recently used base64 text: compactions repeat the same images.
    recent: HashMap<blake3::Hash, Arc<str>>,
    recent_bytes: usize,
}

impl<'r> BlobReader<'r> {
    pub fn new(root: &'r Path) -> Self {
        Self { root, recent: HashMap::default(), recent_bytes: 0 }
    }

    /// The record as its provider wrote it, or `None` if that is the record as it is.
    pub fn restore(&mut self, record: &[u8]) -> Result<Option<Json<'static>>> {
        if !may_hold_blob_key(record) {
            return Ok(None);
        }
        let document = Document::parse_record(record, Document::default())?;
        let (mut failure, mut restored_bytes) = (None, 0);
        let restored = document.root().rewrite(|value| {
            let reference = Some(value).filter(|value| value.get("$blob").exists() && failure.is_none())?;
            self.text_of(reference, &mut restored_bytes).map_err(|error| failure = Some(error)).ok()
        });
        failure.map_or(Ok(()), Err)?;
        if !document.root().descendants().any(|value| value.escaped_key().starts_with("$$")) {
            return Ok(restored);
        }
        let document = restored.as_ref().map_or(document, Json::document);
        Ok(document
            .root()
            .rewrite_keys(|key| is_blob_key(key.escaped()).then(|| key.escaped()[1..].to_owned()))
            .or_else(|| restored.clone()))
    }

    fn text_of(&mut self, reference: Value<'_>, restored_bytes: &mut usize) -> Result<Json<'static>> {
        let Reference { digest, prefix } = reference.read().context("a blob reference is malformed")?;
        let hash = layout::parse_digest(digest.escaped()).context("a blob reference has no valid digest")?;
        let base64 = self.base64(hash).with_context(|| format!("cannot read {}", layout::blob_path(&hash)))?;
        *restored_bytes += base64.len();
        ensure!(*restored_bytes <= MOST_RESTORED, "a record's blobs add up to more than 2 GiB");
        Ok(Json::encode(&Text::join([prefix, Text::from(&*base64)], "")))
    }

    fn base64(&mut self, hash: blake3::Hash) -> Result<Arc<str>> {
        const MOST_RECENT: usize = 48 << 20;
        if let Some(base64) = self.recent.get(&hash) {
            return Ok(base64.clone());
        }
        let mut bytes = Vec::new();
        layout::open_inside(self.root, &layout::blob_path(&hash))?
            .take(MOST_RESTORED as u64)
            .read_to_end(&mut bytes)?;
        ensure!(blake3::hash(&bytes) == hash, "its content does not match its name");
        let base64: Arc<str> = STANDARD.encode_to_string(bytes).into();
        self.recent_bytes += base64.len();
        if self.recent_bytes > MOST_RECENT {
            (self.recent, self.recent_bytes) = (HashMap::default(), base64.len());
        }
        self.recent.insert(hash, base64.clone());
        Ok(base64)
    }
}
