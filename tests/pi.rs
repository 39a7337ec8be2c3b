//! The pi provider, from invented homes to archives.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Converted, World, jsonl, mistyped};

/// A session file under construction. Each entry is a child of the one before, and is named by its first argument.
#[derive(Clone)]
struct Log {
    lines: Vec<Value>,
    leaf: Value,
}

impl Log {
    fn new(id: &str) -> Self {
        let header =
            json!({"type": "session", "version": 3, "id": id, "timestamp": "2026-03-01T09:00:00.000Z", "cwd": "/w"});
        Self { lines: vec![header], leaf: Value::Null }
    }

    fn under(self, parent: &str) -> Self {
        Self { leaf: parent.into(), ..self }
    }

    fn entry(mut self, id: &str, mut entry: Value) -> Self {
        (entry["id"], entry["parentId"]) = (id.into(), self.leaf.clone());
        entry["timestamp"] = format!("2026-03-01T10:00:{:02}.000Z", self.lines.len()).into();
        self.lines.push(entry);
        self.under(id)
    }

    fn message(self, id: &str, message: Value) -> Self {
        self.entry(id, json!({"type": "message", "message": message}))
    }

    fn response(self, id: &str, content: Value, stop: &str) -> Self {
        let message = json!({
            "role": "assistant", "content": content, "provider": "p", "model": "m", "usage": usage(),
            "stopReason": stop, "responseId": id,
        });
        self.message(id, message)
    }

    /// The prompt `q<number>` and the reply `a<number>`.
    fn turn(self, number: u8) -> Self {
        let (prompt, reply) = (format!("q{number}"), format!("a{number}"));
        self.message(&prompt, json!({"role": "user", "content": prompt})).response(&reply, text(&reply), "stop")
    }

    /// A call, and its result in the entry `<id>r`.
    fn tool(self, id: &str, name: &str, mut result: Value) -> Self {
        let call = json!([{"type": "toolCall", "id": id, "name": name, "arguments": {"path": "f"}}]);
        (result["role"], result["toolCallId"], result["toolName"]) = ("toolResult".into(), id.into(), name.into());
        self.response(id, call, "toolUse").message(&format!("{id}r"), result)
    }

    fn compaction(self, summary: &str, first_kept: &str) -> Self {
        self.entry(
            summary,
            json!({"type": "compaction", "summary": summary, "firstKeptEntryId": first_kept, "usage": usage()}),
        )
    }

    fn edit(self, target: &str, replacement: Value) -> Self {
        self.entry(
            &format!("e{target}"),
            json!({"type": "context_edit", "targetId": target, "replacement": replacement}),
        )
    }

    fn fork(&self, id: &str) -> Self {
        let mut fork = self.clone();
        fork.lines[0]["id"] = id.into();
        fork.lines[0]["parentSession"] = format!("/moved/since/{}", self.path()).into();
        fork
    }

    fn path(&self) -> String {
        format!("home/sessions/--w--/2026-03-01T09-00-00-000Z_{}.jsonl", self.lines[0]["id"].as_str().unwrap())
    }

    fn save(&self, world: &World) {
        world.write_lines(self.path(), &self.lines);
    }

    fn convert(&self) -> Converted {
        convert(&[self])
    }
}

fn convert(logs: &[&Log]) -> Converted {
    let world = World::new();
    logs.iter().for_each(|log| log.save(&world));
    world.convert("pi")
}

fn usage() -> Value {
    json!({"input": 1, "cacheRead": 100, "cacheWrite": 10, "output": 5, "cost": {"total": 0.5}})
}

fn text(text: &str) -> Value {
    json!([{"type": "text", "text": text}])
}

#[test]
fn settings_responses_and_tools_are_mapped() {
    let thinking =
        json!([{"type": "thinking", "thinking": "hm", "thinkingSignature": "c2ln"}, {"type": "text", "text": "a"}]);
    let converted = Log::new("s")
        .entry("m", json!({"type": "model_change", "provider": "p", "modelId": "m"}))
        .entry("n", json!({"type": "session_info", "name": "Named"}))
        .entry("x", json!({"type": "custom", "data": {"kept": 1}}))
        .response("r", thinking, "stop")
        .tool("b", "bash", json!({"isError": true, "content": text("no\n\nCommand exited with code 3")}))
        .tool("e", "edit", json!({"isError": false, "content": [], "details": {"patch": "@@"}}))
        .convert();
    let stream = converted.only();
    assert_has!(stream.header(), {"agent": {"name": "pi"}, "sessionId": "s", "cwd": "/w", "lineage": {"root": true}});
    assert_eq!(converted.context("s"), ["<reasoning>", "a", "call b", "result b", "call e", "result e"]);
    assert_has!(stream.one("config_change"), {"model": "m", "_meta": {"dev.pi/position": {"line": 2}}});
    assert_has!(stream.one("session_info"), {"title": "Named", "titleSource": "user"});
    assert_has!(stream.one("dev.pi/custom"), {"native": {"data": {"kept": 1}}});
    assert_has!(stream.all("inference")[0], {
        "inferenceId": "r", "model": {"id": "m", "provider": "p"}, "usage": {"input": {"total": 111}},
        "cost": {"amount": 0.5, "currency": "USD", "source": "estimated"},
    });
    assert_has!(stream.all("tool_call"), [{"kind": "execute", "requestedBy": "model"}, {"kind": "edit"}]);
    assert_has!(stream.all("tool_result"), [{"status": "error", "exec": {"exitCode": 3}}, {"status": "ok"}]);
    assert_has!(stream.one("file_change"), {"path": "f", "op": "modify", "patch": "@@", "callId": "e"});
}

