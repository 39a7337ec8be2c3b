//! Forks and subagents: what is shared counts once, and each has its link.

use super::*;
use crate::assert_has;

fn named(session: &str) -> String {
    format!("claude-code:{session}")
}

fn lineage<'c>(converted: &'c Converted, session: &str) -> &'c Value {
    &converted.streams[session].header()["lineage"]
}

#[test]
fn a_copy_without_a_link_belongs_to_the_lowest_id() {
    let shared = Log::new(B).turn(1);
    let converted = convert(&[&shared.copy_as(A).turn(2), &shared.turn(3)]);
    assert_eq!((converted.prompts(), converted.tokens()), (["q1", "q2", "q3"].map(String::from).into(), (333, 15)));
    assert_eq!(converted.context(B), ["q1", "a1", "q3", "a3"]);
    assert_has!(lineage(&converted, B), {
        "forkedFrom": {"session": named(A), "evidence": "derived"},
        "inherits": {"mode": "copied", "from": named(A), "localThroughId": "2"},
    });
    assert_has!(converted.streams[B].all("inference"), [{"copiedFrom": {"session": named(A)}}, {"copiedFrom": null}]);
}

#[test]
fn each_sign_of_a_fork_outranks_the_lowest_id() {
    let signs = [
        (json!({"forkedFrom": {"sessionId": B}}), "native_field"),
        (json!({"requestSessionId": B}), "native_structure"),
        (json!({"sessionId": B}), "derived"),
    ];
    for (sign, evidence) in signs {
        let parent = Log::new(B).turn(1);
        let converted = convert(&[&parent.copy_as(A).all_with(sign).turn(2), &parent]);
        assert_has!(lineage(&converted, A), {"forkedFrom": {"session": named(B), "evidence": evidence}});
        assert_has!(lineage(&converted, B), {"root": true});
        assert_eq!(converted.tokens(), (222, 10));
    }
}

#[test]
fn a_fork_of_a_fork_names_the_nearest_and_each_copy_its_owner() {
    let root = Log::new(C).turn(1);
    let middle = root.copy_as(B).with(json!({"requestSessionId": C})).turn(2);
    let last = middle.copy_as(A).with(json!({"requestSessionId": B})).turn(3);
    let converted = convert(&[&root, &middle, &last]);
    assert_has!(lineage(&converted, A), {"forkedFrom": {"session": named(B)}});
    assert_has!(converted.streams[A].all("inference"), [
        {"copiedFrom": {"session": named(C)}}, {"copiedFrom": {"session": named(B)}}, {"copiedFrom": null},
    ]);
}

#[test]
fn a_fork_that_begins_in_the_middle_of_its_parent_is_found() {
    let compacted = Log::new(B).turn(1).boundary("b", json!({})).summary("sum").turn(2);
    let restarted = Log::new(B).turn(1).under(Value::Null).turn(2);
    for (parent, sign) in [(compacted, json!({})), (restarted, json!({"requestSessionId": B}))] {
        let mut fork = parent.copy_as(A).with(sign).turn(3);
        fork.lines.drain(..2);
        let converted = convert(&[&parent, &fork]);
        assert_eq!((converted.prompts().len(), converted.tokens()), (3, (333, 15)));
        assert_has!(lineage(&converted, A), {"forkedFrom": {"session": named(B)}});
    }
}

#[test]
fn an_unlinked_fork_of_a_second_first_prompt_is_told_by_the_time_of_its_opening_lines() {
    let later = "2026-03-01T11:00:00.000Z";
    let openings = [
        json!({"type": "queue-operation", "operation": "enqueue", "timestamp": later}),
        json!({"type": "file-history-snapshot", "snapshot": {"timestamp": later}}),
    ];
    for opening in openings {
        let (world, parent) = (World::new(), Log::new(B).turn(1).under(Value::Null).turn(2));
        for session in [A, C] {
            let mut fork = parent.copy_as(session).turn(session);
            fork.lines.splice(..2, [opening.clone()]);
            fork.save(&world);
        }
        assert_eq!(world.update("home", "out").tokens(), (333, 15));
        parent.save(&world);
        let converted = world.update("home", "out");
        assert_eq!((converted.prompts().len(), converted.tokens()), (4, (444, 20)));
        assert_has!([A, C].map(|fork| &lineage(&converted, fork)["forkedFrom"]["session"]), [named(B), named(B)]);
    }
}

#[test]
fn a_fork_is_converted_again_when_the_parent_that_it_does_not_name_appears() {
    let (world, parent) = (World::new(), Log::new(B).turn(1).boundary("b", json!({})).summary("sum").turn(2));
    let mut fork = parent.copy_as(A).turn(3);
    fork.lines.drain(..2);
    fork.save(&world);
    assert_eq!(world.update("home", "out").tokens(), (222, 10));
    parent.save(&world);
    assert_eq!(world.update("home", "out").tokens(), (333, 15));
}

#[test]
fn history_that_was_copied_under_new_uuids_is_known_by_its_responses() {
    let old = json!({"version": "1.0.40"});
    let copy = Log::new(B).user("x", "q1").block("y", "a1", json!({"type": "text", "text": "a1"})).turn(2);
    let converted = convert(&[&Log::new(A).turn(1).all_with(old.clone()), &copy.all_with(old)]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (2, (222, 10)));
}

