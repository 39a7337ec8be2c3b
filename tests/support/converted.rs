//! Reads an archive by the format's rules alone, sharing no code with the product.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::Value;

use super::Run;

pub struct Converted {
    pub run: Run,
    pub manifest: Value,
    /// The current streams, by session ID.
    pub streams: BTreeMap<String, Stream>,
}

pub struct Stream {
    pub text: String,
    pub records: Vec<Value>,
}

impl Stream {
    pub fn read(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap();
        let is_compressed = path.extension().is_some_and(|ending| ending == "zst");
        let text =
            String::from_utf8(if is_compressed { zstd::decode_all(&bytes[..]).unwrap() } else { bytes }).unwrap();
        // serde_json refuses lone surrogates and very deep nesting; tests of those look at `text`.
        Self { records: text.lines().map(|line| serde_json::from_str(line).unwrap_or_default()).collect(), text }
    }

    pub fn header(&self) -> &Value {
        &self.records[0]
    }

    pub fn all(&self, kind: &str) -> Vec<&Value> {
        self.records.iter().filter(|record| record["type"] == kind).collect()
    }

    #[track_caller]
    pub fn one(&self, kind: &str) -> &Value {
        let found = self.all(kind);
        assert_eq!(found.len(), 1, "expected one {kind} in\n{}", self.text);
        found[0]
    }
}

impl Converted {
    pub fn read(archive: &Path, run: Run) -> Self {
        let manifest: Value = serde_json::from_slice(&fs::read(archive.join("manifest.json")).unwrap()).unwrap();
        let stream =
            |entry: &Value| (text(&entry["sessionId"]).to_owned(), Stream::read(&archive.join(text(&entry["path"]))));
        Self { streams: list(&manifest["sessions"]).iter().map(stream).collect(), manifest, run }
    }

    #[track_caller]
    pub fn only(&self) -> &Stream {
        assert_eq!(self.streams.len(), 1, "{}", self.run);
        self.streams.values().next().unwrap()
    }

    /// The streams' bytes, for comparing two runs.
    pub fn texts(&self) -> BTreeMap<&str, &str> {
        self.streams.iter().map(|(id, stream)| (id.as_str(), stream.text.as_str())).collect()
    }

    /// The statuses of the sources, sorted.
    pub fn statuses(&self) -> Vec<&str> {
        let mut statuses: Vec<_> =
            list(&self.manifest["sources"]).iter().map(|source| text(&source["status"])).collect();
        statuses.sort_unstable();
        statuses
    }

    /// The records of all streams that are not copies.
    pub fn own(&self) -> impl Iterator<Item = &Value> {
        self.streams.values().flat_map(|stream| &stream.records).filter(|record| record.get("copiedFrom").is_none())
    }

    /// Input and output tokens.
    pub fn tokens(&self) -> (u64, u64) {
        let counted = self.own().filter(|record| {
            record["type"] == "inference" || (record["type"] == "usage_summary" && record["cumulative"] == false)
        });
        let total = |record: &Value, side: &str| record["usage"][side]["total"].as_u64().unwrap_or(0);
        counted
            .fold((0, 0), |(input, output), record| (input + total(record, "input"), output + total(record, "output")))
    }

    /// The text of each human prompt.
    pub fn prompts(&self) -> Vec<String> {
        let is_human = |record: &Value| {
            list(&record["content"]).iter().any(|part| *part.get("author").unwrap_or(&record["author"]) == "human")
        };
        self.own()
            .filter(|record| record["type"] == "message" && is_in_context(record) && is_human(record))
            .map(label)
            .collect()
    }

    /// The context at the end of a session: texts, `call ID` and `result ID`.
    pub fn context(&self, session: &str) -> Vec<String> {
        self.context_after(session, &Value::Null)
    }

    fn context_after(&self, session: &str, stop: &Value) -> Vec<String> {
        let records = &self.streams[session].records;
        let start = |inherits: &Value| match (text(&inherits["from"]).split_once(':'), &inherits["throughId"]) {
            (Some((_, from)), through @ Value::String(_)) if inherits["mode"] == "referenced" => {
                self.context_after(from, through)
            }
            _ => Vec::new(),
        };
        let inherits = &records[0]["lineage"]["inherits"];
        let mut context = start(inherits);
        let mut after = BTreeMap::<&str, Vec<String>>::new();
        for record in records {
            let resolve = |kept: &Value| {
                label(kept.get("ref").map_or(kept, |id| records.iter().find(|found| found["id"] == *id).unwrap()))
            };
            match (text(&record["type"]), record["to"].as_str()) {
                _ if is_in_context(record) => context.push(label(record)),
                ("compaction", _) => context = list(&record["replacement"]).iter().map(resolve).collect(),
                ("rewind", Some(to)) => context.clone_from(&after[to]),
                ("rewind", None) => context = start(record.get("inherits").unwrap_or(inherits)),
                _ => {}
            }
            if record["id"] == *stop {
                break;
            }
            after.insert(text(&record["id"]), context.clone());
        }
        context
    }
}

fn is_in_context(record: &Value) -> bool {
    let carries = matches!(text(&record["type"]), "tool_call" | "tool_result")
        || (record["type"] == "message" && record.get("content").is_some());
    carries && record["inContext"] != false
}

fn label(item: &Value) -> String {
    match text(&item["type"]).strip_prefix("tool_") {
        Some(kind) => format!("{kind} {}", text(&item["callId"])),
        None => {
            let part = |part: &Value| {
                if part["type"] == "text" {
                    text(&part["text"]).to_owned()
                } else {
                    format!("<{}>", text(&part["type"]))
                }
            };
            list(&item["content"]).iter().map(part).collect::<Vec<_>>().join(" ")
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
