use super::prelude::*;
use crate::support::Converted;

fn convert(rollouts: &[&Rollout]) -> Converted {
    let world = World::new();
    rollouts.iter().for_each(|rollout| _ = rollout.save(&world));
    world.convert("codex")
}

fn name(number: u64) -> String {
    format!("codex:{}", uuid(number))
}

#[test]
fn reverts_are_rewinds_in_one_stream() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    first.turn("two");
    let mut second = first.revert(2, &after_one);
    second.turn("three");
    // This one skips the segment before it, and shares its base.
    let mut third = first.revert(3, &after_one);
    third.turn("four");
    let converted = convert(&[&first, &second, &third]);
    assert_eq!(converted.context(&uuid(1)), ["one", "ONE", "four", "FOUR"]);
    assert_eq!((converted.prompts().len(), converted.tokens()), (4, (400, 40)));
    assert_has!(converted.only().all("rewind"), [{"to": "7.0", "reason": "rollback", "id": format!("{}:1.0", uuid(2))}, {"to": "7.0"}]);
    assert_has!(converted.only().header(), {"producer": {"lossy": []}, "lineage": {"root": true}});
    assert_eq!(meta(converted.only().all("rewind")[0], "native")["payload"]["history_base"], after_one);
}

#[test]
fn reverting_the_first_turn_leaves_nothing() {
    let mut first = Rollout::new(1);
    let mut second = first.turn("one").revert(2, &Value::Null);
    let converted = convert(&[&first, second.turn("two")]);
    assert_eq!(converted.context(&uuid(1)), ["two", "TWO"]);
    assert_eq!(converted.only().one("rewind").get("to"), Some(&Value::Null));
}

#[test]
fn a_base_comes_first_whatever_the_clock_said_and_an_unknown_order_is_declared() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    let mut later_id = first.revert(9, &after_one);
    let after_two = later_id.turn("two").bound();
    let mut earlier_id = first.revert(5, &after_two);
    assert_eq!(
        convert(&[&first, &later_id, earlier_id.turn("three")]).context(&uuid(1)),
        ["one", "ONE", "two", "TWO", "three", "THREE"]
    );

    let mut siblings = [first.revert(2, &after_one), first.revert(3, &after_one)];
    siblings.iter_mut().for_each(|sibling| sibling.id = sibling.id.replace("-7000-", "-4000-"));
    assert_has!(convert(&[&first, &siblings[0], &siblings[1]]).only().header(), {"producer": {"lossy": ["order"]}});
}

#[test]
fn a_fork_refers_to_the_thread_that_owns_its_base() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    let mut second = first.turn("undone").revert(2, &after_one);
    let bound = second.turn("two").bound();
    let mut fork = second.fork(3, &bound);
    second.turn("not inherited");
    let converted = convert(&[&first, &second, fork.turn("three")]);
    let last = bound["end_ordinal_exclusive"].as_u64().unwrap() - 1;
    assert_has!(converted.streams[&uuid(3)].header()["lineage"], {
        "root": null, "forkedFrom": {"session": name(1), "ordinal": last, "evidence": "native_field"},
        "inherits": {"mode": "referenced", "from": name(1), "throughOrdinal": last, "throughId": format!("{}:7.0", uuid(2))},
    });
    assert_eq!(converted.context(&uuid(3)), ["one", "ONE", "two", "TWO", "three", "THREE"]);
}

#[test]
fn a_parent_with_no_history_of_its_own_is_passed_over() {
    let mut grandparent = Rollout::new(1);
    let bound = grandparent.turn("one").bound();
    let parent = grandparent.fork(2, &bound);
    let converted = convert(&[&grandparent, &parent, &parent.fork(3, &parent.bound())]);
    assert_has!(converted.streams[&uuid(3)].header()["lineage"], {"forkedFrom": {"session": name(2)}, "inherits": {"from": name(1), "throughId": "7.0"}});
}

