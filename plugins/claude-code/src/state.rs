//! Lines outside the tree: titles, modes, cost and links. Most are written again and again.

use asr_core::copies::Key;
use asr_core::coverage::Fate;
use asr_core::json::{Number, Text, Value};
use asr_core::record::{
    Assembly, Body, ConfigChange, Cost, Envelope, Evidence, Scope, SessionInfo, TitleSource, Tokens, UsageSummary, Vcs,
};
use asr_core::tree::Entry;
use asr_core::{Emitter, Result};
use foldhash::{HashMap, HashSet};

use crate::forks::cost_at_fork;
use crate::layout::SideKind;
use crate::session::Mapper;
use crate::side_files::read_document;
use crate::{is_record, key_of};

/// Types that have no standard form.
const VENDOR_TYPES: &[&str] = &[
    "agent-color",
    "agent-name",
    "agent-setting",
    "api-request",
    "api-request-blob",
    "api-request-route",
    "api-request-shape",
    "atis-latch",
    "attribution-snapshot",
    "bridge-session",
    "call-started",
    "file-history-delta",
    "file-history-snapshot",
    "last-prompt",
    "mode",
    "tag",
    "tools-used",
    "worktree-state",
];

#[derive(Default)]
pub(crate) struct Settings {
    /// The last line of each type that is mostly repeated.
    last_lines: HashMap<Key, String>,
    title_source: Option<TitleSource>,
    /// Titles of 1.0 that came before the line that they are for, which may be in another file.
    early_titles: Vec<(Key, Text<'static>)>,
    pull_requests: HashSet<Key>,
    /// The start time of a running cost, and how much of it is a parent's.
    inherited_cost: Option<(i64, Option<f64>)>,
    has_absorbed_prompt: bool,
    pub has_queued_command: bool,
}

impl Settings {
    fn repeats(&mut self, kind: &str, line: Value<'_>) -> bool {
        let last = self.last_lines.entry(Key::of_id(kind)).or_default();
        let repeats = last == line.raw();
        line.raw().clone_into(last);
        repeats
    }

    /// A model's title never replaces the user's.
    fn title<'a>(&mut self, title: Option<Text<'a>>, source: TitleSource) -> Option<Body<'a>> {
        let title = title.filter(|_| source == TitleSource::User || self.title_source != Some(TitleSource::User))?;
        self.title_source = Some(source);
        Some(SessionInfo { title: Some(title), title_source: self.title_source.clone(), ..Default::default() }.into())
    }
}

