//! Branches, parallel results, responses over several lines, and compaction.

use super::*;
use crate::assert_has;

#[test]
fn a_line_with_an_earlier_parent_is_a_rewind_and_undone_work_still_counts() {
    let log = Log::new(A).turn(1).turn(2).under("a1").turn(3);
    assert_eq!(log.convert().context(A), ["q1", "a1", "q3", "a3"]);
    assert_eq!(log.clone().under("a2").turn(4).convert().context(A), ["q1", "a1", "q2", "a2", "q4", "a4"]);

    let converted = log.under(Value::Null).turn(5).convert();
    assert_eq!(converted.context(A), ["q5", "a5"]);
    assert_has!(converted.only().all("rewind"), [{"to": "2", "reason": "branch"}, {"to": null}]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (4, (444, 20)));
}

#[test]
fn parallel_results_progress_and_hooks_are_no_branches() {
    let hook = json!({"attachment": {"type": "hook_success"}, "rendered": [{"content": "hook"}]});
    let log = Log::new(A).prompt("q").call("c1", "m", "Bash", json!({})).call("c2", "m", "Read", json!({}));
    let log = log.under("c1").node("p", "progress", json!({})).under("c2").result("c2", "two");
    let log = log.node("h", "attachment", hook).under("p").result("c1", "one");
    let converted =
        log.under("h").call("c3", "m", "Read", json!({})).result("c3", "three").under("c1r").reply("a").convert();
    let expected = ["q", "call c1", "call c2", "result c2", "hook", "result c1", "call c3", "result c3", "a"];
    assert_eq!(converted.context(A), expected);
    assert!(converted.only().all("rewind").is_empty());
    assert_eq!(converted.tokens(), (222, 10));
}

#[test]
fn a_rewind_to_one_result_keeps_its_siblings() {
    let log = Log::new(A).prompt("q").call("c1", "m", "Bash", json!({})).call("c2", "m", "Bash", json!({}));
    let log = log.under("c1").result("c1", "").under("c2").result("c2", "").reply("a").under("c1r").prompt("again");
    assert_eq!(log.convert().context(A), ["q", "call c1", "call c2", "result c1", "result c2", "again"]);
}

#[test]
fn a_response_counts_once_with_its_largest_output_even_between_the_lines_of_another() {
    let text = |text| json!({"type": "text", "text": text});
    let early = json!({"message": {"stop_reason": null, "usage": {"output_tokens": 1}}});
    let begun = Log::new(A).prompt("q").block("one", "m", text("one")).with(early);
    let unfinished = begun.convert();
    assert_has!(unfinished.only().one("inference"), {"partial": true, "usage": {"output": {"total": 1}}});
    assert!(losses(&unfinished, A).contains(&"usage"));

    let whole = begun.clone().block("two", "m", text("two")).convert();
    assert_has!(whole.only().one("inference"), {
        "model": {"id": "claude-test"}, "partial": null, "stopReason": "end_turn",
        "usage": {"input": {"total": 111, "cacheRead": 100, "cacheWrite": 10}, "output": {"total": 5}},
    });
    let id = &whole.only().one("inference")["inferenceId"];
    assert_has!(whole.only().all("message"), [{}, {"inferenceId": id, "author": "model"}, {"inferenceId": id}]);

    let interleaved = begun.under("q").reply("other").under("one").block("two", "m", text("two")).convert();
    assert_eq!(interleaved.tokens(), (222, 10));
    assert_eq!(interleaved.context(A), ["q", "one", "two"]);
}

#[test]
fn responses_that_a_proxy_gave_one_id_all_count() {
    let log = Log::new(A).prompt("q").call("c1", "same", "Bash", json!({})).result("c1", "");
    let log = log.call("c2", "same", "Bash", json!({})).with(json!({"message": {"usage": {"input_tokens": 2}}}));
    assert_eq!(log.convert().tokens(), (223, 10));
}

