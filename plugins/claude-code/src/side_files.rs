//! The files in a session's folder: side calls, journals, small documents and spilled tool output.

use asr_core::coverage::Fate;
use asr_core::json::{Document, Text, Value};
use asr_core::lines::{self, Line};
use asr_core::record::{Inference, Model};
use asr_core::source::{Source, SourceStatus};
use asr_core::tree::Entry;
use asr_core::{Emitter, Result};

use crate::discover::Home;
use crate::layout::SideKind;
use crate::log::Log;
use crate::response::tokens;
use crate::session::{Mapper, account, write_failure};
use crate::{NAMESPACE, is_record};

/// Writes the logs beside a session. They come before its own lines, so that the stream ends where those do.
pub(crate) fn write_logs(home: &Home, log: &Log, out: &mut Emitter<'_>) -> Result<()> {
    for (name, source) in home.side_files(&log.root, SideKind::Log) {
        let mut requested = None;
        let failure = out.read_lines(source, name, is_record, |out, line| map_line(out, name, line, &mut requested))?;
        write_failure(out, &format!("{name}:unreadable"), failure)?;
    }
    Ok(())
}

/// A side call is an attachment for what was sent, the prompt, and an attachment for what came back.
fn map_line(out: &mut Emitter<'_>, segment: &str, line: Line<'_>, requested: &mut Option<Text<'static>>) -> Result<()> {
    let mut entry = Entry { segment, ts: line.value.take("timestamp"), ..Entry::new(line) };
    if entry.write_if_damaged(out)? {
        return Ok(());
    }
    let call = line.value.get("attachment");
    if let Some(model) = call.get("sent").peek::<Text<'_>>("model") {
        *requested = Some(model.into_owned());
    }
    let came = call.get("came");
    if !came.get("usage").exists() {
        let kind = if segment.starts_with("model-calls/") { "side-call" } else { "journal" };
        return entry.keep(out, NAMESPACE, &[kind, line.value.get("type").tag()], Fate::Vendor);
    }
    line.value.take_tag("type");
    entry.inference_id = came.take("requestId").or_else(|| line.value.peek("uuid"));
    let inference = Inference {
        model: Model { requested: requested.clone(), ..Model::default() }.non_empty(),
        usage: tokens(came.get("usage")).into_usage(),
        stop_reason: came.take("stop_reason"),
        purpose: if call.get("source").tag() == "compact" { Some("compaction".into()) } else { call.take("source") },
        partial: came.get("isAborted").is_true().then_some(true),
        cost: None,
    };
    entry.write(out, inference)?;
    line.value.get("promptId").mark_taken();
    account(out, &line, &["side-call", "attachment"], Fate::Mapped);
    Ok(())
}

fn read_bytes(source: &Source, out: &mut Emitter<'_>) -> Option<Vec<u8>> {
    lines::read_whole(source, out.max_line())
        .inspect_err(|error| out.notice(source, SourceStatus::Unreadable, error))
        .ok()
}

pub(crate) fn read_document(source: &Source, out: &mut Emitter<'_>) -> Option<Document<'static>> {
    let bytes = read_bytes(source, out).filter(|bytes| !bytes.is_empty())?;
    let document =
        Document::parse_bytes(&bytes).inspect_err(|error| out.notice(source, SourceStatus::Unreadable, error));
    Some(document.ok()?.root().to_document())
}

/// The path of the full output, of which the model saw a preview.
fn spill_path(outcome: Value<'_>, preview: Option<&Text<'_>>) -> Option<String> {
    const OPENING: &str = "<persisted-output";
    let is_preview = |text: &Text<'_>| text.escaped().starts_with(['<', '\\']) && text.start(OPENING.len()) == OPENING;
    outcome.peek("persistedOutputPath").or_else(|| {
        let preview = preview.filter(|text| is_preview(text))?.start(4096);
        Some(preview.split_once("saved to: ")?.1.lines().next()?.to_owned())
    })
}

/// A link among the spilled output must not bring another file into the archive.
fn stays_in_project(spill: &Source) -> bool {
    spill.path.ancestors().nth(3).is_some_and(|project| spill.stays_within(project))
}

impl Mapper<'_> {
    /// The path in a log is never opened. Its last names are looked up among the files that discovery found.
    pub(crate) fn spilled_output(
        &mut self,
        out: &mut Emitter<'_>,
        outcome: Value<'_>,
        preview: Option<&Text<'_>>,
    ) -> Option<Text<'static>> {
        let path = spill_path(outcome, preview).filter(|_| out.need().includes_conversation())?;
        let mut names = path.rsplit(['/', '\\']);
        let (name, root) = (names.next()?, names.nth(1).unwrap_or_default());
        let in_own_folder = self.home.side_file(&self.log.root, SideKind::Spill, name);
        if in_own_folder.is_none() && root != self.log.root {
            out.depends_on(root);
        }
        let source = in_own_folder.or_else(|| self.home.side_file(root, SideKind::Spill, name));
        let Some(bytes) = source.filter(|source| stays_in_project(source)).and_then(|source| read_bytes(source, out))
        else {
            out.mark_degraded();
            self.tree.declare_lost("tool_output");
            return None;
        };
        let output = String::from_utf8(bytes).unwrap_or_else(|error| {
            self.tree.declare_lost("tool_output");
            String::from_utf8_lossy(error.as_bytes()).into_owned()
        });
        Some(output.into())
    }
}