#[test]
fn a_fork_can_be_reverted_into_what_it_inherited() {
    let mut parent = Rollout::new(1);
    let after_one = parent.turn("one").bound();
    let after_two = parent.turn("two").bound();
    let mut fork = parent.fork(2, &after_two);
    let mut reverted = fork.turn("three").revert(3, &after_one);
    assert_eq!(convert(&[&parent, &fork, reverted.turn("four")]).context(&uuid(2)), ["one", "ONE", "four", "FOUR"]);
    let mut emptied = fork.revert(4, &Value::Null);
    assert_eq!(convert(&[&parent, &fork, &reverted, emptied.turn("five")]).context(&uuid(2)), ["five", "FIVE"]);
}

#[test]
fn the_offset_settles_a_repeated_ordinal_and_without_one_the_boundary_is_unknown() {
    let mut parent = Rollout::new(1);
    parent.turn("one").ordinal = Some(1);
    let mut bound = parent.turn("two").bound();
    parent.turn("three");
    assert_eq!(convert(&[&parent, &parent.fork(2, &bound)]).context(&uuid(2)), ["one", "ONE", "two", "TWO"]);
    bound["end_byte_offset"] = Value::Null;
    let converted = convert(&[&parent, &parent.fork(2, &bound)]);
    let header = converted.streams[&uuid(2)].header();
    assert_has!(header, {"producer": {"lossy": ["lineage"]}, "lineage": {"inherits": {"from": name(1), "throughId": null}}});
    assert_eq!(meta(header, "thread")["history_base"], bound);
}

#[test]
fn a_missing_base_is_a_gap_and_the_link_stays() {
    let mut parent = Rollout::new(1);
    let bound = parent.turn("one").bound();
    let converted = parent.fork(2, &bound).turn("two").convert();
    assert_has!(converted.only().one("gap"), {"reason": "missing_base"});
    assert_has!(converted.only().header()["lineage"], {"inherits": {"mode": "referenced", "from": name(1), "throughId": null}});
    assert_eq!((converted.run.code, converted.tokens()), (0, (100, 10)));
}

#[test]
fn cycles_of_bases_end_as_gaps() {
    let base = |number| json!({"thread_id": uuid(number), "end_ordinal_exclusive": 9});
    let mut rollouts =
        [(1, 2), (2, 1), (3, 3)].map(|(own, other)| Rollout::new(own).with(json!({"history_base": base(other)})));
    rollouts.iter_mut().for_each(|rollout| _ = rollout.turn("go"));
    let converted = convert(&rollouts.each_ref());
    for number in 1..=3 {
        assert_has!(converted.streams[&uuid(number)].one("gap"), {"reason": "missing_base"});
        assert_eq!(converted.context(&uuid(number)), ["go", "GO"]);
    }
}

#[test]
fn a_chain_thousands_deep_converts_and_shows() {
    const DEPTH: u64 = 2000;
    let world = World::new();
    let mut rollout = Rollout::new(1);
    for number in 2..=DEPTH + 1 {
        rollout.message("assistant", "step").save(&world);
        rollout = rollout.fork(number, &rollout.bound());
    }
    assert_eq!(world.convert("codex").streams.len() as u64, DEPTH);
    assert_eq!(
        world.run(&format!("context {} --from out --json", uuid(DEPTH))).json().as_array().unwrap().len() as u64,
        DEPTH
    );
}

#[test]
fn a_copied_fork_owns_only_what_follows_the_copy() {
    let mut parent = Rollout::legacy(1);
    let mut fork = parent.turn("one").turn("two").copy(2);
    let copied = fork.lines.len();
    let converted = convert(&[&parent, fork.gauge((100, 10)).turn("three")]);
    let stream = &converted.streams[&uuid(2)];
    let last = format!("{}.0", copied + 1);
    assert_has!(stream.header(), {"copiedFrom": null, "lineage": {"inherits": {"mode": "copied", "from": name(1), "localThroughId": last, "evidence": "derived"}}});
    let boundary = stream.records.iter().position(|record| record["id"] == last).unwrap();
    assert!(
        stream
            .records
            .iter()
            .enumerate()
            .skip(1)
            .all(|(at, record)| (record["copiedFrom"]["session"] == name(1)) == (at <= boundary))
    );
    assert_eq!((converted.prompts().len(), converted.tokens()), (3, (300, 30)));
    assert_eq!(converted.context(&uuid(2)).len(), 6);
}

