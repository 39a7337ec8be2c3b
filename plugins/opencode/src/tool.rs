//! A tool part, which holds both a call and its result.

use std::path::{Path, PathBuf};

use asr_core::json::{Text, Value};
use asr_core::record::{
    Answer, Body, Envelope, Exec, FileChange, FileOp, InputRequest, InputResponse, Part, Plan, PlanType, Requester,
    Status, Subagent, ToolCall, ToolKind, ToolResult,
};
use asr_core::source::Source;
use asr_core::{Result, lines, time};

use crate::content;
use crate::store::Row;
use crate::stream::Stream;

pub struct Tool<'a> {
    pub row: &'a Row,
    /// Tells its records from those of the message's other parts.
    pub slot: String,
    pub part: Value<'a>,
    pub requested_by: Requester,
}

fn kind_of(name: &str) -> ToolKind {
    match name {
        "bash" | "shell" => ToolKind::Execute,
        "execute" => ToolKind::Code,
        "read" | "list" | "skill" => ToolKind::Read,
        "edit" | "multiedit" | "write" | "patch" | "apply_patch" => ToolKind::Edit,
        "glob" | "grep" | "lsp" => ToolKind::Search,
        "webfetch" => ToolKind::Fetch,
        "websearch" | "codesearch" => ToolKind::WebSearch,
        "task" | "subagent" => ToolKind::Subagent,
        "question" => ToolKind::Question,
        "todowrite" | "todoread" | "plan_enter" | "plan_exit" => ToolKind::Plan,
        _ => "other".into(),
    }
}

