use super::prelude::*;

fn command(id: &str, members: Value) -> Value {
    let mut item = json!({
        "type": "CommandExecution", "id": id, "command": ["sh", "-c", "ls"], "cwd": "file:///work/shop", "source": "agent", "status": "completed",
        "aggregated_output": "a.txt\n", "exit_code": 0, "process_id": "41", "duration": {"secs": 1, "nanos": 500_000_000},
    });
    item.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    item
}

#[test]
fn every_kind_of_call_is_the_models() {
    let converted = Rollout::new(1)
        .call("c1", "exec_command", json!({"cmd": "ls"}))
        .item(json!({"type": "function_call", "call_id": "c2", "name": "odd", "arguments": "{broken"}))
        .item(json!({"type": "custom_tool_call", "id": "item", "call_id": "c3", "name": "apply_patch", "input": "*** Begin Patch"}))
        .item(json!({"type": "custom_tool_call_output", "call_id": "c3", "output": "Done"}))
        .item(json!({"type": "local_shell_call", "call_id": "c4", "action": {"type": "exec", "command": ["ls"]}}))
        .item(json!({"type": "tool_search_call", "call_id": "c5", "arguments": {"query": "q"}}))
        .item(json!({"type": "tool_search_output", "call_id": "c5", "status": "completed", "tools": [{"name": "found"}]}))
        .shown(json!({"type": "WebSearch", "id": "ws", "query": "rust", "action": {"type": "search"}}))
        .item(json!({"type": "web_search_call", "id": "ws", "action": {"type": "search"}}))
        .item(json!({"type": "image_generation_call", "id": "ig", "status": "completed", "revised_prompt": "A dot", "result": "AAAA"}))
        .convert();
    let calls = converted.only().all("tool_call");
    assert!(calls.iter().all(|call| call["requestedBy"] == "model" && call.get("inContext").is_none()));
    assert_has!(calls, [
        {"callId": "c1", "name": "exec_command", "kind": "execute", "input": {"cmd": "ls"}},
        {"input": null, "inputText": "{broken"},
        {"callId": "c3", "kind": "edit", "inputText": "*** Begin Patch"},
        {"name": "local_shell", "input": {"command": ["ls"]}},
        {"kind": "tool_search", "input": {"query": "q"}},
        {"callId": "ws", "kind": "web_search", "_meta": {"com.openai.codex/native": {"joined": {"payload": {"item": {"query": "rust"}}}}}},
        {"callId": "ig", "kind": "image_generation", "inputText": "A dot"},
    ]);
    assert_has!(converted.only().all("tool_result"), [
        {"callId": "c3", "content": [{"text": "Done"}]},
        {"callId": "c5", "content": [{"native": [{"name": "found"}]}]},
        {"callId": "ig", "status": "ok", "content": [{"type": "image", "data": "AAAA"}]},
    ]);
}