#[test]
fn a_compaction_keeps_its_summary_then_the_preserved_lines() {
    let listed = json!({"trigger": "auto", "preservedMessages": {"anchorUuid": "sum", "uuids": ["q2", "a2"]}});
    let reminder = json!({"attachment": {"type": "date"}, "rendered": [{"content": "today"}]});
    let log =
        Log::new(A).turn(1).turn(2).boundary("b", listed).node("d", "attachment", reminder).summary("sum").turn(3);
    let converted = log.convert();
    assert_eq!(converted.context(A), ["today", "sum", "q2", "a2", "q3", "a3"]);
    assert_has!(converted.only().one("compaction"), {"kind": "summary", "trigger": "auto", "summary": "sum"});
    assert_eq!(converted.prompts(), ["q1", "q2", "q3"]);
    assert_eq!(log.clone().under("sum").turn(4).convert().context(A), ["today", "sum", "q2", "a2", "q4", "a4"]);
    assert_eq!(log.under("a1").turn(4).convert().context(A), ["q1", "a1", "q4", "a4"]);
}

#[test]
fn a_preserved_stretch_follows_its_anchor_and_can_be_continued_from_its_tail() {
    let context = |anchor| {
        let facts = json!({"preservedSegment": {"headUuid": "q2", "tailUuid": "a2", "anchorUuid": anchor}});
        Log::new(A)
            .turn(1)
            .turn(2)
            .turn(3)
            .boundary("b", facts)
            .summary("sum")
            .under("a2")
            .prompt("q")
            .convert()
            .context(A)
    };
    assert_eq!(context("sum"), ["sum", "q2", "a2", "q"]);
    assert_eq!(context("b"), ["q2", "a2", "sum", "q"]);
}

#[test]
fn half_a_compaction_still_replaces_the_context() {
    let without_summary = Log::new(A).turn(1).boundary("b", json!({})).turn(2).convert();
    assert_eq!(without_summary.context(A), ["q2", "a2"]);
    assert!(losses(&without_summary, A).contains(&"context"));
    assert_eq!(Log::new(A).turn(1).under(Value::Null).summary("sum").convert().context(A), ["sum"]);
}

#[test]
fn lines_that_are_written_again_count_once() {
    let mut log = Log::new(A).turn(1).turn(2);
    log.lines.extend_from_within(..2);
    let repeated = log.convert();
    assert_eq!((repeated.context(A).len(), repeated.prompts().len(), repeated.tokens()), (4, 2, (222, 10)));

    let moved = Log::new(A).turn(1).turn(2).boundary("b", json!({})).summary("sum").turn(2).convert();
    assert_eq!(moved.context(A), ["sum", "q2", "a2"]);
    assert_eq!((moved.prompts().len(), moved.tokens()), (2, (222, 10)));
}

#[test]
fn any_tree_ends_with_the_path_to_its_last_line() {
    for seed in 0..12 {
        let (mut rng, mut log) = (fastrand::Rng::with_seed(seed), Log::new(A));
        let mut paths = vec![(Value::Null, Vec::new())];
        for step in 0..25 {
            let (parent, mut path) = paths[if rng.bool() { rng.usize(..paths.len()) } else { paths.len() - 1 }].clone();
            let name = step.to_string();
            log = log.under(parent);
            match rng.u8(..5) {
                0 => (log, path) = (log.boundary(&format!("b{name}"), json!({})).summary(&name), vec![name]),
                1 => {
                    log = log.call(&name, &name, "Bash", json!({})).result(&name, "");
                    path.extend([format!("call {name}"), format!("result {name}")]);
                }
                _ => {
                    log = log.turn(&name);
                    path.extend([format!("q{name}"), format!("a{name}")]);
                }
            }
            paths.push((log.leaf.clone(), path));
        }
        assert_eq!(log.convert().context(A), paths.pop().unwrap().1, "seed {seed}");
    }
}