impl<'a> Tool<'a> {
    fn name(&self) -> Value<'a> {
        self.part.get("tool").or(self.part.get("name"))
    }

    fn call_id(&self) -> Option<Text<'a>> {
        self.part.get("callID").or(self.part.get("id")).claim()
    }

    /// Version 1 has the times in the state, and version 2 beside it.
    fn times(&self) -> Value<'a> {
        self.part.get("state").get("time").or(self.part.get("time"))
    }

    fn has_ended(&self) -> bool {
        matches!(self.part.get("state").get("status").tag(), "completed" | "error")
    }

    pub fn write_call(&self, stream: &mut Stream<'_, '_>) -> Result<()> {
        let (state, kind) = (self.part.get("state"), kind_of(self.name().tag()));
        let (input, is_question) = (state.get("input"), kind == ToolKind::Question);
        self.part.take_tag("type");
        // OpenCode stores a call that it cannot run as one to `invalid`, with the name that the model used.
        let attempted = input.peek("tool").filter(|_| self.name().tag() == "invalid");
        let call = ToolCall {
            call_id: self.call_id(),
            name: attempted.or_else(|| self.name().claim()),
            kind: Some(kind),
            requested_by: Some(self.requested_by.clone()),
            input_text: input.claim(),
            input: if input.is_taken() { None } else { input.claim() },
            ..ToolCall::default()
        };
        let mut envelope = stream.envelope(&[&self.slot, "call"]);
        envelope.ts = self.times().get("start").or(self.times().get("created")).claim().and_then(time::from_millis);
        stream.write(self.row, envelope, call, if self.has_ended() { Value::default() } else { self.part })?;
        if is_question {
            let request = InputRequest::numbered(self.call_id(), input.get("questions"));
            stream.write(self.row, beside(stream, &[&self.slot, "question"]), request, Value::default())?;
        }
        Ok(())
    }

    pub fn write_result(&self, stream: &mut Stream<'_, '_>) -> Result<()> {
        if !self.has_ended() {
            return Ok(());
        }
        let (times, metadata) = (self.times(), self.part.get("state").get("metadata"));
        let end = times.get("end").or(times.get("completed")).claim::<i64>();
        let start = times.get("start").or(times.get("ran")).or(times.get("created")).read::<i64>();
        let mut result = self.result();
        result.duration_ms = end.zip(start).and_then(|(end, start)| end.checked_sub(start)?.try_into().ok());
        if metadata.get("truncated").is_true() {
            add_spill(&mut result, metadata, stream);
        }
        let (effects, pruned) = (self.effects(&result), times.take("compacted"));
        let envelope = Envelope { inference_id: None, ..stream.envelope(&[&self.slot, "result"]) };
        let ts = end.and_then(time::from_millis);
        let mark = stream.write(self.row, Envelope { ts: ts.clone(), ..envelope }, result, self.part)?;
        stream.pruned.extend(pruned.map(|time| (mark, self.call_id().map(Text::into_owned), time)));
        for (index, effect) in effects.into_iter().enumerate() {
            let envelope = Envelope { ts: ts.clone(), ..beside(stream, &[&self.slot, &format!("effect{index}")]) };
            stream.write(self.row, envelope, effect, Value::default())?;
        }
        Ok(())
    }

    fn result(&self) -> ToolResult<'a> {
        let (state, kind) = (self.part.get("state"), kind_of(self.name().tag()));
        let (input, metadata, error) = (state.get("input"), state.get("metadata"), state.get("error"));
        let mut content: Vec<_> = state.take::<Text<'_>>("output").map(Part::text).into_iter().collect();
        for part in state.get("content").items().chain(state.get("attachments").items()) {
            let text = part.take::<Text<'_>>("text").inspect(|_| _ = part.take_tag("type"));
            content.push(text.map_or_else(|| content::file(part), Part::text));
        }
        let failure = content::failure(error);
        let message = failure.as_ref().and_then(|failure| failure.message.clone());
        if content.is_empty() {
            content.extend(message.clone().map(Part::text));
        }
        let output = content.first().and_then(Part::as_text).cloned().unwrap_or_default();
        for repeat in [metadata.get("output"), metadata.get("preview")] {
            repeat.take_if_within(&output);
        }
        metadata.get("preview").take_if_repeats(metadata.get("display").get("text"));
        state.get("title").take_if_repeats(input.get("command"));
        let exit_code = metadata.take("exit");
        let message = message.as_ref().map_or("", Text::escaped);
        let was_aborted = content::is_abort(error)
            || message.starts_with("Tool execution aborted")
            || output.escaped().ends_with(r"User aborted the command\n</shell_metadata>");
        let status = match state.take_tag("status") {
            _ if was_aborted => Status::Cancelled,
            "error"
                if message.contains("The user rejected permission")
                    || message.contains("The user has specified a rule") =>
            {
                Status::Denied
            }
            "completed" if exit_code.is_none_or(|code| code == 0) && self.name().tag() != "invalid" => Status::Ok,
            _ => Status::Error,
        };
        let child = metadata.get("sessionId").or(metadata.get("sessionID"));
        let child = (kind == ToolKind::Subagent).then(|| child.claim::<String>()).flatten();
        let exec = Exec { command: input.peek("command"), cwd: input.peek("workdir"), exit_code, ..Exec::default() };
        ToolResult {
            call_id: self.call_id(),
            status: Some(status),
            error: failure,
            exec: (kind == ToolKind::Execute || exit_code.is_some()).then_some(exec),
            subagent: child.map(|id| Subagent {
                session: Some(crate::reference(&id)),
                role: input.peek("subagent_type").or(input.peek("agent")),
            }),
            content: Some(content),
            ..ToolResult::default()
        }
    }

    /// The file changes, plan or answers that come with a result.
    fn effects(&self, result: &ToolResult<'a>) -> Vec<Body<'a>> {
        let state = self.part.get("state");
        let (input, metadata, call_id) = (state.get("input"), state.get("metadata"), self.call_id());
        match kind_of(self.name().tag()) {
            ToolKind::Edit => self.file_changes(result).into_iter().map(Body::from).collect(),
            _ if result.status != Some(Status::Ok) => Vec::new(),
            ToolKind::Plan if input.get("todos").exists() => {
                let items =
                    Some(metadata.get("todos").or(input.get("todos")).items().map(content::plan_item).collect());
                vec![Plan { plan_type: PlanType::Items, call_id, items, ..Plan::default() }.into()]
            }
            ToolKind::Question if metadata.get("answers").exists() => {
                let answer = |(index, values): (usize, Value<'a>)| Answer {
                    question_id: Some(index.to_string().into()),
                    values: values.claim(),
                    withheld: None,
                };
                let answers = Some(metadata.get("answers").items().enumerate().map(answer).collect());
                vec![InputResponse { call_id, answers }.into()]
            }
            _ => Vec::new(),
        }
    }

    fn file_changes(&self, result: &ToolResult<'a>) -> Vec<FileChange<'a>> {
        let state = self.part.get("state");
        let (input, metadata) = (state.get("input"), state.get("metadata"));
        let blank = FileChange { status: result.status.clone(), call_id: self.call_id(), ..FileChange::default() };
        let named = input.peek::<Text<'_>>("filePath").or(input.peek("path"));
        let files = metadata.get("files").items().chain(Some(metadata.get("filediff")).filter(|file| file.exists()));
        let mut changes: Vec<_> =
            files.filter_map(|file| file_change(file, metadata.get("diff"), blank.clone())).collect();
        match (changes.as_mut_slice(), named) {
            ([only], Some(path)) if path.escaped().ends_with(only.path.escaped()) => only.path = path,
            ([], Some(path)) => {
                let output = result.parts().first().and_then(Part::as_text).map_or("", Text::escaped);
                let existed = metadata.take("exists").or(output.starts_with("Created file").then_some(false));
                let existed =
                    existed.or((self.name().tag() != "write" || output.starts_with("Wrote file")).then_some(true));
                let op = existed.map(|existed| if existed { FileOp::Modify } else { FileOp::Create });
                changes.push(FileChange {
                    path,
                    op,
                    patch: metadata.take("diff"),
                    after: input.peek("content"),
                    ..blank
                });
            }
            _ => {}
        }
        changes
    }
}

/// One file of a tool's metadata. `whole_diff` covers all of them.
fn file_change<'a>(file: Value<'a>, whole_diff: Value<'a>, blank: FileChange<'a>) -> Option<FileChange<'a>> {
    let (path, moved_to) = (file.take::<Text<'_>>("filePath").or_else(|| file.take("file"))?, file.take("movePath"));
    let op = match (file.take_tag("type"), file.take_tag("status")) {
        _ if moved_to.is_some() => FileOp::Rename,
        ("add", _) | (_, "added") => FileOp::Create,
        ("delete", _) | (_, "deleted") => FileOp::Delete,
        _ => FileOp::Modify,
    };
    let patch = file.get("patch").or(file.get("diff")).or(whole_diff);
    whole_diff.take_if_repeats(patch);
    let (old_path, path) = moved_to.map_or((None, path.clone()), |moved_to| (Some(path), moved_to));
    Some(FileChange {
        path,
        old_path,
        op: Some(op),
        patch: patch.claim(),
        before: file.take("before"),
        after: file.take("after"),
        ..blank
    })
}

