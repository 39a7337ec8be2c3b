use super::prelude::*;

#[test]
fn turns_start_and_stop_for_their_reasons() {
    let converted = Rollout::new(1)
        .event(json!({"type": "task_started", "turn_id": "t1", "trace_id": "trace"}))
        .event(json!({"type": "task_complete", "turn_id": "t1", "duration_ms": 9, "time_to_first_token_ms": 2, "last_agent_message": "nowhere else"}))
        .event(json!({"type": "task_complete", "turn_id": "t2", "error": {"message": "full", "codex_error_info": "context_window_exceeded"}}))
        .event(json!({"type": "turn_aborted", "turn_id": "t3", "reason": "budget_limited"}))
        .convert();
    let states = converted.only().all("state");
    assert_has!(states, [
        {"state": "running", "turnId": "t1", "_meta": {"com.openai.codex/traceId": "trace"}},
        {"state": "idle", "stopReason": "end_turn", "_meta": {"com.openai.codex/durationMs": 9, "com.openai.codex/timeToFirstTokenMs": 2}},
        {"stopReason": "error", "error": {"message": "full", "code": "context_window_exceeded"}},
        {"state": "idle", "stopReason": "cancelled", "_meta": {"com.openai.codex/abortReason": "budget_limited"}},
    ]);
    assert_eq!(meta(states[1], "native")["payload"]["last_agent_message"], "nowhere else");
}

#[test]
fn a_parent_turn_is_written_only_when_its_thread_is_known() {
    let started = |by: Option<&str>| {
        let attribution =
            json!({"turn_trigger": "mail", "initiating_agent_path": by, "parent_turn_id": "p", "root_turn_id": "r"});
        json!({"type": "task_started", "turn_id": "t", "turn_attribution": attribution})
    };
    let converted = Rollout::grandchild(3)
        .event(started(Some("/root/scout")))
        .event(started(Some("/root")))
        .event(started(None))
        .convert();
    let [root, parent] = [1, 2].map(|number| format!("codex:{}", uuid(number)));
    assert_has!(converted.only().all("state"), [
        {"trigger": {"native": "mail", "source": {"session": root, "address": "/root/scout"}}, "rootTurn": {"session": root, "turnId": "r"},
         "parentTurn": {"session": parent, "turnId": "p"}},
        {"parentTurn": null, "_meta": {"com.openai.codex/parentTurnId": "p"}},
        {"parentTurn": null, "trigger": {"source": null}},
    ]);
}

#[test]
fn the_root_turn_of_a_copied_turn_is_not_in_the_fork() {
    let started = |number| json!({"type": "task_started", "turn_id": uuid(number), "root_turn_id": "r"});
    let mut fork = Rollout::legacy(1).event(started(1)).copy(2);
    fork.event(started(3));
    assert_has!(fork.convert().only().all("state"), [
        {"rootTurn": {"session": null, "turnId": "r"}}, {"rootTurn": {"session": format!("codex:{}", uuid(2)), "turnId": "r"}},
    ]);
}

#[test]
fn a_record_is_in_the_turn_that_its_line_names_or_else_the_open_one() {
    let converted = Rollout::new(1)
        .event(json!({"type": "task_started", "turn_id": "open"}))
        .message("user", "inside")
        .event(json!({"type": "thread_goal_updated", "turnId": "goal's", "goal": {}}))
        .line("inter_agent_communication", json!({"content": "Hello", PASSTHROUGH: {"turn_id": "mail's"}}))
        .event(json!({"type": "task_complete"}))
        .message("user", "between turns")
        .convert();
    let turns: Vec<_> = converted.only().records[1..].iter().map(|record| &record["turnId"]).collect();
    assert_has!(turns, ["open", "open", "goal's", "mail's", "open", null]);
}

