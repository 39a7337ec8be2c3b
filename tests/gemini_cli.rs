//! The Gemini CLI provider.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::{Converted, World, jsonl};

const CHATS: &str = "home/tmp/app/chats";
const TIME: &str = "2026-05-01T10:00:00.000Z";
const ACKNOWLEDGEMENT: &str = "Got it. Thanks for the additional context!";

fn header(id: &str) -> Value {
    json!({"sessionId": id, "projectHash": "abc", "startTime": TIME, "lastUpdated": TIME, "kind": "main"})
}

fn user(id: &str, text: &str) -> Value {
    json!({"id": id, "timestamp": TIME, "type": "user", "content": [{"text": text}]})
}

fn answer(id: &str, text: &str) -> Value {
    let tokens = json!({"input": 100, "output": 7, "cached": 40, "thoughts": 3, "tool": 0, "total": 110});
    json!({"id": id, "timestamp": TIME, "type": "gemini", "content": text, "tokens": tokens, "model": "gemini-pro"})
}

/// A model's message as the CLI writes it again from its history.
fn replayed(id: &str, parts: Value) -> Value {
    json!({"id": id, "timestamp": TIME, "type": "gemini", "content": parts})
}

fn with(mut value: Value, key: &str, member: Value) -> Value {
    value[key] = member;
    value
}

fn response(call: &str, output: &str) -> Value {
    json!([{"functionResponse": {"id": call, "name": "tool", "response": {"output": output}}}])
}

fn finished(call: &str, name: &str, args: Value, output: &str) -> Value {
    json!({"id": call, "name": name, "args": args, "status": "success", "result": response(call, output)})
}

fn calling(id: &str, calls: Value) -> Value {
    with(answer(id, ""), "toolCalls", calls)
}

fn results(id: &str, call: &str, output: &str) -> Value {
    with(user(id, ""), "content", response(call, output))
}

fn save(world: &World, id: &str, lines: &[Value]) {
    world.write(format!("{CHATS}/session-{id}.jsonl"), jsonl(&[header(id)]) + &jsonl(lines));
}

fn convert(lines: &[Value]) -> Converted {
    let world = World::new();
    save(&world, "s", lines);
    world.convert("gemini-cli")
}

/// As the CLI writes one: indented, with the header first.
fn document(id: &str, messages: &[Value]) -> String {
    let messages = format!("{:#}", json!(messages)).replace('\n', "\n  ");
    format!(
        "{{\n  \"sessionId\": \"{id}\",\n  \"projectHash\": \"abc\",\n  \"startTime\": \"{TIME}\",\n  \"messages\": {messages}\n}}"
    )
}

fn calls(converted: &Converted) -> usize {
    converted.own().filter(|record| record["type"] == "tool_call").count()
}

#[test]
fn a_message_that_is_written_four_times_counts_once() {
    let thoughts = json!([{"subject": "Plan", "description": "Look."}]);
    let first = with(answer("g", "Looking."), "thoughts", thoughts);
    let (args, output) = (json!({"command": "ls x"}), "Output: no such file\nExit Code: 2\nProcess Group PGID: 7");
    let scheduled = json!([{"id": "c", "name": "run_shell_command", "args": args, "status": "scheduled"}]);
    let done = with(finished("c", "run_shell_command", args.clone(), output), "resultDisplay", json!("no such file"));
    let call = json!({"functionCall": {"id": "c", "name": "run_shell_command", "args": args}});
    let parts = json!([{"text": "**Plan** Look.", "thought": true}, {"text": "Look"}, {"text": "ing.\n"}, call]);
    let converted = convert(&[
        user("u", "List it."),
        first.clone(),
        with(first.clone(), "toolCalls", scheduled),
        with(first, "toolCalls", json!([done])),
        results("r", "c", output),
        json!({"$patch": {"updates": [{"id": "g", "content": parts}]}}),
        json!({"$set": {"summary": "A listing"}}),
    ]);
    let stream = converted.only();
    assert_eq!(converted.context("s"), ["List it.", "<reasoning>", "Looking.", "call c", "result c"]);
    assert_eq!((converted.tokens(), stream.text.matches("no such file").count()), ((100, 10), 1));
    assert!(stream.all("compaction").is_empty());
    assert_has!(stream.one("inference"), {"inferenceId": "g", "model": {"id": "gemini-pro"}, "usage": {"input": {"cacheRead": 40}}});
    assert_has!(stream.one("tool_call"), {"kind": "execute", "requestedBy": "model", "inferenceId": "g", "input": args});
    assert_has!(stream.one("tool_result"), {"status": "error", "exec": {"exitCode": 2}});
    assert_has!(stream.all("session_info")[1], {"title": "A listing", "titleSource": "model"});
    assert!(stream.records.iter().all(|record| record["_meta"]["com.google.gemini-cli/position"].is_object()));
}

