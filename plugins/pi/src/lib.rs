//! The provider for pi, whose sessions are trees in JSON Lines. `docs/providers/pi.md` gives the mapping.

mod discover;
mod messages;
mod session;

use std::path::Path;

use asr_core::json::{Text, Value};
use asr_core::source::{folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result};

const NAME: &str = "pi";
const NAMESPACE: &str = "dev.pi";

const KEPT_MEMBERS: &str = "id parentId version parentSession branchedFrom provider modelId thinkingLevel timestamp \
    api usage cost totalTokens cacheWrite1h input output cacheRead cacheWrite totalFromProvider providerThinkingLevel \
    rawStopReason durationMs errorMessage textSignature thoughtSignature thinking toolName details truncated \
    fullOutputPath customType display sections toolsAdded toolsRemoved tokensBefore firstKeptEntryId \
    firstKeptEntryIndex fromHook fromId targetId replacement systemMessage systemFold kind note diff firstChangedLine \
    truncation";

#[derive(Default)]
pub struct Pi;

impl Provider for Pi {
    type Plan = discover::Plan;

    fn info(&self) -> Info {
        let agent_folder = || folder_from_env("PI_CODING_AGENT_DIR").or_else(|| Some(user_home()?.join(".pi/agent")));
        let home = folder_from_env("PI_CODING_AGENT_SESSION_DIR").or_else(agent_folder);
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(home).keeping(KEPT_MEMBERS)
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

fn is_record(value: Value<'_>) -> bool {
    value.get("type").exists() && value.get("timestamp").text().is_some()
}

fn reference(session_id: &str) -> Text<'static> {
    format!("{NAME}:{session_id}").into()
}
