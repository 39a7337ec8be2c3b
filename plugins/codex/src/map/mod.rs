//! Turning lines into records. [`Mapper::dispatch`] is the table of contents.

mod compaction;
mod config;
mod executions;
mod messages;
mod parts;
mod questions;
mod shown;
mod stamp;
mod state;
mod tools;
mod turns;
mod usage;

use std::collections::VecDeque;
use std::sync::Arc;

use asr_core::coverage::Fate;
use asr_core::json::{Json, Text};
use asr_core::lines::{Damage, Line, Place};
use asr_core::record::*;
use asr_core::{Emitter, Need, Result};
pub use messages::has_kinds;
pub use parts::user_input_part;
pub use shown::Shown;
pub use tools::is_explained_later;
pub use usage::RunningTotal;

use crate::NAMESPACE;
use crate::header::ThreadFacts;
use crate::history::{History, Key};
use crate::home::Segment;
use crate::lineage::Start;
use crate::native::Native;
use crate::rollout::Rollout;
use crate::secrets::Secrets;

/// The sub-slot of each record that a line can give. They are fixed, so that IDs survive new mappings.
pub mod slot {
    /// Every line that is not joined into another's record has this one.
    pub const MAIN: u32 = 0;
    /// The result, where one line is both call and result.
    pub const RESULT: u32 = 1;
    /// A request, response or plan that comes with a call or message.
    pub const COMPANION: u32 = 2;
    pub const RESPONSE_USAGE: u32 = 3;
    pub const TURN_USAGE: u32 = 4;
    pub const THREAD_USAGE: u32 = 5;
    /// The header or rewind of a segment whose first line is something else.
    pub const OPENING: u32 = 6;
    pub const GAP: u32 = 7;
    /// One for each of [`super::loss::ALL`].
    pub const LOSSES: u32 = 10;
    /// Two for each file: its change, and a change of memory.
    pub const FILES: u32 = 100;
}

/// What a stream can declare that it does not give exactly.
pub mod loss {
    pub const CONTEXT: &str = "context";
    pub const ORDER: &str = "order";
    pub const LINEAGE: &str = "lineage";
    pub const EXIT_CODE: &str = "exec.exit_code";
    pub const COMPACTION_STRUCTURE: &str = "_com.openai.codex/compaction_structure";
    pub const CURRENT_STATE: &str = "current_state";
    pub const ALL: [&str; 6] = [CONTEXT, ORDER, LINEAGE, EXIT_CODE, COMPACTION_STRUCTURE, CURRENT_STATE];
}

/// The state that one thread's lines are read in.
pub struct Mapper<'m> {
    pub segments: &'m [Arc<Segment>],
    segment: usize,
    segment_id: Text<'m>,
    pub facts: ThreadFacts,
    /// The header's context is another thread's.
    pub inherits: bool,
    /// The last copied line of the first segment, and the session that it is a copy of.
    pub copied: Option<(Place, Text<'static>)>,
    pub history: History,
    pub secrets: Secrets,
    pub losses: Vec<&'static str>,
    turn: Option<Text<'static>>,
    /// Between `entered_review_mode` and `exited_review_mode`, events are the reviewer's.
    in_review: bool,
    /// The text of a `user_message` event, if that was the line before.
    announced_prompt: Option<u64>,
    config: config::Current,
    usage: usage::Counted,
    waiting: shown::Waiting,
    retainable: compaction::Retainable,
    goals: state::Goals,
    /// The calls whose asynchronous questions the interface has yet to show, oldest first.
    async_calls: VecDeque<String>,
}

impl<'m> Mapper<'m> {
    pub fn new(segments: &'m [Arc<Segment>]) -> Self {
        Self {
            segments,
            segment: 0,
            segment_id: Text::default(),
            facts: ThreadFacts::default(),
            inherits: false,
            copied: None,
            history: History::default(),
            secrets: Secrets::default(),
            losses: Vec::new(),
            turn: None,
            in_review: false,
            announced_prompt: None,
            config: config::Current::default(),
            usage: usage::Counted::default(),
            waiting: shown::Waiting::default(),
            retainable: compaction::Retainable::default(),
            goals: state::Goals::default(),
            async_calls: VecDeque::new(),
        }
    }