#[test]
fn commands_and_extensions_reach_the_model_but_are_no_prompts() {
    let run = |hidden| json!({"role": "bashExecution", "command": "ls", "output": "", "exitCode": 1, "excludeFromContext": hidden});
    let log = Log::new("s").message("1", run(false)).message("2", run(true));
    let converted = log.entry("3", json!({"type": "custom_message", "content": "note"})).convert();
    assert_eq!(converted.context("s"), ["Ran `ls`\n(no output)\n\nCommand exited with code 1", "note"]);
    assert!(converted.prompts().is_empty());
    assert_has!(converted.only().all("tool_call")[0], {"requestedBy": "user", "inContext": false});
}

#[test]
fn the_last_entry_chooses_the_branch_and_every_branch_was_paid_for() {
    let summary = json!({"type": "branch_summary", "summary": "tried", "usage": usage()});
    let log = Log::new("s").turn(1).turn(2).under("a1").entry("b", summary).turn(3);
    let converted = log.convert();
    assert_eq!(converted.context("s"), ["q1", "a1", "tried", "q3", "a3"]);
    assert_eq!(converted.tokens(), (444, 20));
    assert_eq!(log.under("a2").entry("l", json!({"type": "label"})).convert().context("s"), ["q1", "a1", "q2", "a2"]);
}

#[test]
fn a_failed_response_is_paid_for_and_never_sent_again() {
    let converted = Log::new("s").response("r", text("half"), "aborted").edit("r", Value::Null).turn(1).convert();
    assert_eq!((converted.context("s").len(), converted.tokens()), (2, (222, 10)));
    assert_has!(converted.only().all("inference")[0], {"partial": true, "stopReason": "aborted"});
    assert!(converted.only().all("compaction").is_empty());
}

#[test]
fn a_compaction_holds_on_its_own_branch_and_only_the_latest_counts() {
    let log = Log::new("s").turn(1).turn(2).compaction("first", "q2").turn(3);
    assert_eq!(log.convert().context("s"), ["first", "q2", "a2", "q3", "a3"]);
    assert_has!(log.convert().only().all("inference")[2], {"purpose": "compaction"});
    assert_eq!(log.clone().compaction("second", "a1").convert().context("s"), ["second", "a1", "q2", "a2", "q3", "a3"]);
    assert_eq!(log.under("a2").turn(4).convert().context("s"), ["q1", "a1", "q2", "a2", "q4", "a4"]);
}

#[test]
fn the_system_message_of_a_compaction_replaces_the_kept_ones() {
    let system = |prompt| json!({"role": "system", "content": "", "sections": {"preamble": prompt}});
    let compaction =
        json!({"type": "compaction", "summary": "sum", "firstKeptEntryId": "q1", "systemMessage": system("new")});
    let log = Log::new("s").turn(1).message("y", system("old")).entry("c", compaction);
    assert_eq!(log.convert().context("s"), ["new", "sum", "q1", "a1"]);
}

#[test]
fn context_edits_replace_or_hide_and_survive_a_compaction() {
    let log = Log::new("s").turn(1).turn(2).tool("t", "read", json!({"content": text("long")})).compaction("sum", "q2");
    let log = log.edit("tr", json!({"content": "short"})).edit("q2", Value::Null).edit("a2", json!({"content": "new"}));
    let converted = log.convert();
    assert_eq!(converted.context("s"), ["sum", "new", "call t", "result t"]);
    assert_has!(converted.only().all("compaction")[3], {
        "kind": "edit", "replacement": [{}, {"role": "assistant"}, {}, {"content": [{"text": "short"}]}],
    });
    assert_eq!(log.compaction("later", "q2").convert().context("s"), ["later", "new", "call t", "result t"]);
}

#[test]
fn forks_count_what_they_share_once_with_or_without_their_parent() {
    let parent = Log::new("z").turn(1);
    let (one, two) = (parent.fork("b").turn(2), parent.fork("a").turn(3));
    let mut empty = parent.fork("c");
    empty.lines.truncate(1);
    let converted = convert(&[&parent, &one, &two, &empty]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (3, (333, 15)));
    assert_has!(converted.streams["a"].header()["lineage"], {
        "forkedFrom": {"session": "pi:z", "evidence": "native_field"}, "inherits": {"mode": "copied", "localThroughId": "3"},
    });
    assert_has!(converted.streams["c"].header()["lineage"], {"inherits": {"mode": "none"}});
    assert_eq!(convert(&[&one, &two]).tokens(), (333, 15));
}

