//! Tool calls, their results, and the changes and questions that come with them.

use super::shape::vocabulary;
use super::{Basis, Part};
use crate::json::{Json, Text, Value};
use crate::shape;

vocabulary! {
    pub enum ToolKind {
        Execute = "execute",
        Code = "code",
        Read = "read",
        Edit = "edit",
        Search = "search",
        Fetch = "fetch",
        WebSearch = "web_search",
        ToolSearch = "tool_search",
        ImageGeneration = "image_generation",
        Subagent = "subagent",
        Question = "question",
        Plan = "plan",
    }

    pub enum Requester { Model = "model", Code = "code", User = "user" }

    pub enum Status {
        Ok = "ok",
        Error = "error",
        Denied = "denied",
        Cancelled = "cancelled",
        InProgress = "in_progress",
    }

    pub enum ProviderKind { Mcp = "mcp", Connector = "connector", Dynamic = "dynamic" }

    pub enum FileOp { Create = "create", Modify = "modify", Delete = "delete", Rename = "rename" }

    pub enum InputMode { Questions = "questions" }
}

shape! {
    pub struct ToolCall<'a> {
        call_id: Option<Text<'a>> = "callId",
        name: Option<Text<'a>> = "name",
        kind: Option<ToolKind> = "kind",
        requested_by: Option<Requester> = "requestedBy",
        parent_call_id: Option<Text<'a>> = "parentCallId",
        provider: Option<ToolProvider<'a>> = "provider",
        subagent: Option<Subagent<'a>> = "subagent",
        input: Option<Json<'a>> = "input",
        /// Input that is not JSON, such as a patch or a script.
        input_text: Option<Text<'a>> = "inputText",
    }

    pub struct ToolResult<'a> {
        call_id: Option<Text<'a>> = "callId",
        status: Option<Status> = "status",
        error: Option<Failure<'a>> = "error",
        duration_ms: Option<u64> = "durationMs",
        exec: Option<Exec<'a>> = "exec",
        /// Given here where the source names it only once the call has ended.
        provider: Option<ToolProvider<'a>> = "provider",
        /// Given here where the source names it only once the call has ended.
        subagent: Option<Subagent<'a>> = "subagent",
        content: Option<Vec<Part<'a>>> = "content",
        display_content: Option<Vec<Part<'a>>> = "displayContent",
    }

    pub struct ToolProvider<'a> {
        kind: ProviderKind = "kind",
        name: Option<Text<'a>> = "name",
        server: Option<Text<'a>> = "server",
        tool: Option<Text<'a>> = "tool",
        /// `exact` if the source names server and tool, `derived` if they were cut out of the tool's name.
        identity: Option<Text<'a>> = "identity",
    }

    pub struct Subagent<'a> { session: Option<Text<'a>> = "session", role: Option<Text<'a>> = "role" }

    pub struct Failure<'a> { message: Option<Text<'a>> = "message", code: Option<Json<'a>> = "code" }

    pub struct Exec<'a> {
        /// A string or a list of arguments, as recorded.
        command: Option<Json<'a>> = "command",
        cwd: Option<Text<'a>> = "cwd",
        exit_code: Option<i64> = "exitCode",
        process_id: Option<Json<'a>> = "processId",
        /// Left out where the result's `content` holds it whole.
        output: Option<Text<'a>> = "output",
    }

    pub struct FileChange<'a> {
        path: Text<'a> = "path",
        op: Option<FileOp> = "op",
        old_path: Option<Text<'a>> = "oldPath",
        status: Option<Status> = "status",
        call_id: Option<Text<'a>> = "callId",
        /// A unified diff.
        patch: Option<Text<'a>> = "patch",
        before: Option<Text<'a>> = "before",
        after: Option<Text<'a>> = "after",
    }

    pub struct InputRequest<'a> {
        mode: InputMode = "mode",
        call_id: Option<Text<'a>> = "callId",
        blocking: Option<bool> = "blocking",
        questions: Vec<Question<'a>> = "questions",
    }

    pub struct Question<'a> {
        id: Option<Text<'a>> = "id",
        id_source: Option<Basis> = "idSource",
        header: Option<Text<'a>> = "header",
        text: Option<Text<'a>> = "text",
        options: Vec<Choice<'a>> = "options",
        secret: Option<bool> = "secret",
    }

    pub struct Choice<'a> { label: Option<Text<'a>> = "label", description: Option<Text<'a>> = "description" }

    pub struct InputResponse<'a> {
        call_id: Option<Text<'a>> = "callId",
        answers: Option<Vec<Answer<'a>>> = "answers",
    }

    /// A secret answer has `withheld` and no values.
    pub struct Answer<'a> {
        question_id: Option<Text<'a>> = "questionId",
        values: Option<Vec<Text<'a>>> = "values",
        withheld: Option<bool> = "withheld",
    }
}

impl<'a> ToolProvider<'a> {
    /// An MCP server and its tool, as cut out of a name.
    pub fn derived_mcp(server: &'a str, tool: &'a str) -> Self {
        let (server, tool, identity) = (Some(server.into()), Some(tool.into()), Some("derived".into()));
        Self { kind: ProviderKind::Mcp, name: None, server, tool, identity }
    }
}

impl<'a> ToolResult<'a> {
    /// The model-facing parts, else the interface's.
    pub fn parts(&self) -> &[Part<'a>] {
        self.content.as_deref().or(self.display_content.as_deref()).unwrap_or_default()
    }

    /// Adds the whole of an output that the model got only part of.
    pub fn set_full_output(&mut self, output: Text<'a>) {
        match &mut self.exec {
            Some(exec) => exec.output = Some(output),
            None => self.display_content.get_or_insert_default().push(Part::text(output)),
        }
    }
}

impl<'a> Question<'a> {
    /// Reads the `{question, header, options: [{label, description}]}` that several agents' tools take.
    pub fn asked(id: Option<Text<'a>>, question: Value<'a>) -> Self {
        let choice = |option| Choice { label: Value::peek(option, "label"), description: option.peek("description") };
        Self {
            id,
            id_source: Some(Basis::Derived),
            header: question.peek("header"),
            text: question.peek("question"),
            options: question.get("options").items().map(choice).collect(),
            secret: None,
        }
    }
}

impl<'a> InputRequest<'a> {
    /// A blocking request whose answers name each [question](Question::asked) by its index.
    pub fn numbered(call_id: Option<Text<'a>>, questions: Value<'a>) -> Self {
        let question = |(index, question): (usize, _)| Question::asked(Some(index.to_string().into()), question);
        let questions = questions.items().enumerate().map(question).collect();
        Self { mode: InputMode::Questions, call_id, blocking: Some(true), questions }
    }
}