    pub fn rollout(&self) -> &'m Rollout {
        &self.segments[self.segment].rollout
    }

    pub fn enter_segment(&mut self, index: usize) -> &'m Rollout {
        if index > 0 {
            (self.turn, self.in_review, self.copied, self.config) = Default::default();
        }
        self.segment = index;
        self.segment_id = Text::from(&self.rollout().id);
        self.rollout()
    }

    /// Takes up the history at the point where the segment starts.
    pub fn begin_at(&mut self, start: &Start) {
        self.history.revert(start.own);
        self.retainable.return_to(start.own);
        self.usage
            .begin_at(start.total, start.total.is_none() && (start.inherits.is_some() || start.missing.is_some()));
    }

    pub fn rewind_to(&self, start: &Start) -> Rewind<'static> {
        let inherits = start.inherits.clone().or_else(|| (self.inherits && start.own.is_none()).then(Inherits::none));
        Rewind {
            to: asr_core::json::Nullable(start.own.map(|key| self.id_of(key))),
            reason: Some(RewindReason::Rollback),
            inherits,
        }
    }

    fn id_of(&self, key: Key) -> Text<'static> {
        self.segments[key.segment as usize].rollout.record_id(key.place, key.slot).into()
    }

    fn is_copied(&self, place: Place) -> bool {
        self.copied.as_ref().is_some_and(|(last, _)| place <= *last)
    }

    /// Declares a loss where it is first found.
    pub fn declare(&mut self, loss: &'static str, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        if self.losses.contains(&loss) {
            return Ok(());
        }
        self.losses.push(loss);
        let slot = slot::LOSSES + loss::ALL.iter().take_while(|known| **known != loss).count() as u32;
        self.stamp(native, slot)
            .companion()
            .own()
            .write(out, SessionInfo { lossy: vec![loss.into()], ..SessionInfo::default() })
    }

    /// Maps one line. `later` is the line that it waited for, if it did.
    pub fn line(&mut self, native: &Native<'_>, later: Option<&Native<'_>>, out: &mut Emitter<'_>) -> Result<()> {
        if let Some(damage) = native.line.damage {
            return self.damaged(native, damage, out);
        }
        self.in_review &= !matches!((native.kind, native.subtype), ("response_item", "message") | ("turn_context", _));
        self.usage.observe(native);
        let is_needed = match out.need() {
            Need::Usage => usage::bears_on_usage(native),
            Need::Conversation => native.kind != "token_usage_record" && !native.is_event("token_count"),
            _ => true,
        };
        if !is_needed {
            return Ok(());
        }
        let screened = self.secrets.screen(native).map(Json::into_document);
        let rescanned = screened.as_ref().map(|screened| Native::new(Line { value: screened.root(), ..native.line }));
        let native = rescanned.as_ref().unwrap_or(native);
        self.secrets.drain_new().iter().for_each(|secret| out.withhold(secret));

        // Nothing that waits may be written after the last copy, which the header names.
        let ends_copies = self.copied.as_ref().is_some_and(|(last, _)| *last == native.line.place);
        if ends_copies || native.is_turn_edge() {
            self.flush_waiting(out)?;
        }
        let announced_prompt = self.announced_prompt.take();
        if let Some(fate) = self.dispatch(native, later, announced_prompt, out)? {
            out.account(&native.line, &native.native_type(), fate);
        }
        self.history.advance(native, self.segment as u32);
        if ends_copies { self.flush_waiting(out) } else { Ok(()) }
    }

    /// Returns the line's fate, or `None` while it waits to be joined.
    fn dispatch(
        &mut self,
        native: &Native<'_>,
        later: Option<&Native<'_>>,
        announced: Option<u64>,
        out: &mut Emitter<'_>,
    ) -> Result<Option<Fate>> {
        let mapped = match (native.kind, native.subtype) {
            ("response_item", "message") => self.message(native, later, announced, out),
            (
                "response_item",
                "reasoning" | "compaction" | "compaction_summary" | "context_compaction" | "additional_tools",
            ) => self.model_state(native, out),
            ("response_item", "agent_message") | ("inter_agent_communication", _) => self.agent_mail(native, out),
            ("response_item", "function_call" | "custom_tool_call" | "local_shell_call" | "tool_search_call") => {
                self.call(native, later, out)
            }
            ("response_item", "web_search_call" | "image_generation_call") => self.hosted_call(native, out),
            ("response_item", "function_call_output" | "custom_tool_call_output" | "tool_search_output") => {
                self.output(native, out)
            }
            ("response_item", "configuration_update") => self.effort_update(native, out),
            ("compacted", _) => self.compacted(native, out),
            ("token_usage_record", _) => self.usage_record(native, out),
            ("event_msg", "token_count") => self.token_count(native, out),
            ("event_msg", "task_started" | "turn_started") => self.turn_started(native, out),
            ("event_msg", "task_complete" | "turn_complete" | "turn_aborted") => self.turn_ended(native, out),
            ("event_msg", "thread_rolled_back") => self.rolled_back(native, out),
            ("turn_context", _) => self.turn_context(native, out),
            ("event_msg", "thread_settings_applied") => return self.settings_applied(native, out).map(Some),
            ("dynamic_tools_updated", _) => self.tools_updated(native, out),
            ("event_msg", "thread_goal_updated") => self.goal(native, out),
            ("event_msg", "thread_name_updated") => self.renamed(native, out),
            ("world_state", _) => return self.world_state(native, out).map(Some),
            ("session_meta", _) => return self.later_header(native, out).map(Some),
            ("realtime_item", _) => return self.realtime(native, out).map(Some),
            ("response_item", "ghost_snapshot" | "compaction_trigger")
            | ("record_type", "state")
            | ("security_risk_score", _)
            | ("retained_context", "delivered_assistant_message" | "accepted_file_audio")
            | (
                "event_msg",
                "raw_response_completed" | "guardian_assessment" | "undo_completed" | "dynamic_tool_call_request",
            ) => {
                return self.vendor(native, Fate::Vendor, out).map(Some);
            }
            _ => {
                return match Shown::of(native) {
                    Some(shown) => self.shown(native, shown, out),
                    None => self.vendor(native, Fate::Unknown, out).map(Some),
                };
            }
        };
        mapped.map(|()| Some(Fate::Mapped))
    }

    /// Keeps a line whole.
    fn vendor(&self, native: &Native<'_>, fate: Fate, out: &mut Emitter<'_>) -> Result<Fate> {
        let native_type: Vec<_> = native.native_type().into_iter().filter(|part| !part.is_empty()).collect();
        self.stamp(native, slot::MAIN).write(out, Vendor::new(NAMESPACE, &native_type.join("/"), native.line.value))?;
        Ok(fate)
    }

    fn damaged(&mut self, native: &Native<'_>, damage: Damage<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let may_hold_secret = self.secrets.screen_damaged(damage.bytes);
        self.secrets.drain_new().iter().for_each(|secret| out.withhold(secret));
        let mut gap = out.gap(&native.line, if may_hold_secret { Damage { bytes: &[], ..damage } } else { damage });
        if may_hold_secret {
            gap.detail = Some(format!("{}; its bytes may hold a secret and are withheld", damage.flaw).into());
        }
        self.stamp(native, slot::MAIN).write(out, gap)
    }
}
