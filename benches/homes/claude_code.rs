//! A Claude Code 2.1 home, with the line types in the shares that published logs have.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::text::Texts;

/// Writes about `bytes` of sessions, subagents and forks into `folder`.
pub fn write_home(folder: &Path, bytes: u64, seed: u64) {
    let (mut texts, mut written) = (Texts::new(seed), 0);
    while (written as u64) < bytes {
        let project = folder.join(format!("projects/-work-project-{}", texts.rng.u8(..12)));
        let mut save = |name: String, log: &Log<'_>| {
            let path = project.join(name);
            fs::create_dir_all(path.parent().expect("it is in a project")).expect("the folder can be made");
            fs::write(path, &log.text).expect("the file can be written");
            written += log.text.len();
        };
        let session = texts.uuid();
        let mut log = Log::new(&mut texts, &session, None);
        let size = log.texts.size(330_000).min(bytes as usize);
        log.grow_to(size);
        save(format!("{session}.jsonl"), &log);
        if log.texts.one_in(30) {
            log.session = log.texts.uuid();
            log.text = log.text.replace(&session, &log.session);
            log.grow_to(size * 3 / 2);
            save(format!("{}.jsonl", log.session), &log);
        }
        while texts.one_in(3) {
            let agent = format!("a{:016x}", texts.rng.u64(..));
            let size = texts.size(60_000);
            let mut log = Log::new(&mut texts, &session, Some(agent.clone()));
            log.grow_to(size);
            save(format!("{session}/subagents/agent-{agent}.jsonl"), &log);
        }
    }
}

struct Log<'t> {
    texts: &'t mut Texts,
    session: String,
    agent: Option<String>,
    text: String,
    leaf: Value,
    prompt_id: String,
}

impl<'t> Log<'t> {
    fn new(texts: &'t mut Texts, session: &str, agent: Option<String>) -> Self {
        Self { texts, session: session.into(), agent, text: String::new(), leaf: Value::Null, prompt_id: String::new() }
    }

    fn state(&mut self, mut line: Value) {
        line["sessionId"] = json!(self.session);
        self.text.extend([&line.to_string(), "\n"]);
    }

    /// Appends a child of the leaf, which it becomes.
    fn node(&mut self, kind: &str, members: Value) -> Value {
        let mut line = json!({
            "parentUuid": self.leaf, "isSidechain": self.agent.is_some(), "type": kind, "uuid": self.texts.uuid(),
            "timestamp": self.texts.time(), "userType": "external", "entrypoint": "cli", "cwd": "/work/project",
            "version": "2.1.199", "gitBranch": "main", "slug": "quiet-folding-lantern",
        });
        members.as_object().into_iter().flatten().for_each(|(key, value)| line[key] = value.clone());
        self.agent.iter().for_each(|agent| line["agentId"] = json!(agent));
        self.leaf = line["uuid"].clone();
        self.state(line);
        self.leaf.clone()
    }

    fn user(&mut self, content: Value, mut members: Value) {
        members["promptId"] = json!(self.prompt_id);
        members["message"] = json!({"role": "user", "content": content});
        self.node("user", members);
    }

    fn grow_to(&mut self, size: usize) {
        while self.text.len() < size {
            let before = self.leaf.clone();
            self.turn();
            if self.texts.one_in(40) {
                self.leaf = before;
            } else if self.texts.one_in(300) {
                let facts = json!({"trigger": "auto", "preTokens": 167_000});
                let last = self.leaf.take();
                self.node(
                    "system",
                    json!({"subtype": "compact_boundary", "logicalParentUuid": last, "compactMetadata": facts}),
                );
                let summary = self.texts.prose(9000);
                self.user(json!(summary), json!({"isCompactSummary": true}));
            }
        }
    }

