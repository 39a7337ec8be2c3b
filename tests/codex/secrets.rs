use super::prelude::*;

const SECRET: &str = "hunter2-\"ünï\"\\code";
const MARK: &str = "hunter2";

fn ask(rollout: &mut Rollout) -> &mut Rollout {
    let options = json!([{"label": "SQLite", "description": "Small"}, {"label": "Postgres"}]);
    let questions = json!([{"id": "db", "question": "Which store?", "options": options}, {"id": "key", "question": "Which key?", "isSecret": true}]);
    rollout.start().call("q", "request_user_input", json!({"questions": questions}))
}

fn answers(secret: &str) -> String {
    json!({"answers": {"db": {"answers": ["SQLite"]}, "key": {"answers": [secret]}}}).to_string()
}

fn verified(secret: &str) -> Value {
    json!({"call_id": "q", "questions": [{"question": "Which store?\nSQLite: Small", "answer": "SQLite"}, {"question": "Which key?", "answer": secret}]})
}

#[track_caller]
fn convert_without(world: &World, secret: &str) -> crate::support::Converted {
    let converted = world.convert("codex");
    for (name, bytes) in world.files("out") {
        assert!(
            !String::from_utf8_lossy(&bytes).contains(secret),
            "{name} leaks:\n{}",
            String::from_utf8_lossy(&bytes)
        );
    }
    converted
}

#[test]
fn a_question_and_its_answers_come_in_addition_to_the_call() {
    let converted = ask(&mut Rollout::new(1)).output("q", &answers(SECRET)).convert();
    assert_has!(converted.only().one("input_request"), {"mode": "questions", "callId": "q", "blocking": true, "questions": [
        {"id": "db", "text": "Which store?", "secret": null, "options": [{"label": "SQLite", "description": "Small"}, {}]}, {"id": "key", "secret": true},
    ]});
    assert_has!(converted.only().one("input_response"), {"callId": "q", "answers": [
        {"questionId": "db", "values": ["SQLite"]}, {"questionId": "key", "withheld": true, "values": null},
    ]});
    assert_eq!(converted.context(&uuid(1)), ["call q", "result q"]);
}

