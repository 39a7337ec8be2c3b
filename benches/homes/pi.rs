//! A pi home, with branches, compactions and forks.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::text::Texts;

/// Writes about `bytes` of sessions into `folder`.
pub fn write_home(folder: &Path, bytes: u64, seed: u64) {
    let (mut texts, mut written) = (Texts::new(seed), 0);
    while (written as u64) < bytes {
        let project = folder.join(format!("sessions/--work-project-{}--", texts.rng.u8(..12)));
        fs::create_dir_all(&project).expect("the folder can be made");
        let mut size = texts.size(250_000).min(bytes as usize);
        let mut log = Log { texts: &mut texts, text: String::new(), leaf: Value::Null };
        log.entry(json!({"type": "model_change", "provider": "anthropic", "modelId": "claude-opus-4-8"}));
        let mut header = json!({"type": "session", "version": 3, "cwd": "/work/project"});
        loop {
            let (id, time) = (log.texts.uuid(), log.texts.time());
            let name = format!("{}_{id}.jsonl", time.replace([':', '.'], "-"));
            (header["id"], header["timestamp"]) = (json!(id), json!(time));
            log.grow_to(size);
            fs::write(project.join(&name), format!("{header}\n{}", log.text)).expect("the file can be written");
            written += log.text.len();
            if !log.texts.one_in(30) {
                break;
            }
            header["parentSession"] = json!(format!("/work/sessions/{name}"));
            size += size / 2;
        }
    }
}

struct Log<'t> {
    texts: &'t mut Texts,
    text: String,
    leaf: Value,
}

impl Log<'_> {
    fn entry(&mut self, mut entry: Value) -> Value {
        entry["id"] = json!(format!("{:08x}", self.texts.rng.u32(..)));
        entry["parentId"] = std::mem::replace(&mut self.leaf, entry["id"].clone());
        entry["timestamp"] = json!(self.texts.time());
        self.text.extend([&entry.to_string(), "\n"]);
        self.leaf.clone()
    }

    fn message(&mut self, mut message: Value) -> Value {
        message["timestamp"] = json!(self.texts.millis());
        self.entry(json!({"type": "message", "message": message}))
    }

    fn grow_to(&mut self, size: usize) {
        while self.text.len() < size {
            let (before, text) = (self.leaf.clone(), self.texts.prose(250));
            let prompt = self.message(json!({"role": "user", "content": [{"type": "text", "text": text}]}));
            while !self.texts.one_in(7) {
                self.use_tool();
            }
            let answer = json!({"type": "text", "text": self.texts.prose(400)});
            self.response(answer, "stop");
            if self.texts.one_in(40) {
                self.leaf = before;
            } else if self.texts.one_in(100) {
                let (summary, usage) = (self.texts.prose(4000), self.usage());
                self.entry(
                    json!({"type": "compaction", "summary": summary, "firstKeptEntryId": prompt, "usage": usage}),
                );
            }
        }
    }

    fn usage(&mut self) -> Value {
        let [input, output, read, write] = [200, 900, 160_000, 4000].map(|most| self.texts.rng.u32(1..most));
        let [a, b, c, d] =
            [(input, 5e-6), (output, 25e-6), (read, 5e-7), (write, 6e-6)].map(|(n, price)| f64::from(n) * price);
        json!({
            "input": input, "output": output, "cacheRead": read, "cacheWrite": write,
            "totalTokens": input + output + read + write,
            "cost": {"input": a, "output": b, "cacheRead": c, "cacheWrite": d, "total": a + b + c + d},
        })
    }

    fn response(&mut self, block: Value, stop_reason: &str) {
        let thinking = (self.texts.rng.u8(..10) < 4).then(|| {
            json!({"type": "thinking", "thinking": self.texts.prose(250), "thinkingSignature": self.texts.base64(1400)})
        });
        let (content, usage) = (thinking.into_iter().chain([block]).collect::<Vec<_>>(), self.usage());
        let id = self.texts.id("msg_");
        self.message(json!({
            "role": "assistant", "content": content, "api": "anthropic-messages", "provider": "anthropic",
            "model": "claude-opus-4-8", "usage": usage, "stopReason": stop_reason, "responseId": id,
        }));
    }

    fn use_tool(&mut self) {
        let (id, path) = (self.texts.id("toolu_"), self.texts.path());
        let (name, arguments, output, details) = match self.texts.rng.u8(..10) {
            0..5 => ("bash", json!({"command": self.texts.code(120)}), self.texts.code(600), json!({})),
            5..8 => ("read", json!({"path": path}), self.texts.code(2200), json!({})),
            _ => {
                let edits = json!([{"oldText": self.texts.code(200), "newText": self.texts.code(300)}]);
                let details = json!({"diff": self.texts.code(600), "patch": self.texts.code(600)});
                ("edit", json!({"path": path, "edits": edits}), format!("Replaced 1 block in {path}."), details)
            }
        };
        self.response(json!({"type": "toolCall", "id": id, "name": name, "arguments": arguments}), "toolUse");
        self.message(json!({
            "role": "toolResult", "toolCallId": id, "toolName": name, "content": [{"type": "text", "text": output}],
            "details": details, "isError": false,
        }));
    }
}
