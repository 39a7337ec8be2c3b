//! What only the interface showed: paginated UI items and the legacy events that they replaced.
//!
//! An item waits for the response item with its ID until its turn ends, and is joined into that record.
//! One that is late, unmatched or ambiguous becomes a record of its own, outside the context.

use asr_core::coverage::Fate;
use asr_core::json::{Text, Value};
use asr_core::lines::HeldLine;
use asr_core::record::*;
use asr_core::{Emitter, Meta, Result};

use super::messages::{phase, prompt_hash};
use super::{Mapper, executions, loss, parts, slot};
use crate::native::Native;

/// More than this many wait only in a turn whose response items never come.
const MOST_WAITING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ui {
    UserMessage,
    AgentMessage,
    Reasoning,
    HookPrompt,
    Plan,
    Error,
    Command,
    Patch,
    Mcp,
    Dynamic,
    Subagent,
    /// Any other end of a tool: a search, an image, a sleep.
    Tool,
    /// A retained copy of the answers to a call's questions.
    VerifiedAnswer,
    /// Says whether the agent mail on the next line starts a turn.
    Trigger,
    EnteredReview,
    ExitedReview,
    /// Marks an event that other records describe.
    Marker,
}

impl Ui {
    pub fn is_tool(self) -> bool {
        matches!(self, Self::Command | Self::Patch | Self::Mcp | Self::Dynamic | Self::Subagent | Self::Tool)
    }
}

#[derive(Clone, Copy)]
pub struct Shown<'a> {
    pub ui: Ui,
    pub item: Value<'a>,
    /// The ID of the response item or call that it belongs to.
    pub id: Value<'a>,
}

impl<'a> Shown<'a> {
    pub fn of(native: &Native<'a>) -> Option<Self> {
        let is_item = native.is_event("item_completed");
        let item = if is_item { native.payload.get("item") } else { native.payload };
        let ui = match (native.kind, if is_item { item.take_tag("type") } else { native.subtype }) {
            ("retained_context", "verified_answer") => Ui::VerifiedAnswer,
            ("inter_agent_communication_metadata", _) => Ui::Trigger,
            ("event_msg", kind) => match kind {
                "UserMessage" | "user_message" => Ui::UserMessage,
                "AgentMessage" | "agent_message" => Ui::AgentMessage,
                "Reasoning" | "agent_reasoning" | "agent_reasoning_raw_content" => Ui::Reasoning,
                "CommandExecution" | "exec_command_end" => Ui::Command,
                "FileChange" | "patch_apply_end" => Ui::Patch,
                "McpToolCall" | "mcp_tool_call_end" => Ui::Mcp,
                "DynamicToolCall" | "dynamic_tool_call_response" => Ui::Dynamic,
                "SubAgentActivity" | "sub_agent_activity" if item.get("kind").tag() == "completed" => Ui::Marker,
                "CollabAgentToolCall" | "SubAgentActivity" | "sub_agent_activity" => Ui::Subagent,
                _ if kind.starts_with("collab_") && kind.ends_with("_end") => Ui::Subagent,
                "WebSearch"
                | "web_search_end"
                | "ImageGeneration"
                | "image_generation_end"
                | "ImageView"
                | "view_image_tool_call" => Ui::Tool,
                "FunctionCallOutput" | "Sleep" => Ui::Tool,
                "Extension"
                    if matches!(item.get("kind").tag(), "web.search" | "image_gen.generation" | "clock.sleep") =>
                {
                    Ui::Tool
                }
                "HookPrompt" => Ui::HookPrompt,
                "Plan" => Ui::Plan,
                "error" => Ui::Error,
                "EnteredReviewMode" | "entered_review_mode" => Ui::EnteredReview,
                "ExitedReviewMode" | "exited_review_mode" => Ui::ExitedReview,
                "ContextCompaction" | "context_compacted" => Ui::Marker,
                _ => return None,
            },
            _ => return None,
        };
        Some(Self { ui, item, id: if is_item { item.get("id") } else { item.get("call_id").or(item.get("event_id")) } })
    }

