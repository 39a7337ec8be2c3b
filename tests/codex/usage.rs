use super::prelude::*;

#[test]
fn a_usage_record_is_an_inference_with_running_totals_beside_it() {
    let counts = json!({"input_tokens": 100, "cached_input_tokens": 60, "cache_write_input_tokens": 5, "output_tokens": 10, "reasoning_output_tokens": 4, "total_tokens": 110});
    let record = json!({"thread_id": uuid(1), "response_id": "r1", "usage": counts, "turn_token_usage": usage((300, 30)), "thread_token_usage": usage((900, 90))});
    let converted = Rollout::new(1)
        .start()
        .line("token_usage_record", record)
        .line("token_usage_record", json!({"response_id": "r2", "model": "model-b", "usage": usage((1, 1))}))
        .convert();
    assert_has!(converted.only().all("inference"), [
        {"inferenceId": "r1", "cost": null, "model": {"id": null, "requested": "model-a", "requestedSource": "turn_config"},
         "usage": {"input": {"total": 100, "includesCache": true, "cacheRead": 60, "cacheWrite": 5}, "output": {"total": 10, "reasoning": 4}, "total": 110}},
        {"model": {"id": null, "requested": "model-b"}},
    ]);
    assert_has!(converted.only().all("usage_summary"), [{"id": "4.4", "scope": "turn", "cumulative": true, "usage": {"total": 330}}, {"id": "4.5", "scope": "session", "cumulative": true, "usage": {"total": 990}}]);
    assert_eq!(converted.tokens(), (101, 11));
}

#[test]
fn a_response_counts_once_however_often_it_is_written() {
    let mut rollout = Rollout::new(1);
    rollout.start().spend(100, 10);
    let record = rollout.lines[3]["payload"].clone();
    rollout.line("token_usage_record", record).gauge((100, 10));
    rollout.line("token_usage_record", json!({"thread_id": uuid(9), "response_id": "theirs", "usage": usage((7, 7))}));
    // A gateway gives every response one ID.
    rollout.line("token_usage_record", json!({"response_id": "0", "usage": usage((1, 1))}));
    rollout.line("token_usage_record", json!({"response_id": "0", "usage": usage((2, 2))}));
    assert_eq!(rollout.convert().tokens(), (103, 13));
}

#[test]
fn a_gauge_counts_only_when_its_total_moved_for_a_real_response() {
    let mut rollout = Rollout::legacy(1);
    rollout.start().event(json!({"type": "token_count", "info": null})).spend(100, 10).gauge((100, 10)).spend(100, 10);
    // An estimate after a compaction, an overflow, and a counter that starts again.
    rollout.gauge((0, 0)).and(json!({"payload": {"info": {"last_token_usage": {"total_tokens": 640}}}}));
    rollout.total = (0, 0);
    rollout.gauge((0, 0)).and(json!({"payload": {"info": {"total_token_usage": {"total_tokens": 258_400}}}}));
    let converted = rollout.spend(30, 3).convert();
    assert_eq!(converted.tokens(), (230, 23));
    let counted: Vec<_> = converted.own().filter(|record| record["cumulative"] == false).collect();
    assert_has!(counted[0], {"scope": "response", "inferenceId": null, "cost": null, "model": {"requested": "model-a"}});
}

#[test]
fn an_older_codex_may_go_on_without_records() {
    let mut rollout = Rollout::new(1);
    rollout
        .turn("new")
        .start()
        .line("token_usage_record", json!({"response_id": "compaction", "usage": usage((40, 4))}))
        .gauge((0, 0))
        .end();
    rollout.ordinal = None;
    let converted = rollout.turn("old").convert();
    assert_eq!((converted.tokens(), converted.prompts().len()), ((240, 24), 2));
}