#[test]
fn even_a_short_secret_is_withheld_wherever_it_is_stored_as_an_answer() {
    const PIN: &str = "zq7!";
    let output = json!({"type": "function_call_output", "call_id": "q", "output": answers(PIN)});
    let mut rollout = Rollout::new(1);
    ask(&mut rollout)
        .line("retained_context", verified(PIN))
        .and(json!({"payload": {"type": "verified_answer"}}))
        .item(output.clone())
        .end();
    rollout.line("compacted", json!({"message": "", "replacement_history": [output], "guardian_history": [output], "retained_context": {"verified_answers": [verified(PIN)]}}));
    rollout.line("line_of_the_future", json!({"deep": [verified(PIN), output]}));
    let world = World::new();
    rollout.save(&world);
    rollout.copy(2).save(&world);
    rollout.fork(3, &rollout.bound()).line("compacted", json!({"message": "", "replacement_history": [], "retained_context": {"verified_answers": [verified(PIN)]}})).save(&world);
    let converted = convert_without(&world, PIN);
    assert_eq!(converted.streams[&uuid(1)].all("input_response").len(), 1);
    assert!(
        converted.streams[&uuid(3)].text.contains(r#""answer":"SQLite""#),
        "the parent's question shows that this answer is no secret"
    );
}

#[test]
fn a_repeated_secret_is_removed_from_the_session_and_all_that_come_from_it() {
    let world = World::new();
    let mut parent = Rollout::new(1);
    ask(&mut parent).output("q", &answers(&format!("user_note: {SECRET}"))).reply(&format!("Using {SECRET}."));
    parent
        .call("c", "exec_command", json!({"cmd": format!("login {SECRET}"), SECRET: 1}))
        .output("c", &json!({"echo": json!(SECRET).to_string()}).to_string());
    parent.end().and(json!({"payload": {"last_agent_message": SECRET}})).save(&world);
    let mut child = Rollout::new(2).spawned_by(&parent);
    child.turn(&format!("Try {SECRET}")).save(&world);
    child.fork(3, &child.bound()).start().prompt(SECRET).save(&world);
    parent.revert(4, &Value::Null).start().prompt(SECRET).save(&world);
    index(&world, &child, SECRET);
    let converted = convert_without(&world, MARK);
    assert!(converted.streams[&uuid(1)].text.contains("Using [withheld]."));
    assert!(!world.run(&format!("search {MARK} --from home")).stdout.contains(MARK));
}

#[test]
fn a_secret_that_is_an_ordinary_word_leaves_the_structure_alone() {
    let converted = ask(&mut Rollout::new(1)).output("q", &answers("assistant")).reply("I am your assistant").convert();
    assert_has!(converted.only().one("message"), {"role": "assistant", "content": [{"text": "I am your [withheld]"}]});
}

#[test]
fn an_answer_whose_question_cannot_be_found_is_withheld() {
    let world = World::new();
    let mut rollout = Rollout::new(1);
    rollout.start().line("retained_context", verified(SECRET)).and(json!({"payload": {"type": "verified_answer"}}));
    rollout.item(json!({"type": "custom_tool_call_output", "call_id": "cell", "output": [{"type": "input_text", "text": answers("hunter2-other")}]})).end().save(&world);
    assert_has!(convert_without(&world, MARK).only().one("input_response"), {"answers": [{"withheld": true}, {"withheld": true}]});
}

#[test]
fn answers_in_a_list_or_in_an_unknown_form_are_withheld_too() {
    let listed =
        json!([{"id": "h1", "choice": 2, "skipped": false}, {"id": "h2", "choice": null, "other": SECRET}]).to_string();
    for (output, expected) in [
        (listed, json!([{"questionId": "db", "values": ["Postgres"]}, {"withheld": true}])),
        (format!("key: {SECRET}"), json!([{"withheld": true}, {"withheld": true}])),
    ] {
        let world = World::new();
        ask(&mut Rollout::new(1)).output("q", &output).save(&world);
        assert_has!(convert_without(&world, MARK).only().one("input_response"), {"answers": expected});
    }
}

#[test]
fn no_cut_of_a_line_shows_a_secret() {
    let mut rollout = Rollout::new(1);
    ask(&mut rollout).output("q", &answers("hunter2-long-secret")).reply("It is hunter2-long-secret");
    let text = rollout.text();
    let world = World::new();
    let cuts: Vec<_> = text.match_indices("hunter2").flat_map(|(at, _)| [at + 7, at + 12, at + 21]).collect();
    for (cut, number) in cuts.into_iter().zip(1..) {
        world.write(Rollout::new(number).path(), text[..cut].replace(&uuid(1), &uuid(number)));
    }
    let converted = convert_without(&world, MARK);
    assert_has!(converted.streams[&uuid(1)].one("gap"), {"reason": "incomplete", "text": null, "base64": null});
    assert!(converted.streams[&uuid(1)].one("gap")["byteLength"].as_u64() > Some(50));
}

#[test]
fn a_secret_in_a_torn_answer_is_still_recognised_later() {
    let mut rollout = Rollout::new(1);
    ask(&mut rollout).output("q", &answers("hunter2-long-secret")).end().turn("It is hunter2-long-secret");
    let world = World::new();
    world.write(rollout.path(), rollout.text().replacen(r#""type":"function_call_output"}"#, "", 1));
    assert_eq!(convert_without(&world, MARK).only().all("gap").len(), 1);
}

#[test]
fn credentials_leave_git_remotes() {
    let remote = "https://deploy:hunter2/x@example.com/shop.git";
    let world = World::new();
    let mut rollout = Rollout::legacy(1).with(json!({"git": {"repository_url": remote}}));
    rollout.output("c", &format!("origin {remote}")).save(&world);
    rollout.copy(2).save(&world);
    store(
        &world,
        "state_5.sqlite",
        &format!(
            "create table threads (id, git_origin_url); insert into threads values ('{}', 'https://hunter2-token@example.com/moved.git')",
            uuid(1)
        ),
    );
    assert_has!(convert_without(&world, MARK).streams[&uuid(1)].header(), {"repos": [{"remote": "https://example.com/shop.git"}]});
}

#[test]
fn asynchronous_questions_do_not_block_and_are_answered_by_a_message() {
    let questions = json!([{"title": "Which store?", "options": ["SQLite"]}]);
    let shown = |id: &str| json!({"type": "AgentMessage", "id": id, "delivery": "async", "questions": questions, "content": [{"type": "Text", "text": "Which store?"}]});
    let reply = r#"<send_user_message_question_reply>[{"questionItemId":"a1","question":"Which store?","answer":"SQLite"}]</send_user_message_question_reply>"#;
    let mut rollout = Rollout::new(1);
    rollout
        .start()
        .call("a1", "request_user_input_async", json!({"questions": questions}))
        .shown(shown("a1"))
        .output("a1", r#"{"accepted":true}"#);
    let converted = rollout.shown(shown("from a script")).prompt(reply).convert();
    assert_has!(converted.only().all("input_request"), [
        {"callId": "a1", "blocking": false, "questions": [{"text": "Which store?", "options": [{"label": "SQLite"}]}]}, {"callId": "from a script", "blocking": false},
    ]);
    assert_has!(converted.only().one("input_response"), {"answers": [{"questionId": "a1", "values": ["SQLite"]}]});
}

#[test]
fn each_asynchronous_call_is_one_request_whatever_id_its_message_has() {
    let questions = json!({"questions": [{"title": "Which store?"}]});
    for ids in [[Some("a1"), Some("a2")], [Some("item-1"), Some("item-2")], [None, None]] {
        let mut rollout = Rollout::new(1);
        rollout.start().call("a1", "request_user_input_async", questions.clone()).call(
            "a2",
            "request_user_input_async",
            questions.clone(),
        );
        for id in ids {
            rollout.shown(
                json!({"type": "AgentMessage", "id": id, "delivery": "async", "questions": questions["questions"]}),
            );
        }
        assert_has!(rollout.convert().only().all("input_request"), [{"callId": "a1"}, {"callId": "a2"}]);
    }
}

#[test]
fn retained_answers_stand_in_for_an_output_that_never_came() {
    let converted = ask(&mut Rollout::new(1))
        .line("retained_context", verified(SECRET))
        .and(json!({"payload": {"type": "verified_answer"}}))
        .convert();
    assert_has!(converted.only().one("input_response"), {"callId": "q", "answers": [
        {"questionId": "db", "values": ["SQLite"]}, {"questionId": "key", "withheld": true},
    ]});
}

#[test]
fn a_repeat_is_removed_from_eight_characters_on() {
    let repeated = |secret: &str| {
        ask(&mut Rollout::new(1)).output("q", &answers(secret)).reply(secret).convert().context(&uuid(1)).pop().unwrap()
    };
    assert_eq!(["sevenñ7", "eightñ-8"].map(repeated), ["sevenñ7", "[withheld]"]);
}

#[test]
fn any_one_link_to_an_ancestor_brings_its_secrets() {
    let (world, mut parent) = (World::new(), Rollout::new(1));
    ask(&mut parent).output("q", &answers(SECRET)).end().save(&world);
    Rollout::new(2).with(json!({"forked_from_id": uuid(1)})).turn(SECRET).save(&world);
    Rollout::new(3).with(json!({"history_base": parent.bound()})).turn(SECRET).save(&world);
    // With the header torn, only the index has the link.
    Rollout::new(4).turn(SECRET).save_torn(&world);
    let source = json!({"subagent": {"thread_spawn": {"parent_thread_id": uuid(1)}}});
    store(
        &world,
        "state_5.sqlite",
        &format!("create table threads (id, source); insert into threads values ('{}', '{source}')", uuid(4)),
    );
    assert_eq!(convert_without(&world, MARK).streams.len(), 4);
}

#[test]
fn a_damaged_line_keeps_its_bytes_unless_it_may_hold_a_secret() {
    let kept = |before: &Rollout, damaged: &str| {
        let world = World::new();
        world.write(before.path(), before.text() + damaged);
        world.convert("codex").only().one("gap")["text"] == damaged
    };
    let open = ask(&mut Rollout::new(1)).clone();
    assert!(!kept(&open, "{oops"));
    assert!(kept(open.clone().output("q", &answers(SECRET)), "{oops"));
    assert!(kept(open.clone().end(), "{oops"));
    assert!(!kept(&Rollout::new(1), r#"{"output":"{\"answers\":{\"key\":{\"answers\":[\"pin"#));
    assert!(!kept(&Rollout::new(1), r#"{"git":{"repository_url":"https://deploy:hunter2"#));
}

#[test]
fn a_secret_flag_is_kept_in_either_spelling_and_when_it_is_false() {
    let questions = json!([{"id": "db", "isSecret": false}, {"id": "key", "is_secret": true}]);
    let converted = Rollout::new(1)
        .call("q", "request_user_input", json!({"questions": questions}))
        .output("q", &answers(SECRET))
        .convert();
    assert_has!(converted.only().one("input_request"), {"questions": [{"secret": false}, {"secret": true}]});
    assert!(!converted.only().text.contains(MARK));
}

#[test]
fn a_message_is_a_request_only_if_it_is_delivered_asynchronously() {
    let item = json!({"type": "AgentMessage", "id": "m", "questions": [{"title": "Which store?"}]});
    assert!(Rollout::new(1).shown(item).convert().only().all("input_request").is_empty());
}

#[test]
fn a_secret_of_an_unidentified_segment_is_removed_from_the_next() {
    let (world, mut first) = (World::new(), Rollout::new(1));
    let bound = ask(&mut first).output("q", &answers(SECRET)).end().bound();
    first.save_torn(&world);
    first.revert(2, &bound).start().reply(SECRET).save(&world);
    assert_eq!(convert_without(&world, MARK).context(&uuid(1)), ["[withheld]"]);
}
