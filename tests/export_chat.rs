//! Fine-tuning examples.

use std::collections::VecDeque;

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::World;
use crate::support::records::{PNG, Records, are_distinct, items, parse_lines, random_sessions};

/// Each example as `role:content`, with `*` on what is trained and the IDs of calls.
fn outline(sessions: &[Records]) -> Vec<String> {
    let message = |message: &Value| {
        let calls: String =
            items(&message["tool_calls"]).map(|call| format!("({})", call["id"].as_str().unwrap())).collect();
        let (role, content) = (message["role"].as_str().unwrap(), message["content"].as_str().unwrap_or_default());
        format!("{role}{}:{content}{calls}", if message["weight"] == 1 { "*" } else { "" })
    };
    let examples = World::new().exported("chat", sessions);
    examples.iter().map(|example| items(&example["messages"]).map(message).collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn each_reply_is_trained_once_on_what_the_model_held() {
    let parent = Records::new("a").with(json!({"systemPrompt": "base"})).message("developer", "harness", "base");
    let parent = parent.prompt("p1").reply("r1").prompt("undone").reply("undone").rewind(3).prompt("p2").reply("r2");
    let child = parent.fork("b").prompt("p3").reply("r3").prompt("unanswered");
    let idle = parent.fork("c");
    let parent = parent.prompt("p4").reply("summary").compact("A summary", &[7, 8]).prompt("p5").reply("r5");
    assert_eq!(
        outline(&[parent, child, idle, Records::new("empty")]),
        [
            "system:base user:p1 assistant*:r1 user:p2 assistant*:r2",
            "system:base user:p2 assistant:r2 user:A summary user:p5 assistant*:r5",
            "system:base user:p1 assistant:r1 user:p2 assistant:r2 user:p3 assistant*:r3",
        ]
    );
}

#[test]
fn parallel_calls_share_a_message_and_each_gets_one_result() {
    let same = || json!({"inferenceId": "i"});
    let records = Records::new("a").prompt("p").call("x").with(same()).result("x", "1").call("y").with(same());
    let records = records.message("developer", "hook", "note").result("y", "2").result("y", "3").result("lost", "4");
    let records = records.call("x").call("never").result("x", "5").reply("r");
    assert_eq!(
        outline(&[records]),
        ["user:p assistant*:(x)(y) tool:1 tool:2\n\n3 user:note assistant*:(x_2) tool:5 assistant*:r"]
    );
}

#[test]
fn dialects_differ_in_arguments_and_reasoning() {
    let records = Records::new("a").prompt("p").thought(Some("hm")).thought(None).call("x");
    let records = [records.with(json!({"name": "a.b", "input": null, "inputText": "*\n"})).result("x", "").reply("r")];
    let reply = |format| World::new().exported(format, &records)[0]["messages"][1].clone();
    let call =
        |arguments| json!([{"id": "x", "type": "function", "function": {"name": "a_b", "arguments": arguments}}]);
    assert_eq!(
        reply("chat"),
        json!({"role": "assistant", "tool_calls": call(json!(r#"{"input":"*\n"}"#)), "weight": 1})
    );
    assert_eq!(
        reply("chat --dialect open-model"),
        json!({"role": "assistant", "reasoning_content": "hm", "tool_calls": call(json!({"input": "*\n"})), "weight": 1})
    );
    assert_eq!(World::new().run("convert . --format atif --dialect openai").code, 2);
}

#[test]
fn a_tools_image_follows_it_in_a_user_message() {
    let image = json!({"content": [{"type": "image", "mimeType": "image/png", "data": PNG}]});
    let records = Records::new("a").prompt("p").call("x").result("x", "").with(image).reply("r");
    let url = format!("data:image/png;base64,{PNG}");
    assert_has!(
        World::new().exported("chat", &[records])[0]["messages"],
        [{}, {}, {"role": "tool", "content": "[image]"}, {"role": "user", "content": [{"image_url": {"url": url}}]}, {}]
    );
}

#[test]
fn provenance_has_a_line_for_each_example() {
    let world = World::new();
    world.archive(&[Records::new("a").prompt("p").reply("r").call("x").compact("s", &[]).reply("again")]);
    world.run("convert in --format chat -o data.jsonl").success();
    assert_eq!(world.read("data.jsonl").lines().count(), 2);
    assert_has!(
        parse_lines(&world.read("data.jsonl.provenance.ndjson")),
        [
            {"session": "pi:a", "trained": {"messages": 1, "from": "2"}, "leftOut": {"unansweredCalls": 1}},
            {"session": "pi:a", "afterCompaction": "4", "trained": {"through": "5"}, "leftOut": null},
        ]
    );
}

#[test]
fn any_session_gives_strictly_paired_examples() {
    let examples = World::new().exported("chat", &random_sessions());
    assert!(examples.len() > 200);
    for example in examples {
        let (messages, mut awaited) = (example["messages"].as_array().unwrap(), VecDeque::new());
        for message in messages {
            assert_eq!(message["role"] == "tool", !awaited.is_empty(), "{example}");
            match awaited.pop_front() {
                Some(id) => assert_eq!(&message["tool_call_id"], id),
                None => awaited = items(&message["tool_calls"]).map(|call| &call["id"]).collect(),
            }
        }
        let calls = messages.iter().flat_map(|message| items(&message["tool_calls"]));
        assert!(are_distinct(calls.clone().map(|call| &call["id"])), "{example}");
        assert!(
            calls
                .flat_map(|call| parse_lines(call["function"]["arguments"].as_str().unwrap()))
                .all(|json| json.is_object())
        );
        assert!(messages[0]["role"] != "assistant" && messages.last().unwrap()["weight"] == 1, "{example}");
        assert!(!example.to_string().contains("CIPHERTEXT"));
    }
}
