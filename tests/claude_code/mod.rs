//! The Claude Code provider, from invented homes to archives.

mod damage;
mod forks;
mod mapping;
mod stores;
mod tree;

use serde_json::{Value, json};

use crate::support::{Converted, World, jsonl};

const A: &str = "aaaaaaaa-0000-4000-8000-000000000000";
const B: &str = "bbbbbbbb-0000-4000-8000-000000000000";
const C: &str = "cccccccc-0000-4000-8000-000000000000";
const PROJECT: &str = "home/projects/-work-app";

/// A session file under construction. Each line is a child of the one before, and is named by its first argument.
#[derive(Clone)]
struct Log {
    session: &'static str,
    lines: Vec<Value>,
    leaf: Value,
    clock: usize,
}

impl Log {
    fn new(session: &'static str) -> Self {
        Self { session, lines: Vec::new(), leaf: Value::Null, clock: 0 }
    }

    fn under(mut self, parent: impl Into<Value>) -> Self {
        self.leaf = parent.into();
        self
    }

    fn node(mut self, uuid: &str, kind: &str, members: Value) -> Self {
        self.clock += 1;
        self.lines.push(json!({
            "parentUuid": self.leaf, "isSidechain": false, "type": kind, "uuid": uuid, "cwd": "/work/app",
            "timestamp": format!("2026-03-01T10:{:02}:{:02}.000Z", self.clock / 60, self.clock % 60),
            "sessionId": self.session, "version": "2.1.200", "gitBranch": "main",
        }));
        self.under(uuid).with(members)
    }

    /// Merges `members` into the last line.
    fn with(mut self, members: Value) -> Self {
        fn merge(target: &mut Value, members: Value) {
            match members {
                Value::Object(members) => members.into_iter().for_each(|(key, value)| merge(&mut target[key], value)),
                value => *target = value,
            }
        }
        merge(self.lines.last_mut().unwrap(), members);
        self
    }

    /// Merges `members` into every line so far.
    fn all_with(mut self, members: Value) -> Self {
        for line in std::mem::take(&mut self.lines) {
            self.lines.push(line);
            self = self.with(members.clone());
        }
        self
    }

    fn state(mut self, mut line: Value) -> Self {
        line["sessionId"] = json!(self.session);
        self.lines.push(line);
        self
    }

    fn user(self, uuid: &str, content: impl Into<Value>) -> Self {
        self.node(uuid, "user", json!({"message": {"role": "user", "content": content.into()}}))
    }

    fn prompt(self, text: &str) -> Self {
        self.user(text, text)
    }

    /// One line of a response, which uses 111 tokens of input and 5 of output.
    fn block(self, uuid: &str, response: &str, block: Value) -> Self {
        let usage = json!({"input_tokens": 1, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 10, "output_tokens": 5});
        let message = json!({
            "id": format!("msg_{response:0>24}"), "role": "assistant", "model": "claude-test", "content": [block],
            "stop_reason": "end_turn", "usage": usage,
        });
        self.node(uuid, "assistant", json!({"message": message}))
    }

    fn reply(self, text: &str) -> Self {
        self.block(text, text, json!({"type": "text", "text": text}))
    }

    /// The prompt `q<name>` and the reply `a<name>`.
    fn turn(self, name: impl std::fmt::Display) -> Self {
        self.prompt(&format!("q{name}")).reply(&format!("a{name}"))
    }

    fn call(self, id: &str, response: &str, name: &str, input: Value) -> Self {
        self.block(id, response, json!({"type": "tool_use", "id": id, "name": name, "input": input}))
    }

    /// The line `<call>r`.
    fn result(self, call: &str, text: &str) -> Self {
        self.user(&format!("{call}r"), json!([{"type": "tool_result", "tool_use_id": call, "content": text}]))
    }

    fn tool(self, id: &str, name: &str, input: Value, outcome: Value) -> Self {
        self.call(id, id, name, input).result(id, "done").with(json!({"toolUseResult": outcome}))
    }

    fn boundary(self, uuid: &str, facts: Value) -> Self {
        let members = json!({"subtype": "compact_boundary", "logicalParentUuid": self.leaf, "compactMetadata": facts});
        self.under(Value::Null).node(uuid, "system", members)
    }

    fn summary(self, text: &str) -> Self {
        self.prompt(text).with(json!({"isCompactSummary": true}))
    }

    /// A copy under another session ID, with no link back.
    fn copy_as(&self, session: &'static str) -> Self {
        Self { session, ..self.clone() }.all_with(json!({"sessionId": session}))
    }

    fn text(&self) -> String {
        jsonl(&self.lines)
    }

    fn path(&self) -> String {
        format!("{PROJECT}/{}.jsonl", self.session)
    }

    fn save(&self, world: &World) {
        world.write(self.path(), self.text());
    }

    fn convert(&self) -> Converted {
        convert(&[self])
    }
}

fn convert(logs: &[&Log]) -> Converted {
    let world = World::new();
    logs.iter().for_each(|log| log.save(&world));
    world.convert("claude-code")
}

fn losses<'c>(converted: &'c Converted, session: &str) -> Vec<&'c str> {
    let infos = converted.streams[session].all("session_info");
    infos.into_iter().filter_map(|info| info["lossy"].as_array()).flatten().filter_map(Value::as_str).collect()
}
