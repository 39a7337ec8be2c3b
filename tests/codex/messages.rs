use super::prelude::*;

fn text_parts(texts: &[&str]) -> Value {
    texts.iter().map(|text| json!({"type": "input_text", "text": text})).collect()
}

#[test]
fn the_header_has_identity_client_trigger_and_leftovers() {
    let header = json!({
        "thread_source": "user", "base_instructions": {"text": "Be brief."}, "creator_user_id": "u1", "creator_account_id": "a1",
        "git": {"commit_hash": "abc", "branch": "main", "repository_url": "ssh://git@example.com/shop.git"},
    });
    let converted = Rollout::new(1).with(header).convert();
    let header = converted.only().header();
    assert_has!(header, {
        "seq": 0, "formatVersion": "full-1", "agent": {"name": "codex", "version": "0.170.0"}, "sessionId": uuid(1), "cwd": "/work/shop",
        "producer": {"source": {"format": "codex-rollout"}, "lossy": []}, "client": {"name": "codex_cli_rs"}, "trigger": {"native": "user"},
        "repos": [{"remote": "ssh://git@example.com/shop.git", "branch": "main", "head": "abc"}], "systemPrompt": "Be brief.",
        "lineage": {"root": true, "inherits": {"mode": "none"}},
    });
    assert_has!(meta(header, "position"), {"segmentId": uuid(1), "line": 1, "ordinal": 0, "slot": 0});
    assert_has!(meta(header, "thread"), {"session_id": uuid(1), "source": "cli"});
    assert_has!(meta(header, "creator"), {"userId": "u1", "accountId": "a1"});
}

#[test]
fn each_part_gets_its_author_and_origin_from_its_kind() {
    let kinds = [
        ("user.text", json!({"author": "human", "origin": "prompt"})),
        ("agents_md.instructions", json!({"author": "harness", "origin": "injected"})),
        ("host_skills.instructions", json!({"author": "harness", "origin": "injected"})),
        ("permissions.instructions", json!({"author": "harness", "origin": "injected"})),
        ("collaboration_mode.instructions", json!({"author": "harness", "origin": "injected"})),
        ("memories.instructions", json!({"author": "harness", "origin": "injected"})),
        ("model.base_instructions", json!({"author": "harness", "origin": "injected"})),
        ("environments.environment_context", json!({"author": "harness", "origin": "injected"})),
        ("hooks.additional_context", json!({"author": "hook", "origin": "injected"})),
        ("multi_agent.subagent_notification", json!({"author": "agent", "origin": "subagent_report"})),
        ("generic.developer_instructions", json!({"author": null, "origin": "injected"})),
        ("shell.user_command", json!({"author": null, "origin": "injected"})),
        ("compaction.summary", json!({"author": null, "origin": "summary"})),
        ("user.audio", json!({"author": null, "origin": "prompt"})),
        ("user.heartbeat", json!({"author": null, "origin": null})),
        ("from.the_future", json!({"author": null, "origin": null})),
    ];
    let (names, expected): (Vec<_>, Vec<_>) = kinds.into_iter().unzip();
    for role in ["user", "developer"] {
        let item = json!({"type": "message", "role": role, "content": text_parts(&names), PASSTHROUGH: {"content_item_kinds": names}});
        assert_has!(Rollout::new(1).item(item).convert().only().one("message"), {"author": null, "authorSource": null, "content": expected});
    }
}

#[test]
fn provenance_decides_where_kinds_are_absent_and_a_list_of_the_wrong_length_is_not_trusted() {
    let provenance = json!([{"provenance": {"type": "user"}}, {"provenance": {"type": "harness", "hook": true}}]);
    let converted = Rollout::new(1)
        .item(json!({"type": "message", "role": "user", "content": text_parts(&["typed", "hooked"]), PASSTHROUGH: {"content_item_metadata": provenance}}))
        .item(json!({"type": "message", "role": "user", "content": text_parts(&["a", "b"]), PASSTHROUGH: {"content_item_kinds": ["user.text"]}}))
        .end()
        .convert();
    assert_has!(converted.only().all("message"), [{"content": [{"author": "human"}, {"author": "hook"}]}, {"content": [{"author": null}, {"author": null}]}]);
}

