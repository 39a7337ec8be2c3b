//! Tokens. Each response counts once: by its usage record, or failing that by the gauge that follows it.

use asr_core::hash::xxh3_64_with_seed;
use asr_core::json::{Text, Value};
use asr_core::record::*;
use asr_core::{Emitter, Need, Result, time};
use foldhash::HashSet;

use super::{Mapper, slot};
use crate::native::Native;
use crate::session_ref;

/// A hash of the cumulative counters of a `token_count`, which shows whether they moved.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RunningTotal(u64);

impl RunningTotal {
    pub fn of(native: &Native<'_>) -> Option<Self> {
        let total =
            Some(native).filter(|native| native.is_event("token_count"))?.payload.get("info").get("total_token_usage");
        let counters = ["input_tokens", "output_tokens", "total_tokens"].map(|key| total.get(key).raw());
        total
            .exists()
            .then(|| Self(counters.iter().fold(0, |hash, counter| xxh3_64_with_seed(counter.as_bytes(), hash))))
    }
}

#[derive(Default)]
pub struct Counted {
    responses: HashSet<u64>,
    previous_total: Option<RunningTotal>,
    /// The total that the segment starts from is in a base that we do not have.
    is_start_unknown: bool,
    /// A usage record has come in this turn since the total last moved.
    has_new_record: bool,
    last_record: Option<Usage>,
}

impl Counted {
    pub fn begin_at(&mut self, total: Option<RunningTotal>, is_unknown: bool) {
        (self.previous_total, self.is_start_unknown, self.has_new_record) = (total, is_unknown, false);
    }

    pub fn begin_turn(&mut self) {
        self.has_new_record = false;
    }

    /// After the model's first output, a gauge is no longer an inherited one.
    pub fn observe(&mut self, native: &Native<'_>) {
        self.is_start_unknown = self.is_start_unknown
            && !(native.kind == "response_item" && matches!(native.payload.get("role").tag(), "assistant" | ""));
    }
}

/// Whether a line can change what is counted, or which model it is put down to.
pub fn bears_on_usage(native: &Native<'_>) -> bool {
    match native.kind {
        "token_usage_record" | "turn_context" => true,
        "event_msg" => {
            let name = if native.subtype == "item_completed" { native.native_type()[2] } else { native.subtype };
            name == "token_count"
                || native.is_turn_edge()
                || name.ends_with("ReviewMode")
                || name.ends_with("_review_mode")
        }
        _ => false,
    }
}

fn take_usage(native: Value<'_>) -> Option<Usage> {
    usage(native, Value::claim)
}

fn usage<'a>(native: Value<'a>, read: impl Fn(Value<'a>) -> Option<u64>) -> Option<Usage> {
    let (mut tokens, mut total) = (Tokens::default(), None);
    for counter in native.member_values() {
        let field = match counter.escaped_key() {
            "input_tokens" => &mut tokens.input,
            "cached_input_tokens" => &mut tokens.cache_read,
            "cache_write_input_tokens" => &mut tokens.cache_write,
            "output_tokens" => &mut tokens.output,
            "reasoning_output_tokens" => &mut tokens.reasoning,
            "total_tokens" => &mut total,
            _ => continue,
        };
        *field = read(counter);
    }
    Usage { total, ..Usage::from(tokens) }.non_empty()
}