#[test]
fn the_forks_own_settings_end_the_copy() {
    let mut parent = Rollout::legacy(1);
    let settings =
        |number| json!({"type": "thread_settings_applied", "thread_id": uuid(number), "thread_settings": {}});
    let mut fork = parent.event(settings(1)).turn("one").copy(2);
    let converted = fork.event(settings(2)).message("developer", "own").convert();
    assert_has!(converted.only().header()["lineage"]["inherits"], {"evidence": "native_structure"});
    assert_has!(converted.own().collect::<Vec<_>>(), [{"type": "session"}, {"content": [{"text": "own"}]}]);
}

#[test]
fn without_turn_events_the_parent_shows_where_the_copy_ends() {
    let mut parent = Rollout::legacy(1);
    let mut fork = parent.prompt("one").reply("ONE").spend(100, 10).copy(2);
    parent.prompt("parent's own").reply("x").spend(1, 1);
    fork.prompt("two").reply("TWO").spend(50, 5).turn("resumed by a newer Codex");
    let converted = convert(&[&parent, &fork]);
    assert_eq!(converted.tokens(), (251, 26));
    assert_has!(converted.streams[&uuid(2)].header()["lineage"]["inherits"], {"evidence": "derived"});
    fork.lines.retain(|line| line["payload"].get("turn_id").is_none());
    assert_has!(fork.convert().only().header()["producer"], {"lossy": ["exec.exit_code", "lineage"]});
}

#[test]
fn a_bare_thread_that_was_resumed_by_copying_counts_once() {
    let said = |role: &str, text: &str| json!({"type": "message", "id": format!("id-{text}"), "role": role, "content": [{"type": "input_text", "text": text}]});
    let (world, id) = (World::new(), |number| uuid(number).replace("-7000-", "-4000-"));
    let histories = [
        &["one", "ONE"][..],
        &["one", "ONE", "two", "TWO"],
        &["one", "ONE", "two", "TWO", "three"],
        &["one", "unrelated"],
    ];
    for (texts, number) in histories.into_iter().zip(1..) {
        let mut lines = vec![json!({"id": id(number), "timestamp": format!("2025-09-0{number}T10:00:00Z")})];
        lines.extend(texts.iter().zip(["user", "assistant"].into_iter().cycle()).map(|(text, role)| said(role, text)));
        world.write_lines(format!("home/sessions/rollout-2025-09-01T10-00-00-{}.jsonl", id(number)), &lines);
    }
    let converted = world.convert("codex");
    assert_eq!(converted.prompts(), ["one", "two", "three", "one"]);
    assert_has!(converted.streams[&id(3)].header()["lineage"], {"root": null, "forkedFrom": {"session": format!("codex:{}", id(2)), "evidence": "derived"}});
}

#[test]
fn a_subagent_with_context_is_spawned_and_forked_and_has_no_human() {
    let mut parent = Rollout::new(1);
    let mut child = parent.start().prompt("one").copy(2).spawned_by(&parent);
    child
        .event(json!({"type": "turn_aborted", "turn_id": parent.turn, "reason": "interrupted"}))
        .message("developer", "hint for the child");
    let start = child.ordinal;
    let converted = convert(&[&parent, child.with(json!({"subagent_history_start_ordinal": start})).turn("task")]);
    let stream = &converted.streams[&uuid(2)];
    assert_has!(stream.header()["lineage"], {
        "root": null, "spawnedBy": {"session": name(1), "role": "explorer", "evidence": "native_field"}, "forkedFrom": {"session": name(1)},
        "inherits": {"mode": "copied", "localThroughId": "8.0", "evidence": "native_structure"},
    });
    assert_has!(meta(stream.header(), "agent"), {"nickname": "Scout", "path": "/root/scout", "role": "explorer", "depth": 1});
    assert_has!(stream.all("state")[1], {"state": "idle", "stopReason": null});
    assert_has!(stream.all("message")[3], {"copiedFrom": null, "content": [{"text": "task", "author": "agent"}]});
    assert_eq!(converted.prompts(), ["one"]);
}