#[test]
fn settings_are_read_in_their_other_spellings() {
    let converted = Rollout::new(1)
        .line("turn_context", json!({"trace_id": "trace", "sandbox_policy": {"mode": "read-only"}}))
        .line("turn_context", json!({"sandbox_policy": {"type": "external-sandbox", "network_access": "enabled"}}))
        .event(json!({"type": "thread_settings_applied", "thread_settings": {"reasoning_effort": "high"}}))
        .convert();
    assert_has!(converted.only().all("config_change"), [
        {"sandbox": {"mode": "read-only"}, "_meta": {"com.openai.codex/traceId": "trace"}}, {"sandbox": {"network": true}}, {"effort": "high"},
    ]);
}

#[test]
fn a_turn_context_is_a_snapshot_and_applied_settings_are_changes() {
    let policy = json!({"type": "workspace-write", "network_access": false, "writable_roots": ["/tmp"]});
    let profile = json!({"type": "managed", "network": "enabled", "file_system": {"entries": [{"access": "write", "path": {"type": "path", "path": "/w"}}]}});
    let applied =
        |settings: Value| json!({"type": "thread_settings_applied", "thread_id": uuid(1), "thread_settings": settings});
    let converted = Rollout::new(1)
        .line("turn_context", json!({"turn_id": "t", "model": "a", "effort": "low", "approval_policy": "never", "sandbox_policy": policy, "summary": "auto"}))
        .event(applied(json!({"model": "a", "reasoning_effort": "low", "approval_policy": "never"})))
        .event(applied(json!({"model": "b", "reasoning_effort": "low", "approval_policy": "never", "service_tier": "priority"})))
        .event(applied(json!({"model": "b", "reasoning_effort": "low", "approval_policy": "never"})))
        .line("turn_context", json!({"approval_policy": {"granular": {"rules": true}}, "permission_profile": profile}))
        .item(json!({"type": "configuration_update", "reasoning": {"effort": "high"}}))
        .line("dynamic_tools_updated", json!({"thread_id": uuid(1), "tools": []}))
        .convert();
    let changes = converted.only().all("config_change");
    assert_has!(changes, [
        {"snapshot": true, "turnId": "t", "model": "a", "effort": "low", "permissionMode": "never", "options": {"summary": "auto"},
         "sandbox": {"mode": "workspace-write", "network": false, "writableRoots": ["/tmp"]}},
        {"snapshot": false, "model": "b", "effort": null, "permissionMode": null, "options": {"service_tier": "priority"}},
        {"model": null},
        {"permissionMode": "granular", "sandbox": {"mode": "managed", "network": true, "writableRoots": ["/w"]}, "options": {"permission_profile": profile}},
        {"effort": "high"},
        {"options": {"tools": []}},
    ]);
    assert_eq!(changes[2]["options"], json!({"service_tier": null}));
}

#[test]
fn instructions_are_texts_and_never_hashes() {
    let full = json!({"agents_md": {"directory": "/w", "text": "Be kind"}, "host_skills": {"body": "Skills"}, "permissions": {"instructions": "0a1b2c"}});
    let converted = Rollout::new(1)
        .line("world_state", json!({"full": true, "state": full}))
        .line("world_state", json!({"full": false, "state": {"permissions": {"instructions": "3d4e5f"}}}))
        .line("world_state", json!({"full": false, "state": {"agents_md": {"text": "Be kinder"}}}))
        .message("developer", "<permissions instructions>…</permissions instructions>")
        .convert();
    assert_has!(converted.only().all("instructions"), [{"kind": "agents_md", "path": "/w", "text": "Be kind"}, {"kind": "skills", "text": "Skills"}, {"text": "Be kinder"}]);
    assert!(converted.only().text.contains("0a1b2c") && converted.only().text.contains("3d4e5f"));
}

#[test]
fn plans_come_from_calls_and_items() {
    let converted = Rollout::new(1)
        .call("c1", "update_plan", json!({"explanation": "Why", "plan": [{"step": "Read", "status": "completed"}]}))
        .shown(json!({"type": "Plan", "id": "p1", "text": "# Plan"}))
        .convert();
    assert_has!(converted.only().all("plan"), [
        {"planType": "items", "callId": "c1", "text": "Why", "items": [{"text": "Read", "status": "completed"}]},
        {"planType": "document", "planId": "p1", "text": "# Plan"},
    ]);
    assert_eq!(converted.context(&uuid(1)), ["call c1"]);
}