/// An envelope for a record that is not part of the response or of the context.
fn beside(stream: &Stream<'_, '_>, slot: &[&str]) -> Envelope<'static> {
    Envelope { inference_id: None, in_context: None, ..stream.envelope(slot) }
}

/// Adds the whole output, where the model got only a part of it.
fn add_spill(result: &mut ToolResult<'_>, metadata: Value<'_>, stream: &mut Stream<'_, '_>) {
    let mentioned = || {
        let mut texts = result.parts().iter().rev().filter_map(Part::as_text);
        texts.find_map(|text| Some(text.decode().rsplit_once("full output saved to ")?.1.split(']').next()?.to_owned()))
    };
    let Some(path) = metadata.peek::<String>("outputPath").or_else(mentioned) else { return };
    let source = spill_in(stream.home, &path);
    let Some(bytes) = source.and_then(|source| lines::read_whole(&source, stream.out.max_line()).ok()) else {
        return stream.out.mark_degraded();
    };
    let output = Text::from(String::from_utf8_lossy(&bytes).into_owned());
    metadata.get("output").take_if_within(&output);
    result.set_full_output(output);
}

/// The file of `home` that a stored path ends in. Nothing outside its two spill folders is ever read.
fn spill_in(home: &Path, stored: &str) -> Option<Source> {
    let names: Vec<_> = stored.rsplit(['/', '\\']).take(3).collect();
    let relative: PathBuf = match names[..] {
        [name, folder @ "tool-output", ..] => [folder, name].iter().collect(),
        [name, project, folder @ "shell"] => [folder, project, name].iter().collect(),
        _ => return None,
    };
    let (path, folder) = (home.join(&relative), home.canonicalize().ok()?.join(relative.iter().next()?));
    let path = Source::at_or_compressed(&path)?.path.canonicalize().ok()?;
    Source::at(path).ok().filter(|source| source.path.starts_with(folder))
}
