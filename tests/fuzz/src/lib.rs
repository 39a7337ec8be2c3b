//! What the fuzz targets share. In an input, a form feed separates one file from the next.

pub mod differential;

use std::path::Path;
use std::sync::LazyLock;

use asr_core::json::Document;
use asr_host::export::Redactor;
use asr_host::view::{Conversation, Transcript};
use asr_host::{Filter, Library, ReadOptions, Registry};

type Files<'b> = Vec<(String, &'b [u8])>;

static REGISTRY: LazyLock<Registry> = LazyLock::new(Registry::linked);
static REDACTOR: LazyLock<Redactor> = LazyLock::new(|| Redactor::new(&[]).unwrap());

fn split(bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    bytes.splitn(4, |&byte| byte == 0x0c)
}

/// The first string at a path of keys, if it can be part of a file name.
fn name_in(json: &[u8], keys: &[&str]) -> Option<String> {
    let document = Document::parse_bytes(json).ok()?;
    let name = keys.iter().fold(document.root(), |value, key| value.get(key)).tag();
    ((1..60).contains(&name.len())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter)))
    .then(|| name.into())
}

pub fn numbered_files<'b>(stem: &str, bytes: &'b [u8]) -> Files<'b> {
    split(bytes).enumerate().map(|(index, file)| (format!("{stem}{index}.jsonl"), file)).collect()
}

/// Each rollout is named after its header; a second one of a thread is a revert.
pub fn codex_files(bytes: &[u8]) -> Files<'_> {
    let mut threads = Vec::new();
    let mut name = |file: &[u8]| {
        let thread = file
            .split(|&byte| byte == b'\n')
            .next()
            .and_then(|header| name_in(header, &["payload", "id"]))
            .unwrap_or_default();
        let revert = if threads.contains(&thread) {
            format!("_01a00000-0000-7000-8000-{:012}", threads.len())
        } else {
            String::new()
        };
        threads.push(thread.clone());
        format!("sessions/rollout-2027-01-01T00-00-00-{thread}{revert}.jsonl")
    };
    split(bytes).map(|file| (name(file), file)).collect()
}

/// Each line is the file of a session, a message or a part.
pub fn opencode_files(bytes: &[u8]) -> Files<'_> {
    let path = |line: &[u8]| {
        let folder = match (name_in(line, &["messageID"]), name_in(line, &["sessionID"])) {
            (Some(message), _) => format!("part/{message}"),
            (_, Some(session)) => format!("message/{session}"),
            _ => "session/p".into(),
        };
        format!("storage/{folder}/{}.json", name_in(line, &["id"]).unwrap_or("x".into()))
    };
    bytes.split(|&byte| byte == b'\n').take(40).map(|line| (path(line), line)).collect()
}

fn folder_of(files: Files<'_>) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }
    folder
}

fn read_all(path: &Path, providers: Vec<String>) -> asr_host::Result<()> {
    let library =
        Library::open(&REGISTRY, &[path.into()], ReadOptions { providers, threads: 1, ..ReadOptions::default() })?;
    assert!(library.failures().is_empty(), "{:?}", library.failures());
    for session in library.select(&Filter::default())? {
        let transcript = Transcript::read(session, 1, Some(&REDACTOR))?;
        Conversation::of(&transcript, &library)?.context(|_| Ok(()))?;
    }
    Ok(())
}

/// Whatever the files hold, every session converts to valid records whose line counts add up.
pub fn convert(provider: &str, files: Files<'_>) {
    read_all(folder_of(files).path(), vec![provider.into()]).unwrap();
}

/// The input is a manifest and the streams `sessions/a/0.jsonl` and on. It may be refused, but never panics.
pub fn read_archive(bytes: &[u8]) {
    let Some(at) = bytes.iter().position(|&byte| byte == 0x0c) else { return };
    let mut files = numbered_files("sessions/a/", &bytes[at + 1..]);
    files.extend([("manifest.json".into(), &bytes[..at]), ("coverage.json".into(), &[][..])]);
    let folder = folder_of(files);
    _ = asr_host::validate::validate(folder.path(), 1);
    _ = read_all(folder.path(), Vec::new());
}
