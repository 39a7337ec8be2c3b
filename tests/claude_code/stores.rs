//! Finding sessions and the files beside them.

use std::fs;

use super::*;
use crate::assert_has;

fn spilling(path: &str) -> Log {
    let preview = format!("<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview");
    Log::new(A).prompt("q").call("c", "m", "Bash", json!({})).result("c", &preview)
}

#[test]
fn spilled_output_is_found_in_a_moved_home_and_outlives_its_file() {
    let world = World::new();
    spilling(&format!(r"C:\old\projects\x\{A}\tool-results\b1.txt")).save(&world);
    assert!(losses(&world.update("home", "out"), A).contains(&"tool_output"));
    let spill = world.write(format!("{PROJECT}/{A}/tool-results/b1.txt"), "all of it");
    assert_has!(world.update("home", "out").only().one("tool_result"), {"exec": {"output": "all of it"}});
    fs::remove_file(spill).unwrap();
    assert_has!(world.update("home", "out").only().one("tool_result"), {"exec": {"output": "all of it"}});
}

#[test]
fn a_log_cannot_bring_in_a_file_from_outside_the_home() {
    let world = World::new();
    let private = world.write(format!("elsewhere/{A}/tool-results/key.txt"), "private words");
    spilling(private.to_str().unwrap()).save(&world);
    assert!(!world.convert("claude-code").only().text.contains("private words"));
    #[cfg(unix)]
    {
        fs::create_dir_all(world.path(format!("{PROJECT}/{A}/tool-results"))).unwrap();
        std::os::unix::fs::symlink(private, world.path(format!("{PROJECT}/{A}/tool-results/key.txt"))).unwrap();
        assert!(!world.convert("claude-code").only().text.contains("private words"));
    }
}

#[test]
fn results_read_the_same_however_they_are_escaped() {
    let (short, refusal) = ("Ελλάδα привет", "The user doesn't want to proceed");
    let log = spilling("/gone/b1.txt").call("d", "n", "Bash", json!({})).result("d", short);
    let log = log.with(json!({"toolUseResult": {"stdout": short}})).call("e", "o", "Bash", json!({}));
    let log =
        log.user("er", json!([{"type": "tool_result", "tool_use_id": "e", "is_error": true, "content": refusal}]));
    let (world, clean) = (World::new(), log.convert());
    world.write(log.path(), crate::support::with_escapes(&log.text()));
    assert_eq!(world.convert("claude-code").only().records, clean.only().records);
    assert_has!(clean.only().all("tool_result")[2], {"status": "denied"});
}