#[test]
fn a_fork_stays_as_it_is_in_an_archive_when_named_alone_or_orphaned() {
    let (world, parent) = (World::new(), Log::new("p").turn(1));
    let fork = parent.fork("f").turn(2);
    [&parent, &fork].iter().for_each(|log| log.save(&world));
    let whole = world.update("home", "out");
    assert_eq!(world.update(&fork.path(), "one").streams["f"].text, whole.streams["f"].text);
    std::fs::remove_file(world.path(parent.path())).unwrap();
    assert_eq!(world.update("home", "out").texts(), whole.texts());
}

#[test]
fn format_1_is_a_list_and_a_migrated_fork_of_it_still_has_copies() {
    let mut old = Log::new("old").turn(1).turn(2);
    let migrated = old.fork("new").turn(3);
    old = old.entry("c", json!({"type": "compaction", "summary": "sum", "firstKeptEntryIndex": 3}));
    for line in &mut old.lines[1..] {
        line.as_object_mut().unwrap().retain(|key, _| key != "id" && key != "parentId");
    }
    let converted = convert(&[&old, &migrated]);
    assert_eq!(converted.context("old"), ["sum", "q2", "a2"]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (3, (333, 15)));
}

#[test]
fn forks_that_go_on_in_the_same_millisecond_without_response_ids_are_no_copies() {
    let parent = Log::new("p").turn(1);
    let go_on = |id: &str, prompt: &str, reply: &str| {
        let asked = parent.fork(id).message(&format!("q{id}"), json!({"role": "user", "content": prompt}));
        asked.response(&format!("a{id}"), text(reply), "stop")
    };
    let logs = [parent.clone(), go_on("a", "left", "OK"), go_on("b", "right", "OK"), go_on("c", "up", "No")];
    for removed in [&[][..], &["id", "parentId"]] {
        let mut logs = logs.clone();
        for line in logs.iter_mut().flat_map(|log| &mut log.lines[1..]) {
            line["message"].as_object_mut().unwrap().remove("responseId");
            line.as_object_mut().unwrap().retain(|key, _| !removed.contains(&key.as_str()));
        }
        let converted = convert(&logs.each_ref());
        assert_eq!((converted.prompts().len(), converted.tokens()), (4, (444, 20)));
    }
}

#[test]
fn a_torn_header_and_a_glued_line_cost_only_themselves() {
    let (world, log) = (World::new(), Log::new("s").turn(1).turn(2));
    let torn = |line: usize| log.lines[line].to_string()[..30].to_owned();
    world.write(log.path(), [torn(0), "\n".into(), jsonl(&log.lines[1..2]), torn(2), jsonl(&log.lines[3..])].concat());
    let converted = world.convert("pi");
    assert_eq!(converted.context("s"), ["q1", "q2", "a2"]);
    assert_eq!(converted.only().all("gap").len(), 2);
    assert_has!(converted.only().one("session_info"), {"lossy": ["context"]});
}

#[test]
fn a_compressed_copy_that_holds_more_replaces_the_plain_one() {
    let (world, start) = (World::new(), Log::new("s").turn(1));
    let whole = start.clone().turn(2);
    start.save(&world);
    world.write("home/sessions/any-name.jsonl.zst", zstd::encode_all(jsonl(&whole.lines).as_bytes(), 1).unwrap());
    let converted = world.update("home", "out");
    assert_eq!((converted.texts(), converted.statuses()), (whole.convert().texts(), vec!["converted", "duplicate"]));
    assert!(!asr_core::Provider::recognizes(&asr_pi::Pi, &world.path("out")));
}

#[test]
fn the_default_home_follows_the_setting() {
    let world = World::new();
    Log::new("s").turn(1).save(&world);
    world.write(".pi/agent/settings.json", r#"{"sessionDir": "~/home/sessions"}"#);
    assert_eq!(world.update("--provider pi", "out").prompts(), ["q1"]);
}

#[test]
fn members_of_any_wrong_type_give_a_valid_archive() {
    let log = Log::new("s").turn(1).tool("t", "edit", json!({"content": text("x")})).compaction("sum", "a1");
    let (log, world) = (log.edit("tr", json!({"content": "y"})).turn(2), World::new());
    for (number, entries) in mistyped(&log.lines[1..], 150).into_iter().enumerate() {
        let mut session = Log::new(&number.to_string());
        session.lines.extend(entries);
        session.save(&world);
    }
    let converted = world.convert("pi");
    assert_eq!((converted.run.code, converted.streams.len()), (0, 150), "{}", converted.run);
}

#[test]
fn it_keeps_the_contract() {
    let (world, parent) = (World::new(), Log::new("p").turn(1).compaction("sum", "a1"));
    crate::homes::pi::write_home(&world.path("home"), 100_000, 1);
    [&parent, &parent.fork("f").turn(2)].iter().for_each(|log| log.save(&world));
    assert!(asr_core::testkit::check(asr_core::table!(asr_pi::Pi), &world.path("home")).unwrap().sessions > 2);
}
