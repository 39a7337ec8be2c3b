//! Seeded generators of realistic homes.

#![allow(dead_code, reason = "tests and benchmarks each use some of them")]

pub mod claude_code;
pub mod codex;
pub mod gemini_cli;
pub mod opencode;
pub mod pi;
mod text;

/// Writes about this many bytes into a folder, from a seed.
pub type WriteHome = fn(&std::path::Path, u64, u64);

/// By provider name.
pub const ALL: &[(&str, WriteHome)] = &[
    ("claude-code", claude_code::write_home),
    ("codex", codex::write_home),
    ("gemini-cli", gemini_cli::write_home),
    ("opencode", opencode::write_home),
    ("pi", pi::write_home),
];
