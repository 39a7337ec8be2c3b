//! Archives written record by record, for testing what no single provider writes.

use asr_core::json::{Decode, Document};
use asr_core::record::{Record, Summary};
use serde_json::{Value, json};

use super::World;

/// Stands for a lone surrogate, which `serde_json` cannot spell.
pub const LONE: &str = "<lone>";
/// A key that is written as `a`.
pub const REPEATED: &str = "<a>";
pub const PNG: &str = "iVBORw0KGgoAAAANSUhEUg==";

/// A session of the agent `pi`. Records have their place as their ID, and are a second apart.
#[derive(Clone)]
pub struct Records {
    pub session: String,
    pub lines: Vec<Value>,
}

impl Records {
    pub fn new(session: &str) -> Self {
        let producer = json!({"name": "test", "version": "1", "method": "converter", "source": {"format": "test"}});
        Self { session: session.into(), lines: Vec::new() }.add(json!({
            "type": "session", "formatVersion": "full-1", "agent": {"name": "pi", "version": "2.0"},
            "sessionId": session, "producer": producer, "cwd": "/work",
        }))
    }

    /// A session that goes on from where this one stands.
    pub fn fork(&self, session: &str) -> Self {
        let (from, last) = (format!("pi:{}", self.session), self.lines.iter().rfind(|line| line["type"] == "message"));
        Self::new(session).with(json!({"lineage": {
            "forkedFrom": {"session": from, "evidence": "native_field"},
            "inherits": {"mode": "referenced", "from": from, "throughId": last.unwrap()["id"]},
        }}))
    }

    pub fn add(mut self, members: Value) -> Self {
        let seq = self.lines.len();
        let ts = format!("2026-03-01T10:{:02}:{:02}Z", seq / 60 % 60, seq % 60);
        self.lines.push(json!({"seq": seq, "id": seq.to_string(), "ts": ts}));
        self.with(members)
    }

    /// Sets members of the last record. `null` removes one.
    pub fn with(mut self, members: Value) -> Self {
        let last = self.lines.last_mut().unwrap().as_object_mut().unwrap();
        last.extend(members.as_object().unwrap().clone());
        last.retain(|_, value| !value.is_null());
        self
    }

    pub fn message(self, role: &str, author: &str, text: &str) -> Self {
        self.add(
            json!({"type": "message", "role": role, "author": author, "content": [{"type": "text", "text": text}]}),
        )
    }

    pub fn prompt(self, text: &str) -> Self {
        self.message("user", "human", text)
    }

    pub fn reply(self, text: &str) -> Self {
        self.message("assistant", "model", text)
    }

    pub fn thought(self, text: Option<&str>) -> Self {
        let opaque = json!({"format": "test", "data": "CIPHERTEXT"});
        let summary = Vec::from_iter(text);
        self.reply("").with(json!({"content": [{"type": "reasoning", "summary": summary, "opaque": opaque}]}))
    }

    pub fn call(self, id: &str) -> Self {
        self.add(
            json!({"type": "tool_call", "callId": id, "name": "run", "requestedBy": "model", "input": {"cmd": id}}),
        )
    }

    pub fn result(self, id: &str, text: &str) -> Self {
        self.add(
            json!({"type": "tool_result", "callId": id, "status": "ok", "content": [{"type": "text", "text": text}]}),
        )
    }

    pub fn usage(self, input: u64) -> Self {
        let usage = json!({"input": {"total": input, "includesCache": true, "cacheRead": 1}, "output": {"total": 2}});
        self.add(json!({"type": "inference", "model": {"requested": "m"}, "usage": usage}))
    }

    pub fn rewind(self, to: usize) -> Self {
        self.add(json!({"type": "rewind", "to": to.to_string()}))
    }

    pub fn compact(self, summary: &str, kept: &[usize]) -> Self {
        let mut replacement: Vec<_> = kept.iter().map(|seq| json!({"ref": seq.to_string()})).collect();
        replacement.push(json!({"type": "message", "role": "user", "content": [{"type": "text", "text": summary}]}));
        self.add(json!({"type": "compaction", "kind": "summary", "summary": summary, "replacement": replacement}))
    }

