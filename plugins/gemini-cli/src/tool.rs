//! Tool calls and results. Each is stored twice: in `toolCalls`, and as a part of the API's history.

use asr_core::json::{Kind, Text, Value};
use asr_core::record::{Envelope, InputRequest, Part, Requester, ToolCall, ToolKind, ToolResult};
use asr_core::{Emitter, Result, source};

use crate::list::{Call, Item, Outcome, Print, print};
use crate::log::Log;
use crate::message::Version;
use crate::outcome::{effect_of, mcp_provider, payload, result_of, spill_name};
use crate::parts;
use crate::stream::Slot;

fn kind_of(name: &str) -> Option<ToolKind> {
    Some(match name {
        "run_shell_command" => ToolKind::Execute,
        "read_file" | "read_many_files" | "list_directory" | "get_internal_docs" | "activate_skill" => ToolKind::Read,
        "replace" | "write_file" | "save_memory" => ToolKind::Edit,
        "glob" | "grep_search" | "search_file_content" => ToolKind::Search,
        "web_fetch" => ToolKind::Fetch,
        "google_web_search" => ToolKind::WebSearch,
        "invoke_agent" | "delegate_to_agent" | "codebase_investigator" | "generalist" | "cli_help" => {
            ToolKind::Subagent
        }
        "ask_user" => ToolKind::Question,
        "write_todos" | "enter_plan_mode" | "exit_plan_mode" => ToolKind::Plan,
        _ => return None,
    })
}

/// A call without an ID is known by what it asks for.
fn key_of(call: Value<'_>) -> Print {
    let id = call.get("id");
    if id.exists() { print(id.raw()) } else { print(call.get("name").raw()) ^ print(call.get("args").raw()) }
}