#[test]
fn a_fork_that_carries_on_a_running_cost_has_its_own_share() {
    let cost = |dollars, start| json!({"type": "cost-state", "totalCostUSD": dollars, "startTime": start});
    let parent = Log::new(A).turn(1);
    let fork = |session| parent.copy_as(session).with(json!({"requestSessionId": A})).turn(session);
    let (carrying, fresh) = (fork(B).state(cost(0.75, 1)), fork(C).state(cost(0.1, 2)));
    let parent = parent.state(cost(0.5, 1)).turn(2).state(cost(0.6, 1));
    let converted = convert(&[&parent, &carrying, &fresh]);
    assert_has!(converted.streams[B].one("usage_summary"), {"cost": {"amount": 0.75}, "ownCost": {"amount": 0.25}});
    assert_has!(converted.streams[C].one("usage_summary"), {"cost": {"amount": 0.1}, "ownCost": null});
}

#[test]
fn an_archive_counts_once_as_relatives_come_and_go() {
    let (world, first) = (World::new(), Log::new(B).turn(1));
    first.save(&world);
    assert_eq!(world.update("home", "out").tokens(), (111, 5));
    first.copy_as(A).turn(2).save(&world);
    first.copy_as(C).all_with(json!({"forkedFrom": {"sessionId": B}})).turn(3).save(&world);
    let updated = world.update("home", "out");
    assert_eq!(updated.tokens(), (333, 15));
    assert_eq!(updated.texts(), world.update("home", "fresh").texts());
}

#[test]
fn a_fork_whose_parent_was_deleted_counts_their_history_unless_the_archive_has_it() {
    let (world, parent) = (World::new(), Log::new(A).turn(1));
    parent.save(&world);
    parent.copy_as(B).with(json!({"requestSessionId": A})).turn(2).save(&world);
    world.update("home", "out");
    std::fs::remove_file(world.path(parent.path())).unwrap();
    assert_eq!(world.update("home", "out").tokens(), (222, 10));
    assert_eq!(world.update("home", "fresh").tokens(), (222, 10));
}

#[test]
fn subagents_with_files_of_their_own_are_sessions() {
    let world = World::new();
    let outcome = json!({"agentId": "outer", "usage": {"input_tokens": 999, "output_tokens": 999}});
    Log::new(A).prompt("q").tool("c", "Agent", json!({"subagent_type": "Explore"}), outcome).save(&world);
    let agent = |path: String, id| {
        world.write(path, Log::new(A).turn(id).all_with(json!({"isSidechain": true, "agentId": id})).text());
    };
    agent(format!("{PROJECT}/{A}/subagents/agent-outer.jsonl"), "outer");
    agent(format!("{PROJECT}/{A}/subagents/workflows/w/agent-inner.jsonl"), "inner");
    agent(format!("{PROJECT}/agent-flat.jsonl"), "flat");
    let facts = json!({"parentAgentId": "outer", "agentType": "Plan", "toolUseId": "d"});
    world.write(format!("{PROJECT}/{A}/subagents/workflows/w/agent-inner.meta.json"), facts.to_string());
    world.write_lines(format!("{PROJECT}/{A}/subagents/workflows/w/journal.jsonl"), &[json!({"type": "started"})]);

    let converted = world.convert("claude-code");
    let [flat, inner, outer] = ["flat", "inner", "outer"].map(|agent| format!("{A}/{agent}"));
    assert_eq!(converted.streams.keys().collect::<Vec<_>>(), [A, &flat, &inner, &outer]);
    assert_eq!((converted.prompts(), converted.tokens()), (vec!["q".into()], (444, 20)));
    assert_eq!(converted.context(&inner), ["qinner", "ainner"]);
    assert_has!(lineage(&converted, &flat), {"spawnedBy": {"session": named(A)}});
    assert_has!(lineage(&converted, &inner), {"spawnedBy": {"session": named(&outer), "role": "Plan", "callId": "d"}});
    assert_has!(converted.streams[A].one("tool_result"), {"subagent": {"session": named(&outer)}});
    assert_has!(converted.streams[A].one("com.anthropic.claude-code/journal"), {"native": {"type": "started"}});
    let shown = world.run(&format!("show {} --from home", &A[..8])).success().stdout;
    assert_eq!(shown, world.run(&format!("show {A} --from home")).success().stdout);
}

#[test]
fn subagents_inside_a_file_of_version_1_are_sessions_too() {
    let side = || json!({"isSidechain": true});
    let log = Log::new(A).prompt(&"q".repeat(300_000)).call("c", "m", "Task", json!({"prompt": "two"}));
    let log = log.under(Value::Null).prompt("one").with(side()).under(Value::Null).prompt("two").with(side());
    let log = log.under("one").reply("first").with(side()).under("two").reply("second").with(side());
    let log = log.under("c").result("c", "second").all_with(json!({"version": "1.0.100"}));
    let converted = log.convert();
    assert_eq!(converted.context(A)[1..], ["call c", "result c"]);
    assert_eq!(converted.context(&format!("{A}/one")), ["one", "first"]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (1, (333, 15)));
    assert_has!(lineage(&converted, &format!("{A}/two")), {"spawnedBy": {"session": named(A), "callId": "c"}});
    assert_has!(converted.streams[A].one("tool_call"), {"subagent": {"session": named(&format!("{A}/two"))}});

    let world = World::new();
    world.write(log.path() + ".zst", zstd::encode_all(log.text().as_bytes(), 1).unwrap());
    assert_eq!(world.convert("claude-code").texts(), converted.texts());
}

#[test]
fn an_agent_that_replays_its_session_adds_only_its_own_work() {
    let (world, parent) = (World::new(), Log::new(A).turn(1));
    parent.save(&world);
    let aside = parent.turn(2).all_with(json!({"isSidechain": true}));
    world.write(format!("{PROJECT}/{A}/subagents/agent-aside.jsonl"), aside.text());
    assert_eq!(world.convert("claude-code").tokens(), (222, 10));
}
