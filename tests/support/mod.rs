//! A world of its own for each test, and an independent reading of what the product wrote.

#![allow(dead_code, unused_imports, reason = "a build without some providers uses only some helpers")]

mod converted;
mod mistyped;
pub mod records;
pub mod rollout;
pub mod shop;

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub use converted::{Converted, Stream};
pub use mistyped::mistyped;
use serde_json::Value;

/// A scratch folder that is the working directory and the `HOME` of every command run in it.
pub struct World {
    folder: tempfile::TempDir,
    root: PathBuf,
}

/// What a person sees of one command. Displays as one text for snapshots.
pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl World {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), folder }
    }

    pub fn path(&self, relative: impl AsRef<Path>) -> PathBuf {
        self.root.join(relative)
    }

    pub fn write(&self, relative: impl AsRef<Path>, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn write_lines(&self, relative: impl AsRef<Path>, lines: &[Value]) -> PathBuf {
        self.write(relative, jsonl(lines))
    }

    pub fn read(&self, relative: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap()).into_owned()
    }

    /// Every file below a folder, by its path from there.
    pub fn files(&self, relative: impl AsRef<Path>) -> std::collections::BTreeMap<String, Vec<u8>> {
        let folder = self.path(relative);
        let entries = walkdir::WalkDir::new(&folder).into_iter().flatten().filter(|entry| entry.file_type().is_file());
        let name = |path: &Path| path.strip_prefix(&folder).unwrap().to_string_lossy().replace('\\', "/");
        entries.map(|entry| (name(entry.path()), fs::read(entry.path()).unwrap())).collect()
    }

    /// The binary, with a cleared environment.
    pub fn command(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_asr-host"));
        command
            .env_clear()
            .env("HOME", &self.root)
            .env("USERPROFILE", &self.root)
            .env("TZ", "UTC")
            .current_dir(&self.root);
        command
    }

    /// Runs a command line that is split at spaces.
    pub fn run(&self, line: &str) -> Run {
        self.run_args(line.split_whitespace())
    }

    pub fn run_args(&self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Run {
        self.finish(self.command().args(args))
    }

    pub fn finish(&self, command: &mut Command) -> Run {
        let output = command.output().unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(self.root.to_str().unwrap(), "$HOME");
        Run {
            code: output.status.code().expect("killed by a signal"),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    /// Converts the folder `home` into a fresh archive, which must be valid.
    pub fn convert(&self, provider: &str) -> Converted {
        _ = fs::remove_dir_all(self.path("out"));
        self.update(&format!("--provider {provider} home"), "out")
    }

    /// Runs `convert` with `arguments` into `archive`, which must be valid afterwards.
    pub fn update(&self, arguments: &str, archive: &str) -> Converted {
        let run = self.run(&format!("convert {arguments} -o {archive}"));
        assert!(self.path(archive).exists(), "{run}");
        self.run(&format!("validate {archive}")).success();
        Converted::read(&self.path(archive), run)
    }
}

impl Run {
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, 0, "{self}");
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success().stdout).unwrap()
    }
}

impl std::fmt::Display for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.stdout)?;
        if !self.stderr.is_empty() {
            write!(f, "--- stderr\n{}", self.stderr)?;
        }
        if self.code != 0 {
            writeln!(f, "--- exit {}", self.code)?;
        }
        Ok(())
    }
}

pub fn jsonl(lines: &[Value]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

/// JSON as the writers spell it that escape all they may.
pub fn with_escapes(json: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(b'/') => r"\/".to_owned(),
        Ok(byte) if byte.is_ascii() && !b"<>&'".contains(&byte) => char::from(byte).to_string(),
        _ => format!(r"\u{unit:04X}"),
    };
    json.encode_utf16().map(spell).collect()
}

/// Asserts that `actual` has every member of the expected JSON, at any depth. `null` stands for absent.
#[macro_export]
macro_rules! assert_has {
    ($actual:expr, $($expected:tt)+) => {{
        let (actual, expected) = (&serde_json::json!($actual), serde_json::json!($($expected)+));
        assert!($crate::support::has(actual, &expected), "expected {expected:#}\nin {actual:#}");
    }};
}

pub fn has(actual: &Value, expected: &Value) -> bool {
    match (actual, expected) {
        (Value::Object(_), Value::Object(members)) => members.iter().all(|(key, member)| has(&actual[key], member)),
        (Value::Array(found), Value::Array(items)) => {
            found.len() == items.len() && found.iter().zip(items).all(|(found, item)| has(found, item))
        }
        _ => actual == expected,
    }
}