    /// Takes the text of a message, of reasoning or of a hook's prompt.
    pub fn display_parts(&self) -> Vec<Part<'a>> {
        let item = self.item;
        let texts = |list: Value<'a>| parts::each(list, Value::claim::<Text<'a>>).into_iter().flatten();
        match self.ui {
            Ui::Reasoning => {
                let (summary, raw): (Vec<_>, Vec<_>) = match item.take("text") {
                    Some(raw) if item.get("type").tag() == "agent_reasoning_raw_content" => (Vec::new(), vec![raw]),
                    Some(summary) => (vec![summary], Vec::new()),
                    None => (texts(item.get("summary_text")).collect(), texts(item.get("raw_content")).collect()),
                };
                vec![Part::reasoning(Some(summary), (!raw.is_empty()).then(|| Text::join(raw, "\n")), None)]
            }
            Ui::HookPrompt => item
                .get("fragments")
                .items()
                .filter_map(|fragment| fragment.take::<Text<'a>>("text"))
                .map(Part::text)
                .collect(),
            _ => {
                let mut display: Vec<_> = item.take::<Text<'a>>("message").map(Part::text).into_iter().collect();
                display.extend(parts::each(item.get("content"), parts::user_input_part));
                if self.ui == Ui::UserMessage {
                    display.extend(
                        ["images", "local_images", "audio", "local_audio"]
                            .into_iter()
                            .flat_map(|key| texts(item.get(key)))
                            .map(|uri| Part::link(uri, None)),
                    );
                    display.extend(texts(item.get("file_ids")).map(parts::uploaded));
                }
                display
            }
        }
    }

    pub fn destinations(&self, meta: &mut Meta<'_>) {
        match self.ui {
            Ui::AgentMessage => meta.take("memoryCitation", self.item.get("memory_citation")),
            _ => executions::destinations(self, meta),
        }
    }
}

/// Items whose response item has not come yet, in order.
#[derive(Default)]
pub struct Waiting {
    items: Vec<(String, Ui, HeldLine)>,
}

impl Waiting {
    /// The item of a fitting kind that has this ID, if exactly one does.
    pub fn take(&mut self, id: Value<'_>, fits: impl Fn(Ui) -> bool) -> Option<HeldLine> {
        let id = Some(id.tag()).filter(|id| !id.is_empty())?;
        let mut found = self.items.iter().enumerate().filter(|(_, (waiting, ui, _))| waiting == id && fits(*ui));
        let (index, _) = found.next().filter(|_| found.next().is_none())?;
        Some(self.items.remove(index).2)
    }

    pub fn take_trigger(&mut self) -> Option<HeldLine> {
        self.items.pop_if(|(_, ui, _)| *ui == Ui::Trigger).map(|(.., held)| held)
    }
}

