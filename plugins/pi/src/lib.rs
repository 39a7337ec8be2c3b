//! The provider for pi, whose sessions are trees in JSON Lines. `docs/providers/pi.md` gives the mapping.

mod discover;
mod messages;
mod session;

use std::path::{Path, PathBuf};

use asr_core::json::{Document, Text, Value};
use asr_core::source::{Source, folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result, lines};

const NAME: &str = "pi";
const NAMESPACE: &str = "dev.pi";

const KEPT_MEMBERS: &str = "id parentId provider timestamp api thinkingLevel providerThinkingLevel rawStopReason \
    durationMs errorMessage textSignature thoughtSignature thinking toolName truncated fullOutputPath customType \
    display sections toolsAdded toolsRemoved tokensBefore firstKeptEntryId firstKeptEntryIndex fromHook fromId \
    targetId replacement systemMessage systemFold note";

#[derive(Default)]
pub struct Pi;

impl Provider for Pi {
    type Plan = discover::Plan;

    fn info(&self) -> Info {
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(default_home()).keeping(KEPT_MEMBERS)
    }

    fn recognizes(&self, path: &Path) -> bool {
        discover::recognizes(path)
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Self::Plan>> {
        Ok(discover::sessions(input))
    }

    fn convert(&self, plan: &Self::Plan, out: &mut Emitter<'_>) -> Result<()> {
        session::convert(plan, out)
    }
}

/// The folder of sessions where that was moved, else the agent's own.
fn default_home() -> Option<PathBuf> {
    folder_from_env("PI_CODING_AGENT_SESSION_DIR").or_else(|| {
        let agent = folder_from_env("PI_CODING_AGENT_DIR").or_else(|| Some(user_home()?.join(".pi/agent")))?;
        Some(session_folder_setting(&agent).unwrap_or(agent))
    })
}

/// A relative setting names a folder in each project, which cannot be found from here.
fn session_folder_setting(agent: &Path) -> Option<PathBuf> {
    let settings = lines::read_whole(&Source::at(agent.join("settings.json")).ok()?, 1 << 20).ok()?;
    let folder: String = Document::parse_bytes(&settings).ok()?.root().peek("sessionDir")?;
    match folder.strip_prefix("~/") {
        Some(in_home) => Some(user_home()?.join(in_home)),
        None => Some(PathBuf::from(folder)).filter(|folder| folder.is_absolute()),
    }
}

fn is_record(value: Value<'_>) -> bool {
    value.get("type").exists() && value.get("timestamp").text().is_some()
}

fn reference(session_id: &str) -> Text<'static> {
    format!("{NAME}:{session_id}").into()
}
