//! The OpenCode provider.

use rusqlite::{Connection, params};
use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Converted, World};

/// A home whose database stays open, so that its rows are in the write-ahead log.
struct Store {
    world: World,
    database: Connection,
}

/// A version 1 message. It is made at the millisecond that its number gives.
#[derive(Clone)]
struct Message {
    number: i64,
    data: Value,
    parts: Vec<Value>,
}

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn tokens() -> Value {
    json!({"input": 10, "output": 7, "reasoning": 3, "cache": {"read": 60, "write": 30}})
}

fn user(number: i64, parts: &[Value]) -> Message {
    Message { number, data: json!({"role": "user", "time": {"created": number}}), parts: parts.into() }
}

fn assistant(number: i64, parts: &[Value]) -> Message {
    let time = json!({"created": number, "completed": number});
    let data =
        json!({"role": "assistant", "time": time, "modelID": "m", "tokens": tokens(), "cost": 0.25, "finish": "stop"});
    Message {
        number,
        data,
        parts: [parts, &[json!({"type": "step-finish", "tokens": tokens(), "cost": 0.25})]].concat(),
    }
}

fn turn(number: i64) -> Vec<Message> {
    vec![user(number, &[text(&format!("Q{number}"))]), assistant(number + 1, &[text(&format!("A{number}"))])]
}

fn compaction(number: i64, tail: &str) -> Vec<Message> {
    let request = json!({"type": "compaction", "auto": true, "overflow": true, "tail_start_id": tail});
    vec![user(number, &[request]), assistant(number + 1, &[text("Summary")]).with("summary", json!(true))]
}

fn tool(call: &str, name: &str, input: Value, metadata: Value) -> Value {
    let state = json!({"status": "completed", "input": input, "output": "output", "metadata": metadata, "time": {"start": 1, "end": 6}});
    json!({"type": "tool", "callID": call, "tool": name, "state": state})
}

impl Message {
    fn with(mut self, key: &str, member: Value) -> Self {
        self.data[key] = member;
        self
    }

    fn ids(&self, session: &str) -> (String, impl Iterator<Item = (String, &Value)>) {
        let id = format!("{session}{}", self.number);
        (id.clone(), self.parts.iter().enumerate().map(move |(index, part)| (format!("prt_{id}_{index}"), part)))
    }
}

impl Store {
    fn new() -> Self {
        let world = World::new();
        let database = Connection::open(world.write("home/opencode.db", "")).unwrap();
        database.execute_batch("pragma journal_mode = wal; pragma synchronous = off").unwrap();
        database.execute_batch(crate::homes::opencode::SCHEMA).unwrap();
        Self { world, database }
    }

    fn sql(&self, sql: &str) -> &Self {
        self.database.execute_batch(sql).unwrap();
        self
    }

    fn v1(&self, session: &str, created: i64, messages: &[Message]) -> &Self {
        self.sql(&format!(
            "insert or ignore into session (id, title, time_created) values ('{session}', 'Title', {created})"
        ));
        for message in messages {
            let (id, parts) = message.ids(session);
            let values = params![id, session, message.number, message.data.to_string()];
            self.database.execute("insert into message values (?, ?, ?3, ?3, ?)", values).unwrap();
            for (part_id, part) in parts {
                let values = params![part_id, id, session, part.to_string()];
                self.database.execute("insert into part values (?, ?, ?, 0, 0, ?)", values).unwrap();
            }
        }
        self
    }

    fn v2(&self, session: &str, created: i64, rows: &[(&str, Value)]) -> &Self {
        self.sql(&format!("insert into session_v2 (id, time_created) values ('{session}', {created})"));
        for (seq, (kind, data)) in (1..).zip(rows) {
            let values = params![format!("{session}{seq}"), session, kind, seq, data.to_string()];
            self.database.execute("insert into session_message values (?, ?, ?, ?4, ?4, ?4, ?)", values).unwrap();
        }
        self
    }

    fn event(&self, kind: &str, data: Value) {
        let sql = "insert into event select count(*), 's', count(*), ?, ? from event";
        self.database.execute(sql, [format!("{kind}.1"), data.to_string()]).unwrap();
    }