#[test]
fn a_goal_keeps_its_derived_id_until_another_shares_its_second() {
    let goal = |created: u64, objective: &str, used: u64| {
        let goal = json!({"threadId": uuid(1), "objective": objective, "status": "active", "tokenBudget": 500, "tokensUsed": used, "timeUsedSeconds": 4, "createdAt": created});
        json!({"type": "thread_goal_updated", "goal": goal})
    };
    let converted = Rollout::new(1)
        .event(goal(7, "Ship", 0))
        .event(goal(7, "Ship", 20))
        .event(goal(7, "Other", 0))
        .event(goal(7, "Other", 5))
        .event(goal(8, "Ship", 0))
        .event(goal(8, "Other", 0))
        .event(goal(9, "Ship", 20))
        .event(goal(9, "Ship", 0))
        .convert();
    let goals = converted.only().all("plan");
    let id = |created: u64| format!("goal:v1:{}:{created}", uuid(1));
    assert_has!(goals, [
        {"planType": "goal", "planId": id(7), "idSource": "derived", "status": "active", "text": "Ship", "budget": {"tokens": 500}},
        {"planId": id(7), "used": {"tokens": 20, "seconds": 4}},
        {"planId": null, "idSource": null, "text": "Other"}, {"planId": null},
        {"planId": id(8)}, {"planId": null},
        {"planId": id(9)}, {"planId": null},
    ]);
    assert_eq!(meta(goals[2], "native")["payload"]["goal"]["createdAt"], 7);
}

#[test]
fn a_goals_own_id_comes_first_and_goals_of_two_threads_do_not_collide() {
    let updated = |goal: Value| json!({"type": "thread_goal_updated", "goal": goal});
    let converted = Rollout::new(2)
        .event(updated(json!({"threadId": uuid(1), "objective": "The parent's", "createdAt": 7})))
        .event(updated(json!({"threadId": uuid(2), "objective": "Its own", "createdAt": 7})))
        .event(updated(json!({"goalId": "g1", "createdAt": 8})))
        .convert();
    let id = |thread| format!("goal:v1:{}:7", uuid(thread));
    assert_has!(converted.only().all("plan"), [{"planId": id(1)}, {"planId": id(2)}, {"planId": "g1", "idSource": "native"}]);
}

#[test]
fn a_repeated_header_and_a_new_name_update_the_session() {
    let converted = Rollout::legacy(1)
        .line("session_meta", json!({"id": uuid(1), "git": {"branch": "next"}}))
        .event(json!({"type": "thread_name_updated", "thread_name": "Named"}))
        .turn("go")
        .convert();
    assert_has!(converted.only().all("session_info"), [{"repos": [{"branch": "next"}]}, {"title": "Named"}]);
    assert_eq!(converted.prompts(), ["go"]);
}

#[test]
fn a_goal_is_read_in_the_databases_spelling_and_has_no_id_without_a_creation_time() {
    let updated = |goal: Value| json!({"type": "thread_goal_updated", "goal": goal});
    let converted = Rollout::new(1)
        .event(updated(json!({"goal_id": "g1", "token_budget": 500, "tokens_used": 20, "time_used_seconds": 4})))
        .event(updated(json!({"threadId": uuid(2), "objective": "Ship"})))
        .convert();
    assert_has!(converted.only().all("plan"), [
        {"planId": "g1", "budget": {"tokens": 500}, "used": {"tokens": 20, "seconds": 4}}, {"planId": null, "idSource": null},
    ]);
}

#[test]
fn a_turn_has_its_snapshot_even_if_nothing_changed() {
    let converted = Rollout::new(1).turn("one").turn("two").convert();
    assert_has!(converted.only().all("config_change"), [{"model": "model-a"}, {"snapshot": true, "model": "model-a"}]);
}