fn cumulative(scope: Scope, native: Value<'_>) -> UsageSummary<'static> {
    UsageSummary { scope, cumulative: true, usage: take_usage(native), ..UsageSummary::default() }
}

fn quota(limits: Value<'_>) -> Option<Quota<'_>> {
    let window = |name: &'static str| {
        let (window, resets_at) = (limits.get(name), limits.get(name).get("resets_at"));
        let resets_at = resets_at.read().and_then(time::from_seconds).or_else(|| resets_at.text());
        window.exists().then(|| QuotaWindow {
            name: Some(name.into()),
            used_percent: window.peek("used_percent"),
            resets_at,
        })
    };
    Quota { plan: limits.peek("plan_type"), windows: ["primary", "secondary"].into_iter().filter_map(window).collect() }
        .non_empty()
}

impl Mapper<'_> {
    fn model<'a>(&'a self, recorded: Option<Text<'a>>) -> Option<Model<'a>> {
        let (requested, source) = match recorded {
            Some(recorded) => (recorded, "usage_record"),
            None => (self.config.model.as_ref()?.borrowed(), "turn_config"),
        };
        Some(Model { requested: Some(requested), requested_source: Some(source.into()), ..Model::default() })
    }

    pub(super) fn usage_record(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let record = native.payload;
        let (usage, response) = (take_usage(record.get("usage")), record.get("response_id"));
        (self.usage.has_new_record, self.usage.last_record) = (true, usage);
        // A gateway may give every response one ID, so a repeat must have the same counts too.
        let counts = usage.map(Tokens::from).unwrap_or_default();
        let key = xxh3_64_with_seed(
            response.raw().as_bytes(),
            counts.input.unwrap_or(0) ^ counts.output.unwrap_or(0).rotate_left(32),
        );
        let is_repeat = !response.tag().is_empty() && !self.usage.responses.insert(key);
        let owner = record
            .get("thread_id")
            .string()
            .filter(|owner| *owner != self.facts.id)
            .or(is_repeat.then(|| self.facts.id.as_str().into()));

        self.take_thread_id(native);
        record.get("session_id").take_if_repeats(record.get("thread_id"));
        record.get("root_turn_id").take_if_repeats(native.turn_id());
        let stamp = |slot| {
            let mut stamp = self.stamp(native, slot);
            stamp.envelope.inference_id = response.claim().filter(|_| slot == slot::MAIN);
            if let Some(owner) = &owner {
                stamp.envelope.copied_from = Some(CopiedFrom { session: Some(session_ref(owner)), record: None });
            }
            stamp
        };
        let inference = Inference { model: self.model(record.take("model")), usage, ..Inference::default() };
        if out.need() == Need::Usage {
            return stamp(slot::MAIN).companion().write(out, inference);
        }
        let totals = [
            (slot::TURN_USAGE, cumulative(Scope::Turn, record.get("turn_token_usage"))),
            (slot::THREAD_USAGE, cumulative(Scope::Session, record.get("thread_token_usage"))),
        ];
        stamp(slot::MAIN).write(out, inference)?;
        totals
            .into_iter()
            .filter(|(_, total)| total.usage.is_some())
            .try_for_each(|(slot, total)| stamp(slot).companion().write(out, total))
    }

    pub(super) fn token_count(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let (info, limits) = (native.payload.get("info"), native.payload.get("rate_limits"));
        let response = self.uncounted_response(native, info.get("last_token_usage"));
        if out.need() == Need::Everything {
            let gauge =
                UsageSummary { quota: quota(limits), ..cumulative(Scope::Session, info.get("total_token_usage")) };
            if !info.exists() {
                info.mark_taken();
            }
            self.stamp(native, slot::MAIN).write_with(out, gauge, |meta| meta.take("rateLimits", limits))?;
        }
        let Some(usage) = response else { return Ok(()) };
        let summary = UsageSummary {
            scope: Scope::Response,
            cumulative: false,
            model: self.model(None),
            usage: Some(usage),
            ..UsageSummary::default()
        };
        self.stamp(native, slot::RESPONSE_USAGE).companion().write(out, summary)
    }

    /// The gauge's last usage, if it is of a new response that has no usage record.
    fn uncounted_response(&mut self, native: &Native<'_>, last: Value<'_>) -> Option<Usage> {
        let total = RunningTotal::of(native).filter(|_| !self.in_review)?;
        let counted = &mut self.usage;
        let has_moved =
            counted.previous_total.replace(total) != Some(total) && !std::mem::take(&mut counted.is_start_unknown);
        // Not taken yet: an estimate or a repeat stays among the native members.
        let usage = usage(last, Value::read)?;
        let Tokens { input, output, .. } = usage.into();
        let is_recorded = counted.last_record == Some(usage);
        if is_recorded {
            take_usage(last);
        }
        if !has_moved || (input.unwrap_or(0) == 0 && output.unwrap_or(0) == 0) {
            return None;
        }
        counted.last_record = None;
        if std::mem::take(&mut counted.has_new_record) || is_recorded { None } else { take_usage(last) }
    }
}
