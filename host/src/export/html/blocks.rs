//! Single records as HTML.

use anyhow::Result;
use asr_core::json::Text;
use asr_core::record::*;
use maud::{Html, ToHtml, html};

use super::frame::{Formatted, Plain};
use crate::captions;
use crate::export::diff::{Diff, Line};
use crate::export::prose::{is_safe_url, url_of};
use crate::export::{Destination, Media};
use crate::spell::{count, size};
use crate::view;

/// A longer diff starts folded, and so does a message of more bytes.
const OPEN_DIFF_LINES: u64 = 40;
const OPEN_TEXT_BYTES: usize = 64 << 10;

/// The line break after the tag is dropped by browsers, so that the text keeps its own.
pub fn code(class: &str, text: &str) -> Html {
    html! { @if !text.trim().is_empty() { pre class=(class) { "\n" (Plain(text)) } } }
}

pub fn fold(class: &str, label: &str, gist: &str, body: impl ToHtml) -> Html {
    html! {
        details class={ "fold " (class) } {
            summary { b { (Plain(label)) } span.gist { (Plain(gist)) } }
            (body)
        }
    }
}

pub fn part(part: &Part<'_>, is_markdown: bool, destination: &Destination) -> Result<Html> {
    Ok(match part.as_text().map(Text::decode) {
        Some(text) if text.len() > OPEN_TEXT_BYTES => {
            fold("", "Long text", &size(text.len() as u64), words(&text, is_markdown))
        }
        Some(text) => words(&text, is_markdown),
        None if part.kind == PartKind::Reasoning => reasoning(part),
        None => attachment(part, destination)?,
    })
}

fn words(text: &str, is_markdown: bool) -> Html {
    html! {
        @if is_markdown { div.prose dir="auto" { (Formatted(text)) } }
        @else { div.typed dir="auto" { (Plain(text.trim_end())) } }
    }
}

fn reasoning(part: &Part<'_>) -> Html {
    let Some(first) = view::reasoning(part).next() else { return html! {} };
    let body = html! { div.prose { @for text in view::reasoning(part) { (Formatted(&text.decode())) } } };
    fold("reasoning", "Reasoning", captions::opening(first, 120).trim_matches(['*', '#', ' ']), body)
}

/// Any part, without formatting.
pub fn verbatim(part: &Part<'_>, destination: &Destination) -> Result<Html> {
    part.as_text().map_or_else(|| attachment(part, destination), |text| Ok(code("", &text.decode())))
}

fn attachment(part: &Part<'_>, destination: &Destination) -> Result<Html> {
    let label = captions::attachment(part);
    if let Some(media) = Media::of(part) {
        let url = format!("../{}", url_of(&media.save(destination)?));
        return Ok(html! {
            @if media.is_image() { a.picture href=(url) { img src=(url) alt="Image" loading="lazy"; } }
            @else if media.is_audio() { audio src=(url) controls preload="none" {} }
            @else { p.note { a href=(url) download { (Plain(&label)) } } }
        });
    }
    let url = part.uri.as_ref().map(Text::decode).filter(|url| is_safe_url(url));
    Ok(match (&part.native, url) {
        (Some(native), _) => fold("", &label, "", code("", native.as_str())),
        (_, Some(url)) => html! { p.note { a href=(url) { (Plain(&label)) } } },
        _ => note(&label),
    })
}

pub fn result(result: &ToolResult<'_>, destination: &Destination) -> Result<Vec<Html>> {
    let others = result.parts().iter().filter(|part| part.kind != PartKind::Text);
    [Ok(code("output", &view::result_text(result)))]
        .into_iter()
        .chain(others.map(|part| attachment(part, destination)))
        .collect()
}

pub fn change(change: &FileChange<'_>, cwd: Option<&str>) -> Html {
    let diff = Diff::of(change);
    let (added, removed) = diff.as_ref().map(Diff::added_and_removed).unwrap_or_default();
    let path = change.path.decode();
    let path = cwd.and_then(|cwd| path.strip_prefix(cwd)?.strip_prefix(['/', '\\'])).unwrap_or(&path);
    html! {
        details.fold.change open[added + removed <= OPEN_DIFF_LINES] {
            summary {
                b { (Plain(&captions::change(change))) }
                span.gist { (Plain(path)) }
                span.facts { @if added > 0 { ins { "+" (added) } } " " @if removed > 0 { del { "−" (removed) } } }
            }
            @match (&diff, &change.after) {
                (Some(diff), _) => (diff_lines(diff)),
                (_, Some(after)) => (code("", &after.decode())),
                _ => {}
            }
        }
    }
}

/// One element for each run of lines of a kind.
fn diff_lines(diff: &Diff) -> Html {
    let lines: Vec<_> = diff.lines().filter(|(kind, _)| *kind != Line::Header).collect();
    html! {
        @if !lines.is_empty() {
            pre.diff {
                @for run in lines.chunk_by(|(left, _), (right, _)| left == right) {
                    @let text = run.iter().flat_map(|(_, line)| [*line, "\n"]).collect::<String>();
                    @match run[0].0 {
                        Line::Added => ins { (Plain(&text)) },
                        Line::Removed => del { (Plain(&text)) },
                        Line::Hunk => i { (Plain(&text)) },
                        _ => span { (Plain(&text)) },
                    }
                }
            }
        }
    }
}

pub fn plan(plan: &Plan<'_>) -> Html {
    html! {
        div.card {
            h3 { (Plain(&captions::plan(plan))) }
            @if let Some(text) = &plan.text { (words(&text.decode(), true)) }
            ul.steps {
                @for item in plan.items.iter().flatten() {
                    li.done[captions::is_done(item)] { (text(&item.text)) }
                }
            }
        }
    }
}

pub fn questions(request: &InputRequest<'_>) -> Html {
    html! {
        div.card {
            h3 { (count(request.questions.len(), "question")) }
            @for question in &request.questions {
                p { (text(&question.text)) }
                ul { @for option in &question.options { li { (text(&option.label)) " " small { (text(&option.description)) } } } }
            }
        }
    }
}

pub fn answers(answers: &[Answer<'_>]) -> Html {
    html! { @for answer in answers { p.answer { b { "Answer " } (Plain(&captions::answer(answer))) } } }
}

pub fn compaction(compaction: &Compaction<'_>) -> Html {
    html! {
        p.rule { (captions::compaction(compaction)) }
        @if let Some(summary) = &compaction.summary {
            (fold("", "Summary", &captions::opening(summary, 120), words(&summary.decode(), true)))
        }
    }
}

pub fn warning(text: &str) -> Html {
    html! { p.rule.warning { (Plain(text)) } }
}

pub fn note(text: &str) -> Html {
    html! { p.note { (Plain(text)) } }
}

fn text(text: &Option<Text<'_>>) -> Html {
    html! { @if let Some(text) = text { (Plain(&text.decode())) } }
}
