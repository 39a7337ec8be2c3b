use super::prelude::*;
use crate::support::Converted;

fn two_turns() -> Rollout {
    Rollout::new(1).turn("one").turn("two").clone()
}

/// Converts the two turns with `bytes` between them.
fn with_between(bytes: &[u8], arguments: &str) -> Converted {
    let (world, rollout) = (World::new(), two_turns());
    let (first, second) = (crate::support::jsonl(&rollout.lines[..10]), crate::support::jsonl(&rollout.lines[10..]));
    world.write(rollout.path(), [first.as_bytes(), bytes, second.as_bytes()].concat());
    let converted = world.update(&format!("home {arguments}"), "out");
    assert_eq!(
        (converted.prompts().len(), converted.tokens(), converted.only().all("state").len()),
        (2, (200, 20), 4),
        "{}",
        converted.run
    );
    converted
}

#[test]
fn a_malformed_line_is_a_gap_that_keeps_its_bytes() {
    let converted = with_between(b"{\"type\": oops}\n", "");
    assert_has!(converted.only().one("gap"), {"id": "11.0", "reason": "unparseable", "text": "{\"type\": oops}", "byteLength": 14});
    insta::assert_snapshot!(converted.run.stderr.lines().next().unwrap(), @"warning: codex:01a00001-86a0-7000-8000-0000000003e8 has 1 gap");
    assert_eq!(converted.run.code, 0);
    assert_eq!(with_between(b"oops\n", "--strict").run.code, 1);
}

#[test]
fn bytes_that_are_not_text_are_kept_in_base64() {
    assert_has!(with_between(b"{\"a\":\"\xe6\x97\"}\n", "").only().one("gap"), {"text": null, "base64": "eyJhIjoi5pcifQ=="});
}

#[test]
fn a_record_glued_to_a_torn_line_or_to_zeros_is_recovered() {
    for torn in [
        &b"{\"timestamp\":\"t\",\"payload\":{\"text\":\"cut \\\" {"[..],
        b"{\"payload\":{\"type\":\"message\"}",
        b"\0\0\0\0",
    ] {
        assert_has!(with_between(torn, "").only().one("gap"), {"text": String::from_utf8_lossy(torn)});
    }
}

#[test]
fn whole_records_that_share_a_line_are_split() {
    let converted = with_between(br#"{"timestamp":"t","type":"event_msg","payload":{"type":"context_compacted"}}"#, "");
    assert!(converted.only().all("gap").is_empty());
    assert_has!(converted.only().all("state")[2], {"id": "11+1.0", "_meta": {"com.openai.codex/position": {"line": 11, "piece": 1}}});
}

#[test]
fn an_unterminated_last_line_is_a_gap_only_if_it_does_not_parse() {
    let (world, rollout) = (World::new(), two_turns());
    world.write(rollout.path(), rollout.text().trim_end());
    assert!(world.convert("codex").only().all("gap").is_empty());
    world.write(rollout.path(), rollout.text() + "{\"timest");
    assert_has!(world.convert("codex").only().one("gap"), {"reason": "incomplete", "text": "{\"timest"});
}

#[test]
fn lines_past_a_limit_are_gaps_and_lines_within_it_are_kept() {
    let nested = |depth: usize| {
        format!(
            "{{\"type\":\"deep\",\"timestamp\":\"t\",\"payload\":{}{}}}\n",
            "[".repeat(depth - 1),
            "]".repeat(depth - 1)
        )
    };
    assert!(with_between(nested(256).as_bytes(), "").only().text.contains("com.openai.codex/deep"));
    assert_has!(with_between(nested(257).as_bytes(), "").only().one("gap"), {"reason": "over_limit"});
    assert_has!(with_between(nested(100_000).as_bytes(), "").only().one("gap"), {"reason": "over_limit"});

    let long = format!("{{\"type\":\"long\",\"timestamp\":\"t\",\"payload\":\"{}\"}}\n", "long ".repeat(600_000));
    assert!(with_between(long.as_bytes(), "").only().text.len() > long.len());
    assert_has!(with_between(long.as_bytes(), "--max-line 1MiB").only().one("gap"), {"reason": "over_limit", "byteLength": long.len() - 1, "text": null});
}

#[test]
fn unknown_lines_and_members_are_kept_exactly_and_named() {
    let lines = concat!(
        r#"{"timestamp":"t","type":"novel","payload":{"big":18446744073709551617,"text":"\u2028\ud800"}}"#,
        "\n",
        r#"{"timestamp":"t","type":"event_msg","payload":{"type":"item_completed","item":{"type":"Hologram"}}}"#,
        "\n",
        r#"{"timestamp":"t","type":"response_item","payload":{"type":"reasoning","summary":7,"mood":"calm"}}"#,
        "\n[1]\n",
    );
    let converted = with_between(lines.as_bytes(), "");
    assert!(converted.only().text.contains(lines.lines().next().unwrap()));
    assert!(converted.only().text.contains(r#""payload":{"summary":7,"mood":"calm"}"#));
    assert!(
        converted.run.stderr.contains("kept as vendor records: (untyped), event_msg/item_completed/Hologram, novel"),
        "{}",
        converted.run
    );
}

#[test]
fn separators_and_control_codes_stay_in_their_text() {
    let text = "a\u{2028}b\u{2029}c\u{85}d\0\x1b[2J";
    assert_eq!(Rollout::new(1).turn(text).convert().prompts(), [text]);
}

#[test]
fn files_that_hold_no_session_are_named_and_the_rest_converts() {
    let world = World::new();
    two_turns().save(&world);
    world.write(Rollout::new(2).path(), "");
    world.write(Rollout::new(3).path(), "{\"timestamp\":\"2026");
    world.write(Rollout::new(4).path(), crate::support::jsonl(&Rollout::new(4).turn("headless").lines[1..]));
    world.write(Rollout::new(5).path() + ".zst", &zstd::encode_all(two_turns().text().as_bytes(), 3).unwrap()[..60]);
    let converted = world.convert("codex");
    assert_eq!(converted.statuses(), ["converted", "empty", "unidentified", "unidentified", "unreadable"]);
    assert_eq!(converted.prompts(), ["one", "two"]);
    insta::assert_snapshot!(converted.run);
}

#[test]
fn a_compressed_file_that_breaks_off_keeps_what_came_before() {
    let (world, rollout) = (World::new(), two_turns());
    let frame = |lines: &[Value]| zstd::encode_all(crate::support::jsonl(lines).as_bytes(), 3).unwrap();
    world.write(
        rollout.path() + ".zst",
        [&frame(&rollout.lines[..10])[..], &frame(&rollout.lines[10..])[..40]].concat(),
    );
    let converted = world.convert("codex");
    assert_eq!((converted.run.code, converted.prompts()), (1, vec!["one".into()]));
    assert_has!(converted.only().one("gap"), {"reason": "unreadable"});
}

#[test]
fn a_bomb_of_tiny_lines_is_refused() {
    let (world, rollout) = (World::new(), two_turns());
    world.write(
        rollout.path() + ".zst",
        zstd::encode_all((rollout.text() + &"\n".repeat(5_000_000)).as_bytes(), 3).unwrap(),
    );
    let converted = world.convert("codex");
    assert!(converted.run.stderr.contains("expands far more than a session log can"), "{}", converted.run);
    assert_eq!(converted.prompts().len(), 2);
}

#[test]
fn a_torn_header_under_a_name_without_an_id_is_unidentified() {
    let world = World::new();
    world.write("home/sessions/renamed.jsonl", &two_turns().text()[30..]);
    assert_eq!(world.convert("codex").statuses(), ["unidentified"]);
}
