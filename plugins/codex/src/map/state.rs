//! Goals, instructions, names and voice transcripts.

use asr_core::coverage::Fate;
use asr_core::hash::xxh3_64;
use asr_core::json::{Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Result};
use foldhash::HashMap;

use super::{Mapper, slot};
use crate::header;
use crate::native::Native;

/// A goal has no ID in its events, and two can be made within one second.
#[derive(Default)]
pub struct Goals {
    /// By derived ID: a hash of the objective and the tokens used, or `None` once two goals have shared it.
    known: HashMap<String, Option<(u64, u64)>>,
}

impl Goals {
    /// Whether `id` still identifies one goal.
    fn identifies(&mut self, id: &str, goal: Value<'_>) -> bool {
        let now = (xxh3_64(goal.get("objective").raw().as_bytes()), goal.peek("tokensUsed").unwrap_or(0));
        let known = self.known.entry(id.to_owned()).or_insert(Some(now));
        *known = known.filter(|before| before.0 == now.0 && before.1 <= now.1).and(Some(now));
        known.is_some()
    }
}

impl Mapper<'_> {
    pub(super) fn goal(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let goal = native.payload.get("goal");
        let either = |camel, snake| goal.get(camel).or(goal.get(snake));
        let native_id = either("goalId", "goal_id").claim::<Text<'_>>().map(|id| (id, Basis::Native));
        let thread = goal.get("threadId").string().unwrap_or(self.facts.id.as_str().into());
        let derived_id = either("createdAt", "created_at")
            .read::<i64>()
            .map(|created_at| format!("goal:v1:{thread}:{created_at}"))
            .filter(|id| self.goals.identifies(id, goal));
        let (plan_id, id_source) = native_id.or(derived_id.map(|id| (id.into(), Basis::Derived))).unzip();
        let plan = Plan {
            plan_type: PlanType::Goal,
            plan_id,
            id_source,
            status: goal.take("status"),
            text: goal.take("objective"),
            budget: Allowance { tokens: either("tokenBudget", "token_budget").claim(), seconds: None }.non_empty(),
            used: Allowance {
                tokens: either("tokensUsed", "tokens_used").claim(),
                seconds: either("timeUsedSeconds", "time_used_seconds").claim(),
            }
            .non_empty(),
            ..Plan::default()
        };
        self.stamp(native, slot::MAIN).in_turn(native.payload.get("turnId")).write(out, plan)
    }

    /// Only two sections hold text; the others hold hashes and flags. A patch counts too, when it brings new text.
    pub(super) fn world_state(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        let state = native.payload.get("state");
        let (agents, skills) = (state.get("agents_md"), state.get("host_skills"));
        let agents = agents.take("text").map(|text| Instructions {
            kind: "agents_md".into(),
            path: agents.take("directory"),
            text: Some(text),
        });
        let skills =
            skills.take("body").map(|text| Instructions { kind: "skills".into(), path: None, text: Some(text) });
        let mut found = agents.into_iter().chain(skills);
        let Some(first) = found.next() else { return self.vendor(native, Fate::Vendor, out) };
        self.stamp(native, slot::MAIN).write(out, first)?;
        // The sections are an open set, so none of them is an unknown member.
        state.mark_taken();
        found
            .try_for_each(|second| self.stamp(native, slot::COMPANION).companion().write(out, second))
            .map(|()| Fate::Mapped)
    }

    pub(super) fn renamed(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.take_thread_id(native);
        self.stamp(native, slot::MAIN)
            .write(out, SessionInfo { title: native.payload.take("thread_name"), ..SessionInfo::default() })
    }

    /// The thread's own header again updates its git details. Any other is an ancestor's, copied.
    pub(super) fn later_header(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        if native.payload.get("id").tag() != self.facts.id {
            return self.vendor(native, Fate::Vendor, out);
        }
        let info = SessionInfo { repos: header::repo(native.payload).into_iter().collect(), ..SessionInfo::default() };
        self.stamp(native, slot::MAIN).write(out, info)?;
        native.payload.mark_taken();
        Ok(Fate::Mapped)
    }

    /// Speech reaches the model through separate messages, so a transcript is outside the context.
    pub(super) fn realtime(&self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        let item = native.payload;
        let transcript = match native.subtype {
            "transcript_segment" => item,
            "frame" => item.get("channels").get("voice_transcript"),
            "realtime_session_started"
            | "realtime_session_closed"
            | "bem_item_promoted"
            | "turn_input_accepted"
            | "session_input_saved" => Value::default(),
            _ => return self.vendor(native, Fate::Unknown, out),
        };
        let Some(text) = transcript.take::<Text<'_>>("text") else { return self.vendor(native, Fate::Vendor, out) };
        let role = transcript.take("role").unwrap_or_default();
        let part = Part { derivation: Some(Derivation { method: "transcription".into() }), ..Part::text(text) };
        let author = Some(if role == Role::User { Author::Human } else { Author::Model });
        let message =
            Message { role, author, message_id: item.take("id"), content: Some(vec![part]), ..Message::default() };
        self.stamp(native, slot::MAIN).out_of_context().write(out, message).map(|()| Fate::Mapped)
    }
}