impl Mapper<'_> {
    pub(super) fn shown(
        &mut self,
        native: &Native<'_>,
        shown: Shown<'_>,
        out: &mut Emitter<'_>,
    ) -> Result<Option<Fate>> {
        let id = shown.id.tag();
        // Migration numbers the items that it makes, and those numbers join nothing.
        let is_migrated =
            id.strip_prefix("item-").is_some_and(|number| number.bytes().all(|byte| byte.is_ascii_digit()));
        if is_migrated {
            self.declare(loss::EXIT_CODE, native, out)?;
        }
        let changes = executions::file_changes(&shown);
        let is_late =
            native.turn_id().text().is_some_and(|turn| self.turn.as_ref().is_none_or(|current| *current != turn));
        let can_join = match shown.ui {
            Ui::Trigger => true,
            _ if id.is_empty() || is_migrated || self.in_review => false,
            Ui::AgentMessage => shown.item.get("delivery").tag() != "async",
            Ui::Reasoning | Ui::HookPrompt | Ui::VerifiedAnswer => true,
            ui => ui.is_tool() && executions::requester(&shown).is_none(),
        };
        if !can_join || (is_late && self.turn.is_some()) {
            let fate = self.standalone(native, shown, id.is_empty() || is_migrated, out)?;
            return self.write_file_changes(native, shown.item, changes, out).map(|()| Some(fate));
        }
        self.write_file_changes(native, shown.item, changes, out)?;
        if self.waiting.items.len() >= MOST_WAITING {
            self.flush_waiting(out)?;
        }
        self.waiting.items.push((id.to_owned(), shown.ui, native.line.hold()));
        Ok(None)
    }

    pub fn flush_waiting(&mut self, out: &mut Emitter<'_>) -> Result<()> {
        let was_in_review = std::mem::take(&mut self.in_review);
        for (.., held) in std::mem::take(&mut self.waiting.items) {
            let native = Native::new(held.line());
            if let Some(shown) = Shown::of(&native) {
                let fate = self.standalone(&native, shown, false, out)?;
                out.account(&native.line, &native.native_type(), fate);
            }
        }
        self.in_review = was_in_review;
        Ok(())
    }

    /// `cannot_be_joined` marks an item whose response item exists, but which no ID ties to it.
    fn standalone(
        &mut self,
        native: &Native<'_>,
        shown: Shown<'_>,
        cannot_be_joined: bool,
        out: &mut Emitter<'_>,
    ) -> Result<Fate> {
        let item = shown.item;
        self.take_thread_id(native);
        let is_async = item.get("delivery").tag() == "async";
        let (role, author, is_echo) = match shown.ui {
            Ui::UserMessage => {
                self.announced_prompt = prompt_hash(item.peek("message").or_else(|| crate::native::texts(item).next()));
                (Role::User, self.prompter(native), true)
            }
            Ui::AgentMessage | Ui::Reasoning => {
                (Role::Assistant, Author::Model, (cannot_be_joined && !is_async) || self.retainable.has(shown.id))
            }
            Ui::HookPrompt => (Role::User, Author::Hook, self.retainable.has(shown.id)),
            Ui::Error => (Role::System, Author::Harness, false),
            Ui::Plan => {
                let plan = Plan {
                    plan_type: PlanType::Document,
                    plan_id: item.take("id"),
                    text: item.take("text"),
                    ..Plan::default()
                };
                return self.stamp(native, slot::MAIN).write(out, plan).map(|()| Fate::Mapped);
            }
            Ui::VerifiedAnswer => return self.verified_answer(native, out).map(|()| Fate::Mapped),
            Ui::EnteredReview | Ui::ExitedReview => {
                self.in_review = false;
                let fate = self.vendor(native, Fate::Vendor, out);
                self.in_review = shown.ui == Ui::EnteredReview;
                return fate;
            }
            Ui::Marker | Ui::Trigger => return self.vendor(native, Fate::Vendor, out),
            _ => return self.execution(native, shown, out).map(|()| Fate::Mapped),
        };
        let message = Message {
            role,
            author: Some(author),
            message_id: shown.id.claim(),
            phase: phase(item),
            echo: is_echo.then_some(true),
            display_content: Some(shown.display_parts()),
            ..Message::default()
        };
        self.stamp(native, slot::MAIN).out_of_context().write_with(out, message, |meta| shown.destinations(meta))?;
        if is_async {
            self.async_questions(native, item.get("questions"), shown.id.read().filter(|_| !cannot_be_joined), out)?;
        }
        Ok(Fate::Mapped)
    }

    /// Takes what a joined line says that the record of `native` says already.
    pub(super) fn absorb(&self, joined: &Native<'_>, native: &Native<'_>) {
        self.take_thread_id(joined);
        Shown::of(joined).iter().for_each(|shown| shown.id.mark_taken());
        let turn = native.turn_id().text();
        if joined.turn_id().text().as_ref() == turn.as_ref().or(self.turn.as_ref()) {
            joined.turn_id().mark_taken();
        }
    }

    pub(super) fn take_thread_id(&self, native: &Native<'_>) {
        let thread = native.payload.get("thread_id");
        if thread.tag() == self.facts.id {
            thread.mark_taken();
        }
    }

    pub(super) fn account_joined(&self, joined: Option<&Native<'_>>, out: &mut Emitter<'_>) {
        joined.iter().for_each(|joined| out.account(&joined.line, &joined.native_type(), Fate::Joined));
    }
}
