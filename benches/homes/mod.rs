//! Seeded generators of realistic homes.

#![allow(dead_code, reason = "tests and benchmarks each use some of them")]

pub mod claude_code;
pub mod gemini_cli;
pub mod opencode;
pub mod pi;
mod text;