impl Mapper<'_> {
    pub(crate) fn map_state(&mut self, out: &mut Emitter<'_>, entry: &Entry<'_>, kind: &str) -> Result<Option<Fate>> {
        let (line, settings) = (entry.line.value, &mut self.settings);
        let body = match kind {
            "custom-title" | "ai-title" | "permission-mode" | "cost-state" if settings.repeats(kind, line) => {
                line.mark_taken();
                return Ok(Some(Fate::Joined));
            }
            "custom-title" => settings.title(line.take("customTitle"), TitleSource::User),
            "ai-title" => settings.title(line.take("aiTitle"), TitleSource::Model),
            "summary" => self.leaf_title(line),
            "permission-mode" => ConfigChange { permission_mode: line.take("permissionMode"), ..Default::default() }
                .non_empty()
                .map(Body::from),
            "pr-link" => key_of(line.get("prUrl")).filter(|&url| settings.pull_requests.insert(url)).map(|_| {
                let (action, evidence) = ("pull_request_linked".into(), Some(Evidence::NativeField));
                Vcs { action, url: line.take("prUrl"), head: None, evidence }.into()
            }),
            "cost-state" => self.running_cost(out, line),
            "queue-operation" => {
                settings.has_absorbed_prompt |= line.get("operation").tag() == "remove";
                None
            }
            "content-replacement" | "fork-context-ref" => {
                self.tree.declare_lost("context");
                None
            }
            _ if VENDOR_TYPES.contains(&kind) => None,
            _ => return Ok(Some(Fate::Unknown)),
        };
        let Some(body) = body else { return Ok(Some(Fate::Vendor)) };
        if line.get("sessionId").tag() == self.log.root {
            line.get("sessionId").mark_taken();
        }
        entry.write(out, body).map(|()| Some(Fate::Mapped))
    }

    fn leaf_title<'a>(&mut self, line: Value<'a>) -> Option<Body<'a>> {
        let (leaf, title) = (key_of(line.get("leafUuid"))?, line.take::<Text<'_>>("summary")?);
        if self.tree.holds(leaf) {
            return self.settings.title(Some(title), TitleSource::Model);
        }
        self.settings.early_titles.push((leaf, title.into_owned()));
        None
    }

    /// The total includes side calls and subagents, and in some forks the parent's cost up to the fork.
    fn running_cost<'a>(&mut self, out: &Emitter<'_>, line: Value<'a>) -> Option<Body<'a>> {
        let total: Number<'a> = line.take("totalCostUSD")?;
        self.responses.has_cost = true;
        let mut tokens = Tokens::default();
        for model in line.get("modelUsage").member_values() {
            let counts = Tokens {
                input: model.peek("inputTokens"),
                cache_read: model.peek("cacheReadInputTokens"),
                cache_write: model.peek("cacheCreationInputTokens"),
                output: model.peek("outputTokens"),
                reasoning: model.peek("thinkingTokens"),
            };
            tokens += counts.with_cache_added();
        }
        let own = self.inherited_cost(out, line).map(|inherited| total.to_f64() - inherited).filter(|own| *own >= 0.0);
        let summary = UsageSummary {
            scope: Scope::Session,
            cumulative: true,
            usage: tokens.into_usage(),
            cost: Some(Cost::estimated_dollars(total)),
            own_cost: own.and_then(|own| Number::from_f64((own * 1e10).round() / 1e10)).map(Cost::estimated_dollars),
            ..UsageSummary::default()
        };
        Some(summary.into())
    }

    fn inherited_cost(&mut self, out: &Emitter<'_>, line: Value<'_>) -> Option<f64> {
        let (parent, start_time) = (self.home.find(self.forked_from.as_ref()?)?, line.peek("startTime")?);
        let search =
            || cost_at_fork(parent, start_time, self.forked_at.unwrap_or(i64::MAX), out.line_format(is_record));
        let (inherited_start, cost) = *self.settings.inherited_cost.get_or_insert_with(|| (start_time, search()));
        cost.filter(|_| inherited_start == start_time)
    }

    /// Writes what is known only at the end: late titles, and losses.
    pub(crate) fn finish(mut self, out: &mut Emitter<'_>) -> Result<()> {
        if self.settings.title_source.is_none() {
            let early = std::mem::take(&mut self.settings.early_titles).into_iter().rev();
            let own = early.filter(|(leaf, _)| self.tree.holds(*leaf)).map(|(_, title)| title).next();
            let title = own.or_else(|| self.home.title_elsewhere(self.log).cloned());
            self.settings
                .title(title, TitleSource::Model)
                .map_or(Ok(()), |info| out.write(Envelope::new("title"), info))?;
        }
        if !self.responses.has_cost {
            self.tree.declare_lost("cost");
        }
        // Older versions store a prompt that was typed during a turn only in the queue, or not at all.
        let has_no_queue = self.log.start.is_old && !self.log.is_subagent();
        if has_no_queue || (self.settings.has_absorbed_prompt && !self.settings.has_queued_command) {
            self.tree.declare_lost("queued_prompts");
        }
        self.tree.write_losses(out)?;

        let stored = self.home.side_files(&self.log.id, SideKind::Title).next();
        let Some(stored) = stored.and_then(|(_, source)| read_document(source, out)) else { return Ok(()) };
        let Some(info) = self.settings.title(stored.root().take("customTitle"), TitleSource::User) else {
            return Ok(());
        };
        let envelope = Envelope { assembly: Some(Assembly::Snapshot), ..Envelope::new("custom-title") };
        out.write_with(envelope, info, |meta| meta.native(stored.root().leftover()))
    }
}
