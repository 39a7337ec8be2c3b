//! The Agent Trajectory Interchange Format: one document for each session, with the steps of its active path.

use std::io::Write;

use anyhow::Result;
use asr_core::json::{Encode, Json, Number, Text};
use asr_core::record::{Body, Message, Model, Part, PartKind, Record, Requester, Role, Subagent, ToolResult};
use foldhash::HashSet;

use super::interchange::{
    Call, CallIds, Either, Members, Object, Output, Piece, Reader, Response, Responses, arguments, is_redundant,
    object, paragraphs, part_as_text, reasoning, rfc3339, system_prompt,
};
use super::{Export, Media};
use crate::view::{Conversation, Meter, Totals, Transcript, is_injected, result_text};

pub const ENDING: &str = ".json";

pub fn write(export: &Export<'_>, transcript: &Transcript<'_>, out: &mut dyn Write) -> Result<()> {
    // The line is ended whatever happened, as on standard output the next session's follows it.
    let written = trajectory(export, transcript, &Conversation::of(transcript, export.library)?, out);
    written.and(out.write_all(b"\n").map_err(Into::into))
}

fn trajectory(
    export: &Export<'_>,
    transcript: &Transcript<'_>,
    conversation: &Conversation<'_, '_>,
    out: &mut dyn Write,
) -> Result<()> {
    let mut out = Output::new(out);
    out.write(r#"{"session_id":"#, &transcript.session.id(), ",")?;
    out.write(r#""trajectory_id":"#, &transcript.session.name(), r#","steps":["#)?;
    let mut responses = Responses::new(Steps { export, out, tally: Tally::default() });
    let system_prompt = system_prompt(transcript)?;
    if let Some(prompt) = &system_prompt {
        responses.reader.step(None, false, object! { "source": "system", "message": prompt })?;
    }
    let mut meter = Meter::default();
    conversation.steps(true, |step| {
        let (record, tally) = (step.record, &mut responses.reader.tally);
        if !step.is_inherited {
            meter.cost_growth(record).inspect(|growth| tally.running_cost.merge(growth));
        }
        if step.is_undone {
            tally.undone_records += u64::from(record.is_in_context());
            record.spend().inspect(|spend| tally.undone.add(spend));
        }
        if step.is_undone || !is_shown(record, system_prompt.as_ref()) {
            return Ok(());
        }
        responses.add(record, step.is_inherited || record.is_copy())
    })?;
    responses.flush()?;
    responses.reader.finish(transcript, conversation.missing_ancestor())
}

fn is_shown(record: &Record<'_>, system_prompt: Option<&Text<'_>>) -> bool {
    match &record.body {
        Body::Message(message) => record.is_in_context() && !is_redundant(message, system_prompt),
        Body::ToolCall(call) => record.is_in_context() || call.requested_by == Some(Requester::Code),
        Body::UsageSummary(summary) => !summary.cumulative,
        Body::ToolResult(_) | Body::Inference(_) | Body::Compaction(_) | Body::State(_) | Body::ConfigChange(_) => true,
        _ => false,
    }
}

struct Steps<'s, 'o> {
    export: &'s Export<'s>,
    out: Output<&'o mut dyn Write>,
    tally: Tally,
}

#[derive(Default)]
struct Tally {
    steps: u64,
    call_ids: CallIds,
    subagents: HashSet<String>,
    /// As configured now.
    model: Option<String>,
    effort: Option<String>,
    first_model: Option<String>,
    has_audio: bool,
    total: Totals,
    /// For an agent that records the cost of the session instead of each response.
    running_cost: Totals,
    without_step: Totals,
    undone: Totals,
    undone_records: u64,
}

impl Reader for Steps<'_, '_> {
    fn read(&mut self, piece: Piece<'_>, is_copied: bool) -> Result<()> {
        match piece {
            Piece::Response(response) => self.response(&response, is_copied),
            Piece::Execution(call) => {
                let calls = self.calls(std::slice::from_ref(&call))?;
                let step = object! { "source": "agent", "message": "", "llm_call_count": 0_u64, ..calls };
                self.step(Some(call.record), is_copied, step)
            }
            Piece::Other(record) => self.other(record, is_copied),
        }
    }
}

impl<'s, 'o> Steps<'s, 'o> {
    fn step(&mut self, record: Option<&Record<'_>>, is_copied: bool, members: Object<impl Members>) -> Result<()> {
        self.tally.steps += 1;
        let step = object! {
            "step_id": self.tally.steps,
            "timestamp": rfc3339(record.and_then(|record| record.envelope.ts.as_ref())),
            "is_copied_context": is_copied.then_some(true),
            ..members
        };
        self.out.write(if self.tally.steps > 1 { "," } else { "" }, &step, "").map(drop)
    }

    fn other(&mut self, record: &Record<'_>, is_copied: bool) -> Result<()> {
        match &record.body {
            Body::Message(message) => self.message(record, message, is_copied),
            Body::ToolResult(result) => self.lone_result(record, result, is_copied),
            Body::Compaction(compaction) => {
                let summary: Vec<_> = compaction.summary.iter().map(|summary| object! { "content": summary }).collect();
                let boundary = object! { "type": "compaction", "boundary": "replace" };
                let step = object! {
                    "source": "system",
                    "message": "The context was compacted.",
                    "observation": object! { "results": summary },
                    "extra": object! { "record_id": &record.envelope.id, "context_management": boundary },
                };
                self.step(Some(record), is_copied, step)
            }
            Body::ConfigChange(change) => {
                for (setting, value) in
                    [(&mut self.tally.model, &change.model), (&mut self.tally.effort, &change.effort)]
                {
                    if value.is_some() || change.snapshot == Some(true) {
                        *setting = value.as_ref().map(Text::to_string);
                    }
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn message(&mut self, record: &Record<'_>, message: &Message<'_>, is_copied: bool) -> Result<()> {
        let step = object! {
            "source": if message.role == Role::User && !is_injected(message) { "user" } else { "system" },
            "message": self.content(message.parts().iter().collect())?,
            "extra": object! { "record_id": &record.envelope.id, "role": &message.role },
        };
        self.step(Some(record), is_copied, step)
    }

    /// One that the model never saw is of interest only as the first word of a subagent.
    fn lone_result(&mut self, record: &Record<'_>, result: &ToolResult<'_>, is_copied: bool) -> Result<()> {
        let child = result.subagent.as_ref().and_then(|subagent| subagent.session.as_ref());
        if !record.is_in_context() && child.is_none_or(|child| self.tally.subagents.contains(&*child.decode())) {
            return Ok(());
        }
        let step = object! {
            "source": "system",
            "message": "",
            "observation": object! { "results": vec![self.result(None, Some(result), result.subagent.as_ref())?] },
            "extra": object! { "record_id": &record.envelope.id, "call_id": result.call_id.as_ref() },
        };
        self.step(Some(record), is_copied, step)
    }

    fn response(&mut self, response: &Response<'_>, is_copied: bool) -> Result<()> {
        let mut used = Totals::default();
        response.usage.filter(|_| !is_copied).and_then(Record::spend).inspect(|spend| used.add(spend));
        self.tally.total.merge(&used);
        if !response.has_output() {
            self.tally.without_step.merge(&used);
            return Ok(());
        }
        let model = response.model().and_then(Model::name).map(Text::to_string).or_else(|| self.tally.model.clone());
        if self.tally.first_model.is_none() && !is_copied {
            self.tally.first_model.clone_from(&model);
        }
        let thoughts = paragraphs(response.parts().filter_map(reasoning));
        let step = object! {
            "source": "agent",
            "model_name": model,
            "reasoning_effort": self.tally.effort.clone(),
            "reasoning_content": Some(thoughts).filter(|text| !text.is_empty()),
            "message": self.content(response.parts().collect())?,
            "metrics": metrics(&used),
            "llm_call_count": response.usage.map(|_| 1_u64),
            "extra": object! { "record_id": &response.first.envelope.id },
            ..self.calls(&response.calls)?
        };
        self.step(Some(response.first), is_copied, step)
    }

    fn calls<'r>(&mut self, calls: &[Call<'r>]) -> Result<Object<impl Members + use<'r, 's, 'o>>> {
        let (mut written, mut results) = (Vec::new(), Vec::new());
        for &Call { record, call, results: ref answers } in calls {
            let id = self.tally.call_ids.assign(call.call_id.as_ref());
            let mut child = call.subagent.as_ref().filter(|subagent| subagent.session.is_some());
            for (_, result) in answers {
                let child = child.take().or(result.subagent.as_ref());
                results.push(self.result(Some(id.clone()), Some(result), child)?);
            }
            if child.is_some() {
                results.push(self.result(Some(id.clone()), None, child)?);
            }
            written.push(object! {
                "tool_call_id": id,
                "function_name": call.name.clone().unwrap_or("unknown".into()),
                "arguments": Some(arguments(record, call)),
                "extra": object! { "parent_call_id": call.parent_call_id.as_ref() },
            });
        }
        Ok(object! { "tool_calls": written, "observation": object! { "results": results } })
    }

    fn result<'r>(
        &mut self,
        call_id: Option<String>,
        result: Option<&'r ToolResult<'r>>,
        subagent: Option<&Subagent<'_>>,
    ) -> Result<impl Encode + use<'r, 's, 'o>> {
        let content = result.map(|result| match result.parts() {
            [] => Ok(Either::Left(Text::from(result_text(result)))),
            parts => self.content(parts.iter().collect()).map(Either::Right),
        });
        let content = content.transpose()?;
        let child = subagent.and_then(|subagent| subagent.session.as_ref());
        Ok(object! {
            "source_call_id": call_id,
            "content": content,
            "subagent_trajectory_ref": child.map(|child| vec![self.reference(child.to_string())]),
            "extra": object! {
                "status": result.and_then(|result| result.status.as_ref()),
                "exit_code": result.and_then(|result| result.exec.as_ref()?.exit_code),
                "duration_ms": result.and_then(|result| result.duration_ms),
            },
        })
    }

    fn reference(&mut self, name: String) -> impl Encode + use<> {
        let path = self.export.exported(&name).filter(|_| self.is_in_folder());
        let path = path.map(|child| format!("../{}", self.export.session_path(child, ENDING)));
        let session_id = name.split_once(':').map(|(_, id)| id.to_owned());
        self.tally.subagents.insert(name.clone());
        object! { "trajectory_id": name, "session_id": session_id, "trajectory_path": path }
    }

    /// Whether documents lie one folder below the export's.
    fn is_in_folder(&self) -> bool {
        self.export.destination().is_ok_and(|destination| destination.main().is_empty())
    }

    /// A string, unless there is media to refer to.
    fn content<'r>(&mut self, parts: Vec<&'r Part<'r>>) -> Result<impl Encode + use<'r, 's, 'o>> {
        let media: Vec<_> = parts.iter().map(|part| self.media(part)).collect::<Result<_>>()?;
        if media.iter().all(Option::is_none) {
            return Ok(Either::Left(paragraphs(parts.into_iter().filter_map(part_as_text))));
        }
        let text = |part| Some(Either::Right(object! { "type": "text", "text": part_as_text(part)? }));
        let parts =
            parts.into_iter().zip(media).filter_map(|(part, media)| media.map(Either::Left).or_else(|| text(part)));
        Ok(Either::Right(parts.collect::<Vec<_>>()))
    }

    fn media(&mut self, part: &Part<'_>) -> Result<Option<Json<'static>>> {
        let is_media = matches!(part.kind, PartKind::Image | PartKind::Audio);
        let Some(destination) = is_media.then(|| self.export.destination().ok()).flatten() else { return Ok(None) };
        let Some(media) = Media::of(part).filter(|media| media.mime_type.is_some()) else { return Ok(None) };
        let path = format!("{}{}", if self.is_in_folder() { "../" } else { "" }, media.save(destination)?);
        self.tally.has_audio |= media.is_audio();
        Ok(Some(Json::encode(&object! {
            "type": if media.is_audio() { "audio" } else { "image" },
            "source": object! { "media_type": media.mime_type, "path": path },
        })))
    }

    fn finish(mut self, transcript: &Transcript<'_>, missing_ancestor: Option<&str>) -> Result<()> {
        let is_empty = self.tally.steps == 0;
        if is_empty {
            self.step(None, false, object! { "source": "system", "message": "" })?;
        }
        let (tally, summary) = (&self.tally, transcript.summary());
        let totals = object! {
            "total_prompt_tokens": tally.total.tokens.input,
            "total_completion_tokens": tally.total.tokens.output,
            "total_cached_tokens": tally.total.tokens.cache_read,
            "total_cost_usd": dollars(&tally.total).or_else(|| dollars(&tally.running_cost)),
            "total_steps": tally.steps,
            "extra": object! { "without_step": metrics(&tally.without_step), ..other_counts(&tally.total) },
        };
        let undone_records = Some(tally.undone_records).filter(|count| *count > 0);
        let extra = object! {
            "title": summary.title.as_ref(),
            "cwd": summary.cwd.as_ref(),
            "spawned_by": summary.spawned_by.as_ref(),
            "forked_from": summary.forked_from.as_ref(),
            "missing_ancestor": missing_ancestor,
            "gaps": Some(summary.gaps).filter(|count| *count > 0),
            "undone": object! { "records": undone_records, ..metrics(&tally.undone) },
        };
        let agent = object! {
            "name": transcript.session.agent(),
            "version": summary.agent_version.as_deref().unwrap_or("unknown"),
            "model_name": tally.first_model.as_ref(),
        };
        // Only now is it known whether the later version is needed, which fewer tools read.
        self.out.write(r#"],"schema_version":"#, &if tally.has_audio { "ATIF-v1.8" } else { "ATIF-v1.7" }, "")?;
        if is_empty {
            self.out.write(r#","notes":"#, &"The session has no conversation. Its one step is a placeholder.", "")?;
        }
        self.out.write(r#","agent":"#, &agent, "")?;
        self.out.write(r#","final_metrics":"#, &totals, "")?;
        self.out.write(r#","extra":"#, &extra, "}").map(drop)
    }
}

fn metrics(used: &Totals) -> Object<impl Members + use<>> {
    object! {
        "prompt_tokens": used.tokens.input,
        "completion_tokens": used.tokens.output,
        "cached_tokens": used.tokens.cache_read,
        "cost_usd": dollars(used),
        "extra": other_counts(used),
    }
}

fn other_counts(used: &Totals) -> Object<impl Members + use<>> {
    object! { "cache_write_tokens": used.tokens.cache_write, "reasoning_tokens": used.tokens.reasoning }
}

fn dollars(used: &Totals) -> Option<Number<'static>> {
    Number::from_f64(*used.cost.get("USD")?)
}
