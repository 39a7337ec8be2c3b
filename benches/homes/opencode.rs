//! An OpenCode home after an upgrade: one database with sessions of both versions, and a few older files.

use std::fs;
use std::path::Path;

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use super::text::Texts;

/// The columns and indexes that the provider uses, and one table that it must not read.
pub const SCHEMA: &str = "
    create table project (id text primary key, worktree text, name text);
    create table credential (id text primary key, value text);
    create table session (id text primary key, project_id text, parent_id text, directory text, title text, version text,
        revert text, cost real, tokens_input integer, time_created integer, time_updated integer, time_archived integer);
    create table session_v2 (id text primary key, project_id text, parent_id text, directory text, title text, version text,
        revert text, cost real, tokens_input integer, time_created integer, time_updated integer, fork_session_id text);
    create table message (id text primary key, session_id text, time_created integer, time_updated integer, data text);
    create table part (id text primary key, message_id text, session_id text, time_created integer, time_updated integer, data text);
    create table session_message (id text primary key, session_id text, type text, seq integer,
        time_created integer, time_updated integer, data text);
    create table event (id text primary key, aggregate_id text, seq integer, type text, data text);
    create table todo (session_id text, content text, status text, priority text, position integer);
    create index message_order on message (session_id, time_created, id);
    create index part_order on part (message_id, id);
    create unique index session_message_order on session_message (session_id, seq);
    create unique index event_order on event (aggregate_id, seq);
    create index event_type on event (aggregate_id, type, seq);";

#[derive(Clone, Copy, PartialEq)]
enum Generation {
    Files,
    V1,
    V2,
}

/// Writes about `bytes` of sessions into `folder`. There is no event log, which would be most of the bytes and
/// is rarely read.
pub fn write_home(folder: &Path, bytes: u64, seed: u64) {
    fs::create_dir_all(folder).expect("the folder can be made");
    let database = Connection::open(folder.join("opencode.db")).expect("the database can be made");
    database.execute_batch(&format!("pragma synchronous = off; begin; {SCHEMA}")).expect("the schema is valid");
    let (texts, id, generation) = (Texts::new(seed), String::new(), Generation::V1);
    let mut writer = Writer { texts, folder, database: &database, id, generation, written: 0, rows: 0 };
    for number in 0.. {
        if writer.written >= bytes {
            break;
        }
        writer.generation = match number % 50 {
            2 => Generation::Files,
            odd if odd % 2 == 1 => Generation::V2,
            _ => Generation::V1,
        };
        let size = (writer.texts.size(250_000) as u64).min(bytes / 8);
        writer.session(size);
    }
    database.execute_batch("commit").expect("the database can be written");
}

struct Writer<'w> {
    texts: Texts,
    folder: &'w Path,
    database: &'w Connection,
    id: String,
    generation: Generation,
    /// With what a row's columns and indexes take.
    written: u64,
    rows: i64,
}

