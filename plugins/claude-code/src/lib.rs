//! The provider for Claude Code, 1.0 to 2.1. `docs/providers/claude-code.md` gives the mapping.

mod authors;
mod compaction;
mod content;
mod discover;
mod forks;
mod header;
mod layout;
mod log;
mod plans;
mod repeated;
mod response;
mod results;
mod session;
mod side_files;
mod state;
mod tools;

use std::path::Path;

use asr_core::copies::Key;
use asr_core::json::{Text, Value};
use asr_core::source::{folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result};

const NAME: &str = "claude-code";
const NAMESPACE: &str = "com.anthropic.claude-code";

const KEPT_MEMBERS: &str = "uuid parentUuid logicalParentUuid sessionId session_id agentId isSidechain userType cwd \
    version gitBranch entrypoint slug forkedFrom requestSessionId requestId requestRef apiBlockIndex madeBy effort \
    perTurnEffort promptCacheRequested thinkingDurationMs thinkingDisplay toolInputStreamMs attributionSkill attributionAgent queueSkipAttachments \
    isAbortedMidStream stop_sequence stop_details context_management container diagnostics caller citations \
    cache_control error apiErrorType apiErrorParams failedResponseHadNoToolCall permissionMode promptSource rowSource \
    origin sentAtMs turnOrigin turnPromptId turnPosition turnCompanion isMeta isVisibleInTranscriptOnly \
    summarizedTurnPromptUuids thinkingMetadata todos imagePasteIds brief toolLimits interruptedByCancel \
    interruptedMessageId sourceToolAssistantUUID sourceToolUseID sandboxed permissionDecision toolDenialKind \
    toolCallEnded toolResultScreened toolResultParts toolResultWriteKind toolResultFileRefusal rendered renderedRole \
    renderedBesideToolResult content level commandRun durationMs messageCount originalModel trigger leafUuid \
    prNumber prRepository startTime modelUsage hasUnknownModelCost totalAPIDuration totalAPIDurationWithoutRetries \
    totalToolDuration totalLinesAdded totalLinesRemoved totalDuration";

#[derive(Default)]
pub struct ClaudeCode;

impl Provider for ClaudeCode {
    type Plan = discover::Plan;

    fn info(&self) -> Info {
        let home = folder_from_env("CLAUDE_CONFIG_DIR").or_else(|| Some(user_home()?.join(".claude")));
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(home).keeping(KEPT_MEMBERS)
    }

    fn recognizes(&self, path: &Path) -> bool {
        layout::recognizes(path)
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Self::Plan>> {
        Ok(discover::sessions(input))
    }

    fn convert(&self, plan: &Self::Plan, out: &mut Emitter<'_>) -> Result<()> {
        session::convert(plan, out)
    }
}

fn is_record(value: Value<'_>) -> bool {
    value.get("type").exists()
        && ["sessionId", "uuid", "leafUuid", "snapshot"].iter().any(|key| value.get(key).exists())
}

fn key_of(id: Value<'_>) -> Option<Key> {
    Some(id.tag()).filter(|id| !id.is_empty()).map(Key::of_id)
}

fn reference(session_id: &str) -> Text<'static> {
    format!("{NAME}:{session_id}").into()
}

/// Whether a model wrote the line. Claude Code itself writes API errors and filler replies as the assistant.
fn is_response(line: Value<'_>) -> bool {
    line.get("type").tag() == "assistant"
        && line.get("message").get("model").text().is_none_or(|model| model != "<synthetic>")
}
