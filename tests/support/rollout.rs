//! Writes Codex rollouts the way Codex does.

use std::path::PathBuf;

use serde_json::{Value, json};

use super::{World, jsonl};

pub const PASSTHROUGH: &str = "internal_chat_message_metadata_passthrough";

/// A version 7 UUID. A higher number is a later time.
pub fn uuid(number: u64) -> String {
    uuid_at(number * 1000)
}

fn uuid_at(tick: u64) -> String {
    let millis = 0x01a0_0000_0000 + tick * 100;
    format!("{:08x}-{:04x}-7000-8000-{tick:012x}", millis >> 16, millis & 0xffff)
}

#[derive(Clone)]
pub struct Rollout {
    pub thread: String,
    pub id: String,
    pub lines: Vec<Value>,
    pub turn: String,
    /// The next ordinal; `None` in legacy history mode.
    pub ordinal: Option<u64>,
    pub total: (u64, u64),
    tick: u64,
}

impl Rollout {
    pub fn new(number: u64) -> Self {
        Self::begin(uuid(number), number, Some(0))
    }

    pub fn legacy(number: u64) -> Self {
        Self::begin(uuid(number), number, None)
    }

    fn begin(thread: String, number: u64, ordinal: Option<u64>) -> Self {
        let mut rollout = Self {
            thread,
            id: uuid(number),
            lines: Vec::new(),
            turn: String::new(),
            ordinal,
            total: (0, 0),
            tick: number * 1000,
        };
        let header = json!({
            "id": rollout.thread, "session_id": rollout.thread, "timestamp": rollout.time(), "cwd": "/work/shop", "originator": "codex_cli_rs",
            "cli_version": "0.170.0", "source": "cli", "history_mode": if ordinal.is_some() { "paginated" } else { "legacy" },
        });
        rollout.line("session_meta", header);
        rollout
    }

    /// Adds members to the header.
    pub fn with(mut self, members: Value) -> Self {
        merge(&mut self.lines[0]["payload"], members);
        self
    }

    /// A `history_base` that names this rollout as it now stands.
    pub fn bound(&self) -> Value {
        json!({"thread_id": self.id, "end_ordinal_exclusive": self.ordinal, "end_byte_offset": self.text().len()})
    }

    /// A new segment of this thread.
    pub fn revert(&self, number: u64, base: &Value) -> Self {
        let ordinal = base["end_ordinal_exclusive"].as_u64().unwrap_or(0);
        let origin = &self.lines[0]["payload"]["forked_from_id"];
        Self::begin(self.thread.clone(), number, Some(ordinal))
            .with(json!({"history_base": base, "forked_from_id": origin}))
    }

    /// A fork that refers to this thread's history.
    pub fn fork(&self, number: u64, base: &Value) -> Self {
        let bound = &base["end_ordinal_exclusive"];
        let members =
            json!({"forked_from_id": self.thread, "forked_from_ordinal_exclusive": bound, "history_base": base});
        Self { total: self.total, ..Self::begin(uuid(number), number, bound.as_u64()) }.with(members)
    }

    /// A fork that copies this thread's lines.
    pub fn copy(&self, number: u64) -> Self {
        let mut copy =
            Self::begin(uuid(number), number, self.ordinal.map(|_| 0)).with(json!({"forked_from_id": self.thread}));
        for line in &self.lines {
            copy.line(line["type"].as_str().unwrap(), line["payload"].clone());
        }
        Self { total: self.total, ..copy }
    }

    pub fn spawned_by(self, parent: &Self) -> Self {
        let spawn = json!({"parent_thread_id": parent.thread, "depth": 1, "agent_path": "/root/scout", "agent_nickname": "Scout", "agent_role": "explorer"});
        self.with(json!({"session_id": parent.thread, "source": {"subagent": {"thread_spawn": spawn}}}))
    }

    /// A subagent of thread 2, which is a subagent of thread 1.
    pub fn grandchild(number: u64) -> Self {
        let spawn = json!({"parent_thread_id": uuid(2), "depth": 2, "agent_path": "/root/scout/digger"});
        Self::new(number).with(json!({"session_id": uuid(1), "source": {"subagent": {"thread_spawn": spawn}}}))
    }

    fn time(&self) -> String {
        format!("{:.3}", jiff::Timestamp::from_millisecond(1_790_000_000_000 + self.tick as i64 * 100).unwrap())
    }

    pub fn fresh(&mut self, prefix: &str) -> String {
        self.tick += 1;
        format!("{prefix}_{}", self.tick)
    }

    pub fn line(&mut self, kind: &str, payload: Value) -> &mut Self {
        self.tick += 1;
        let mut line = json!({"timestamp": self.time(), "type": kind, "payload": payload});
        if let Some(ordinal) = &mut self.ordinal {
            line["ordinal"] = json!(*ordinal);
            *ordinal += 1;
        }
        self.lines.push(line);
        self
    }

    /// Adds members to the last line.
    pub fn and(&mut self, members: Value) -> &mut Self {
        merge(self.lines.last_mut().unwrap(), members);
        self
    }

    pub fn event(&mut self, payload: Value) -> &mut Self {
        self.line("event_msg", payload)
    }

    pub fn item(&mut self, payload: Value) -> &mut Self {
        self.line("response_item", payload)
    }

    pub fn shown(&mut self, item: Value) -> &mut Self {
        self.event(json!({"type": "item_completed", "thread_id": self.thread, "turn_id": self.turn, "item": item}))
    }

