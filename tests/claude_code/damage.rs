//! What crashes, other writers and future versions leave in a file.

use super::*;
use crate::assert_has;

fn convert_text(text: String) -> Converted {
    let world = World::new();
    world.write(Log::new(A).path(), text);
    world.convert("claude-code")
}

#[test]
fn a_line_whose_parent_was_never_written_follows_the_one_before() {
    let converted = Log::new(A).turn(1).under("unwritten").turn(2).convert();
    assert_eq!(converted.context(A), ["q1", "a1", "q2", "a2"]);
    assert!(losses(&converted, A).contains(&"context"));
}

#[test]
fn runs_of_zeros_are_gaps_and_the_rest_is_read() {
    let zeros = "\0".repeat(200);
    let converted =
        convert_text(Log::new(A).turn(1).turn(2).text().replacen('\n', &format!("\n{zeros}\n"), 1) + &zeros);
    assert_has!(converted.only().all("gap"), [{"byteLength": 200}, {"byteLength": 200}]);
    assert_eq!((converted.context(A).len(), converted.tokens()), (4, (222, 10)));
}

#[test]
fn a_line_that_was_appended_to_a_torn_one_is_recovered() {
    let lines = Log::new(A).turn(1).turn(2).lines;
    let converted = convert_text(jsonl(&lines[..1]) + &lines[1].to_string()[..40] + &jsonl(&lines[2..]));
    assert_eq!(converted.context(A), ["q1", "q2", "a2"]);
    assert_has!(converted.only().one("gap"), {"reason": "unparseable", "byteLength": 40});
}

#[test]
fn half_an_emoji_stays_as_it_was_written() {
    let log = Log::new(A).prompt("q").call("c", "m", "Bash", json!({})).result("c", "cut HERE");
    let converted = convert_text(log.text().replace("HERE", r"\ud83d"));
    assert!(converted.only().text.contains(r#""text":"cut \ud83d""#));
    assert!(converted.only().all("gap").is_empty());
}

#[test]
fn members_of_any_wrong_type_give_a_valid_archive() {
    let hunks =
        json!({"structuredPatch": [{"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["+"]}]});
    let log = Log::new(A).turn(1).tool("e", "Edit", json!({"file_path": "/f"}), hunks);
    let log = log.boundary("b", json!({"preservedMessages": {"uuids": ["a1"]}})).summary("sum").turn(2);
    let log = log.state(json!({"type": "cost-state", "totalCostUSD": 1.5}));
    let world = World::new();
    for (number, lines) in crate::support::mistyped(&log.lines, 150).iter().enumerate() {
        world.write_lines(format!("home/projects/-{number}/{number:08}{}.jsonl", &A[8..]), lines);
    }
    let converted = world.convert("claude-code");
    assert_eq!((converted.run.code, converted.streams.len()), (0, 150), "{}", converted.run);
}
