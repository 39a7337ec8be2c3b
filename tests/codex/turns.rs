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
        {"stopReason": "cancelled", "_meta": {"com.openai.codex/abortReason": "budget_limited"}},
    ]);
    assert_eq!(meta(states[1], "native")["payload"]["last_agent_message"], "nowhere else");
}

#[test]
fn a_parent_turn_is_written_only_when_its_thread_is_known() {
    let started = |by: &str| {
        let attribution =
            json!({"turn_trigger": "mail", "initiating_agent_path": by, "parent_turn_id": "p", "root_turn_id": "r"});
        json!({"type": "task_started", "turn_id": "t", "turn_attribution": attribution})
    };
    let converted =
        Rollout::new(2).spawned_by(&Rollout::new(1)).event(started("/root")).event(started("/root/sibling")).convert();
    let root = format!("codex:{}", uuid(1));
    assert_has!(converted.only().all("state"), [
        {"trigger": {"native": "mail", "source": {"session": root, "address": "/root"}}, "rootTurn": {"session": root, "turnId": "r"},
         "parentTurn": {"session": root, "turnId": "p"}},
        {"parentTurn": null, "_meta": {"com.openai.codex/parentTurnId": "p"}},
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
        .event(goal(8, "Ship", 0))
        .convert();
    let goals = converted.only().all("plan");
    let id = |created: u64| format!("goal:v1:{}:{created}", uuid(1));
    assert_has!(goals, [
        {"planType": "goal", "planId": id(7), "idSource": "derived", "status": "active", "text": "Ship", "budget": {"tokens": 500}},
        {"planId": id(7), "used": {"tokens": 20, "seconds": 4}},
        {"planId": null, "idSource": null, "text": "Other"},
        {"planId": id(8)},
    ]);
    assert_eq!(meta(goals[2], "native")["payload"]["goal"]["createdAt"], 7);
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
