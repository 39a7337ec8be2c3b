//! A Codex home in paginated history mode, where most bytes are command output that is stored twice.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::text::Texts;

/// Writes about `bytes` of sessions into `folder`.
pub fn write_home(folder: &Path, bytes: u64, seed: u64) {
    let (mut texts, mut written) = (Texts::new(seed), 0);
    let day = folder.join("sessions/2026/09/01");
    fs::create_dir_all(&day).expect("the folder can be made");
    while (written as u64) < bytes {
        let (id, size) = (texts.uuid(), texts.size(300_000).min(bytes as usize));
        let header = json!({
            "id": id, "timestamp": texts.time(), "cwd": "/work/project", "cli_version": "0.163.0", "source": "cli",
            "history_mode": "paginated", "base_instructions": {"text": texts.prose(8000)},
        });
        let mut thread =
            Thread { texts: &mut texts, text: String::new(), id, turn: String::new(), ordinal: 0, total: 0 };
        thread.line("session_meta", header);
        while thread.text.len() < size {
            thread.turn();
        }
        written += thread.text.len();
        fs::write(day.join(format!("rollout-2026-09-01T09-00-00-{}.jsonl", thread.id)), thread.text)
            .expect("the file can be written");
    }
}

struct Thread<'t> {
    texts: &'t mut Texts,
    text: String,
    id: String,
    turn: String,
    ordinal: u64,
    total: u64,
}

impl Thread<'_> {
    fn line(&mut self, kind: &str, payload: Value) {
        let line = json!({"timestamp": self.texts.time(), "ordinal": self.ordinal, "type": kind, "payload": payload});
        self.text.extend([&line.to_string(), "\n"]);
        self.ordinal += 1;
    }

    fn shown(&mut self, item: Value) {
        self.line(
            "event_msg",
            json!({"type": "item_completed", "thread_id": self.id, "turn_id": self.turn, "item": item}),
        );
    }

    fn turn(&mut self) {
        self.turn = self.texts.uuid();
        self.line("event_msg", json!({"type": "task_started", "turn_id": self.turn}));
        self.line("turn_context", json!({"turn_id": self.turn, "model": "gpt-5.5", "approval_policy": "on-request"}));
        let (id, prompt) = (self.texts.id("msg_"), self.texts.prose(250));
        let content = json!([{"type": "input_text", "text": prompt}]);
        let kinds = json!({"content_item_kinds": ["user.text"]});
        self.line("response_item", json!({"type": "message", "role": "user", "content": content, "internal_chat_message_metadata_passthrough": kinds}));
        self.shown(json!({"type": "UserMessage", "id": self.turn, "content": [{"type": "text", "text": prompt}]}));
        while !self.texts.one_in(9) {
            self.command();
        }
        let answer = self.texts.prose(400);
        self.shown(json!({"type": "AgentMessage", "id": id, "content": [{"type": "Text", "text": answer}]}));
        self.line("response_item", json!({"type": "message", "id": id, "role": "assistant", "content": [{"type": "output_text", "text": answer}]}));
        self.usage();
        self.line("event_msg", json!({"type": "task_complete", "turn_id": self.turn, "last_agent_message": answer}));
    }

    fn command(&mut self) {
        let (call, command, output, sealed) =
            (self.texts.id("call_"), self.texts.code(90), self.texts.code(2500), self.texts.base64(1000));
        self.line("response_item", json!({"type": "reasoning", "summary": [], "encrypted_content": sealed}));
        self.line("response_item", json!({"type": "function_call", "name": "exec_command", "call_id": call, "arguments": json!({"cmd": command}).to_string()}));
        self.shown(json!({
            "type": "CommandExecution", "id": call, "command": ["bash", "-lc", command], "cwd": "file:///work/project", "source": "agent",
            "status": "completed", "aggregated_output": output, "exit_code": 0, "duration": {"secs": 0, "nanos": 52_000_000},
        }));
        self.line(
            "response_item",
            json!({"type": "function_call_output", "call_id": call, "output": format!("Output:\n{output}")}),
        );
        self.usage();
    }

    fn usage(&mut self) {
        let usage = |input: u64| json!({"input_tokens": input, "cached_input_tokens": input / 2, "output_tokens": input / 50, "total_tokens": input + input / 50});
        let (response, input) = (self.texts.id("resp_"), self.texts.rng.u64(5000..200_000));
        self.total += input;
        let record = json!({"thread_id": self.id, "turn_id": self.turn, "response_id": response, "usage": usage(input), "thread_token_usage": usage(self.total)});
        self.line("token_usage_record", record);
        self.line("event_msg", json!({"type": "token_count", "info": {"total_token_usage": usage(self.total), "last_token_usage": usage(input)}}));
    }
}
