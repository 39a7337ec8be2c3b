//! Authors, tools, plans, titles and cost.

use super::*;
use crate::assert_has;

fn text(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

#[test]
fn the_header_comes_from_the_first_line_and_later_changes_are_records() {
    let log = Log::new(A).prompt("q").with(json!({"entrypoint": "cli", "promptId": "t", "novel": {"x": 1}}));
    let converted = log.reply("a").with(json!({"gitBranch": "fix", "effort": "high"})).convert();
    let stream = converted.only();
    assert_has!(stream.header(), {
        "agent": {"name": "claude-code", "version": "2.1.200"}, "sessionId": A, "cwd": "/work/app",
        "repos": [{"branch": "main"}], "client": {"name": "cli"}, "lineage": {"root": true},
    });
    assert_has!(stream.all("message"), [
        {"turnId": "t", "_meta": {"com.anthropic.claude-code/native": {"uuid": "q", "novel": {"x": 1}, "cwd": null}}},
        {"turnId": "t", "_meta": {"com.anthropic.claude-code/position": {"line": 2, "slot": 0}}},
    ]);
    assert_has!(stream.all("session_info")[0], {"repos": [{"branch": "fix"}]});
    assert_has!(stream.one("config_change"), {"effort": "high"});
}

#[test]
fn only_what_a_person_typed_is_a_human_prompt() {
    let queued =
        |prompt, mode| json!({"attachment": {"type": "queued_command", "prompt": prompt, "commandMode": mode}});
    let pasted = "<system-reminder>what is this?</system-reminder>";
    let log = Log::new(A)
        .prompt("expanded skill")
        .with(json!({"isMeta": true}))
        .prompt("<command-name>/clear</command-name>")
        .prompt("<local-command-stdout></local-command-stdout>")
        .prompt("<bash-input>ls</bash-input>")
        .prompt("[Request interrupted by user]")
        .prompt("<task-notification><result>found</result></task-notification>")
        .prompt("wake up")
        .with(json!({"origin": {"kind": "scheduler"}}))
        .node("n", "attachment", queued("finished", "task-notification"))
        .prompt("<command-message>review</command-message>")
        .user("ide", json!([text("<ide_opened_file>a.rs</ide_opened_file>"), text("explain")]))
        .prompt(pasted)
        .with(json!({"origin": {"kind": "human"}}))
        .state(json!({"type": "queue-operation", "operation": "enqueue", "content": "also this"}))
        .node("m", "attachment", queued("also this", "prompt"))
        .with(json!({"rendered": [{"content": "[also this]"}]}));
    let converted = log.convert();
    let expected = [
        "<command-message>review</command-message>",
        "<ide_opened_file>a.rs</ide_opened_file> explain",
        pasted,
        "[ also this ]",
    ];
    assert_eq!(converted.prompts(), expected);
    let messages = converted.only().all("message");
    assert_has!(messages[5], {"author": "agent", "origin": "subagent_report"});
    assert_has!(messages[9], {"authorSource": "derived", "content": [{"author": "harness"}, {"author": null}]});
    assert_has!(messages[10], {"authorSource": "native"});
    assert_has!(converted.only().one("state"), {"state": "idle", "stopReason": "cancelled"});
}

#[test]
fn api_errors_are_not_context_and_filler_replies_are_no_responses() {
    let synthetic = json!({"message": {"model": "<synthetic>"}});
    let log = Log::new(A).prompt("q").reply("API Error").with(synthetic.clone());
    let log = log.with(json!({"isApiErrorMessage": true, "apiErrorStatus": 529})).reply("filler").with(synthetic);
    let converted = log.convert();
    assert_eq!((converted.context(A), converted.tokens()), (vec!["q".into(), "filler".into()], (0, 0)));
    assert_has!(converted.only().one("state"), {"stopReason": "error", "error": {"message": "API Error", "code": 529}});
}

#[test]
fn blocks_become_parts() {
    let image = json!({"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}});
    let log = Log::new(A).user("q", json!([image, {"type": "document", "title": "spec"}]));
    let log = log.block("t", "m", json!({"type": "thinking", "thinking": "hm", "signature": "c2ln"}));
    let converted = log.block("r", "m", json!({"type": "redacted_thinking", "data": "ZGF0"})).convert();
    assert_has!(converted.only().all("message"), [
        {"content": [
            {"type": "image", "mimeType": "image/png", "data": "AAAA"},
            {"type": "com.anthropic.claude-code/document", "native": {"title": "spec"}},
        ]},
        {"content": [{"type": "reasoning", "text": "hm", "visibility": "full", "opaque": {"data": "c2ln"}}]},
        {"content": [{"type": "reasoning", "visibility": "redacted", "opaque": {"data": "ZGF0"}}]},
    ]);
}

#[test]
fn calls_have_kinds_and_results_statuses_and_output_is_stored_once() {
    let fail = |log: Log, id: &str, content: &str| {
        let block = json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": true});
        log.call(id, id, "Bash", json!({})).user(&format!("{id}r"), json!([block]))
    };
    let output = "a long line of output ".repeat(10);
    let log = Log::new(A).prompt("q").call("c", "m", "mcp__docs__find", json!({"q": 1})).result("c", &output);
    let log = fail(log.with(json!({"toolUseResult": {"stdout": output}})), "failed", "Exit code 2\nno");
    let log = fail(log, "refused", "The user doesn't want to proceed with this tool use.");
    let converted = fail(log, "stopped", "").with(json!({"toolCallEnded": "stopped_during_run"})).convert();
    let stream = converted.only();
    assert_has!(stream.all("tool_call")[..2], [
        {"requestedBy": "model", "input": {"q": 1}, "provider": {"kind": "mcp", "server": "docs", "tool": "find"}},
        {"kind": "execute"},
    ]);
    assert_has!(stream.all("tool_result"), [
        {"status": "ok"}, {"status": "error", "exec": {"exitCode": 2}}, {"status": "denied"}, {"status": "cancelled"},
    ]);
    assert_eq!(stream.text.matches(&output).count(), 1);
}

#[test]
fn edits_are_file_changes_with_or_without_a_structured_result() {
    let hunk = json!({"oldStart": 1, "oldLines": 1, "newStart": 1, "newLines": 1, "lines": ["-\"a\"", "+b"]});
    let edited = json!({"filePath": "/f", "originalFile": "\"a\"\n", "structuredPatch": [hunk]});
    let log = Log::new(A).prompt("q").tool("e", "Edit", json!({"file_path": "/f"}), edited);
    let log = log.tool("w", "Write", json!({"file_path": "/g"}), json!({"type": "create", "content": "new"}));
    let converted = log.call("x", "x", "Edit", json!({"file_path": "/h"})).result("x", "ok").convert();
    assert_has!(converted.only().all("file_change"), [
        {"path": "/f", "op": "modify", "callId": "e", "before": "\"a\"\n", "patch": "--- /f\n+++ /f\n@@ -1,1 +1,1 @@\n-\"a\"\n+b\n"},
        {"path": "/g", "op": "create", "after": "new"},
        {"path": "/h", "op": "modify", "status": "ok"},
    ]);
}

#[test]
fn questions_plans_and_tasks_come_beside_their_calls() {
    let questions = json!({"questions": [{"question": "Which?", "header": "Pick", "options": [{"label": "x"}]}]});
    let log = Log::new(A)
        .prompt("q")
        .tool("ask", "AskUserQuestion", questions, json!({"answers": {"Which?": "x"}}))
        .tool("todo", "TodoWrite", json!({"todos": [{"content": "test", "status": "pending"}]}), json!({}))
        .tool("plan", "ExitPlanMode", json!({"plan": "# Plan"}), json!({}))
        .tool("new", "TaskCreate", json!({"subject": "ship"}), json!({"task": {"id": "7"}}))
        .tool("done", "TaskUpdate", json!({"taskId": "7", "status": "completed"}), json!({"success": true}));
    let converted = log.convert();
    let stream = converted.only();
    assert_eq!(stream.all("tool_call").len(), 5);
    assert_has!(stream.one("input_request"), {"callId": "ask", "questions": [{"id": "Which?", "options": [{"label": "x"}]}]});
    assert_has!(stream.one("input_response"), {"callId": "ask", "answers": [{"questionId": "Which?", "values": ["x"]}]});
    assert_has!(stream.all("plan"), [
        {"planType": "items", "items": [{"text": "test", "status": "pending"}]},
        {"planType": "document", "text": "# Plan"},
        {"items": [{"text": "ship", "status": "pending"}]},
        {"items": [{"text": "ship", "status": "completed"}]},
    ]);
}

#[test]
fn state_lines_give_titles_links_and_cost_without_their_repeats() {
    let (generated, link) = (json!({"type": "ai-title", "aiTitle": "Guess"}), json!({"type": "pr-link", "prUrl": "u"}));
    let log = Log::new(A).turn(1).state(generated.clone()).state(generated).state(link.clone()).state(link);
    let log = log.state(json!({"type": "custom-title", "customTitle": "Mine"}));
    assert!(losses(&log.convert(), A).contains(&"cost"));
    let log = log.state(json!({"type": "ai-title", "aiTitle": "Later"})).state(json!({"type": "novel"}));
    let converted = log.state(json!({"type": "cost-state", "totalCostUSD": 0.25})).convert();
    let stream = converted.only();
    assert_has!(stream.all("session_info"), [{"title": "Guess", "titleSource": "model"}, {"title": "Mine", "titleSource": "user"}]);
    assert_has!(stream.one("vcs"), {"url": "u"});
    assert_has!(stream.one("usage_summary"), {"cumulative": true, "scope": "session", "cost": {"amount": 0.25}});
    assert_has!(stream.one("com.anthropic.claude-code/novel"), {"native": {"type": "novel"}});
}

#[test]
fn a_summary_line_is_the_title_of_the_session_that_has_its_leaf() {
    let title = |text, leaf| json!({"type": "summary", "summary": text, "leafUuid": leaf});
    let old = json!({"version": "1.0.100"});
    let first = Log::new(A).turn(1).all_with(old.clone());
    let second = Log::new(B).state(title("Own", "a2")).state(title("Of the first", "a1")).turn(2).all_with(old);
    let converted = convert(&[&first, &second]);
    assert_has!(converted.manifest["sessions"], [{"summary": {"title": "Of the first"}}, {"summary": {"title": "Own"}}]);
}