    pub fn message(&mut self, role: &str, text: &str) -> &mut Self {
        let id = self.fresh("msg");
        self.item(json!({"type": "message", "id": id, "role": role, "content": [{"type": "input_text", "text": text}]}))
    }

    pub fn start(&mut self) -> &mut Self {
        self.turn = uuid_at(self.tick + 1);
        self.event(json!({"type": "task_started", "turn_id": self.turn}));
        self.line("turn_context", json!({"turn_id": self.turn, "model": "model-a"}))
    }

    pub fn prompt(&mut self, text: &str) -> &mut Self {
        self.message("user", text);
        if self.ordinal.is_none() {
            return self.event(json!({"type": "user_message", "message": text}));
        }
        let id = self.fresh("ui");
        self.and(json!({"payload": {PASSTHROUGH: {"content_item_kinds": ["user.text"]}}}));
        self.shown(json!({"type": "UserMessage", "id": id, "content": [{"type": "text", "text": text}]}))
    }

    pub fn reply(&mut self, text: &str) -> &mut Self {
        let id = self.fresh("msg");
        match self.ordinal {
            Some(_) => {
                self.shown(json!({"type": "AgentMessage", "id": id, "content": [{"type": "Text", "text": text}]}))
            }
            None => self.event(json!({"type": "agent_message", "message": text})),
        };
        self.item(json!({"type": "message", "id": id, "role": "assistant", "phase": "final_answer", "content": [{"type": "output_text", "text": text}]}))
    }

    pub fn call(&mut self, call_id: &str, name: &str, arguments: Value) -> &mut Self {
        self.item(
            json!({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments.to_string()}),
        )
    }

    pub fn output(&mut self, call_id: &str, output: &str) -> &mut Self {
        self.item(json!({"type": "function_call_output", "call_id": call_id, "output": output}))
    }

    /// One response's usage: a record and a gauge, or in legacy mode the gauge alone.
    pub fn spend(&mut self, input: u64, output: u64) -> &mut Self {
        self.total = (self.total.0 + input, self.total.1 + output);
        if self.ordinal.is_some() {
            let id = self.fresh("resp");
            let record = json!({"thread_id": self.thread, "turn_id": self.turn, "response_id": id, "usage": usage((input, output)), "thread_token_usage": usage(self.total)});
            self.line("token_usage_record", record);
        }
        self.gauge((input, output))
    }

    pub fn gauge(&mut self, last: (u64, u64)) -> &mut Self {
        self.event(json!({"type": "token_count", "info": {"total_token_usage": usage(self.total), "last_token_usage": usage(last)}}))
    }

    pub fn end(&mut self) -> &mut Self {
        self.event(json!({"type": "task_complete", "turn_id": self.turn}))
    }

    /// A whole turn that spends 100 and 10 tokens. The reply is the prompt in capitals.
    pub fn turn(&mut self, prompt: &str) -> &mut Self {
        self.start().prompt(prompt).reply(&prompt.to_uppercase()).spend(100, 10).end()
    }

    pub fn roll_back(&mut self, turns: u64) -> &mut Self {
        self.event(json!({"type": "thread_rolled_back", "num_turns": turns}))
    }

    /// Replaces the context with a summary.
    pub fn compact(&mut self, summary: &str) -> &mut Self {
        let message = json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": summary}]});
        self.line("compacted", json!({"message": summary, "replacement_history": [message]}))
    }

    pub fn text(&self) -> String {
        jsonl(&self.lines)
    }

    pub fn name(&self) -> String {
        let suffix = if self.id == self.thread { String::new() } else { format!("_{}", self.id) };
        format!("rollout-2026-09-21T14-00-00-{}{suffix}.jsonl", self.thread)
    }

    /// Its place in the home called `home`.
    pub fn path(&self) -> String {
        format!("home/sessions/2026/09/21/{}", self.name())
    }

    pub fn save(&self, world: &World) -> PathBuf {
        world.write(self.path(), self.text())
    }

    /// Saves it with only the first 30 bytes of its header.
    pub fn save_torn(&self, world: &World) {
        world.write(self.path(), format!("{}\n{}", &self.text()[..30], jsonl(&self.lines[1..])));
    }

    /// Converts a home that holds only this rollout.
    pub fn convert(&self) -> super::Converted {
        let world = World::new();
        self.save(&world);
        world.convert("codex")
    }
}

pub fn usage((input, output): (u64, u64)) -> Value {
    json!({"input_tokens": input, "cached_input_tokens": input / 2, "output_tokens": output, "reasoning_output_tokens": 0, "total_tokens": input + output})
}

fn merge(into: &mut Value, members: Value) {
    match members {
        Value::Object(members) if into.is_object() => {
            members.into_iter().for_each(|(key, value)| merge(&mut into[key], value))
        }
        value => *into = value,
    }
}

/// Creates or adds to a Codex store in `home`.
pub fn store(world: &World, name: &str, sql: &str) -> rusqlite::Connection {
    std::fs::create_dir_all(world.path("home")).unwrap();
    let connection = rusqlite::Connection::open(world.path("home").join(name)).unwrap();
    connection.execute_batch(sql).unwrap();
    connection
}

/// Puts a rollout's thread in the index, with that rollout as its live segment.
pub fn index(world: &World, rollout: &Rollout, title: &str) {
    let table = "create table if not exists threads (id text primary key, rollout_path text, title text)";
    let row = format!("replace into threads values ('{}', '/elsewhere/{}', '{title}')", rollout.thread, rollout.path());
    store(world, "state_5.sqlite", &format!("{table}; {row}"));
}