    /// Valid records in an order that makes no sense, with awkward values.
    pub fn random(seed: u64) -> Self {
        let mut rng = fastrand::Rng::with_seed(seed);
        (0..rng.usize(..60)).fold(Self::new(&format!("s{seed}")), |records, _| {
            let id = ["a", "b", "a_2", "", "null"][rng.usize(..5)];
            let text = ["", "text", LONE, "\\ud800 \"🦀\"\n"][rng.usize(..4)];
            let earlier = rng.usize(..records.lines.len());
            let records = match rng.usize(..16) {
                0 => records.prompt(text),
                1 => records.message("developer", "harness", text),
                2 | 3 => records.reply(text),
                4 => records.thought(rng.bool().then_some(text)),
                5 | 6 => records.call(id).with(json!({"name": text, "input": {"a": text, REPEATED: [{LONE: 1}]}})),
                7 => records.call(id).with(json!({"input": null, "inputText": text, "requestedBy": "code"})),
                8..=10 => records.result(id, text),
                11 | 12 => records.usage(rng.u64(1..1000)),
                13 => records.rewind(earlier),
                14 => records.compact(text, &[]),
                _ => records.add(json!({"type": "state", "state": if rng.bool() { "running" } else { "idle" }})),
            };
            records.with(match rng.usize(..14) {
                0 => json!({"ts": null}),
                1 => json!({"ts": rng.choice(["soon", "2026-03-01 09:00+02:00", "2026-03-01T23:59:60Z"])}),
                2 => json!({"callId": null}),
                3 => json!({"inContext": false}),
                4 => json!({"copiedFrom": {}}),
                5 | 6 => json!({"inferenceId": rng.choice(["1", "x"])}),
                7 => json!({"turnId": id}),
                _ => json!({}),
            })
        })
    }
}

impl World {
    /// Writes the archive `in`.
    pub fn archive(&self, sessions: &[Records]) {
        let entries = sessions.iter().enumerate().map(|(index, records)| {
            let text = super::jsonl(&records.lines).replace(LONE, r"\ud83d").replace(REPEATED, "a");
            let mut summary = Summary::default();
            text.lines().for_each(|line| summary.add(&Record::decode(Document::parse(line).unwrap().root()).unwrap()));
            let path = format!("sessions/pi/{index}.jsonl");
            self.write(format!("in/{path}"), &text);
            json!({
                "agent": records.lines[0]["agent"]["name"], "sessionId": records.session, "path": path,
                "digest": format!("blake3:{}", blake3::hash(text.as_bytes())), "bytes": text.len(),
                "recordCount": records.lines.len(), "readAt": "2026-03-02T00:00:00Z", "summary": summary,
                "coverage": asr_core::coverage::Coverage::default(),
            })
        });
        let manifest = json!({"formatVersion": "full-1", "sessions": entries.collect::<Vec<_>>(), "sources": []});
        self.write("in/manifest.json", manifest.to_string());
    }

    /// The lines that an export of `sessions` prints. Parsing them refuses lone surrogates.
    pub fn exported(&self, format: &str, sessions: &[Records]) -> Vec<Value> {
        self.archive(sessions);
        parse_lines(&self.run(&format!("convert in -o - --format {format}")).success().stdout)
    }

    /// The input tokens that `usage` counts in the archive.
    pub fn input_tokens(&self) -> u64 {
        self.run("usage --from in --json").json()["total"]["input"]["total"].as_u64().unwrap()
    }
}

pub fn parse_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn random_sessions() -> Vec<Records> {
    (0..300).map(Records::random).collect()
}

/// The items of a list that may be absent.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> + Clone {
    list.as_array().into_iter().flatten()
}

pub fn are_distinct<'v>(values: impl IntoIterator<Item = &'v Value>) -> bool {
    let mut seen = std::collections::HashSet::new();
    values.into_iter().all(|value| seen.insert(value))
}
