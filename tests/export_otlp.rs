//! OpenTelemetry traces.

use serde_json::{Map, Value, json};

use crate::assert_has;
use crate::support::World;
use crate::support::records::{Records, are_distinct, items, parse_lines, random_sessions};

/// With each span's attributes as members of its own.
fn spans(lines: &[Value]) -> Vec<Value> {
    let flatten = |span: &Value| {
        let mut members: Map<_, _> = span.as_object().unwrap().clone();
        for attribute in items(&span["attributes"]) {
            let value = attribute["value"].as_object().unwrap().values().next().unwrap();
            assert_eq!(members.insert(attribute["key"].as_str().unwrap().into(), value.clone()), None);
        }
        Value::Object(members)
    };
    lines.iter().flat_map(|line| items(&line["resourceSpans"][0]["scopeSpans"][0]["spans"])).map(flatten).collect()
}

fn second(second: u64) -> String {
    format!("{}000000000", 1_772_359_200 + second)
}

#[test]
fn responses_and_calls_are_siblings_under_their_turn() {
    let records = Records::new("a").prompt("p").call("x").usage(10).result("x", "no").with(json!({"status": "denied"}));
    let spans = spans(&World::new().exported("otlp", &[records.reply("r").usage(20)]));
    let (turn, session) = (&spans[3]["spanId"], &spans[4]["spanId"]);
    assert_has!(spans, [
        {
            "name": "chat m", "kind": 3, "parentSpanId": turn, "startTimeUnixNano": second(1), "endTimeUnixNano": second(2),
            "gen_ai.request.model": "m", "gen_ai.response.model": null, "gen_ai.usage.input_tokens": "10",
            "gen_ai.input.messages": r#"[{"role":"user","parts":[{"type":"text","content":"p"}]}]"#,
        },
        {
            "name": "execute_tool run", "parentSpanId": turn, "endTimeUnixNano": second(4), "status": {"code": 2},
            "error.type": "denied", "gen_ai.tool.call.arguments": r#"{"cmd":"x"}"#, "gen_ai.tool.call.result": "no",
        },
        {"name": "chat m", "startTimeUnixNano": second(4), "gen_ai.usage.input_tokens": "20"},
        {"name": "invoke_agent pi", "parentSpanId": session, "startTimeUnixNano": second(1), "endTimeUnixNano": second(5)},
        {"name": "session pi", "parentSpanId": null, "gen_ai.conversation.id": "a"},
    ]);
}

#[test]
fn ids_stay_when_a_session_grows_and_forks_link_to_them() {
    let parent = Records::new("a").prompt("p").reply("r").usage(10);
    let early = spans(&World::new().exported("otlp", std::slice::from_ref(&parent)));
    let later = spans(&World::new().exported("otlp", &[parent.fork("b"), parent.prompt("q").usage(20).rewind(2)]));
    assert!(early.iter().all(|span| later.iter().any(|again| again["spanId"] == span["spanId"])));
    assert_has!(later[2], {"gen_ai.usage.input_tokens": "20", "asr.undone": true});
    assert_has!(later.last(), {"links": [{"traceId": early[2]["traceId"], "spanId": early[2]["spanId"]}]});
}

#[test]
fn lines_are_bounded_whatever_the_content() {
    let (world, long) = (World::new(), "\"\u{1}🦀".repeat(100_000));
    let records = Records::new("a").with(json!({"systemPrompt": long})).prompt(&long).prompt(&long).reply(&long);
    let records = records.call(&long).with(json!({"name": long})).result(&long, &long);
    world.archive(&[(0..3000).fold(records, |records, _| records.call("x"))]);
    world.run("convert in --format otlp").success();
    let text = world.read("asr-otlp/traces.jsonl");
    assert!(text.lines().all(|line| line.len() < 1 << 20));
    let spans = spans(&parse_lines(&text));
    assert_eq!(spans[1]["asr.truncated"], true);
    for messages in spans
        .iter()
        .flat_map(|span| span.get("gen_ai.input.messages").into_iter().chain(span.get("gen_ai.output.messages")))
    {
        assert_eq!(parse_lines(messages.as_str().unwrap()).len(), 1);
    }
    assert_eq!(spans.iter().filter(|span| span["gen_ai.operation.name"] == "execute_tool").count(), 3001);
}

#[test]
fn any_session_gives_a_tree_of_spans_with_each_token_once() {
    let world = World::new();
    let spans = spans(&world.exported("otlp", &random_sessions()));
    let number = |value: &Value| value.as_str().map_or(0, |digits| digits.parse::<u64>().unwrap());
    assert!(are_distinct(spans.iter().map(|span| &span["spanId"])));
    assert_eq!(spans.iter().map(|span| number(&span["gen_ai.usage.input_tokens"])).sum::<u64>(), world.input_tokens());
    for trace in spans.chunk_by(|left, right| left["traceId"] == right["traceId"]) {
        for span in &trace[..trace.len() - 1] {
            let parent = trace.iter().find(|parent| parent["spanId"] == span["parentSpanId"]).unwrap();
            let times = [(parent, "start"), (span, "start"), (span, "end"), (parent, "end")];
            assert!(times.map(|(span, edge)| number(&span[format!("{edge}TimeUnixNano")])).is_sorted(), "{span}");
        }
    }
}
