//! The model, permissions and other settings that turns run under.

use asr_core::coverage::Fate;
use asr_core::hash::xxh3_64;
use asr_core::json::{Json, Kind, Text, Value};
use asr_core::record::{ConfigChange, Sandbox};
use asr_core::{Emitter, Result};
use foldhash::HashMap;

use super::{Mapper, slot};
use crate::native::Native;

#[derive(Default)]
pub struct Current {
    /// Usage lines name no model, so they get the turn's.
    pub model: Option<Text<'static>>,
    /// A hash of the last value of each setting, by a hash of its name.
    values: HashMap<u64, u64>,
    /// The names in the last `thread_settings_applied`.
    applied: Vec<String>,
}

impl Current {
    /// Notes a setting, and returns whether it changed.
    fn set(&mut self, setting: Value<'_>) -> bool {
        let value = xxh3_64(setting.raw().as_bytes());
        self.values.reserve(16_usize.saturating_sub(self.values.len()));
        self.values.insert(name_hash(setting.escaped_key()), value) != Some(value)
    }
}

/// `effort` and `reasoning_effort` are one setting.
fn name_hash(name: &str) -> u64 {
    xxh3_64(name.strip_prefix("reasoning_").unwrap_or(name).as_bytes())
}

/// Takes the settings that have a field, and puts the others under `options`.
fn change(settings: Value<'_>) -> ConfigChange<'_> {
    let (approval, policy) = (settings.get("approval_policy"), settings.get("sandbox_policy"));
    let mut change = ConfigChange {
        snapshot: None,
        model: settings.take("model"),
        effort: settings.take("effort").or_else(|| settings.take("reasoning_effort")),
        // A granular policy is an object, whose details stay in the options.
        permission_mode: approval.claim().or_else(|| approval.members().next().map(|(name, _)| name)),
        sandbox: if policy.exists() {
            sandbox_of_policy(policy)
        } else {
            sandbox_of_profile(settings.get("permission_profile"))
        },
        options: None,
    };
    change.options = settings.leftover().to_json();
    settings.mark_taken();
    change
}

fn sandbox_of_policy(policy: Value<'_>) -> Option<Sandbox<'_>> {
    let network = policy.get("network_access");
    let mode = policy.get("type").or(policy.get("mode")).or(policy).claim();
    Sandbox {
        mode,
        network: network.claim().or_else(|| is_enabled(network)),
        writable_roots: policy.take("writable_roots"),
    }
    .non_empty()
}

/// A profile says more than a sandbox can, so it also stays in the options.
fn sandbox_of_profile(profile: Value<'_>) -> Option<Sandbox<'_>> {
    let entries = profile.get("file_system").get("entries");
    let writable = entries
        .items()
        .filter(|entry| entry.get("access").tag() == "write")
        .filter_map(|entry| entry.get("path").peek("path"));
    Sandbox {
        mode: profile.peek("type"),
        network: is_enabled(profile.get("network")),
        writable_roots: entries.exists().then(|| writable.collect()),
    }
    .non_empty()
}

fn is_enabled(network: Value<'_>) -> Option<bool> {
    match network.tag() {
        "enabled" => Some(true),
        "restricted" => Some(false),
        _ => None,
    }
}

impl Mapper<'_> {
    pub(super) fn turn_context(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let settings = native.payload;
        self.config.model = settings.get("model").text().map(Text::into_owned);
        settings.member_values().for_each(|setting| _ = self.config.set(setting));
        if let Some(turn) = native.turn_id().text().filter(|_| self.turn.is_none()) {
            self.turn = Some(turn.into_owned());
        }
        let (stamp, trace) = (self.stamp(native, slot::MAIN), settings.take::<Value<'_>>("trace_id"));
        stamp.write_with(out, ConfigChange { snapshot: Some(true), ..change(settings) }, |meta| {
            meta.put("traceId", trace)
        })
    }

    /// The event holds all settings, usually unchanged. Only what differs is written.
    pub(super) fn settings_applied(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<Fate> {
        let settings = native.payload.get("thread_settings");
        let mut changed: Vec<_> = settings
            .member_values()
            .filter(|setting| self.config.set(*setting))
            .map(|setting| (setting.escaped_key(), setting.raw()))
            .collect();
        let names = settings.member_values().map(|setting| setting.escaped_key().to_owned()).collect();
        let earlier = std::mem::replace(&mut self.config.applied, names);
        for unset in earlier.iter().filter(|name| settings.get(name).kind() == Kind::Absent) {
            self.config.values.remove(&name_hash(unset));
            changed.push((unset, "null"));
        }
        self.take_thread_id(native);
        if settings.kind() == Kind::Object {
            settings.mark_taken();
        }
        if changed.is_empty() && native.payload.leftover().to_json().is_none() && !self.is_copied(native.line.place) {
            native.ts.mark_taken();
            return Ok(Fate::Joined);
        }
        let members: Vec<_> = changed.iter().map(|(name, value)| format!("\"{name}\":{value}")).collect();
        let changed = asr_core::json::Document::parse(format!("{{{}}}", members.join(",")))?;
        let mut change = if members.is_empty() { ConfigChange::default() } else { change(changed.root()) };
        change.snapshot = Some(false);
        self.stamp(native, slot::MAIN).write(out, change).map(|()| Fate::Mapped)
    }

    pub(super) fn effort_update(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let effort = native.payload.get("reasoning").take("effort");
        self.stamp(native, slot::MAIN)
            .write(out, ConfigChange { snapshot: Some(false), effort, ..ConfigChange::default() })
    }

    pub(super) fn tools_updated(&mut self, native: &Native<'_>, out: &mut Emitter<'_>) -> Result<()> {
        self.take_thread_id(native);
        let options: Option<Json<'_>> = native.payload.leftover().to_json();
        native.payload.mark_taken();
        self.stamp(native, slot::MAIN)
            .write(out, ConfigChange { snapshot: Some(false), options, ..ConfigChange::default() })
    }
}