#[test]
fn without_kinds_only_a_message_that_its_event_follows_is_typed() {
    let converted = Rollout::legacy(1)
        .start()
        .message("user", "<environment_context>cwd</environment_context>")
        .message("user", "unmarked, but nobody typed it")
        .prompt("<environment_context>typed all the same</environment_context>")
        .prompt("again")
        .prompt("again")
        .convert();
    assert_eq!(
        converted.prompts(),
        ["<environment_context>typed all the same</environment_context>", "again", "again"]
    );
    assert_has!(converted.only().all("message")[0], {"authorSource": "derived", "content": [{"author": "harness", "origin": "injected"}]});
    assert_has!(converted.only().all("message")[3], {"inContext": false, "echo": true, "content": null, "displayContent": [{"type": "text"}]});
}

#[test]
fn an_imported_turn_is_marked_and_has_its_event_first() {
    let converted = Rollout::legacy(1)
        .event(json!({"type": "task_started", "turn_id": "external-import-turn-1"}))
        .event(json!({"type": "user_message", "message": "from elsewhere"}))
        .message("user", "from elsewhere")
        .reply("noted")
        .convert();
    assert_eq!(converted.prompts(), ["from elsewhere"]);
    assert_has!(converted.only().all("message")[1], {"origin": "imported"});
}

#[test]
fn images_are_inline_for_the_model_and_links_for_the_interface() {
    let url = "data:image/png;base64,AAAA";
    let content = json!([
        {"type": "input_text", "text": "<image name=[Image #1]>"}, {"type": "input_image", "image_url": url, "detail": "high"},
        {"type": "input_text", "text": "</image>"}, {"type": "input_image", "file_id": "file-1"}, {"type": "input_audio", "audio_url": "data:audio/wav;base64,BBBB"},
        {"type": "hologram", "depth": 3},
    ]);
    let kinds = ["user.text", "user.image", "user.text", "user.image", "user.audio", "unknown"];
    let shown = json!([{"type": "image", "image_url": url}, {"type": "local_image", "path": "/work/a.png"}, {"type": "skill", "name": "lint", "path": "/s/SKILL.md"}]);
    let converted = Rollout::new(1)
        .item(
            json!({"type": "message", "role": "user", "content": content, PASSTHROUGH: {"content_item_kinds": kinds}}),
        )
        .shown(json!({"type": "UserMessage", "id": "ui", "content": shown}))
        .convert();
    let messages = converted.only().all("message");
    assert_has!(messages[0]["content"], [
        {"author": "harness"}, {"type": "image", "mimeType": "image/png", "data": "AAAA", "author": "human", "origin": "prompt"}, {"author": "harness"},
        {"type": "resource_link", "name": "file-1"}, {"type": "audio", "data": "BBBB"}, {"type": "com.openai.codex/hologram", "native": {"depth": 3}},
    ]);
    assert_has!(meta(messages[0], "native"), {"payload": {"content": [{}, {"detail": "high"}]}});
    assert_has!(messages[1], {"content": null, "displayContent": [
        {"type": "resource_link", "uri": url, "name": url, "data": null}, {"uri": "/work/a.png"}, {"uri": "/s/SKILL.md", "name": "lint"},
    ]});
}

#[test]
fn phases_are_mapped_or_kept() {
    let mut rollout = Rollout::new(1);
    for phase in ["commentary", "final_answer", "partial_answer"] {
        rollout.message("assistant", "text").and(json!({"payload": {"phase": phase}}));
    }
    let converted = rollout.convert();
    let messages = converted.only().all("message");
    assert_has!(messages, [{"phase": "commentary", "author": "model"}, {"phase": "final"}, {"phase": null}]);
    assert_has!(meta(messages[2], "native"), {"payload": {"phase": "partial_answer"}});
}