    fn turn(&mut self) {
        self.prompt_id = self.texts.uuid();
        let backups: serde_json::Map<_, _> =
            (0..6).map(|_| (self.texts.path(), json!({"backupFileName": self.texts.id(""), "version": 2}))).collect();
        self.state(json!({"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": backups}}));
        let prompt = self.texts.prose(250);
        self.user(json!(prompt), json!({"permissionMode": "default"}));
        if self.texts.one_in(8) {
            let skills = self.texts.prose(7000);
            self.node("attachment", json!({"attachment": {"type": "skill_listing", "content": skills}}));
        }
        while !self.texts.one_in(7) {
            let calls = if self.texts.one_in(5) { 2 } else { 1 };
            self.response(calls);
        }
        self.response(0);
        self.node("system", json!({"subtype": "turn_duration", "durationMs": 41_000, "isMeta": false}));
        self.state(json!({"type": "last-prompt", "lastPrompt": prompt.chars().take(100).collect::<String>()}));
        self.state(json!({"type": "ai-title", "aiTitle": "Fix the retry queue"}));
        self.state(json!({"type": "permission-mode", "permissionMode": "default"}));
    }

    fn response(&mut self, calls: usize) {
        let mut blocks = Vec::new();
        if self.texts.rng.u8(..10) < 4 {
            let (thinking, signature) = (self.texts.prose(250), self.texts.base64(1400));
            blocks.push(json!({"type": "thinking", "thinking": thinking, "signature": signature}));
        }
        if calls == 0 || self.texts.one_in(3) {
            blocks.push(json!({"type": "text", "text": self.texts.prose(200)}));
        }
        let tools: Vec<_> = (0..calls).map(|_| Tool::new(self.texts)).collect();
        blocks.extend(tools.iter().map(|tool| tool.call.clone()));
        let (id, request, rng) = (self.texts.id("msg_"), self.texts.id("req_"), &mut self.texts.rng);
        let usage = json!({
            "input_tokens": rng.u8(..), "cache_creation_input_tokens": rng.u16(..4000),
            "cache_read_input_tokens": rng.u32(..160_000), "output_tokens": rng.u16(1..900),
            "server_tool_use": {"web_search_requests": 0, "web_fetch_requests": 0}, "service_tier": "standard",
            "cache_creation": {"ephemeral_1h_input_tokens": 0, "ephemeral_5m_input_tokens": 0},
            "inference_geo": "", "iterations": [], "speed": "standard",
        });
        let line = |block| {
            let message = json!({
                "model": "claude-opus-4-8", "id": id, "type": "message", "role": "assistant", "content": [block],
                "stop_reason": if calls == 0 { "end_turn" } else { "tool_use" }, "stop_sequence": null, "usage": usage,
            });
            self.node("assistant", json!({"message": message, "requestId": request}))
        };
        let lines: Vec<_> = blocks.into_iter().map(line).collect();
        for (tool, call_line) in tools.into_iter().zip(&lines[lines.len() - calls..]) {
            self.leaf = call_line.clone();
            self.result(tool, call_line);
        }
    }

    fn result(&mut self, tool: Tool, call_line: &Value) {
        if self.texts.rng.u8(..10) < 4 {
            let data = json!({"type": "bash_progress", "output": self.texts.code(500)});
            self.node("progress", json!({"data": data, "toolUseID": tool.call["id"]}));
            self.leaf = call_line.clone();
        }
        let block = json!({"tool_use_id": tool.call["id"], "type": "tool_result", "content": tool.shown});
        self.user(json!([block]), json!({"toolUseResult": tool.outcome, "sourceToolAssistantUUID": call_line}));
        if self.texts.one_in(3) {
            let hook = json!({"type": "hook_success", "hookName": "PostToolUse", "stdout": self.texts.code(150)});
            self.node("attachment", json!({"attachment": hook}));
        }
    }
}

/// A call with the two forms of its result.
struct Tool {
    call: Value,
    shown: String,
    outcome: Value,
}

impl Tool {
    fn new(texts: &mut Texts) -> Self {
        let path = texts.path();
        let (name, input, shown, outcome) = match texts.rng.u8(..10) {
            0..5 => {
                let output = texts.code(450);
                let outcome = json!({"stdout": output, "stderr": "", "interrupted": false, "isImage": false});
                ("Bash", json!({"command": texts.code(120), "description": texts.prose(25)}), output, outcome)
            }
            5..8 => {
                let file = texts.code(1500);
                let numbered = file.lines().zip(1..).map(|(line, number)| format!("{number}\t{line}\n")).collect();
                let outcome = json!({"type": "text", "file": {"filePath": path, "content": file, "startLine": 1}});
                ("Read", json!({"file_path": path}), numbered, outcome)
            }
            _ => {
                let (old, new) = (texts.code(200), texts.code(300));
                let signed = [("-", &old), ("+", &new)]
                    .map(|(sign, text)| text.lines().map(move |line| format!("{sign}{line}")));
                let lines: Vec<_> = signed.into_iter().flatten().collect();
                let (old_lines, new_lines) = (old.lines().count(), new.lines().count());
                let hunk =
                    json!({"oldStart": 9, "oldLines": old_lines, "newStart": 9, "newLines": new_lines, "lines": lines});
                let outcome = json!({
                    "filePath": path, "oldString": old, "newString": new, "originalFile": texts.code(2000),
                    "structuredPatch": [hunk], "userModified": false, "replaceAll": false,
                });
                let input = json!({"file_path": path, "old_string": old, "new_string": new});
                ("Edit", input, format!("The file {path} has been updated successfully."), outcome)
            }
        };
        Self {
            call: json!({"type": "tool_use", "id": texts.id("toolu_"), "name": name, "input": input}),
            shown,
            outcome,
        }
    }
}