#[test]
fn migration_does_not_make_a_subagents_work_look_inherited() {
    let mut parent = Rollout::new(1);
    let mut child = parent.turn("one").copy(2).spawned_by(&parent);
    child.lines.remove(1);
    let end = child.turn("task").shown(json!({"type": "AgentMessage", "id": "item-4", "content": []})).ordinal;
    let converted = convert(&[&parent, &child.with(json!({"subagent_history_start_ordinal": end}))]);
    assert_eq!(converted.tokens(), (200, 20));
    assert_has!(converted.streams[&uuid(2)].all("state")[1..], [{"copiedFrom": {}}, {"copiedFrom": null}, {"copiedFrom": null}]);
    assert_has!(converted.streams[&uuid(2)].one("session_info"), {"lossy": ["exec.exit_code"]});
}

#[test]
fn a_reviewer_is_no_root_and_its_prompt_no_humans() {
    let converted = Rollout::legacy(2).with(json!({"source": {"subagent": "review"}})).turn("Review this").convert();
    assert_has!(converted.only().header()["lineage"], {"root": null, "spawnedBy": null});
    assert_eq!((converted.prompts().len(), converted.tokens()), (0, (100, 10)));
}

#[test]
fn a_bound_is_exclusive_and_takes_a_line_with_all_its_records() {
    let mut parent = Rollout::new(1);
    let bound = parent.item(json!({"type": "image_generation_call", "id": "ig", "result": "AAAA"})).bound();
    parent.message("assistant", "past the bound");
    assert_eq!(convert(&[&parent, &parent.fork(2, &bound)]).context(&uuid(2)), ["call ig", "result ig"]);
}

#[test]
fn the_narrowest_bound_in_a_chain_of_bases_holds() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    let after_two = first.turn("two").bound();
    let mut second = first.turn("three").fork(2, &after_two);
    // Its own lines hold no context, and their ordinals run past those of the third turn.
    (0..4).for_each(|_| _ = second.start().end());
    let inherited = |base: Value| convert(&[&first, &second, &second.fork(3, &base)]).context(&uuid(3));
    assert_eq!(inherited(second.bound()), ["one", "ONE", "two", "TWO"]);
    assert_eq!(
        inherited(json!({"thread_id": second.id, "end_ordinal_exclusive": after_one["end_ordinal_exclusive"]})),
        ["one", "ONE"]
    );
}

#[test]
fn a_revert_to_an_ambiguous_bound_declares_its_lineage() {
    let mut first = Rollout::new(1);
    first.turn("one").ordinal = Some(1);
    let base = json!({"thread_id": first.turn("two").id, "end_ordinal_exclusive": 5});
    let converted = convert(&[&first, &first.revert(2, &base)]);
    assert_has!(converted.only().one("session_info"), {"lossy": ["lineage"]});
    assert_has!(converted.only().one("rewind"), {"to": null});
}

#[test]
fn a_forks_ordinal_is_the_last_one_that_it_took() {
    let mut parent = Rollout::new(1);
    let bound = parent.turn("one").bound();
    let ordinal = |stated: Value| {
        let fork = parent.fork(2, &bound).with(json!({"forked_from_ordinal_exclusive": stated}));
        convert(&[&parent, &fork]).streams[&uuid(2)].header()["lineage"]["forkedFrom"]["ordinal"].as_u64()
    };
    assert_eq!([json!(4), json!(0), Value::Null].map(ordinal), [Some(3), None, Some(9)]);
}

#[test]
fn a_subagent_is_spawned_by_its_parent_and_not_by_the_root() {
    let converted = Rollout::grandchild(3).with(json!({"agent_role": "worker"})).convert();
    assert_has!(converted.only().header()["lineage"], {"spawnedBy": {"session": name(2), "role": "worker"}});
    assert_has!(meta(converted.only().header(), "thread"), {"session_id": uuid(1)});
}