impl Writer<'_> {
    fn session(&mut self, size: u64) {
        self.id = self.next_id("ses");
        let (end, time, title) = (self.written + size, self.texts.millis(), self.texts.prose(30));
        if self.generation == Generation::Files {
            let session =
                json!({"id": self.id, "directory": "/work/project", "title": title, "time": {"created": time}});
            self.file(&format!("session/project/{}", self.id), &session);
        } else {
            let table = if self.generation == Generation::V2 { "session_v2" } else { "session" };
            let sql = format!(
                "insert into {table} (id, directory, title, time_created, time_updated) values (?, '/work/project', ?, ?3, ?3)"
            );
            self.insert(&sql, params![self.id, title, time]);
        }
        while self.written < end {
            let text = self.texts.prose(250);
            let prompt = self.message("user", json!({}), vec![json!({"type": "text", "text": text})]);
            while self.response(&prompt) {}
        }
    }

    /// Returns whether the turn goes on.
    fn response(&mut self, prompt: &str) -> bool {
        let (goes_on, signature) = (!self.texts.one_in(7), json!({"signature": self.texts.base64(500)}));
        let mut parts = vec![
            json!({"type": "reasoning", "text": self.texts.prose(300), "metadata": {"anthropic": signature}}),
            json!({"type": "text", "text": self.texts.prose(if goes_on { 80 } else { 500 })}),
        ];
        let calls = if goes_on { self.texts.rng.usize(1..3) } else { 0 };
        parts.extend((0..calls).map(|_| self.tool()));
        let (cached, output) = (self.texts.rng.u32(9000..200_000), self.texts.rng.u32(20..900));
        let tokens = json!({"input": 300, "output": output, "reasoning": 0, "cache": {"read": cached, "write": 900}});
        let (cost, finish) = (self.texts.rng.f64() / 10.0, if goes_on { "tool-calls" } else { "stop" });
        let mut message = json!({"agent": "build", "tokens": tokens, "cost": cost, "finish": finish});
        if self.generation == Generation::V2 {
            message["model"] = json!({"id": "claude-opus-4-8", "providerID": "anthropic"});
        } else {
            (message["modelID"], message["providerID"]) = (json!("claude-opus-4-8"), json!("anthropic"));
            (message["parentID"], message["path"]) =
                (json!(prompt), json!({"cwd": "/work/project", "root": "/work/project"}));
            parts.insert(0, json!({"type": "step-start", "snapshot": self.texts.id("")}));
            parts.push(json!({"type": "step-finish", "reason": finish, "snapshot": self.texts.id(""), "tokens": tokens, "cost": cost}));
        }
        self.message("assistant", message, parts);
        goes_on
    }

    fn tool(&mut self) -> Value {
        let (id, path, output) = (self.texts.id("toolu_"), self.texts.path(), self.texts.code(1200));
        let (name, input, metadata) = match self.texts.rng.u8(..5) {
            0 | 1 => (
                "bash",
                json!({"command": self.texts.code(60)}),
                json!({"output": output, "exit": 0, "truncated": false}),
            ),
            2 => {
                let input =
                    json!({"filePath": path, "oldString": self.texts.code(200), "newString": self.texts.code(300)});
                let diff = self.texts.code(600);
                (
                    "edit",
                    input,
                    json!({"diff": diff, "filediff": {"file": path, "patch": diff, "additions": 4, "deletions": 2}}),
                )
            }
            _ => ("read", json!({"filePath": path}), json!({"preview": self.texts.code(400), "truncated": false})),
        };
        let (start, end) = (self.texts.millis(), self.texts.millis());
        let mut state = json!({"status": "completed", "input": input, "metadata": metadata});
        if self.generation == Generation::V2 {
            state["content"] = json!([{"type": "text", "text": output}]);
            return json!({"type": "tool", "id": id, "name": name, "state": state, "time": {"created": start, "completed": end}});
        }
        (state["output"], state["time"]) = (json!(output), json!({"start": start, "end": end}));
        json!({"type": "tool", "callID": id, "tool": name, "state": state})
    }

    fn message(&mut self, role: &str, mut message: Value, parts: Vec<Value>) -> String {
        let (id, time) = (self.next_id("msg"), self.texts.millis());
        message["time"] = json!({"created": time, "completed": time + 900});
        if self.generation == Generation::V2 {
            let (key, body) =
                if role == "user" { ("text", parts[0]["text"].clone()) } else { ("content", json!(parts)) };
            message[key] = body;
            let data = self.data(&message);
            self.insert(
                "insert into session_message values (?, ?, ?, ?, ?5, ?5, ?)",
                params![id, self.id, role, self.rows, time, data],
            );
            return id;
        }
        message["role"] = json!(role);
        if self.generation == Generation::Files {
            self.file(&format!("message/{}/{id}", self.id), &message);
        } else {
            let data = self.data(&message);
            self.insert("insert into message values (?, ?, ?3, ?3, ?)", params![id, self.id, time, data]);
        }
        for part in parts {
            let part_id = self.next_id("prt");
            if self.generation == Generation::Files {
                self.file(&format!("part/{id}/{part_id}"), &part);
            } else {
                let data = self.data(&part);
                self.insert("insert into part values (?, ?, ?, ?4, ?4, ?)", params![part_id, id, self.id, time, data]);
            }
        }
        id
    }

    fn next_id(&mut self, prefix: &str) -> String {
        self.rows += 1;
        self.texts.id(&format!("{prefix}_{:012x}", self.rows))[..30].to_owned()
    }

    fn data(&mut self, row: &Value) -> String {
        let data = row.to_string();
        self.written += data.len() as u64 + 400;
        data
    }

    fn insert(&self, sql: &str, values: &[&dyn rusqlite::ToSql]) {
        self.database.prepare_cached(sql).and_then(|mut statement| statement.execute(values)).expect("the row fits");
    }

    fn file(&mut self, name: &str, row: &Value) {
        let (path, text) = (self.folder.join(format!("storage/{name}.json")), format!("{row:#}"));
        self.written += text.len() as u64;
        fs::create_dir_all(path.parent().expect("it is in a folder")).expect("the folder can be made");
        fs::write(path, text).expect("the file can be written");
    }
}
