use super::prelude::*;

fn user(id: &str, text: &str) -> Value {
    json!({"type": "message", "id": id, "role": "user", "content": [{"type": "input_text", "text": text}]})
}

fn source(id: &str, is_complete: bool) -> Value {
    json!({"retained_source": {"id": {"message_id": id}, "complete": is_complete}})
}

#[test]
fn a_compaction_says_what_it_replaces_and_retains_and_keeps_its_payload() {
    let payload = json!({
        "message": "Summary", "window_id": "w2", "compaction_response_id": "r9",
        "replacement_history": [user("whole", "kept"), user("cut", "short"), user("twice", "x"), user("elsewhere", "y"), user("new", "Summary")],
        "replacement_history_metadata": [source("whole", false), source("cut", false), source("twice", true), source("elsewhere", true), {}],
    });
    let converted = Rollout::new(1)
        .item(user("whole", "kept"))
        .item(user("cut", "shortened later"))
        .item(user("twice", "x"))
        .item(user("twice", "x"))
        .call("c1", "new_context", json!({}))
        .line("compacted", payload.clone())
        .convert();
    let compaction = converted.only().one("compaction");
    assert_has!(compaction, {
        "compactionId": "w2", "inferenceId": "r9", "kind": "summary", "summary": "Summary", "trigger": null, "replaces": {"throughId": "6.0"},
        "retains": [{"id": "2.0", "capture": "full"}, {"id": "3.0", "capture": "truncated"}],
        "replacement": [{"ref": "2.0"}, {"type": "message"}, {"type": "message"}, {"type": "message"}, {"type": "message"}],
    });
    assert_eq!(meta(compaction, "compaction"), &payload);
    assert_has!(converted.only().one("session_info"), {"lossy": ["_com.openai.codex/compaction_structure"]});
    assert_eq!(converted.context(&uuid(1)), ["kept", "short", "x", "y", "Summary"]);
}

#[test]
fn remote_compactions_are_opaque_and_resets_are_empty() {
    let converted = Rollout::new(1)
        .turn("one")
        .line("compacted", json!({"message": "", "window_id": 3, "replacement_history": [{"type": "compaction", "encrypted_content": "sealed"}]}))
        .line("compacted", json!({"message": "", "replacement_history": []}))
        .convert();
    assert_has!(converted.only().all("compaction"), [
        {"kind": "provider_native", "compactionId": "3", "summary": null, "opaque": {"data": "sealed"}, "replacement": [{"content": [{"type": "opaque"}]}]},
        {"kind": "reset", "idSource": "derived", "replacement": []},
    ]);
    assert!(converted.only().all("session_info").is_empty());
    assert_eq!(converted.prompts(), ["one"]);
}

#[test]
fn an_undone_message_is_not_retained() {
    let mut rollout = Rollout::legacy(1);
    rollout.turn("one").start().item(user("gone", "two")).end().roll_back(1);
    rollout.line("compacted", json!({"message": "", "replacement_history": [user("gone", "two")], "replacement_history_metadata": [source("gone", true)]}));
    assert_has!(rollout.convert().only().one("compaction"), {"retains": null, "replacement": [{"type": "message"}]});
}

#[test]
fn without_a_replacement_the_newest_prompts_and_the_summary_remain() {
    let (old, long) = ("o".repeat(100), "n".repeat(79_990));
    let mut rollout = Rollout::legacy(1);
    rollout.turn("oldest").message("user", "<environment_context>x</environment_context>").turn(&old).turn(&long);
    let converted = rollout.line("compacted", json!({"message": "Summary"})).convert();
    assert_eq!(converted.context(&uuid(1)), [&old[..10], &long, "Summary"]);
    assert_has!(converted.only().one("session_info"), {"lossy": ["context"]});
}

#[test]
fn a_rollback_counts_input_and_takes_its_instructions_with_it() {
    let mut rollout = Rollout::legacy(1);
    rollout.message("developer", "<permissions instructions>first").turn("one");
    rollout
        .start()
        .message("developer", "<model_switch>")
        .message("user", "<environment_context>x</environment_context>")
        .prompt("two")
        .prompt("steer")
        .end();
    rollout.start().message("user", "<user_shell_command>ls</user_shell_command>").end();
    let after = |turns| rollout.clone().roll_back(turns).convert().context(&uuid(1));
    assert_eq!(after(0).len(), 8);
    assert_eq!(after(1).last().unwrap(), "two");
    assert_eq!(after(2), ["<permissions instructions>first", "one", "ONE"]);
    assert_eq!(after(9), ["<permissions instructions>first"]);
}

