//! The Codex provider: rollouts of every generation, and the stores beside them.
//!
//! `discover` groups files into threads by name. `thread` walks one thread's segments, with `lineage`
//! saying where each starts, and `map` turns their lines into records. `docs/providers/codex.md` has the
//! mapping as a table.

mod ancestors;
mod authorship;
mod copied_prefix;
mod discover;
mod header;
mod history;
mod home;
mod lineage;
mod lookahead;
mod map;
mod native;
mod opening;
mod outline;
mod path_uri;
mod resumed;
mod rollout;
mod secrets;
mod snapshot;
mod stores;
mod thread;

use std::path::Path;

use asr_core::source::{folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result};

const NAME: &str = "codex";
const NAMESPACE: &str = "com.openai.codex";

/// Members that have no standard field and no destination of their own.
const KEPT_MEMBERS: &str = include_str!("kept_members.txt");

#[derive(Default)]
pub struct Codex;

impl Provider for Codex {
    type Plan = thread::Thread;

    fn info(&self) -> Info {
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(default_home()).keeping(KEPT_MEMBERS)
    }

    fn recognizes(&self, path: &Path) -> bool {
        discover::recognizes(path)
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Self::Plan>> {
        Ok(discover::discover(input))
    }

    fn convert(&self, thread: &Self::Plan, out: &mut Emitter<'_>) -> Result<()> {
        thread.convert(out)
    }
}

fn default_home() -> Option<std::path::PathBuf> {
    folder_from_env("CODEX_HOME").or_else(|| Some(user_home()?.join(".codex")))
}

/// How records refer to a thread.
fn session_ref(thread: &str) -> asr_core::json::Text<'static> {
    format!("{NAME}:{thread}").into()
}
