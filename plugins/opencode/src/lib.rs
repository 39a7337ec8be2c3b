//! The OpenCode provider. `docs/providers/opencode.md` describes the mapping.

mod content;
mod database;
mod discover;
mod events;
mod files;
mod fingerprint;
mod forks;
mod session;
mod state;
mod store;
mod stream;
mod tool;
mod v1;
mod v2;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use asr_core::json::Text;
use asr_core::source::{folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result};

use discover::Home;

const NAME: &str = "opencode";
const NAMESPACE: &str = "ai.opencode";

#[derive(Default)]
pub struct OpenCode;

pub struct Plan {
    home: Arc<Home>,
    index: usize,
}

impl Provider for OpenCode {
    type Plan = Plan;

    fn info(&self) -> Info {
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(default_home()).keeping(
            "agent mode model path time completed created start end streamed ran snapshot hash files metadata native \
             title summary error finish rawFinish reason tokens cost total variant system tools format source executed \
             state status raw truncated preview loaded display diagnostics additions deletions outputPath filepath \
             description parentSessionId shellID cursor size overflow auto filename mime name slug permission revert \
             updated time_updated time_idle time_busy time_viewed idle_outcome resume_attempts fork_boundary share_url \
             summary_additions summary_deletions summary_files tokens_input tokens_output tokens_reasoning \
             tokens_cache_read tokens_cache_write data response type todos time_archived archived output command \
             id messageID sessionID providerID tool priority isRetryable responseBody responseHeaders statusCode",
        )
    }

    fn recognizes(&self, path: &Path) -> bool {
        discover::recognizes(path)
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Plan>> {
        Ok(discover::discover(input))
    }

    fn convert(&self, plan: &Plan, out: &mut Emitter<'_>) -> Result<()> {
        let entry = &plan.home.sessions[plan.index];
        entry.open(out.max_line(), |store| session::convert(&plan.home, entry, store, out))
    }
}

/// The data folder, or the database if `OPENCODE_DB` puts it elsewhere.
fn default_home() -> Option<PathBuf> {
    let data = folder_from_env("XDG_DATA_HOME").or_else(|| Some(user_home()?.join(".local/share")));
    let folder = data.map(|data| data.join(NAME));
    let database =
        folder_from_env("OPENCODE_DB").filter(|path| path.is_absolute() && path.parent() != folder.as_deref());
    database.or(folder)
}

/// How other streams name a session.
fn reference(session_id: &str) -> Text<'static> {
    format!("{NAME}:{session_id}").into()
}