#[test]
fn a_rollback_across_a_compaction_undoes_it_and_says_so() {
    let converted = Rollout::legacy(1)
        .turn("one")
        .turn("two")
        .start()
        .compact("Summary")
        .end()
        .roll_back(1)
        .turn("three")
        .convert();
    assert_eq!(converted.context(&uuid(1)), ["one", "ONE", "three", "THREE"]);
    assert_has!(converted.only().one("session_info"), {"lossy": ["context"]});
    assert_has!(converted.only().one("rewind"), {"reason": "rollback"});
    assert_eq!((converted.prompts().len(), converted.tokens()), (3, (300, 30)));
}

#[test]
fn a_retained_source_names_the_original_and_only_its_flag_says_truncated() {
    let mut carried = user("b2", "two, cut");
    carried["retained_source"] = source("b", false)["retained_source"].clone();
    let payload = json!({"replacement_history": [user("a2", "one, edited"), carried], "replacement_history_metadata": [source("a", true), {}]});
    let converted =
        Rollout::new(1).item(user("a", "one")).item(user("b", "two")).end().line("compacted", payload).convert();
    assert_has!(converted.only().one("compaction"), {
        "replaces": {"throughId": "3.0"}, "retains": [{"id": "2.0", "capture": null}, {"id": "3.0", "capture": "truncated"}],
    });
}

#[test]
fn a_reverted_message_is_not_retained() {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let bound = first.turn("one").bound();
    first.item(user("gone", "two")).save(&world);
    first.revert(2, &bound).line("compacted", json!({"replacement_history": [user("gone", "two")]})).save(&world);
    assert_has!(world.convert("codex").only().one("compaction"), {"retains": null, "replacement": [{"type": "message"}]});
}

#[test]
fn only_retained_messages_and_a_final_summary_need_no_declaration() {
    let declares = |summary: &str, last: &str| {
        let payload = json!({"message": summary, "replacement_history": [user("a", "kept"), user("b", last)]});
        !Rollout::new(1)
            .item(user("a", "kept"))
            .line("compacted", payload)
            .convert()
            .only()
            .all("session_info")
            .is_empty()
    };
    assert!(!declares("Summary", "Summary"));
    assert!(declares("Summary", "Fresh instructions"));
    assert!(declares("", "Fresh instructions"));
}

#[test]
fn a_trigger_is_written_if_the_line_has_one() {
    let converted = Rollout::new(1).compact("Summary").and(json!({"payload": {"trigger": "manual"}})).convert();
    assert_has!(converted.only().one("compaction"), {"trigger": "manual"});
}

#[test]
fn a_rollback_counts_mail_in_any_form_as_input_but_not_a_summary() {
    let left_after = |add: fn(&mut Rollout) -> &mut Rollout| {
        add(Rollout::legacy(1).turn("one")).roll_back(1).convert().context(&uuid(1))
    };
    assert_eq!(left_after(|rollout| rollout.item(json!({"type": "agent_message", "content": []}))), ["one", "ONE"]);
    assert_eq!(
        left_after(|rollout| rollout.line("inter_agent_communication", json!({"content": "Hello"}))),
        ["one", "ONE"]
    );
    assert_eq!(
        left_after(|rollout| rollout.message("assistant", r#"{"author":"/root/a","recipient":"/root"}"#)),
        ["one", "ONE"]
    );
    assert!(
        left_after(|rollout| rollout.message("user", "Another language model started to solve this problem"))
            .is_empty()
    );
}

#[test]
fn a_checkpoint_is_provider_native_even_beside_a_summary() {
    let payload =
        json!({"message": "Summary", "replacement_history": [{"type": "compaction", "encrypted_content": "sealed"}]});
    assert_has!(Rollout::new(1).line("compacted", payload).convert().only().one("compaction"), {
        "kind": "provider_native", "summary": "Summary", "opaque": {"data": "sealed"},
    });
}

#[test]
fn a_rollback_does_not_count_the_items_that_show_prompts() {
    let converted = Rollout::new(1).turn("one").turn("two").turn("three").roll_back(2).convert();
    assert_eq!(converted.context(&uuid(1)), ["one", "ONE"]);
}