#[test]
fn a_fork_does_not_count_the_total_that_it_starts_from() {
    let without_records = |rollout: &mut Rollout| rollout.lines.retain(|line| line["type"] != "token_usage_record");
    let world = World::new();
    let mut parent = Rollout::new(1);
    without_records(parent.turn("one"));
    let mut fork = parent.fork(2, &parent.bound());
    without_records(fork.start().prompt("two").gauge((100, 10)).reply("TWO").spend(50, 5));
    fork.save(&world);
    assert_eq!(world.convert("codex").tokens(), (50, 5));
    parent.save(&world);
    assert_eq!(world.convert("codex").tokens(), (150, 15));
    assert_eq!(world.run("usage --from home --json").json()["total"]["total"], 165);
}

#[test]
fn the_usage_query_passes_over_the_conversation_but_not_over_a_record_glued_to_it() {
    let (world, mut rollout) = (World::new(), Rollout::legacy(1));
    rollout.start().output("c", &"output ".repeat(20_000)).output("c", "torn").spend(100, 10);
    rollout
        .shown(json!({"type": "EnteredReviewMode", "id": "r"}))
        .spend(900, 90)
        .shown(json!({"type": "ExitedReviewMode", "id": "r"}));
    // In the order of keys that Codex writes.
    let spelled = |line: &Value| {
        let payload = line["payload"].to_string();
        let typed =
            line["payload"].get("type").map_or(payload.clone(), |kind| format!("{{\"type\":{kind},{}", &payload[1..]));
        format!("{{\"timestamp\":{},\"type\":{},\"payload\":{typed}}}\n", line["timestamp"], line["type"])
    };
    let text: String = rollout.lines.iter().map(spelled).collect();
    world.write(rollout.path(), text.replace("torn\",\"type\":\"function_call_output\"}}\n", "to"));
    let converted = world.convert("codex");
    assert_eq!((converted.tokens(), converted.only().all("gap").len()), ((100, 10), 1));
    assert_eq!(world.run("usage --from home --json").json()["total"]["total"], 110);
}

#[test]
fn rate_limits_become_a_quota() {
    let limits = json!({
        "plan_type": "pro", "primary": {"used_percent": 12.5, "window_minutes": 300, "resets_at": 1_800_000_000},
        "secondary": {"used_percent": null, "resets_at": "2027-02-01T00:00:00Z"},
    });
    let converted =
        Rollout::new(1).event(json!({"type": "token_count", "info": null, "rate_limits": limits})).convert();
    let summary = converted.only().one("usage_summary");
    assert_has!(summary, {"usage": null, "quota": {"plan": "pro", "windows": [
        {"usedPercent": 12.5, "resetsAt": "2027-01-15T08:00:00Z"}, {"usedPercent": null, "resetsAt": "2027-02-01T00:00:00Z"},
    ]}});
    assert_eq!(meta(summary, "rateLimits"), &limits);
}

#[test]
fn each_response_gets_the_model_of_its_turn_and_a_gauge_repeats_the_total() {
    let mut rollout = Rollout::new(1);
    let converted = rollout.turn("one").start().and(json!({"payload": {"model": "model-b"}})).spend(50, 5).convert();
    assert_has!(converted.only().all("inference"), [{"model": {"requested": "model-a"}}, {"model": {"requested": "model-b"}}]);
    assert_has!(converted.only().records.last(), {"scope": "session", "cumulative": true, "usage": {"total": 165}});
}

#[test]
fn settings_that_are_applied_during_a_turn_do_not_change_its_model() {
    let applied = json!({"type": "thread_settings_applied", "thread_settings": {"model": "model-b"}});
    let converted = Rollout::new(1).start().event(applied).spend(1, 1).convert();
    assert_has!(converted.only().one("inference"), {"model": {"requested": "model-a"}});
}

#[test]
fn a_total_is_the_recorded_one_and_not_a_sum() {
    let counts = json!({"input_tokens": 100, "output_tokens": 10, "total_tokens": 125});
    let converted = Rollout::new(1).line("token_usage_record", json!({"usage": counts})).convert();
    assert_has!(converted.only().one("inference"), {"usage": {"total": 125}});
}
