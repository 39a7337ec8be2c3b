//! Reads how a tool call ended.

use asr_core::json::{Document, Json, Kind, Text, Value};
use asr_core::record::{
    Answer, Body, Exec, Failure, FileChange, FileOp, InputResponse, Part, Plan, PlanItem, PlanType, Status, Subagent,
    ToolKind, ToolProvider, ToolResult,
};

use crate::parts;

pub fn spill_name(output: &Text<'_>) -> Option<String> {
    let notice = output.escaped().strip_prefix("Output too large.").map(|_| output.start(2000))?;
    let path = notice.lines().next()?.split_once("For full output see: ")?.1;
    path.rsplit(['/', '\\']).next().map(String::from)
}

/// What a part of a result says, without the wrapping that differs between its two copies.
pub fn payload(part: Value<'_>) -> Value<'_> {
    let response = part.get("functionResponse");
    let body = response.get("response");
    match (response.get("parts").exists(), body.member_values().nth(1)) {
        (false, None) => body.get("output").or(body).or(part),
        (false, Some(_)) => body,
        (true, _) => response,
    }
}

pub fn result_of<'a>(parts: &[Value<'a>], entry: Value<'a>, is_shell: bool) -> ToolResult<'a> {
    let (mut call_id, mut error, mut content) = (entry.peek("id"), None, Vec::new());
    for &part in parts {
        let (response, body) = (part.get("functionResponse"), part.get("functionResponse").get("response"));
        if !response.exists() {
            content.push(parts::convert(part));
            continue;
        }
        call_id = call_id.or(response.take("id"));
        response.take_tag("name");
        error = error.or(body.peek::<Text<'_>>("error"));
        let texts: Vec<_> = ["output", "error"].iter().filter_map(|key| body.take::<Text<'_>>(key)).collect();
        if texts.is_empty() {
            content.extend(body.claim::<Value<'_>>().map(|body| Part::text(body.raw())));
        }
        content.extend(texts.into_iter().map(Part::text).chain(response.get("parts").items().map(parts::convert)));
    }
    let output = content.first().and_then(Part::as_text).cloned().unwrap_or_default();
    let display = entry.get("resultDisplay");
    display.take_if_within(&output);
    let shown = if display.is_taken() { None } else { display.claim::<Text<'_>>() };
    let exit_code = exit_code(output.escaped()).filter(|_| is_shell);
    let status = match entry.take_tag("status") {
        "cancelled" if output.escaped().contains("User denied") || output.escaped().contains("User did not allow") => {
            Status::Denied
        }
        "cancelled" => Status::Cancelled,
        "error" => Status::Error,
        _ if error.is_some() || exit_code.is_some_and(|code| code != 0) => Status::Error,
        _ => Status::Ok,
    };
    let subagent = entry
        .take::<String>("agentId")
        .map(|id| Subagent { session: Some(crate::reference(&id)), role: display.peek("agentName") });
    ToolResult {
        call_id,
        status: Some(status),
        error: error.map(|message| Failure { message: Some(message), code: None }),
        exec: is_shell
            .then(|| Exec { command: entry.get("args").peek::<Json<'_>>("command"), exit_code, ..Exec::default() })
            .and_then(Exec::non_empty),
        subagent,
        content: (!parts.is_empty()).then_some(content),
        display_content: shown.map(|text| vec![Part::text(text)]),
        ..ToolResult::default()
    }
}

/// The exit code is stored only among the lines that the CLI puts after a command's output.
fn exit_code(escaped: &str) -> Option<i64> {
    const LABELS: [&str; 4] = ["Process Group PGID: ", "Background PIDs: ", "Signal: ", "Exit Code: "];
    // Writers differ on how they escape the tag's punctuation.
    let is_closing_tag = |line: &str| line.starts_with(['<', '\\']) && line.contains("/untrusted_context");
    let is_trailer = |line: &&str| LABELS.iter().any(|label| line.starts_with(label)) || is_closing_tag(line);
    let mut trailers = escaped.rsplit(r"\n").take_while(is_trailer);
    trailers.find_map(|line| line.strip_prefix("Exit Code: ")?.parse().ok())
}

/// The interface calls such a tool `<tool> (<server> MCP Server)`.
pub fn mcp_provider(display_name: &str) -> Option<ToolProvider<'_>> {
    let (tool, server) = display_name.strip_suffix(" MCP Server)")?.split_once(" (")?;
    Some(ToolProvider::derived_mcp(server, tool))
}

/// The file change, plan or answers that came with a result.
pub fn effect_of<'a>(kind: Option<&ToolKind>, entry: Value<'a>, result: &ToolResult<'a>) -> Option<Body<'a>> {
    let (display, args, call_id) = (entry.get("resultDisplay"), entry.get("args"), result.call_id.clone());
    if display.get("fileDiff").exists() {
        let path = display.take("filePath").or(args.peek("file_path")).or(display.peek("fileName"))?;
        let is_new =
            display.take("isNewFile").or((display.get("originalContent").kind() == Kind::Null).then_some(true));
        let (before, after) = (display.take("originalContent"), display.get("newContent"));
        after.take_if_repeats(args.get("content"));
        let change = FileChange {
            path,
            op: is_new.map(|is_new| if is_new { FileOp::Create } else { FileOp::Modify }),
            status: result.status.clone(),
            call_id,
            patch: display.take("fileDiff"),
            before: before.filter(|_| is_new != Some(true)),
            after: if after.is_taken() { None } else { after.claim() },
            old_path: None,
        };
        return Some(change.into());
    }
    match kind.filter(|_| result.status == Some(Status::Ok))? {
        ToolKind::Plan if args.get("todos").exists() => {
            display.get("todos").take_if_repeats(args.get("todos"));
            let item = |todo: Value<'a>| PlanItem { text: todo.peek("description"), status: todo.peek("status") };
            let items = Some(args.get("todos").items().map(item).collect());
            Some(Plan { plan_type: PlanType::Items, call_id, items, ..Plan::default() }.into())
        }
        ToolKind::Question => {
            let output = Document::parse(result.parts().first()?.as_text()?.to_string()).ok()?;
            let answers = output.root().get("answers").members().map(|(question, answer)| Answer {
                question_id: Some(question.into_owned()),
                values: answer.text().map(|text| vec![text.into_owned()]),
                withheld: None,
            });
            Some(InputResponse { call_id, answers: Some(answers.collect()) }.into())
        }
        _ => None,
    }
}