#[test]
fn side_calls_count_and_the_stored_title_comes_last() {
    let world = World::new();
    Log::new(A).turn(1).save(&world);
    let came = json!({"source": "compact", "came": {"usage": {"input_tokens": 9, "output_tokens": 2}}});
    let calls = Log::new(A).node("s", "attachment", json!({"attachment": {"sent": {"model": "small"}}}));
    let calls = calls.node("r", "attachment", json!({"attachment": came}));
    world.write(format!("{PROJECT}/{A}/subagents/model-calls/calls.jsonl.record"), calls.text());
    world.write(format!("{PROJECT}/{A}/custom-title.json"), r#"{"customTitle": "Named"}"#);
    let converted = world.convert("claude-code");
    assert_eq!(converted.tokens(), (120, 7));
    assert_has!(converted.only().all("inference")[0], {"purpose": "compaction", "model": {"requested": "small"}});
    assert_has!(converted.only().records.last(), {"title": "Named", "assembly": "snapshot"});
}

#[test]
fn one_file_gives_the_stream_that_the_whole_home_gives() {
    let (world, parent) = (World::new(), Log::new(A).turn(1));
    let fork = parent.copy_as(B).turn(2);
    [&parent, &fork, &Log::new(C).turn(3)].iter().for_each(|log| log.save(&world));
    let (whole, one) = (world.update("home", "whole"), world.update(&fork.path(), "one"));
    assert_eq!(one.streams[B].text, whole.streams[B].text);
    assert!(!one.streams.contains_key(C));
}

#[test]
fn a_session_is_the_same_however_it_was_saved() {
    let log = Log::new(A).prompt("Größe\u{2028}").reply("a");
    let (text, expected) = (log.text(), log.convert());
    let forms = [
        (log.path() + ".zst", zstd::encode_all(text.as_bytes(), 1).unwrap()),
        (log.path(), format!("\u{feff}{}", text.trim_end().replace('\n', "\r\n")).into()),
        ("home/renamed.jsonl".into(), text.replace(",\"", ", \"").into()),
    ];
    for (path, bytes) in forms {
        let world = World::new();
        world.write(&path, bytes);
        assert_eq!(world.update("home", "out").texts(), expected.texts(), "{path}");
    }
}

#[test]
fn of_two_files_of_a_session_a_prefix_is_a_duplicate_and_a_diverged_one_is_kept() {
    let (world, start) = (World::new(), Log::new(A).turn(1));
    start.clone().turn(2).turn(3).save(&world);
    let elsewhere = format!("home/projects/-moved/{A}.jsonl");
    world.write(&elsewhere, start.text());
    world.write(format!("{PROJECT}/{B}.jsonl"), "");
    assert_eq!(world.convert("claude-code").statuses(), ["converted", "duplicate", "empty"]);

    world.write(&elsewhere, start.turn("-diverged").text());
    assert_eq!(world.convert("claude-code").prompts(), ["q1", "q2", "q3"]);
    assert!(world.files("out").values().any(|file| String::from_utf8_lossy(file).contains("a-diverged")));
}

#[test]
fn it_recognizes_its_own_homes_only() {
    use asr_core::Provider;
    let world = World::new();
    let log = Log::new(A).turn(1);
    log.save(&world);
    world.convert("claude-code");
    let other = json!({"type": "user", "uuid": "u", "parentUuid": null, "sessionId": A, "message": {"parts": []}});
    world.write_lines(format!("other/projects/-x/{A}.jsonl"), &[other]);
    let recognizes = |path: &str| asr_claude_code::ClaudeCode.recognizes(&world.path(path));
    assert_eq!(["home", "home/projects", PROJECT, &log.path()].map(recognizes), [true; 4]);
    assert_eq!(["out", "out/sessions", "other"].map(recognizes), [false; 3]);
}

#[test]
fn it_keeps_the_contract() {
    let world = World::new();
    crate::homes::claude_code::write_home(&world.path("home"), 150_000, 1);
    let parent = spilling("tool-results/b.txt").boundary("b", json!({})).summary("sum").turn(1);
    parent.save(&world);
    parent.copy_as(B).turn(2).save(&world);
    world.write(format!("{PROJECT}/{A}/tool-results/b.txt"), "Größe");
    let old = Log::new(C).turn(3).under(Value::Null).prompt("inner").with(json!({"isSidechain": true}));
    old.all_with(json!({"version": "1.0.1"})).save(&world);
    let checked = asr_core::testkit::check(asr_core::table!(asr_claude_code::ClaudeCode), &world.path("home")).unwrap();
    assert!(checked.sessions > 4);
}

#[test]
fn the_row_of_a_file_that_sessions_share_does_not_depend_on_threads() {
    let world = World::new();
    for number in 0..60 {
        let id = format!("aaaaaaaa-0000-4000-8000-{number:012}").leak();
        let long = (0..40).fold(Log::new(id), |log, turn| log.turn(format!("{number}.{turn}")));
        let log = long.under(Value::Null).prompt(&format!("inner{number}")).with(json!({"isSidechain": true}));
        log.all_with(json!({"version": "1.0.1"})).save(&world);
    }
    let [one, many] = ["1", "8"].map(|jobs| world.update(&format!("--jobs {jobs} home"), jobs).manifest);
    assert_eq!(one["sessions"].as_array().unwrap().len(), 120);
    assert_eq!(one["sources"], many["sources"]);
}