#[test]
fn usage_that_comes_late_or_never_gives_one_inference() {
    let unmetered = |id| with(answer(id, "Text."), "tokens", Value::Null);
    let converted = convert(&[user("u", "Go."), unmetered("a"), answer("a", "Text."), unmetered("b")]);
    assert_has!(converted.only().all("inference"), [{"inferenceId": "a"}, {"inferenceId": "b", "usage": null}]);
    assert_eq!(converted.tokens(), (100, 10));
}

#[test]
fn only_typed_text_is_a_human_prompt() {
    let files = ["Read @a", "\n--- Content from referenced files ---", "body", "\n--- End of content ---"];
    let converted = convert(&[
        user("c", "<session_context>\nToday\n</session_context>"),
        user("h", "<hook_context>lint</hook_context>"),
        user("s", "I ran the following shell command:\n```sh\nls\n```"),
        with(user("u", ""), "content", json!(files.map(|text| json!({"text": text})))),
        answer("a", "Read."),
        with(user("v", ""), "content", json!("<state_snapshot>pasted</state_snapshot>")),
        json!({"$set": {"lastUpdated": TIME}}),
        json!({"id": "e", "timestamp": TIME, "type": "error", "content": "Quota"}),
    ]);
    let world = World::new();
    let context = jsonl(&[header("s"), user("c", "<session_context>")]);
    world.write(format!("{CHATS}/s.jsonl"), context.replace('<', r"\u003c"));
    assert!(world.convert("gemini-cli").prompts().is_empty());
    assert_eq!(converted.prompts(), [files.join(" "), "<state_snapshot>pasted</state_snapshot>".into()]);
    let messages = converted.only().all("message");
    assert_has!(messages[3]["content"], [{"author": null}, {"author": "harness"}, {"author": "harness"}, {"author": "harness"}]);
    assert_has!(messages[6], {"inContext": false, "displayContent": [{"text": "Quota"}]});
}

#[test]
fn removals_are_rewinds_where_they_can_be_and_edits_where_not() {
    let start = [user("u1", "One"), answer("a1", "1"), user("u2", "Two"), answer("a2", "2")];
    for (edit, kind, context) in [
        (json!({"$rewindTo": "u2"}), "rewind", &["One", "1"][..]),
        (json!({"$rewindTo": "nowhere"}), "rewind", &[]),
        (json!({"$patch": {"removeIds": ["a2", "u2"]}}), "rewind", &["One", "1"]),
        (json!({"$patch": {"removeIds": ["a1"]}}), "compaction", &["One", "Two", "2"]),
        (json!({"$patch": {"orderIds": ["a1", "u1"]}}), "compaction", &["Two", "2", "1", "One"]),
        (json!({"$patch": {"id": "u1", "content": "Uno"}}), "compaction", &["Uno", "1", "Two", "2"]),
    ] {
        let converted = convert(&[&start[..], &[edit]].concat());
        converted.only().one(kind);
        assert_eq!(converted.context("s"), context);
        assert_eq!((converted.prompts().len(), converted.tokens()), (2, (200, 20)));
    }
}