    /// Adds messages to the session `s` and to its log.
    fn log(&self, messages: &[Message]) -> &Self {
        for message in messages {
            let (id, parts) = message.ids("s");
            self.event("message.updated", json!({"info": message.clone().with("id", json!(id)).data}));
            for (part_id, part) in parts {
                let mut part = part.clone();
                (part["id"], part["messageID"]) = (json!(part_id), json!(id));
                self.event(
                    "message.part.updated",
                    json!({"part": {"id": part_id, "messageID": id, "type": "text", "text": ""}}),
                );
                self.event("message.part.updated", json!({"part": part}));
            }
        }
        self.v1("s", 0, messages)
    }

    fn delete(&self, numbers: &[i64]) -> &Self {
        for number in numbers {
            self.event("message.removed", json!({"messageID": format!("s{number}")}));
            self.sql(&format!(
                "delete from message where id = 's{number}'; delete from part where message_id = 's{number}'"
            ));
        }
        self
    }

    fn files(&self, session: &str, created: i64, messages: &[Message]) -> &Self {
        let write =
            |name: String, row: &Value| self.world.write(format!("home/storage/{name}.json"), format!("{row:#}"));
        let share = json!({"url": "https://example.com/s", "secret": "share-secret"});
        write(format!("session/p/{session}"), &json!({"id": session, "time": {"created": created}, "share": share}));
        for message in messages {
            let (id, parts) = message.ids(session);
            write(format!("message/{session}/{id}"), &message.data);
            parts.for_each(|(part_id, part)| _ = write(format!("part/{id}/{part_id}"), part));
        }
        self
    }

    fn convert(&self) -> Converted {
        self.world.convert("opencode")
    }
}

fn v2_answer(content: Value) -> (&'static str, Value) {
    (
        "assistant",
        json!({"time": {"completed": 1}, "model": {"id": "m"}, "content": content, "tokens": tokens(), "cost": 0.25}),
    )
}

#[test]
fn files_and_rows_give_the_same_conversation() {
    let reasoning = json!({"type": "reasoning", "text": "Hm", "metadata": {"anthropic": {"signature": "sig"}}});
    let shell = tool("c", "bash", json!({"command": "false"}), json!({"output": "output", "exit": 1}));
    let image = json!({"type": "file", "mime": "image/png", "url": "data:image/png;base64,AAAA"});
    // As text, the IDs of these messages sort the other way round.
    let messages = [
        user(9, &[text("Look"), image]),
        assistant(10, &[reasoning, shell, tool("d", "invalid", json!({"tool": "nope"}), json!({}))]),
    ];
    let converted = Store::new().v1("rows", 0, &messages).files("ses_files", 0, &messages).convert();
    assert_eq!(converted.tokens(), (200, 20));
    for (id, stream) in &converted.streams {
        assert_eq!(converted.context(id), ["Look <image>", "<reasoning>", "call c", "call d", "result c", "result d"]);
        assert_has!(stream.all("message")[1], {"author": "model", "content": [{"text": "Hm", "opaque": {"data": "sig"}}]});
        assert_has!(stream.all("tool_call"), [{"kind": "execute", "requestedBy": "model"}, {"name": "nope"}]);
        assert_has!(stream.all("tool_result"), [{"status": "error", "durationMs": 5, "exec": {"exitCode": 1}}, {"status": "error"}]);
        assert_has!(stream.one("inference"), {"inferenceId": format!("{id}10"), "cost": {"amount": 0.25, "source": "estimated"}});
        assert!(stream.records.iter().all(|record| record["_meta"]["ai.opencode/position"].is_object()));
    }
}

#[test]
fn usage_is_counted_for_each_step_and_reasoning_only_once() {
    let mut inclusive = tokens();
    inclusive["total"] = json!(107);
    let steps = assistant(1, &[text("a"), json!({"type": "step-finish", "tokens": inclusive}), text("b")]);
    let converted = Store::new().v1("s", 0, &[steps]).convert();
    assert_has!(converted.only().all("inference"), [{"usage": {"total": 107}}, {"usage": {"total": 110}}]);
}