#[test]
fn any_sign_of_an_origin_rules_out_a_root() {
    let mut other = Rollout::new(1);
    let bound = other.turn("one").bound();
    for (header, mut expected) in [
        (json!({"parent_thread_id": uuid(1)}), json!({"spawnedBy": {"session": name(1)}})),
        (json!({"source": {"internal": "guardian"}}), json!({})),
        (json!({"forked_from_id": uuid(1)}), json!({"inherits": {"mode": "none"}})),
        (json!({"history_base": bound}), json!({"forkedFrom": null})),
    ] {
        expected["root"] = Value::Null;
        let converted = convert(&[&other, Rollout::new(2).with(header).turn("two")]);
        assert_has!(converted.streams[&uuid(2)].header()["lineage"], (expected));
    }
}

#[test]
fn a_base_settles_the_order_of_reverts_and_one_millisecond_does_not() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    let second = first.revert(2, &after_one);
    let losses = |base: &Value| {
        let mut third = first.revert(3, base);
        third.id = format!("{}f", &second.id[..35]);
        convert(&[&first, &second, &third]).only().header()["producer"]["lossy"].clone()
    };
    assert_eq!([losses(&second.bound()), losses(&after_one)], [json!([]), json!(["order"])]);
}

#[test]
fn a_files_time_does_not_order_reverts() {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let after_one = first.turn("one").bound();
    first.save(&world);
    let touched = first.revert(2, &after_one).turn("two").save(&world);
    first.revert(3, &after_one).turn("three").save(&world);
    let later = std::time::SystemTime::now() + std::time::Duration::from_secs(60);
    std::fs::File::options().write(true).open(touched).unwrap().set_modified(later).unwrap();
    assert_eq!(world.convert("codex").context(&uuid(1)), ["one", "ONE", "three", "THREE"]);
}

#[test]
fn a_revert_returns_to_the_segment_that_it_names_though_a_newer_one_has_the_same_ordinals() {
    let mut first = Rollout::new(1);
    let after_one = first.turn("one").bound();
    let after_two = first.turn("two").bound();
    let mut second = first.revert(2, &after_one);
    let converted = convert(&[&first, second.turn("other"), &first.revert(3, &after_two)]);
    assert_eq!(converted.context(&uuid(1)), ["one", "ONE", "two", "TWO"]);
}

#[test]
fn a_rollback_below_the_bound_holds_for_the_fork() {
    let mut parent = Rollout::new(1);
    let bound = parent.turn("one").turn("two").roll_back(1).bound();
    assert_eq!(convert(&[&parent, &parent.fork(2, &bound)]).context(&uuid(2)), ["one", "ONE"]);
}

#[test]
fn the_id_of_a_missing_rollout_is_not_taken_for_a_threads() {
    let mut first = Rollout::new(1);
    let bound = first.turn("one").bound();
    let second = first.revert(2, &bound);
    let converted = convert(&[&first, &second.fork(3, &second.bound())]);
    assert_has!(converted.streams[&uuid(3)].header()["lineage"]["inherits"], {"from": name(1), "throughId": null});
}

#[test]
fn an_ambiguous_bound_does_not_fall_back_on_the_segments_own_base() {
    let mut first = Rollout::new(1);
    let bound = first.turn("one").bound();
    let mut second = first.fork(2, &bound);
    second.turn("two").ordinal = Some(11);
    let base = json!({"thread_id": second.turn("three").id, "end_ordinal_exclusive": 15});
    let converted = convert(&[&first, &second, &second.fork(3, &base)]);
    assert_has!(converted.streams[&uuid(3)].header(), {
        "producer": {"lossy": ["lineage"]}, "lineage": {"inherits": {"from": name(2), "throughId": null}},
    });
}

#[test]
fn a_copy_that_only_the_age_of_its_turns_shows_is_derived() {
    let converted = Rollout::legacy(1).turn("one").copy(2).convert();
    assert_has!(converted.only().header()["lineage"]["inherits"], {"mode": "copied", "evidence": "derived"});
}