impl Log<'_> {
    /// The calls of a `gemini` message, then the results that it holds.
    pub fn calls(&mut self, version: &Version<'_>, out: &mut Emitter<'_>) -> Result<()> {
        let entries = version.value.get("toolCalls");
        if entries.raw() == "[]" {
            entries.mark_taken();
        }
        let in_content = parts::of(version.value.get("content")).map(|part| part.get("functionCall"));
        let mut finished = Vec::new();
        for (slot, entry) in
            entries.items().chain(in_content).enumerate().filter(|(_, call)| call.kind() == Kind::Object)
        {
            // An update that names no call of the message changes nothing.
            if !entry.get("name").exists() && !self.calls.contains_key(&(Some(version.message), key_of(entry))) {
                continue;
            }
            let call = self.call(version, slot, entry, out)?;
            if entry.get("result").exists() || entry.get("status").exists() {
                // Hashing the result again would cost more than it saves.
                let members = entry.member_values().filter(|member| member.escaped_key() != "result");
                let fingerprint = members.fold(0, |sum, member| sum ^ print(member.raw()));
                let is_repeat = std::mem::replace(&mut self.list.calls[call].entry, fingerprint) == fingerprint;
                finished.push((call, slot, entry, is_repeat));
            }
        }
        for (call, slot, entry, is_repeat) in finished {
            let parts: Vec<_> = parts::of(entry.get("result")).collect();
            let has_ended = ["success", "error", "cancelled"].contains(&entry.get("status").tag());
            let is_first = self.list.calls[call].result.is_none();
            let is_new = (!parts.is_empty() || (has_ended && is_first && !is_repeat))
                && self.result(version, call, slot, &parts, entry, out)?;
            if is_new && is_first && !parts.is_empty() {
                self.list.add_item(version.message, Item::Result(call));
            } else if is_repeat && !is_new {
                entry.mark_taken();
            }
        }
        Ok(())
    }

    fn call(&mut self, version: &Version<'_>, slot: usize, entry: Value<'_>, out: &mut Emitter<'_>) -> Result<usize> {
        let (message, key, args) = (version.message, key_of(entry), entry.get("args"));
        let (call_id, name) = (entry.take::<Text<'_>>("id"), entry.take("name"));
        self.take_if_kept(entry.get("description"));
        if let Some(&call) = self.calls.get(&(Some(message), key)) {
            if self.list.calls[call].args == print(args.raw()) {
                args.mark_taken();
            }
            return Ok(call);
        }
        let call = self.list.calls.len();
        self.calls.insert((Some(message), key), call);
        let original = self.calls.insert((None, key), call).filter(|_| !self.list.messages[message].is_response);
        let first = original.and_then(|original| self.list.calls[original].mark);
        let envelope = self.stream.repeating(first, &self.session.id, &version.envelope);
        let is_subagent = entry.get("resultDisplay").get("isSubagentProgress").is_true();
        let kind = kind_of(entry.get("name").tag()).or(is_subagent.then_some(ToolKind::Subagent));
        let body = ToolCall {
            call_id: call_id.clone(),
            name,
            kind: kind.clone().or(Some("other".into())),
            requested_by: Some(Requester::Model),
            provider: mcp_provider(entry.get("displayName").tag()),
            input: args.claim(),
            ..ToolCall::default()
        };
        // The members of an entry that has ended go with its result.
        let native = if entry.get("result").exists() { Value::default() } else { entry };
        let mark = self.stream.write(out, Slot("call", Some(slot)), &envelope, body, native)?;
        if kind == Some(ToolKind::Question) {
            let request = InputRequest::numbered(call_id, args.get("questions"));
            self.stream.write(out, Slot("question", Some(slot)), &envelope, request, Value::default())?;
        }
        self.list.calls.push(Call {
            message,
            mark: Some(mark),
            kind,
            args: print(args.raw()),
            original,
            entry: 0,
            result: None,
        });
        self.list.add_item(message, Item::Record(mark));
        Ok(call)
    }

    /// The results in a `user` message. Returns its other parts, and whether it had any results.
    pub fn sent_results<'a>(&mut self, version: &Version<'a>, out: &mut Emitter<'_>) -> Result<(Vec<Value<'a>>, bool)> {
        let all: Vec<_> = parts::of(version.value.get("content")).collect();
        let (mut rest, mut others) = (all.as_slice(), Vec::new());
        while let [first, following @ ..] = rest {
            let response = first.get("functionResponse");
            if !response.exists() {
                others.push(*first);
                rest = following;
                continue;
            }
            let (key, slot) = (key_of(response), all.len() - rest.len());
            let own = self.calls.get(&(Some(version.message), key)).copied();
            let call = own.or(self.calls.get(&(None, key)).copied()).unwrap_or_else(|| {
                let (message, kind) = (version.message, kind_of(response.get("name").tag()));
                self.list.calls.push(Call {
                    message,
                    mark: None,
                    kind,
                    args: 0,
                    original: None,
                    entry: 0,
                    result: None,
                });
                self.list.calls.len() - 1
            });
            // Media after a response belongs to it. So does text, if the call's own result had it.
            let until_next = following.iter().take_while(|&&part| !parts::is_result(part));
            let media = until_next.clone().take_while(|&&part| !parts::text(part).exists()).count();
            let stored = self.list.calls[call].result.as_ref().map_or(0, |outcome| outcome.parts);
            let parts;
            (parts, rest) = rest.split_at(stored.clamp(1 + media, 1 + until_next.count()));
            let has_changed = self.result(version, call, slot, parts, Value::default(), out)?;
            if own.is_none() {
                self.calls.insert((Some(version.message), key), call);
                self.list.add_item(version.message, Item::Result(call));
            } else if has_changed {
                self.list.touch(version.message);
            }
        }
        let has_results = others.len() < all.len();
        Ok((others, has_results))
    }

    /// Writes a result and returns `true`, unless a record holds it already.
    fn result(
        &mut self,
        version: &Version<'_>,
        call: usize,
        slot: usize,
        parts: &[Value<'_>],
        entry: Value<'_>,
        out: &mut Emitter<'_>,
    ) -> Result<bool> {
        let fingerprint = parts.iter().fold(0, |sum: Print, &part| sum.rotate_left(1) ^ print(payload(part).raw()));
        let known = &self.list.calls[call];
        if known.result.as_ref().is_some_and(|outcome| outcome.print == fingerprint) {
            parts.iter().for_each(|part| part.mark_taken());
            return Ok(false);
        }
        let earlier = known.result.as_ref().or_else(|| self.list.calls[known.original?].result.as_ref());
        let is_first = earlier.is_none();
        let mut result = result_of(parts, entry, known.kind == Some(ToolKind::Execute));
        if !entry.get("status").exists() {
            result.status = earlier.and_then(|outcome| outcome.status.clone()).or(result.status);
        }
        if is_first {
            self.add_spill(&mut result, out);
        }
        let envelope = Envelope {
            ts: entry.take("timestamp").or(version.envelope.ts.clone()),
            inference_id: None,
            in_context: parts.is_empty().then_some(false),
            ..self.stream.repeating(earlier.map(|outcome| outcome.mark), &self.session.id, &version.envelope)
        };
        let effect = effect_of(known.kind.as_ref(), entry, &result).filter(|_| is_first);
        let (status, owner) = (result.status.clone(), known.message);
        let mark = self.stream.write(out, Slot("result", Some(slot)), &envelope, result, entry)?;
        if let Some(effect) = effect {
            let envelope = Envelope { in_context: None, ..envelope };
            self.stream.write(out, Slot("effect", Some(slot)), &envelope, effect, Value::default())?;
        }
        if !parts.is_empty() {
            self.list.calls[call].result = Some(Outcome { print: fingerprint, parts: parts.len(), mark, status });
            self.list.touch(owner);
        }
        Ok(true)
    }

    /// Adds the whole output, where the model got only its ends. The file is found by name, never by path.
    fn add_spill(&self, result: &mut ToolResult<'_>, out: &mut Emitter<'_>) {
        let Some(name) = result.parts().first().and_then(Part::as_text).and_then(spill_name) else { return };
        let file = self.session.spills.iter().find(|spill| source::plain_name(&spill.name()) == name);
        // A link among the spilled output must not bring another file into the archive.
        let file = file.filter(|file| file.path.ancestors().nth(3).is_some_and(|project| file.stays_within(project)));
        match file.and_then(|file| asr_core::lines::read_whole(file, out.max_line()).ok()) {
            Some(bytes) => result.set_full_output(String::from_utf8_lossy(&bytes).into_owned().into()),
            None => out.mark_degraded(),
        }
    }
}