#[test]
fn commands_injections_and_failures_are_told_apart_from_the_conversation() {
    let synthetic = |words| json!({"type": "text", "text": words, "synthetic": true});
    let mut command = assistant(2, &[tool("c", "bash", json!({}), json!({}))])
        .with("tokens", json!({"input": 0}))
        .with("cost", json!(0));
    command.parts.pop();
    let failed = |number, name| {
        assistant(number, &[text(name)]).with("error", json!({"name": name, "data": {"message": "why"}}))
    };
    let prompt = user(3, &[text("Go"), synthetic("File"), json!({"type": "text", "text": "Hidden", "ignored": true})]);
    let notice = "The following tool was executed by the user";
    let messages =
        [user(1, &[synthetic(notice)]), command, prompt, failed(4, "APIError"), failed(5, "MessageAbortedError")];
    let converted = Store::new().v1("s", 0, &messages).convert();
    assert_eq!(converted.context("s"), [notice, "call c", "result c", "Go File", "MessageAbortedError"]);
    assert_eq!((converted.prompts().len(), converted.only().all("inference").len()), (1, 2));
    assert_has!(converted.only().one("tool_call"), {"requestedBy": "user", "inferenceId": null});
    assert_has!(converted.only().all("state"), [{"stopReason": "error", "error": {"message": "why"}}, {"stopReason": "cancelled"}]);
}

#[test]
fn a_compaction_keeps_its_tail_and_counts_only_if_it_finished() {
    let mut failed = compaction(20, "s3");
    failed[1].data["error"] = json!({"name": "APIError"});
    let messages = [turn(1), turn(3), compaction(5, "s3"), vec![user(7, &[text("Q3")])], failed].concat();
    let converted = Store::new().v1("s", 0, &messages).convert();
    let question = "What did we do so far?";
    assert_eq!(converted.context("s"), [question, "Summary", "Q3", "A3", "Q3", question]);
    assert_eq!(converted.prompts(), ["Q1", "Q3"], "the prompt that was sent again is a copy");
    assert_has!(converted.only().one("compaction"), {"kind": "summary", "trigger": "auto", "summary": "Summary"});
}

#[test]
fn deleted_messages_are_recovered_from_the_log_and_rewound() {
    let store = Store::new();
    store.log(&[turn(1), turn(3), turn(5)].concat()).delete(&[5, 6]).log(&compaction(7, "s3")).delete(&[3, 4, 7, 8]);
    let converted = store.log(&[turn(9), turn(11)].concat()).delete(&[9]).convert();
    assert_eq!(converted.context("s"), ["Q1", "A1", "A9", "Q11", "A11"]);
    assert_eq!(converted.prompts(), ["Q1", "Q3", "Q5", "Q9", "Q11"]);
    assert_eq!((converted.only().all("rewind").len(), converted.tokens()), (2, (600, 60)));
    assert_has!(converted.only().all("compaction"), [{"kind": "summary"}, {"kind": "edit"}]);
}

