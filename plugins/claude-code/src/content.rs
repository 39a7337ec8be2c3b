//! The content blocks of Anthropic's API, as parts.

use asr_core::json::{Text, Value};
use asr_core::record::{Opaque, Part, PartKind, Visibility};

use crate::NAMESPACE;

/// Content is a string or a list of blocks.
pub(crate) fn parts(content: Value<'_>) -> Vec<Part<'_>> {
    Part::all_in(content, part)
}

pub(crate) fn part(block: Value<'_>) -> Part<'_> {
    let kind = block.take_tag("type");
    let opaque = |format: &'static str, key| {
        block.take::<Text<'_>>(key).filter(|data| !data.is_empty()).map(|data| Opaque { format: format.into(), data })
    };
    let known = match kind {
        "text" => block.take::<Text<'_>>("text").map(Part::text),
        "image" => image(block.get("source")),
        "thinking" => Some(Part::reasoning(None, block.take("thinking"), opaque("anthropic.signature", "signature"))),
        "redacted_thinking" => {
            let reasoning = Part::reasoning(None, None, opaque("anthropic.redacted_thinking", "data"));
            Some(Part { visibility: Some(Visibility::Redacted), ..reasoning })
        }
        _ => None,
    };
    known.unwrap_or_else(|| Part::vendor(NAMESPACE, kind, block))
}

fn image(source: Value<'_>) -> Option<Part<'_>> {
    match source.take_tag("type") {
        "base64" => Some(Part::media(PartKind::Image, source.take("media_type"), source.take("data")?)),
        "url" => Some(Part::media_at(PartKind::Image, source.take("url")?)),
        _ => None,
    }
}
