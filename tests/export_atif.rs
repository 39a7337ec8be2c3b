//! Agent trajectories.

use serde_json::{Value, json};

use crate::assert_has;
use crate::support::World;
use crate::support::records::{PNG, Records, are_distinct, items, parse_lines, random_sessions};

#[test]
fn a_response_is_one_step_wherever_its_usage_was_stored() {
    let before =
        Records::new("a").prompt("p").usage(10).thought(Some("hm")).call("x").result("x", "1").usage(20).reply("r");
    let between =
        Records::new("b").prompt("p").thought(Some("hm")).call("x").usage(10).result("x", "1").reply("r").usage(20);
    let after =
        Records::new("c").prompt("p").thought(Some("hm")).call("x").result("x", "1").usage(10).reply("r").usage(20);
    for trajectory in World::new().exported("atif", &[before, between, after]) {
        assert_has!(trajectory, {
            "schema_version": "ATIF-v1.7",
            "agent": {"name": "pi", "version": "2.0", "model_name": "m"},
            "steps": [
                {"step_id": 1, "source": "user", "message": "p", "timestamp": "2026-03-01T10:00:01Z"},
                {
                    "source": "agent", "message": "", "reasoning_content": "hm", "metrics": {"prompt_tokens": 10},
                    "tool_calls": [{"tool_call_id": "x", "function_name": "run", "arguments": {"cmd": "x"}}],
                    "observation": {"results": [{"source_call_id": "x", "content": "1"}]},
                },
                {"step_id": 3, "message": "r", "metrics": {"prompt_tokens": 20, "cached_tokens": 1}},
            ],
            "final_metrics": {"total_prompt_tokens": 30, "total_completion_tokens": 4, "total_steps": 3},
        });
    }
}

#[test]
fn totals_leave_out_copied_and_undone_steps() {
    let parent = Records::new("a").prompt("p1").reply("r1").usage(10);
    let child =
        parent.fork("b").prompt("p2").reply("r2").usage(20).prompt("undone").reply("undone").usage(40).rewind(2);
    let child = child.usage(80).with(json!({"purpose": "compaction"})).compact("summary", &[]);
    assert_has!(World::new().exported("atif", &[parent, child])[1], {
        "steps": [
            {"message": "p1", "is_copied_context": true},
            {"message": "r1", "is_copied_context": true, "metrics": null},
            {"message": "p2", "is_copied_context": null},
            {"message": "r2"},
            {
                "source": "system", "observation": {"results": [{"content": "summary"}]},
                "extra": {"context_management": {"type": "compaction", "boundary": "replace"}},
            },
        ],
        "final_metrics": {"total_prompt_tokens": 100, "extra": {"without_step": {"prompt_tokens": 80}}},
        "extra": {"forked_from": "pi:a", "undone": {"records": 2, "prompt_tokens": 40}},
    });
}

#[test]
fn images_and_subagents_are_files_that_exist() {
    let world = World::new();
    let content = json!([{"type": "text", "text": "see"}, {"type": "image", "mimeType": "image/svg+xml", "data": PNG}]);
    let parent = Records::new("a").prompt("").with(json!({"content": content})).call("x");
    world.archive(&[parent.with(json!({"subagent": {"session": "pi:b"}})), Records::new("b")]);
    world.run("convert in --format atif -o out").success();
    let steps = &parse_lines(&world.read("out/pi/a.json"))[0]["steps"];
    let read = |path: &Value| world.read(format!("out/pi/{}", path.as_str().unwrap()));
    assert_has!(steps[0]["message"], [{"text": "see"}, {"type": "image", "source": {"media_type": "image/png"}}]);
    assert!(read(&steps[0]["message"][1]["source"]["path"]).contains("PNG"));
    let child = read(&steps[1]["observation"]["results"][0]["subagent_trajectory_ref"][0]["trajectory_path"]);
    assert_has!(parse_lines(&child), [{"trajectory_id": "pi:b", "steps": [{"source": "system", "message": ""}]}]);

    world.run("convert in --format atif --session a -o one.json").success();
    let path = &parse_lines(&world.read("one.json"))[0]["steps"][0]["message"][1]["source"]["path"];
    assert!(world.path(path.as_str().unwrap()).is_file());
}

#[test]
fn audio_needs_the_later_version() {
    let world = World::new();
    let content = json!([{"type": "audio", "mimeType": "audio/ogg", "data": "T2dnUwAA"}]);
    let printed = world.exported("atif", &[Records::new("a").prompt("").with(json!({"content": content}))]);
    assert_has!(printed, [{"schema_version": "ATIF-v1.7", "steps": [{"message": "[audio]"}]}]);
    world.run("convert in --format atif -o a.json").success();
    assert_has!(parse_lines(&world.read("a.json")), [{"schema_version": "ATIF-v1.8"}]);
}

#[test]
fn any_session_gives_numbered_steps_and_accounts_for_every_token() {
    let (world, mut tokens) = (World::new(), 0);
    for trajectory in world.exported("atif", &random_sessions()) {
        let steps = items(&trajectory["steps"]);
        assert!(are_distinct(
            steps.clone().flat_map(|step| items(&step["tool_calls"])).map(|call| &call["tool_call_id"])
        ));
        for (index, step) in steps.enumerate() {
            assert_eq!(step["step_id"], index + 1);
            for id in items(&step["observation"]["results"]).filter_map(|result| result.get("source_call_id")) {
                assert!(items(&step["tool_calls"]).any(|call| call["tool_call_id"] == *id), "{step}");
            }
        }
        let counts =
            [&trajectory["final_metrics"]["total_prompt_tokens"], &trajectory["extra"]["undone"]["prompt_tokens"]];
        tokens += counts.into_iter().filter_map(Value::as_u64).sum::<u64>();
    }
    assert_eq!(tokens, world.input_tokens());
}
