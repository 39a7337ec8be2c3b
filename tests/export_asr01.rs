//! The published Agent Session Record.

use serde_json::json;

use crate::assert_has;
use crate::support::World;
use crate::support::records::{LONE, REPEATED, Records, are_distinct, items, random_sessions};

#[test]
fn records_take_the_published_shapes() {
    let header =
        json!({"systemPrompt": "base", "repos": [{"branch": "main", "head": "abc"}], "_meta": {"x.y/native": 1}});
    let records = Records::new("a").with(header).prompt("p").prompt("p").with(json!({"echo": true}));
    let records = records.thought(None).with(json!({"inferenceId": "i"})).thought(Some("hm")).usage(10);
    let records =
        records.with(json!({"inferenceId": "i", "cost": {"amount": 0.5, "currency": "USD", "source": "reported"}}));
    let records = records
        .add(json!({"type": "file_change", "path": "a\\b", "oldPath": "C:\\c", "op": "rename", "status": "ok", "after": "x"}))
        .add(json!({"type": "x.y/unknown", "native": "CIPHERTEXT"}))
        .add(json!({"type": "gap", "reason": "incomplete", "text": "CIPHERTEXT"}))
        .compact("summary", &[])
        .rewind(1);
    let lines = World::new().exported("asr-0.1", &[records]);
    assert!(!json!(lines).to_string().contains("CIPHERTEXT"));
    assert_has!(lines, [
        {
            "type": "session", "formatVersion": "0.1", "seq": null, "_meta": null, "extensions": ["local.asr-host"],
            "repos": [{"path": "/work", "branch": "main", "head": null}],
            "missing": ["approvals", "commits", "native_data", "tools"],
        },
        {"role": "system", "origin": "instructions", "content": [{"text": "base"}]},
        {"role": "user", "author": "human"},
        {"inferenceId": "i", "content": [{"visibility": "encrypted", "summary": null}]},
        {"content": [{"visibility": "summary", "summary": ["hm"]}], "_meta": {"local.asr-host": {"undone": true}}},
        {"type": "inference", "id": "i", "usage": {"inputTokens": 10, "cacheReadTokens": 1}, "cost": {"source": "provider_reported"}},
        {"path": "a/b", "oldPath": "C:\\c", "op": "move", "status": "applied", "after": {"text": "x"}},
        {"type": "gap", "reason": "unparseable"},
        {"type": "message", "origin": "compaction", "content": [{"text": "summary"}]},
        {"type": "local.asr-host/rewind", "_meta": {"local.asr-host": {"record": {"to": "1"}}}},
        {"type": "session_info", "missing": ["context", "opaque_state", "reasoning", "repos"]},
    ]);
}

#[test]
fn a_call_id_pairs_one_call_with_one_result() {
    let records = Records::new("a").call("x").result("x", "shown").with(json!({"inContext": false})).result("x", "1");
    let lines = World::new().exported("asr-0.1", &[records.call("x").result("x", "2").result("x", "3")]);
    let native = json!({"local.asr-host": {"callId": "x"}});
    assert_has!(lines[1..], [
        {"callId": "x"},
        {"callId": null, "_meta": native},
        {"callId": "x", "status": "completed"},
        {"callId": "x_2", "_meta": native},
        {"callId": "x_2"},
        {"callId": null, "_meta": native},
        {"missing": ["call_ids"]},
    ]);
}

#[test]
fn native_json_is_made_portable() {
    let world = World::new();
    let input = json!({"list": [{REPEATED: 1, "a": 2}], "large": u64::MAX, "text": format!("{LONE}🦀\\ud83d")});
    let lines = world.exported("asr-0.1", &[Records::new("a").call("x").with(json!({"input": input}))]);
    assert_eq!(
        lines[1]["input"],
        json!({"list": [{"a": 2}], "large": u64::MAX.to_string(), "text": "\u{fffd}🦀\\ud83d"})
    );
    assert_has!(lines[2], {"missing": ["lone_surrogates", "repeated_keys"]});
    assert!(world.run("convert in -o - --format asr-0.1").stdout.contains(r#"[{"a":2}]"#));
}

#[test]
fn names_follow_the_grammar_of_references() {
    let lineage = json!({"spawnedBy": {"session": "my-agent:run:7 #é", "evidence": "native_field"}});
    let records = Records::new("a").with(json!({"agent": {"name": "my-agent"}, "lineage": lineage, "cwd": "here"}));
    assert_has!(World::new().exported("asr-0.1", &[records])[0], {
        "agent": {"name": "local.asr-host.my-agent"}, "cwd": null,
        "parent": {"session": "local.asr-host.my-agent:run%3A7%20%23é", "kind": "subagent"},
    });
}

#[test]
fn any_session_keeps_the_stream_rules_and_its_tokens() {
    let world = World::new();
    let lines = world.exported("asr-0.1", &random_sessions());
    for stream in lines.chunk_by(|_, next| next["type"] != "session") {
        let ids = |kind| stream.iter().filter(move |line| line["type"] == kind).filter_map(|line| line.get("callId"));
        assert!(are_distinct(stream.iter().map(|line| &line["id"])));
        assert!(are_distinct(ids("tool_call")) && are_distinct(ids("tool_result")));
    }
    assert!(lines.iter().flat_map(|line| items(&line["content"])).all(|part| part["opaque"].is_null()));
    let own = lines.iter().filter(|line| line["copiedFrom"].is_null());
    assert_eq!(own.filter_map(|line| line["usage"]["inputTokens"].as_u64()).sum::<u64>(), world.input_tokens());
}
