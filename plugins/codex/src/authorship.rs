//! Who wrote a part of a message. Much of what has the role `user` was written by the harness.

use std::borrow::Cow;

use asr_core::json::{Text, Value};
use asr_core::record::{Author, Origin};

use crate::native::texts;

const USER_TAGS: &[&str] = &[
    "environment_context",
    "skill",
    "user_shell_command",
    "turn_aborted",
    "subagent_notification",
    "codex_internal_context",
    "goal_context",
    "hook_prompt",
    "recommended_plugins",
    "agent_message_board_notification",
    "user_instructions",
];
const RETIRED_WARNINGS: &[&str] = &[
    "Warning: apply_patch was requested via",
    "Warning: The maximum number of unified exec",
    "Warning: Your account was flagged",
];
const DEVELOPER_TAGS: &[&str] = &[
    "permissions instructions",
    "model_switch",
    "collaboration_mode",
    "skills_instructions",
    "apps_instructions",
    "plugins_instructions",
    "environments_instructions",
    "multi_agent_role",
    "multi_agent_mode",
    "managed_developer_instructions",
    "persistent_mode",
    "git_attribution",
    "realtime_conversation",
    "tools",
    "personality_spec",
    "token_budget",
    "context_window",
    "rollout_budget",
];
const SUMMARY_PREAMBLE: &str = "Another language model started to solve this problem";

pub type Authorship = (Option<Author>, Option<Origin>);

const INJECTED: Authorship = (Some(Author::Harness), Some(Origin::Injected));
const HOOK: Authorship = (Some(Author::Hook), Some(Origin::Injected));
const SUBAGENT_REPORT: Authorship = (Some(Author::Agent), Some(Origin::SubagentReport));
const SUMMARY: Authorship = (Some(Author::Harness), Some(Origin::Summary));

/// By an entry of `content_item_kinds`. `prompter` is whoever gives this thread its input.
pub fn by_kind(kind: &str, prompter: &Author) -> Authorship {
    match kind.split_once('.').unwrap_or((kind, "")) {
        ("user", "text" | "image") => (Some(prompter.clone()), Some(Origin::Prompt)),
        ("hooks", "additional_context") => HOOK,
        ("multi_agent", "subagent_notification") => SUBAGENT_REPORT,
        ("generic", "developer_instructions") | ("additional_content", _) => (None, Some(Origin::Injected)),
        ("environments", "environment_context") => INJECTED,
        (_, name) if name.ends_with("instructions") => INJECTED,
        _ => (None, None),
    }
}

/// For the kinds that tell how a part came in, but not who wrote it.
pub fn origin_of_kind(kind: &str) -> Option<Origin> {
    match kind.split_once('.')? {
        ("user", "audio") => Some(Origin::Prompt),
        ("compaction", "summary") => Some(Origin::Summary),
        ("tools" | "token_budget" | "current_time", _)
        | ("multi_agent", "usage_hint")
        | ("exec", "command_sessions")
        | ("goal", "internal_context")
        | ("shell", "user_command")
        | ("generic", "turn_aborted") => Some(Origin::Injected),
        _ => None,
    }
}

/// By the `provenance` in an entry of `content_item_metadata`.
pub fn by_provenance(provenance: Value<'_>, prompter: &Author) -> Authorship {
    match provenance.get("type").tag() {
        "user" => (Some(prompter.clone()), Some(Origin::Prompt)),
        "harness" if provenance.get("hook").is_true() => HOOK,
        "harness" | "agents_md" | "skills" => INJECTED,
        "developer_instructions" => (None, Some(Origin::Injected)),
        _ => (None, None),
    }
}

/// By the markers that Codex puts around user text of its own. `None` for unmarked text.
pub fn by_marker(text: &Text<'_>) -> Option<Authorship> {
    let text = Some(text).filter(|text| may_be_marked(text))?.decode();
    match contextual_tag(text.trim()) {
        Some("subagent_notification") => Some(SUBAGENT_REPORT),
        Some("hook_prompt") => Some(HOOK),
        Some(_) => Some(INJECTED),
        None if text.starts_with(SUMMARY_PREAMBLE) => Some(SUMMARY),
        None => text.starts_with("<user_action>").then_some(INJECTED),
    }
}

/// The labels that Codex puts around an attached image, and files as user text.
pub fn image_label(text: &Text<'_>) -> Option<Authorship> {
    let text = Some(text).filter(|text| text.escaped().len() < 1024)?.decode();
    let is_label =
        matches!(&*text, "<image>" | "</image>") || (text.starts_with("<image name=") && text.ends_with('>'));
    is_label.then_some(INJECTED)
}

/// Whether a message is context for a turn, as opposed to input that begins one.
pub fn is_contextual(message: Value<'_>) -> bool {
    match message.get("role").tag() {
        "user" => texts(message).filter(may_be_marked).any(|text| contextual_tag(text.decode().trim()).is_some()),
        "developer" => texts(message).any(|text| {
            let start =
                if text.escaped().starts_with(['\\', ' ']) { text.start(64).into() } else { Cow::from(text.escaped()) };
            opening_tag(start.trim_start(), DEVELOPER_TAGS).is_some()
        }),
        _ => false,
    }
}

pub fn is_summary(message: Value<'_>) -> bool {
    texts(message).next().is_some_and(|text| text.escaped().starts_with(SUMMARY_PREAMBLE))
}

/// Spares decoding nearly every prompt.
fn may_be_marked(text: &Text<'_>) -> bool {
    text.escaped().trim_start().starts_with(['<', '#', 'W', 'A', '\\'])
}

fn contextual_tag(text: &str) -> Option<&'static str> {
    let ends_with = |end: &str| {
        text.len()
            .checked_sub(end.len())
            .and_then(|at| text.get(at..))
            .is_some_and(|tail| tail.eq_ignore_ascii_case(end))
    };
    if starts_with(text, "# AGENTS.md instructions") && ends_with("</INSTRUCTIONS>") {
        return Some("user_instructions");
    }
    if let Some((key, _)) = text.strip_prefix("<external_").and_then(|rest| rest.split_once('>')) {
        return ends_with(&format!("</external_{key}>")).then_some("external");
    }
    let warning = RETIRED_WARNINGS.iter().any(|warning| text.starts_with(warning)).then_some("warning");
    opening_tag(text, USER_TAGS).filter(|tag| ends_with(&format!("</{tag}>"))).or(warning)
}

fn opening_tag(text: &str, tags: &[&'static str]) -> Option<&'static str> {
    let rest = text.strip_prefix('<')?;
    tags.iter().copied().find(|tag| starts_with(rest, tag) && rest[tag.len()..].starts_with(['>', ' ', '\\']))
}

fn starts_with(text: &str, start: &str) -> bool {
    text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start))
}