#[test]
fn arguments_keep_their_numbers_and_their_spacing() {
    let arguments = "{\"big\": 18446744073709551617,\n \"ratio\": 0.10}";
    let converted = Rollout::new(1)
        .item(json!({"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments}))
        .convert();
    assert!(converted.only().text.contains(r#""input":{"big":18446744073709551617,"ratio":0.10}"#));
    assert_eq!(meta(converted.only().one("tool_call"), "native")["payload"]["arguments"], arguments);
}

#[test]
fn a_command_item_gives_the_result_its_details() {
    let converted = Rollout::new(1)
        .start()
        .call("c1", "exec_command", json!({}))
        .shown(command("c1", json!({"parsed_cmd": [{"type": "list_files"}]})))
        .output("c1", "Output:\na.txt\n")
        .call("c2", "exec_command", json!({}))
        .shown(command("c2", json!({"status": "failed", "exit_code": 2, "process_id": 7})))
        .output("c2", "cut short")
        .convert();
    let results = converted.only().all("tool_result");
    assert_has!(results, [
        {"status": "ok", "durationMs": 1500, "exec": {"command": ["sh", "-c", "ls"], "cwd": "/work/shop", "exitCode": 0, "processId": "41", "output": null}},
        {"status": "error", "exec": {"exitCode": 2, "processId": 7, "output": "a.txt\n"}},
    ]);
    assert_has!(meta(results[0], "command"), {"parsed_cmd": [{"type": "list_files"}], "source": "agent"});
    let types: Vec<_> = converted.only().records.iter().map(|record| record["type"].as_str().unwrap()).collect();
    assert_eq!(types, ["session", "state", "config_change", "tool_call", "tool_result", "tool_call", "tool_result"]);
}

#[test]
fn legacy_mode_declares_that_exit_codes_are_missing_and_invents_none() {
    let converted = Rollout::legacy(1).call("c1", "shell", json!({})).output("c1", "Exit code: 3").convert();
    assert_has!(converted.only().header(), {"producer": {"lossy": ["exec.exit_code"]}});
    assert_has!(converted.only().one("tool_result"), {"status": null, "exec": null});
    let before_modes = Rollout::legacy(1).with(json!({"history_mode": null})).convert();
    assert_has!(before_modes.only().header(), {"producer": {"lossy": ["exec.exit_code"]}});
}

#[test]
fn scripts_and_people_make_calls_that_the_model_never_saw() {
    let converted = Rollout::new(1)
        .start()
        .item(json!({"type": "custom_tool_call", "call_id": "cell", "name": "exec", "input": "run()"}))
        .shown(command("exec-1", json!({"cell_id": "cell"})))
        .shown(json!({"type": "McpToolCall", "id": "exec-2", "server": "docs", "tool": "find", "arguments": {"q": 1}, "status": "completed"}))
        .shown(json!({"type": "FileChange", "id": "exec-3", "changes": {}}))
        .shown(command("3f1c", json!({"source": "user_shell"})))
        .shown(command("nobody's", json!({})))
        .convert();
    assert_has!(converted.only().all("tool_call"), [
        {"requestedBy": "model", "kind": "code"},
        {"callId": "exec-1", "requestedBy": "code", "inContext": false, "parentCallId": null, "_meta": {"com.openai.codex/cellId": "cell"}},
        {"requestedBy": "code", "input": {"q": 1}, "provider": {"kind": "mcp", "server": "docs", "tool": "find"}},
        {"callId": "exec-3", "requestedBy": "code", "kind": "edit"},
        {"callId": "3f1c", "requestedBy": "user", "inContext": false},
    ]);
    assert_has!(converted.only().all("tool_result"), [
        {"id": "5.1", "callId": "exec-1"}, {"callId": "exec-2"}, {"callId": "exec-3"}, {"callId": "3f1c"}, {"id": "9.0", "callId": "nobody's"},
    ]);
    assert_has!(meta(converted.only().all("tool_result")[3], "command"), {"source": "user_shell"});
    assert_eq!(converted.context(&uuid(1)), ["call cell"]);
}

#[test]
fn servers_connectors_and_subagents_are_named_on_the_call() {
    let connector = json!({
        "type": "McpToolCall", "id": "c2", "server": "apps", "tool": "mail", "connectorId": "k", "appName": "Mail", "linkId": "l", "actionName": "send",
        "status": "failed", "error": {"message": "offline"},
    });
    let converted = Rollout::new(1)
        .start()
        .call("c1", "mcp__docs__find", json!({}))
        .spend(1, 1)
        .event(json!({"type": "mcp_tool_call_end", "call_id": "c1", "invocation": {"server": "docs", "tool": "find"}, "result": {"Ok": {"content": [{"type": "text", "text": "page"}]}}}))
        .output("c1", "shortened")
        .call("c2", "mail", json!({}))
        .and(json!({"payload": {"namespace": "mcp__apps"}}))
        .shown(connector)
        .output("c2", "")
        .call("c3", "spawn_agent", json!({}))
        .shown(json!({"type": "CollabAgentToolCall", "id": "c3", "receiver_thread_ids": [uuid(2)], "receiver_agents": [{"agent_role": "explorer"}]}))
        .output("c3", "")
        .convert();
    assert_has!(converted.only().all("tool_call"), [
        {"provider": {"kind": "mcp", "server": "docs", "tool": "find", "identity": "exact"}},
        {"provider": {"kind": "connector", "name": "Mail", "server": "apps"}},
        {"subagent": {"session": format!("codex:{}", uuid(2)), "role": "explorer"}},
    ]);
    let results = converted.only().all("tool_result");
    assert_has!(results, [{"status": "ok", "displayContent": [{"text": "page"}]}, {"status": "error", "error": {"message": "offline"}}, {}]);
    assert_has!(meta(results[1], "connector"), {"connectorId": "k", "linkId": "l", "appName": "Mail", "actionName": "send"});
}

#[test]
fn a_dynamic_tools_error_is_a_message() {
    let item = json!({"type": "DynamicToolCall", "id": "c1", "tool": "ticket", "status": "failed", "error": "no such ticket", "content_items": [{"type": "inputText", "text": "Try again"}]});
    let converted = Rollout::new(1).call("c1", "ticket", json!({})).shown(item).output("c1", "").convert();
    assert_has!(converted.only().one("tool_result"), {"status": "error", "error": {"message": "no such ticket"}, "provider": {"kind": "dynamic"}, "displayContent": [{"text": "Try again"}]});
}

#[test]
fn a_patch_changes_files_in_addition_to_its_call() {
    let changes = json!({
        "/w/a": {"type": "add", "content": "new"}, "/w/b": {"type": "delete", "content": "old"},
        "/w/c": {"type": "update", "unified_diff": "@@", "move_path": null}, "/w/d": {"type": "update", "unified_diff": "@@", "move_path": "/w/e"},
    });
    let item =
        json!({"type": "FileChange", "id": "c1", "changes": changes, "status": "declined", "auto_approved": false});
    let converted = Rollout::new(1).call("c1", "apply_patch", json!({})).shown(item).output("c1", "rejected").convert();
    let files = converted.only().all("file_change");
    assert_has!(files, [
        {"path": "/w/a", "op": "create", "after": "new", "callId": "c1", "status": "denied"}, {"op": "delete", "before": "old"},
        {"op": "modify", "patch": "@@"}, {"op": "rename", "path": "/w/e", "oldPath": "/w/d"},
    ]);
    assert_eq!(meta(files[0], "autoApproved"), false);
    assert_has!(converted.only().one("tool_result"), {"status": "denied", "_meta": {"com.openai.codex/autoApproved": false}});
    assert!(converted.only().all("memory_change").is_empty());
}

#[test]
fn consolidation_changes_memory_only_inside_the_memories_folder() {
    let changes = json!({"/srv/cx/memories/MEMORY.md": {"type": "add", "content": "x"}, "/srv/cx/memories-old/a": {"type": "add", "content": "y"}});
    let patch = json!({"type": "FileChange", "id": "c1", "changes": changes, "status": "completed"});
    let thread = |header: Value| {
        Rollout::new(1).with(header).with(json!({"cwd": "/srv/cx/memories"})).shown(patch.clone()).convert()
    };
    for header in [
        json!({"source": {"internal": "memory_consolidation"}}),
        json!({"source": {"subagent": "memory_consolidation"}}),
        json!({"source": "internal_memory_consolidation"}),
        json!({"thread_source": "memory_consolidation"}),
    ] {
        let converted = thread(header);
        assert_eq!(converted.only().all("file_change").len(), 2);
        assert_has!(converted.only().one("memory_change"), {
            "store": "codex_memories", "scope": "user", "op": "consolidate", "target": {"path": "/srv/cx/memories/MEMORY.md"}, "cause": {"callId": "c1"},
        });
        assert_has!(converted.only().header(), {"lineage": {"root": null}});
    }
    assert!(thread(json!({})).only().all("memory_change").is_empty());
}

#[test]
fn path_uris_decode_by_their_own_rules() {
    let cases = [
        ("file:///home/a%20b/caf%C3%A9", "/home/a b/café"),
        ("file:///C:/Users/A%20B", r"C:\Users\A B"),
        ("file:///c%3A", r"c:\"),
        ("file://localhost/home/a", "/home/a"),
        ("file://server/share/dir", r"\\server\share\dir"),
        ("file:///%00/bad/path/L2H_", "/a\u{fffd}"),
        ("file:///%00/bad/path/QwA6AFwA", r"C:\"),
        (r"\\?\C:\plain", r"\\?\C:\plain"),
    ];
    let mut rollout = Rollout::new(1);
    cases.iter().for_each(|(uri, _)| _ = rollout.shown(command("exec-1", json!({"cwd": uri}))));
    let converted = rollout.convert();
    let results = converted.only().all("tool_result");
    assert_has!(results, (cases.map(|(_, path)| json!({"exec": {"cwd": path}}))));
    assert_eq!(meta(results[5], "native")["payload"]["item"]["cwd"], cases[5].0);
}

#[test]
fn unpaired_reused_and_late_calls_are_kept_as_they_are() {
    let mut rollout = Rollout::new(1);
    rollout
        .start()
        .call("lost", "f", json!({}))
        .item(json!({"type": "function_call_output", "id": "item", "name": "note", "output": "injected"}));
    rollout
        .call("same", "f", json!({}))
        .output("same", "1")
        .call("same", "f", json!({}))
        .output("same", "2")
        .output("same", "3");
    let first_turn = rollout.turn.clone();
    rollout.end().start().shown(command("lost", json!({}))).and(json!({"payload": {"turn_id": first_turn}}));
    let converted = rollout.convert();
    assert_eq!(
        converted.context(&uuid(1)),
        ["call lost", "result ", "call same", "result same", "call same", "result same", "result same"]
    );
    assert_has!(converted.only().all("tool_result")[4], {"callId": "lost", "inContext": false, "turnId": first_turn, "exec": {"output": "a.txt\n"}});
}

#[test]
fn what_a_review_forwards_is_a_copy() {
    let mut rollout = Rollout::legacy(1);
    rollout
        .turn("first")
        .event(json!({"type": "entered_review_mode"}))
        .event(json!({"type": "task_started", "turn_id": "reviewer's"}));
    rollout.event(json!({"type": "user_message", "message": "Review this"})).shown(command("theirs", json!({})));
    rollout.total = (900, 90);
    rollout.gauge((900, 90)).event(json!({"type": "exited_review_mode"}));
    rollout.total = (100, 10);
    let converted = rollout.gauge((100, 10)).turn("second").convert();
    assert_eq!(converted.tokens(), (200, 20));
    assert_eq!(converted.prompts(), ["first", "second"]);
    assert_has!(converted.only().one("tool_call"), {"copiedFrom": {}, "inContext": false});
}

#[test]
fn the_usual_memories_folder_is_known_from_any_working_directory() {
    let path = r"C:\Users\a\.codex\memories\MEMORY.md";
    let converted = Rollout::new(1)
        .with(json!({"source": {"internal": "memory_consolidation"}}))
        .shown(json!({"type": "FileChange", "id": "c1", "changes": {path: {"type": "add"}, "/work/shop/notes.md": {"type": "add"}}}))
        .convert();
    assert_has!(converted.only().one("memory_change"), {"target": {"path": path}});
}

#[test]
fn a_legacy_event_names_its_connector_too() {
    let end = json!({"type": "mcp_tool_call_end", "call_id": "c", "invocation": {"server": "apps"}, "connector_id": "k", "app_name": "Mail"});
    let converted = Rollout::legacy(1).call("c", "mcp__apps__mail", json!({})).event(end).output("c", "").convert();
    assert_has!(converted.only().one("tool_call"), {"provider": {"kind": "connector", "name": "Mail"}});
}

#[test]
fn traces_of_approvals_hooks_and_processes_give_no_records_of_those() {
    let converted = Rollout::new(1)
        .shown(json!({"type": "FileChange", "id": "exec-1", "changes": {"/a": {"type": "add"}}, "auto_approved": true}))
        .shown(command("exec-2", json!({"source": "unified_exec_startup"})))
        .event(json!({"type": "guardian_assessment", "status": "approved"}))
        .shown(json!({"type": "HookPrompt", "id": "h", "fragments": [{"hookRunId": "run", "text": "Go on"}]}))
        .convert();
    let types: Vec<_> = converted.only().records[1..].iter().map(|record| record["type"].as_str().unwrap()).collect();
    let assessment = "com.openai.codex/event_msg/guardian_assessment";
    assert_eq!(types, ["tool_call", "tool_result", "file_change", "tool_call", "tool_result", assessment, "message"]);
    assert_has!(converted.only().one("message"), {"author": "hook", "displayContent": [{"text": "Go on"}]});
}

#[test]
fn a_cell_is_not_the_parent_of_the_call_that_waits_for_it() {
    let converted = Rollout::new(1)
        .call("c1", "wait", json!({}))
        .and(json!({"payload": {PASSTHROUGH: {"cell_id": "7"}}}))
        .convert();
    assert_has!(converted.only().one("tool_call"), {"callId": "c1", "parentCallId": null, "_meta": {"com.openai.codex/cellId": "7"}});
}

#[test]
fn an_id_or_a_name_alone_shows_a_connector() {
    let converted = Rollout::new(1)
        .shown(json!({"type": "McpToolCall", "id": "exec-1", "connectorId": "k"}))
        .shown(json!({"type": "McpToolCall", "id": "exec-2", "appName": "Mail"}))
        .convert();
    assert_has!(converted.only().all("tool_call"), [
        {"provider": {"kind": "connector", "name": null}}, {"provider": {"kind": "connector", "name": "Mail"}},
    ]);
}