#[test]
fn any_sequence_of_edits_leaves_the_list_that_the_cli_would_load() {
    let (world, mut rng, mut lists) = (World::new(), fastrand::Rng::with_seed(4), Vec::new());
    for session in 0..40 {
        let (mut lines, mut list) = (Vec::new(), Vec::<String>::new());
        for _ in 0..30 {
            let [id, other] = [(); 2].map(|()| format!("m{}", rng.u8(..9)));
            let place = list.iter().position(|held| *held == id);
            lines.push(match rng.u8(..8) {
                0 => (list.truncate(place.unwrap_or(0)), json!({"$rewindTo": id})).1,
                1 => (list.retain(|held| *held != id), json!({"$patch": {"removeIds": [id]}})).1,
                2 => (list.sort_by_key(|held| *held == id), json!({"$patch": {"orderIds": [id]}})).1,
                3 => {
                    list = vec![id, other];
                    list.dedup();
                    json!({"$set": {"messages": list.iter().map(|id| user(id, id)).collect::<Vec<_>>()}})
                }
                _ => (list.extend(place.is_none().then(|| id.clone())), user(&id, &id)).1,
            });
        }
        save(&world, &session.to_string(), &lines);
        lists.push(list);
    }
    let converted = world.convert("gemini-cli");
    for (session, list) in lists.iter().enumerate() {
        assert_eq!(&converted.context(&session.to_string()), list, "session {session}");
    }
}

#[test]
fn a_compaction_between_a_call_and_its_result_counts_the_kept_tail_once() {
    let call = json!([{"functionCall": {"id": "c", "name": "glob", "args": {}}}]);
    let start = [
        user("u1", "One"),
        answer("a1", "1"),
        user("u2", "Two"),
        calling("a2", json!([finished("c", "glob", json!({}), "x")])),
    ];
    let tail = [
        user("n1", "Untagged summary"),
        replayed("n2", json!([{"text": ACKNOWLEDGEMENT}])),
        user("n3", "Two"),
        replayed("n4", call),
    ];
    let patched = [&tail[..], &[json!({"$patch": {"removeIds": ["u1", "a1", "u2", "a2"]}})]].concat();
    for edit in [patched, vec![json!({"$set": {"messages": tail}})]] {
        let converted =
            convert(&[&start[..], &edit, &[results("r", "c", "x"), answer("a3", "3"), user("u3", "Two")]].concat());
        assert_eq!(
            converted.context("s"),
            ["Untagged summary", ACKNOWLEDGEMENT, "Two", "call c", "result c", "3", "Two"]
        );
        assert_eq!(converted.prompts(), ["One", "Two", "Two"]);
        assert_eq!((calls(&converted), converted.tokens()), (1, (300, 30)));
        assert_has!(converted.only().one("compaction"), {"kind": "summary", "summary": "Untagged summary"});
    }
}

#[test]
fn a_resume_that_rewrites_the_whole_list_changes_nothing() {
    let context = user("c", "<session_context>Today</session_context>");
    let converted = convert(&[
        context.clone(),
        user("u", "One"),
        answer("a", "1"),
        header("s"),
        json!({"$set": {"messages": [context]}}),
        json!({"$set": {"messages": [context, user("u", "One"), replayed("a", json!([{"text": "1"}]))]}}),
    ]);
    assert_eq!([converted.only().all("message").len(), converted.only().all("rewind").len()], [3, 0]);
    assert_eq!((converted.context("s").len(), converted.tokens()), (3, (100, 10)));
}

#[test]
fn a_masked_result_replaces_the_original_in_the_context_only() {
    let update = json!({"id": "a", "toolCalls": [{"id": "c", "result": response("c", "masked")}]});
    let converted = convert(&[
        calling("a", json!([finished("c", "glob", json!({}), "whole")])),
        results("r", "c", "whole"),
        json!({"$patch": {"updates": [update, {"id": "r", "content": response("c", "masked")}]}}),
    ]);
    let results = converted.only().all("tool_result");
    assert_has!(results, [{"content": [{"text": "whole"}]}, {"content": [{"text": "masked"}], "copiedFrom": {"record": results[0]["id"]}}]);
    assert_has!(converted.only().one("compaction"), {"kind": "edit", "replacement": [{}, {"ref": results[1]["id"]}]});
}