#[test]
fn a_pending_revert_and_pruning_are_current_state() {
    let mut pruned = tool("c", "read", json!({}), json!({}));
    pruned["state"]["time"]["compacted"] = json!(9);
    let store = Store::new();
    store.v1("s", 0, &[vec![assistant(1, &[pruned]), assistant(2, &[text("Kept"), text("Undone")])], turn(3)].concat());
    let converted = store.sql(r#"update session set revert = '{"messageID":"s2","partID":"prt_s2_1"}'"#).convert();
    assert_eq!(converted.context("s"), ["call c", "result c", "Kept"]);
    assert_has!(converted.only().one("rewind"), {"assembly": "snapshot"});
    assert_has!(converted.only().one("compaction"), {"assembly": "snapshot", "replacement": [{}, {"content": [{"text": "[Old tool result content cleared]"}]}, {}]});
}

#[test]
fn tools_give_file_changes_plans_questions_and_subagents() {
    let moved = json!({"files": [{"filePath": "/a", "type": "move", "movePath": "/b", "diff": "@@"}, {"filePath": "/c", "type": "delete"}]});
    let tools = [
        tool("p", "apply_patch", json!({}), moved),
        tool("w", "write", json!({"filePath": "/d", "content": "new"}), json!({"exists": false})),
        tool("t", "todowrite", json!({"todos": [{"content": "Do", "status": "pending"}]}), json!({})),
        tool("q", "question", json!({"questions": [{"question": "Why?"}]}), json!({"answers": [["So"]]})),
        tool("k", "task", json!({"subagent_type": "general"}), json!({"sessionId": "child"})),
    ];
    let store = Store::new();
    store.v1("s", 0, &[assistant(1, &tools)]).v1("child", 0, &turn(2));
    store.sql("update session set parent_id = 's' where id = 'child'; insert into todo values ('s', 'Do', 'completed', 'high', 0)");
    let converted = store.convert();
    let stream = &converted.streams["s"];
    assert_has!(stream.all("file_change"), [{"op": "rename", "oldPath": "/a", "path": "/b", "patch": "@@"}, {"op": "delete"}, {"op": "create", "after": "new"}]);
    assert_has!(stream.all("plan"), [{"items": [{"status": "pending"}]}, {"items": [{"status": "completed"}], "assembly": "snapshot"}]);
    assert_has!(stream.one("input_response"), {"answers": [{"questionId": "0", "values": ["So"]}]});
    assert_has!(stream.all("tool_result")[4], {"subagent": {"session": "opencode:child", "role": "general"}});
    assert_has!(converted.streams["child"].header(), {"lineage": {"spawnedBy": {"session": "opencode:s"}}});
    assert!(converted.prompts().is_empty());
}

#[test]
fn version_2_rows_map_in_the_order_of_seq() {
    let state = json!({"status": "error", "input": {}, "error": {"type": "aborted", "message": "Interrupted"}});
    let store = Store::new();
    store.v2("s", 0, &[
        ("user", json!({"text": "Old"})),
        ("user", json!({"text": "Go", "files": [{"mime": "text/plain", "data": "aGk="}]})),
        v2_answer(json!([{"type": "tool", "id": "c", "name": "shell", "state": state}, text("Wait")])),
        ("idle", json!({"outcome": "interrupted"})),
        ("compaction", json!({"status": "completed", "reason": "manual", "summary": "Sum", "metadata": {"keepID": "s2"}, "tokens": tokens()})),
        ("shell", json!({"metadata": {"background": true}, "command": "ls", "exit": 0, "output": {"output": "a"}})),
        ("synthetic", json!({"text": "Ran ls"})),
        ("model-switched", json!({"model": {"id": "other"}})),
        ("novel", json!({"x": 1})),
    ]);
    let converted = store.sql("update session_v2 set tokens_input = 999, cost = 2").convert();
    let stream = converted.only();
    assert_eq!(converted.context("s"), ["Sum", "Go hi", "call c", "Wait", "result c", "Ran ls"]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (2, (200, 20)));
    assert_has!(stream.all("tool_result"), [{"status": "cancelled"}, {"status": "ok", "inContext": false}]);
    assert_has!(stream.one("state"), {"stopReason": "cancelled"});
    assert_has!(stream.one("config_change"), {"model": "other"});
    assert_has!(stream.one("usage_summary"), {"cumulative": true, "assembly": "snapshot"});
    assert_has!(stream.one("ai.opencode/novel"), {"native": {"x": 1}});
}

#[test]
fn the_newest_generation_of_each_session_wins() {
    let store = Store::new();
    store.files("ses_a", 0, &turn(1)).files("ses_b", 0, &turn(3)).files("ses_c", 0, &turn(5));
    store.v1("ses_b", 0, &turn(7)).v1("ses_c", 0, &turn(9)).v2("ses_c", 0, &[("user", json!({"text": "New"}))]);
    assert_eq!(store.v2("ses_b", 0, &[]).convert().prompts(), ["Q1", "Q7", "New"]);
    assert_eq!(store.world.update("home/storage/session/p/ses_b.json", "one").prompts(), ["Q7"]);
    assert_eq!(store.world.update("home/opencode.db", "rows").prompts(), ["Q7", "New"]);
}

#[test]
fn a_forks_copies_count_once_whoever_is_left() {
    let store = Store::new();
    store.files("ses_z", 0, &[turn(1), turn(3)].concat()).v1("b", 10, &[turn(1), turn(11)].concat());
    store.v1("a", 20, &[turn(1), turn(11), turn(21)].concat()).v1("twin", 1, &turn(1)[..1]);
    let converted = store.convert();
    assert_eq!(converted.prompts(), ["Q21", "Q11", "Q1", "Q3", "Q1"]);
    assert_has!(converted.streams["a"].header(), {"lineage": {"forkedFrom": {"session": "opencode:b", "evidence": "derived"}}});
    assert_has!(converted.streams["b"].header(), {"lineage": {"forkedFrom": {"session": "opencode:ses_z"}}});
    std::fs::remove_dir_all(store.world.path("home/storage")).unwrap();
    assert_eq!(store.convert().tokens(), (300, 30));
}

#[test]
fn the_home_is_not_changed_and_nothing_private_leaves_it() {
    let store = Store::new();
    let outside = store.world.write("tool-output/private", "private text");
    store.world.write("home/tool-output/tool_1", "all of it");
    let cut = |call, path: &str| tool(call, "bash", json!({}), json!({"truncated": true, "outputPath": path}));
    let tools =
        [cut("a", "/moved/tool-output/tool_1"), cut("b", outside.to_str().unwrap()), cut("c", "shell/../opencode.db")];
    store.sql("insert into credential values ('c', 'private key')").v1("s", 0, &[assistant(1, &tools)]).files(
        "ses_f",
        0,
        &[],
    );
    // What a server that was killed leaves: a log, and no index of it.
    for name in ["opencode.db", "opencode.db-wal"] {
        store.world.write(format!("killed/{name}"), std::fs::read(store.world.path("home").join(name)).unwrap());
    }
    let before = store.world.files("killed");
    assert_eq!(store.world.update("killed", "copy").tokens(), (100, 10));
    assert!(store.world.files("killed") == before);

    let converted = store.convert();
    assert_has!(converted.streams["s"].all("tool_result"), [{"exec": {"output": "all of it"}}, {"exec": {"output": null}}, {"exec": {"output": null}}]);
    let archive =
        String::from_utf8_lossy(&store.world.files("out").into_values().flatten().collect::<Vec<_>>()).into_owned();
    assert!(["private key", "private text", "share-secret"].iter().all(|secret| !archive.contains(secret)));
}

#[test]
fn a_session_that_grew_replaces_its_stream_and_one_that_lost_rows_does_not() {
    let store = Store::new();
    let running = assistant(2, &[text("A")]).with("time", json!({"created": 2}));
    store.v1("s", 0, &[user(1, &[text("Q1")]).with("summary", json!({"title": "T"})), running]).v1(
        "other",
        0,
        &turn(7),
    );
    let streams = || {
        let prompts = store.world.update("home", "out").prompts();
        (prompts.len(), store.world.files("out").keys().filter(|name| name.ends_with(".jsonl")).count())
    };
    assert_eq!(streams(), (2, 2));
    store.sql("delete from message where session_id = 's'; delete from part where session_id = 's'");
    store
        .v1("s", 0, &[turn(1), turn(3)].concat())
        .sql("update session set title = 'New', time_archived = 5 where id = 's'");
    assert_eq!(streams(), (3, 2));
    store.sql(r#"update part set data = '{"type":"text","text":"Edited"}' where id = 'prt_s3_0'"#);
    assert_eq!(streams(), (3, 3));
}

#[test]
fn damage_becomes_gaps_and_the_rest_converts() {
    let store = Store::new();
    store.v1("s", 0, &[turn(1), turn(3)].concat()).files("ses_f", 0, &turn(5));
    store.sql("update message set data = '{\"ro' where id = 's2'; update part set data = x'ff' where id = 'prt_s4_0'");
    store.world.write("home/storage/session/p/ses_f.json", "{");
    store.world.write("home/opencode-beta.db", "not a database, though long enough to have a header".repeat(9));
    let converted = store.convert();
    assert_eq!((converted.prompts().len(), converted.tokens()), (3, (300, 30)));
    assert_has!(converted.streams["s"].all("gap"), [{"text": "{\"ro"}, {"base64": "/w=="}]);
    assert_has!(converted.streams["ses_f"].one("gap"), {"reason": "unparseable"});
    assert!(converted.statuses().contains(&"unreadable"));
}

#[test]
fn it_keeps_the_contract_and_claims_no_archive() {
    let world = World::new();
    crate::homes::opencode::write_home(&world.path("home"), 400_000, 1);
    let table = asr_core::table!(asr_opencode::OpenCode);
    assert!(asr_core::testkit::check(table, &world.path("home")).unwrap().sessions > 2);
    world.convert("opencode");
    assert!(!asr_core::Provider::recognizes(&asr_opencode::OpenCode, &world.path("out")));
}