#[test]
fn reasoning_and_sealed_state_stay_opaque() {
    let opaque = json!({"format": "openai.encrypted_content", "data": "sealed"});
    let converted = Rollout::new(1)
        .item(json!({"type": "reasoning", "summary": [], "content": null, "encrypted_content": "sealed"}))
        .item(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look"}], "content": [{"type": "reasoning_text", "text": "raw"}]}))
        .item(json!({"type": "reasoning", "summary": [{"type": "summary_text", "text": "Look"}], "encrypted_content": "sealed"}))
        .message("assistant", "said")
        .and(json!({"payload": {"encrypted_content": "sealed"}}))
        .item(json!({"type": "message", "role": "assistant", "content": [], "encrypted_content": "sealed"}))
        .item(json!({"type": "compaction", "encrypted_content": "sealed"}))
        .convert();
    assert_has!(converted.only().all("message"), [
        {"role": "assistant", "content": [{"type": "reasoning", "summary": [], "visibility": "encrypted", "opaque": opaque}]},
        {"content": [{"summary": ["Look"], "text": "raw", "visibility": "full"}]},
        {"content": [{"summary": ["Look"], "visibility": "encrypted", "opaque": opaque}]},
        {"content": [{"text": "said", "opaque": opaque}]},
        {"content": [{"type": "opaque", "data": "sealed"}]},
        {"content": [{"type": "opaque", "format": "openai.encrypted_content", "data": "sealed"}]},
    ]);
}

#[test]
fn mail_between_agents_has_addresses_in_the_root_thread() {
    let content =
        json!([{"type": "input_text", "text": "Task"}, {"type": "encrypted_content", "encrypted_content": "sealed"}]);
    let old = json!({"author": "/root/a", "recipient": "/root/b", "other_recipients": ["/root/c"], "content": "Hello", "encrypted_content": "sealed", "trigger_turn": false});
    let converted = Rollout::grandchild(3)
        .line("inter_agent_communication_metadata", json!({"trigger_turn": true}))
        .item(json!({"type": "agent_message", "author": "/root", "recipient": "/root/scout", "content": content}))
        .line("inter_agent_communication", old)
        .convert();
    let root = format!("codex:{}", uuid(1));
    assert_has!(converted.only().all("message"), [
        {"author": "agent", "origin": "inter_session", "from": {"session": root, "address": "/root"}, "triggersTurn": true,
         "recipients": [{"session": root, "address": "/root/scout", "kind": "primary"}], "content": [{"text": "Task"}, {"type": "opaque"}]},
        {"triggersTurn": false, "recipients": [{"kind": "primary"}, {"session": root, "address": "/root/c", "kind": "additional"}],
         "content": [{"text": "Hello"}, {"type": "opaque", "data": "sealed"}]},
    ]);
    assert!(converted.prompts().is_empty());
}

#[test]
fn items_join_only_by_a_unique_id_within_their_turn() {
    let shown =
        |id: &str, text: &str| json!({"type": "AgentMessage", "id": id, "content": [{"type": "Text", "text": text}]});
    let said = |id: &str, text: &str| json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": text}]});
    let converted = Rollout::new(1)
        .start()
        .shown(shown("same", "Same"))
        .item(said("same", "Same"))
        .shown(shown("cited", "Answer"))
        .and(json!({"payload": {"item": {"memory_citation": {"entries": []}}}}))
        .item(said("cited", "Answer<citation/>"))
        .shown(shown("twice", "One"))
        .shown(shown("twice", "Two"))
        .item(said("twice", "One"))
        .shown(shown("next turn", "Early"))
        .end()
        .start()
        .item(said("next turn", "Early"))
        .convert();
    let messages = converted.only().all("message");
    assert_has!(messages, [
        {"messageId": "same", "displayContent": null},
        {"messageId": "cited", "content": [{"text": "Answer<citation/>"}], "displayContent": [{"text": "Answer"}]},
        {"messageId": "twice", "displayContent": null},
        {"inContext": false, "displayContent": [{"text": "One"}]},
        {"inContext": false, "displayContent": [{"text": "Two"}]},
        {"inContext": false, "displayContent": [{"text": "Early"}], "echo": null},
        {"messageId": "next turn", "displayContent": null},
    ]);
    assert_has!(meta(messages[1], "memoryCitation"), {"entries": []});
}

#[test]
fn voice_transcripts_and_system_messages_are_outside_the_context() {
    let converted = Rollout::new(1)
        .line("realtime_item", json!({"type": "transcript_segment", "id": "r1", "role": "user", "text": "spoken"}))
        .line("realtime_item", json!({"type": "frame", "id": "r2", "channels": {"voice_transcript": {"role": "assistant", "text": "heard"}}}))
        .message("system", "never replayed")
        .convert();
    let transcript = |role: &str, text: &str| json!({"role": role, "inContext": false, "content": [{"text": text, "derivation": {"method": "transcription"}}]});
    assert_has!(converted.only().all("message"), [transcript("user", "spoken"), transcript("assistant", "heard"), {"role": "system", "inContext": false}]);
    assert!(converted.context(&uuid(1)).is_empty());
}

#[test]
fn side_members_reach_their_destinations() {
    let metadata = json!({"user_input_order": 3, "fallback_token_limit_override": 9, "mcp_attribution": {"status": "complete"}, "sender_user_messages": {"text": "hi"}});
    let converted = Rollout::new(1)
        .call("c1", "wait", json!({}))
        .and(json!({"payload": {"encrypted_function_args": ["x"]}}))
        .output("c1", "done")
        .and(json!({"metadata": metadata, "payload": {PASSTHROUGH: {"cell_id": "7", "turn_id": "t9", "executed_tool_calls": [{"name": "a"}]}}}))
        .convert();
    assert_has!(meta(converted.only().one("tool_call"), "encryptedFunctionArgs"), {"values": ["x"]});
    assert_has!(converted.only().one("tool_result"), {"turnId": "t9", "callId": "c1", "_meta": {
        "com.openai.codex/userInputOrder": 3, "com.openai.codex/tokenLimit": 9, "com.openai.codex/mcpAttribution": {"status": "complete"},
        "com.openai.codex/senderUserMessages": {"text": "hi"}, "com.openai.codex/cellId": "7",
        "com.openai.codex/native": {"payload": {PASSTHROUGH: {"executed_tool_calls": [{"name": "a"}]}}},
    }});
}

#[test]
fn mail_that_a_users_fork_copied_is_not_addressed_in_the_fork() {
    let mail = json!({"type": "agent_message", "author": "/root/scout", "recipient": "/root", "content": text_parts(&["Done"])});
    let converted = Rollout::legacy(1).start().item(mail.clone()).end().copy(2).start().item(mail).convert();
    assert_has!(converted.only().all("message"), [
        {"from": {"session": null, "address": "/root/scout"}}, {"from": {"session": format!("codex:{}", uuid(2))}},
    ]);
}

#[test]
fn what_was_attached_to_a_prompt_is_shown_as_links() {
    let converted = Rollout::new(1)
        .shown(json!({"type": "UserMessage", "content": [{"type": "image", "image_url": "https://example.com/a", "name": "Plan"}]}))
        .event(json!({"type": "user_message", "images": ["data:image/png;base64,AAAA"], "local_images": ["/b.png"], "audio": ["data:,c"], "local_audio": ["/d.wav"], "file_ids": ["e"]}))
        .convert();
    assert_has!(converted.only().all("message"), [
        {"displayContent": [{"uri": "https://example.com/a", "name": "Plan"}]},
        {"displayContent": [{"uri": "data:image/png;base64,AAAA", "data": null}, {"uri": "/b.png"}, {"uri": "data:,c"}, {"uri": "/d.wav"}, {"uri": "openai-file:e"}]},
    ]);
}

#[test]
fn an_equal_id_joins_nothing_from_another_turn_of_another_kind_or_from_a_migration() {
    let joins = |kind: &str, id: &str, members: Value| {
        let mut rollout = Rollout::new(1);
        rollout.start().shown(json!({"type": kind, "id": id})).and(json!({"payload": members}));
        let converted = rollout.message("assistant", "said").and(json!({"payload": {"id": id}})).convert();
        converted.own().all(|record| record["inContext"] != false)
    };
    assert!(joins("AgentMessage", "m", json!({})));
    assert!(!joins("AgentMessage", "m", json!({"turn_id": "earlier"})));
    assert!(!joins("CommandExecution", "m", json!({})));
    assert!(!joins("UserMessage", "m", json!({})));
    assert!(!joins("AgentMessage", "item-1", json!({})));
}

#[test]
fn an_item_that_joins_nothing_keeps_its_phase_and_its_citation() {
    let item = json!({"type": "AgentMessage", "id": "m", "phase": "final_answer", "memory_citation": {"entries": []}});
    assert_has!(Rollout::new(1).shown(item).convert().only().one("message"), {
        "phase": "final", "_meta": {"com.openai.codex/memoryCitation": {"entries": []}},
    });
}

#[test]
fn mail_triggers_a_turn_only_if_the_line_before_it_says_so() {
    let mail = json!({"type": "agent_message", "content": text_parts(&["Note"])});
    let converted = Rollout::new(1)
        .line("inter_agent_communication_metadata", json!({"trigger_turn": false}))
        .item(mail.clone())
        .item(mail)
        .convert();
    assert_has!(converted.only().all("message"), [{"triggersTurn": false}, {"triggersTurn": null}]);
}

#[test]
fn provenance_gives_the_author_that_a_kind_leaves_open() {
    let provenance = json!([{"provenance": {"type": "harness"}}, {"provenance": {"type": "user"}}]);
    let classes =
        json!({"content_item_kinds": ["compaction.summary", "user.audio"], "content_item_metadata": provenance});
    let item = json!({"type": "message", "role": "user", "content": text_parts(&["a", "b"]), PASSTHROUGH: classes});
    assert_has!(Rollout::new(1).item(item).convert().only().one("message")["content"], [
        {"author": "harness", "origin": "summary"}, {"author": "human", "origin": "prompt"},
    ]);
}