#[test]
fn tools_give_file_changes_plans_questions_and_subagents() {
    let diff =
        json!({"filePath": "/a", "fileDiff": "@@", "originalContent": "x", "newContent": "y", "isNewFile": false});
    let world = World::new();
    let entries = json!([
        with(finished("e", "replace", json!({}), "ok"), "resultDisplay", diff),
        finished("t", "write_todos", json!({"todos": [{"description": "Do", "status": "pending"}]}), "ok"),
        finished("q", "ask_user", json!({"questions": [{"question": "Why?"}]}), r#"{"answers":{"0":"So"}}"#),
        with(finished("i", "invoke_agent", json!({}), "ok"), "agentId", json!("child")),
        with(finished("m", "find", json!({}), "[Operation Cancelled]"), "status", json!("cancelled")),
    ]);
    save(&world, "s", &[calling("a", entries)]);
    world.write_lines(
        format!("{CHATS}/s/child.jsonl"),
        &[with(header("child"), "kind", json!("subagent")), user("u", "Task")],
    );
    world.write("home/projects.json", r#"{"projects": {"/work/app": "app"}}"#);
    let converted = world.convert("gemini-cli");
    let stream = &converted.streams["s"];
    assert_has!(stream.one("file_change"), {"path": "/a", "op": "modify", "patch": "@@", "before": "x", "after": "y", "callId": "e"});
    assert_has!(stream.one("plan"), {"items": [{"text": "Do", "status": "pending"}]});
    assert_has!(stream.one("input_request"), {"questions": [{"id": "0", "text": "Why?"}]});
    assert_has!(stream.one("input_response"), {"answers": [{"questionId": "0", "values": ["So"]}]});
    assert_has!(stream.all("tool_result")[3..], [{"subagent": {"session": "gemini-cli:child"}}, {"status": "cancelled"}]);
    assert_has!(converted.streams["child"].header(), {"cwd": "/work/app", "lineage": {"spawnedBy": {"session": "gemini-cli:s"}}});
    assert!(converted.prompts().is_empty());
}

#[test]
fn spilled_output_is_read_from_the_home_and_from_nowhere_else() {
    let world = World::new();
    let outside = world.write("elsewhere/private.txt", "private text");
    world.write("home/tmp/app/tool-outputs/session-s/c.txt", "all of it");
    let cut = |call, path: &str| {
        finished(
            call,
            "run_shell_command",
            json!({"command": "x"}),
            &format!("Output too large. For full output see: {path}\nal"),
        )
    };
    save(
        &world,
        "s",
        &[calling("a", json!([cut("c", "/moved/session-s/c.txt"), cut("d", outside.to_str().unwrap())]))],
    );
    let converted = world.convert("gemini-cli");
    assert_has!(converted.only().all("tool_result"), [{"exec": {"output": "all of it"}}, {"exec": {"output": null}}]);
    assert_has!(converted.manifest["sessions"], [{"degraded": true}]);
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink(outside, world.path("home/tmp/app/tool-outputs/session-s/private.txt")).unwrap();
        assert!(!world.convert("gemini-cli").only().text.contains("private text"));
    }
}

#[test]
fn an_exit_code_is_read_whatever_the_escapes_and_the_case_of_the_ending() {
    let output = "<untrusted_context>\nOutput: no\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>";
    let lines = [header("s"), calling("a", json!([finished("c", "run_shell_command", json!({}), output)]))];
    let world = World::new();
    world.write("chat.JSONL", crate::support::with_escapes(&jsonl(&lines)));
    assert_has!(world.update("chat.JSONL", "out").only().one("tool_result"), {"status": "error", "exec": {"exitCode": 2}});
}

#[test]
fn an_import_owns_its_copies_only_when_their_source_is_gone() {
    let (world, shared) = (World::new(), [user("c", "<session_context>"), user("u", "One"), answer("a", "1")]);
    let notice = json!({"id": "import-1", "type": "info", "content": "Imported session from /tmp/export.json"});
    save(&world, "z", &shared);
    save(&world, "fork", &[&[notice], &shared[..], &[user("v", "Two"), answer("b", "2")]].concat());
    for converted in [world.convert("gemini-cli"), world.update(&format!("{CHATS}/session-fork.jsonl"), "one")] {
        assert_has!(converted.streams["fork"].header(), {"lineage": {"forkedFrom": {"session": "gemini-cli:z", "evidence": "derived"}}});
        assert_eq!(converted.tokens().0, 100 * converted.streams.len() as u64);
    }
    std::fs::remove_file(world.path(format!("{CHATS}/session-z.jsonl"))).unwrap();
    assert_eq!(world.convert("gemini-cli").prompts(), ["One", "Two"]);
}

#[test]
fn the_files_of_one_session_make_one_stream() {
    let (world, first) = (World::new(), [user("u", "One"), answer("a", "1")]);
    world.write(format!("{CHATS}/session-s.json"), document("s", &first));
    save(&world, "s", &[&first[..], &[user("v", "Two")]].concat());
    world.write_lines(format!("{CHATS}/session-t.jsonl"), &[header("s"), user("c", "<session_context>")]);
    let converted = world.convert("gemini-cli");
    assert_eq!(converted.statuses(), ["converted", "duplicate", "duplicate"]);
    assert_eq!(converted.context("s"), ["One", "1", "Two"]);

    let later = with(header("s"), "startTime", json!("2026-06-01T10:00:00.000Z"));
    world.write_lines(format!("{CHATS}/session-t.jsonl"), &[later, user("u", "One"), answer("b", "Other")]);
    let converted = world.convert("gemini-cli");
    assert_eq!(converted.context("s"), ["One", "Other"]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (2, (200, 20)));
}

#[test]
fn a_document_that_grew_replaces_its_earlier_stream() {
    let (world, messages) = (World::new(), [user("u", "One"), answer("a", "1"), user("v", "Two"), answer("b", "2")]);
    for count in [2, 4] {
        world.write(format!("{CHATS}/session-s.json"), document("s", &messages[..count]));
        assert_eq!(world.update("home", "out").context("s").len(), count);
    }
    assert_eq!(world.files("out").keys().filter(|name| name.ends_with(".jsonl")).count(), 1);
}

#[test]
fn damage_becomes_gaps_and_the_rest_converts() {
    let (world, messages) =
        (World::new(), [user("u", "One"), answer("a", "Broken"), user("v", "Two"), answer("b", "Cut")]);
    let text = document("d", &messages).replace("\"Broken\"", "\"Bro");
    world.write(format!("{CHATS}/session-d.json"), &text[..text.find("Cut").unwrap()]);
    world.write(
        format!("{CHATS}/session-l.jsonl"),
        format!("{{\"sessionI\n{}[1]\n{{\"id\":", jsonl(&[user("w", "Three")])),
    );
    world.write(format!("{CHATS}/session-e.jsonl"), "");
    world.write(format!("{CHATS}/session-x.json"), "no session");
    let converted = world.convert("gemini-cli");
    assert_eq!(converted.prompts(), ["One", "Two", "Three"]);
    assert_eq!(converted.statuses(), ["converted", "converted", "empty", "unidentified"]);
    assert_eq!(converted.streams["d"].all("gap").len(), 2);
    assert_has!(converted.streams["session-l"].all("gap"), [{"reason": "unparseable"}, {"reason": "incomplete"}]);
    assert_has!(converted.streams["session-l"].one("com.google.gemini-cli/unknown"), {"native": [1]});
}

#[test]
fn files_as_people_save_them_give_the_same_bytes() {
    let messages = [user("u", "One"), answer("a", "1")];
    for (name, text) in [("s.json", document("s", &messages)), ("s.jsonl", jsonl(&[header("s")]) + &jsonl(&messages))] {
        let stream = |ending: &str, bytes: &[u8]| {
            let world = World::new();
            world.write(format!("{CHATS}/{name}{ending}"), bytes);
            world.update("home", "out").only().text.clone()
        };
        let clean = stream("", text.as_bytes());
        assert_eq!(stream("", format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).as_bytes()), clean);
        assert_eq!(stream(".zst", &zstd::encode_all(text.as_bytes(), 1).unwrap()), clean);
    }
}

#[test]
fn it_keeps_the_contract_and_claims_no_archive() {
    let world = World::new();
    crate::homes::gemini_cli::write_home(&world.path("home"), 150_000, 1);
    world.write(format!("{CHATS}/session-d.json"), document("d", &[user("u", "One"), answer("a", "1")]));
    let table = asr_core::table!(asr_gemini_cli::GeminiCli);
    assert!(asr_core::testkit::check(table, &world.path("home")).unwrap().sessions > 1);
    world.convert("gemini-cli");
    assert!(!asr_core::Provider::recognizes(&asr_gemini_cli::GeminiCli, &world.path("out")));
}
