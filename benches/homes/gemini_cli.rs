//! A Gemini CLI home: mostly logs with resumes, rewinds and compactions, and some older documents.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use super::text::Texts;

/// Writes about `bytes` of sessions into `folder`.
pub fn write_home(folder: &Path, bytes: u64, seed: u64) {
    let (mut texts, mut written) = (Texts::new(seed), 0);
    let description = texts.prose(1000);
    while (written as u64) < bytes {
        let project = folder.join(format!("tmp/project-{}", texts.rng.u8(..12)));
        fs::create_dir_all(project.join("chats")).expect("the folder can be made");
        fs::write(project.join(".project_root"), "/work/project").expect("the file can be written");
        let (id, time, size) = (texts.uuid(), texts.time(), texts.size(250_000).min(bytes as usize));
        let header = format!(r#"{{"sessionId":"{id}","projectHash":"{:064}","startTime":"{time}","kind":"main""#, 7);
        let name = format!("chats/session-{}-{}.json", time[..16].replace(':', "-"), &id[..8]);

        let mut log = Log { texts: &mut texts, description: &description, text: String::new(), list: Vec::new() };
        log.grow_to(size);
        let (name, text) = if log.texts.one_in(8) {
            (name, format!("{header},\n\"messages\": {:#}\n}}", json!(log.list)))
        } else {
            (name + "l", format!("{header}}}\n{}", log.text))
        };
        written += text.len();
        fs::write(project.join(name), text).expect("the file can be written");
    }
}

struct Log<'t> {
    texts: &'t mut Texts,
    description: &'t str,
    text: String,
    list: Vec<Value>,
}

impl Log<'_> {
    fn line(&mut self, line: &Value) {
        self.text.extend([&line.to_string(), "\n"]);
    }

    fn add(&mut self, mut message: Value) -> Value {
        (message["id"], message["timestamp"]) = (json!(self.texts.uuid()), json!(self.texts.time()));
        self.line(&message);
        self.list.push(message.clone());
        message
    }

    fn record(&mut self, message: Value) -> Value {
        let message = self.add(message);
        self.line(&json!({"$set": {"lastUpdated": message["timestamp"]}}));
        message
    }

    fn grow_to(&mut self, size: usize) {
        let context = format!("<session_context>\n{}\n</session_context>", self.texts.code(3000));
        self.record(json!({"type": "user", "content": [{"text": context}]}));
        while self.text.len() < size {
            let (before, text) = (self.list.len(), self.texts.prose(250));
            let prompt = self.record(json!({"type": "user", "content": [{"text": text}]}));
            while !self.texts.one_in(7) {
                self.tool_step();
            }
            let answer = self.response(500);
            match self.texts.rng.u8(..30) {
                0 => {
                    self.line(&json!({"$rewindTo": prompt["id"]}));
                    self.list.truncate(before);
                }
                1 => self.compact([prompt["content"].clone(), json!([{"text": answer["content"]}])]),
                2..6 => {
                    let update = json!({"id": answer["id"], "content": [{"text": answer["content"]}]});
                    self.line(&json!({"$patch": {"updates": [update]}}));
                }
                _ => {}
            }
        }
        let title = self.texts.prose(30);
        self.line(&json!({"$set": {"summary": title}}));
    }

    fn response(&mut self, median: usize) -> Value {
        let (input, output) = (self.texts.rng.u32(9000..200_000), self.texts.rng.u32(20..900));
        let thought =
            json!({"subject": "Planning", "description": self.texts.prose(300), "timestamp": self.texts.time()});
        let tokens = json!({"input": input, "output": output, "cached": input / 2, "thoughts": 90, "tool": 0, "total": input + output + 90});
        let text = self.texts.prose(median);
        self.record(json!({"type": "gemini", "content": text, "thoughts": [thought], "tokens": tokens, "model": "gemini-2.5-pro"}))
    }

    fn tool_step(&mut self) {
        let (mut message, path, output) = (self.response(80), self.texts.path(), self.texts.code(1200));
        let (name, args, display) = match self.texts.rng.u8(..5) {
            0 | 1 => ("run_shell_command", json!({"command": self.texts.code(60)}), json!(output)),
            2 => {
                let (before, after) = (self.texts.code(2000), self.texts.code(2000));
                let diff = json!({"filePath": path, "fileDiff": self.texts.code(600), "originalContent": before, "newContent": after, "isNewFile": false});
                (
                    "replace",
                    json!({"file_path": path, "old_string": self.texts.code(200), "new_string": self.texts.code(300)}),
                    diff,
                )
            }
            _ => ("read_file", json!({"file_path": path}), json!("")),
        };
        let id = self.texts.id(name);
        let mut call = json!({"id": id, "name": name, "args": args, "status": "scheduled", "displayName": name, "description": self.description});
        message["toolCalls"] = json!([call]);
        self.line(&message);
        let result = json!([{"functionResponse": {"id": id, "name": name, "response": {"output": output}}}]);
        (call["status"], call["description"], call["timestamp"]) =
            (json!("success"), json!(path), json!(self.texts.time()));
        (call["result"], call["resultDisplay"]) = (result.clone(), display);
        message["toolCalls"] = json!([call]);
        self.line(&message);
        self.list.pop();
        self.list.push(message);
        self.record(json!({"type": "user", "content": result}));
    }

    fn compact(&mut self, [prompt, answer]: [Value; 2]) {
        let removed: Vec<_> = self.list.drain(1..).map(|message| message["id"].clone()).collect();
        let summary = format!("<state_snapshot>{}</state_snapshot>", self.texts.prose(3000));
        self.add(json!({"type": "user", "content": [{"text": summary}]}));
        self.add(json!({"type": "gemini", "content": [{"text": "Got it. Thanks for the additional context!"}]}));
        self.add(json!({"type": "user", "content": prompt}));
        self.add(json!({"type": "gemini", "content": answer}));
        self.line(&json!({"$patch": {"removeIds": removed}}));
    }
}
