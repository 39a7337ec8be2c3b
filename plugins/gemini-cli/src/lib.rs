//! The Gemini CLI provider. `docs/providers/gemini-cli.md` describes the mapping.

mod chat;
mod copies;
mod discover;
mod document;
mod list;
mod log;
mod message;
mod outcome;
mod parts;
mod stream;
mod tool;
mod usage;

use std::path::Path;
use std::sync::Arc;

use asr_core::json::Text;
use asr_core::record::{Envelope, Evidence, ForkedFrom, InheritMode, Inherits, Lineage, Session, SpawnedBy};
use asr_core::source::{folder_from_env, user_home};
use asr_core::{Discovery, Emitter, Info, Input, Provider, Result};

use chat::Chat;
use copies::Forks;
use discover::Home;
use log::Log;

const NAME: &str = "gemini-cli";
const NAMESPACE: &str = "com.google.gemini-cli";

#[derive(Default)]
pub struct GeminiCli;

pub struct Plan {
    home: Arc<Home>,
    index: usize,
}

impl Provider for GeminiCli {
    type Plan = Plan;

    fn info(&self) -> Info {
        let home = folder_from_env("GEMINI_CLI_HOME").or_else(user_home).map(|folder| folder.join(".gemini"));
        Info::new(NAME, env!("CARGO_PKG_VERSION"), NAMESPACE).with_home(home).keeping(
            "kind directories startTime lastUpdated summary memoryScratchpad messageCount userMessageCount \
             firstUserMessage hasResumableContent timestamp tool total status displayName description \
             renderOutputAsMarkdown resultDisplay fileName diffStat isBuildFile thoughtSignature removeIds orderIds \
             $set $rewindTo $patch content id type",
        )
    }

    fn recognizes(&self, path: &Path) -> bool {
        discover::recognizes(path)
    }

    fn discover(&self, input: &Input) -> Result<Discovery<Plan>> {
        Ok(discover::discover(input))
    }

    fn convert(&self, plan: &Plan, out: &mut Emitter<'_>) -> Result<()> {
        let session = &plan.home.sessions[plan.index];
        let forks = session.is_import().then(|| plan.home.forks(out.max_line()));
        let chats = copies::distinct_chats(&session.chats, out);
        let header = header(session, &chats, forks, out);
        out.write_with(Envelope::new("session"), header, |meta| meta.put("position", stream::Position::default()))?;

        let mut log = Log::new(session, forks);
        for (index, chat) in chats.iter().enumerate() {
            log.read(chat, (chats.len() > 1).then_some(index + 1), out)?;
        }
        log.finish(out)
    }
}

/// How other streams name a session.
fn reference(session_id: &str) -> Text<'static> {
    format!("{NAME}:{session_id}").into()
}

fn header<'a>(
    session: &'a discover::Session,
    chats: &[&Chat],
    forks: Option<&Forks>,
    out: &mut Emitter<'_>,
) -> Session<'a> {
    let (format, lossy): (_, &[_]) = match chats.iter().any(|chat| chat.is_document) {
        // A subagent's document lacks the call with which it finished.
        true if session.parent.is_some() => ("gemini-cli-json", &["cost", "side_calls", "context", "tool_calls"]),
        true => ("gemini-cli-json", &["cost", "side_calls", "context", "undone"]),
        false => ("gemini-cli-jsonl", &["cost", "side_calls"]),
    };
    let mut lineage = Lineage::root();
    if let Some(parent) = &session.parent {
        let link = SpawnedBy { session: reference(parent), evidence: Evidence::NativeStructure, ..Default::default() };
        lineage = Lineage { root: None, spawned_by: Some(link), ..lineage };
    }
    match forks.map(|forks| forks.origin(&session.id)) {
        Some(Some(origin)) => {
            let (from, evidence) = (reference(origin), Evidence::Derived);
            out.depends_on(origin);
            lineage.root = None;
            lineage.forked_from = Some(ForkedFrom { session: from.clone(), ordinal: None, evidence: evidence.clone() });
            let (mode, from, evidence) = (InheritMode::Copied, Some(from), Some(evidence));
            lineage.inherits = Some(Inherits { mode, from, evidence, ..Inherits::default() });
        }
        Some(None) => {
            out.mark_degraded();
            lineage = Lineage::default();
        }
        None => {}
    }
    Session {
        started_at: session.started().map(Text::from),
        cwd: session.cwd.as_ref().map(Text::from),
        lineage: lineage.non_empty(),
        ..out.header(&session.id, format, lossy)
    }
}
