//! Parts of content, in the model's spelling and in the interface's.

use asr_core::json::{Kind, Text, Value};
use asr_core::record::{Opaque, Part, PartKind};

use crate::NAMESPACE;

pub fn encrypted(holder: Value<'_>) -> Option<Opaque<'_>> {
    holder.take("encrypted_content").map(|data| Opaque { format: "openai.encrypted_content".into(), data })
}

/// The `content` of a message or the `output` of a tool: a string, or a list of parts.
pub fn body(body: Value<'_>) -> Option<Vec<Part<'_>>> {
    match body.kind() {
        Kind::String => body.claim::<Text<'_>>().map(|text| vec![Part::text(text)]),
        Kind::Array => Some(each(body, part)),
        // Early releases stored an output as `{content, success}`.
        Kind::Object => self::body(body.get("content")),
        _ => None,
    }
}

/// Maps a list. An empty one says nothing more than the record does.
pub fn each<'a, T>(list: Value<'a>, map: impl FnMut(Value<'a>) -> T) -> Vec<T> {
    if matches!(list.raw(), "[]" | "null") {
        list.mark_taken();
    }
    let mut mapped = Vec::with_capacity(list.items().count());
    mapped.extend(list.items().map(map));
    mapped
}

/// One part, of a response item, a dynamic tool or an MCP server.
pub fn part(native: Value<'_>) -> Part<'_> {
    let kind = native.take_tag("type");
    let media = |kind: PartKind, url_keys: [&str; 2]| match native.take("data") {
        Some(data) => Some(Part::media(kind, native.take("mimeType"), data)),
        None => native
            .get(url_keys[0])
            .or(native.get(url_keys[1]))
            .claim()
            .map(|url| Part::media_at(kind, url))
            .or_else(|| stored_file(native)),
    };
    let mapped = match kind {
        "input_text" | "output_text" | "text" | "Text" | "inputText" => native.take::<Text<'_>>("text").map(Part::text),
        "input_image" | "image" | "inputImage" => media(PartKind::Image, ["image_url", "imageUrl"]),
        "input_audio" | "audio" | "inputAudio" => media(PartKind::Audio, ["audio_url", "audioUrl"]),
        "resource_link" => native.take("uri").map(|uri| Part::link(uri, native.take("name"))),
        "encrypted_content" => encrypted(native).map(Part::opaque),
        _ => None,
    };
    mapped.unwrap_or_else(|| Part::vendor(NAMESPACE, kind, native))
}

/// One piece of what a person submitted. The interface only points at media, so none of it is inline bytes.
pub fn user_input_part(native: Value<'_>) -> Part<'_> {
    let location = ["image_url", "audio_url", "url", "path"]
        .into_iter()
        .fold(Value::default(), |found, key| found.or(native.get(key)));
    match native.get("type").tag() {
        kind @ ("image" | "audio" | "local_image" | "local_audio" | "skill" | "mention") => {
            let link = location.claim().map(|uri| Part::link(uri, native.take("name")));
            link.or_else(|| stored_file(native)).unwrap_or_else(|| Part::vendor(NAMESPACE, kind, native))
        }
        _ => part(native),
    }
}

fn stored_file(native: Value<'_>) -> Option<Part<'_>> {
    native.take("file_id").map(uploaded)
}

/// Media that was uploaded to the model's provider.
pub fn uploaded(id: Text<'_>) -> Part<'_> {
    Part::link(Text::join(["openai-file:".into(), id.clone()], ""), Some(id))
}

/// Whether one of the parts holds `text` whole, so that a second copy of it adds nothing.
pub fn hold(parts: &[Part<'_>], text: &Text<'_>) -> bool {
    let holds =
        |whole: &Text<'_>| whole.escaped().ends_with(text.escaped()) || whole.decode().contains(&*text.decode());
    text.is_empty() || parts.iter().flat_map(|part| part.text.iter().chain(part.summary.iter().flatten())).any(holds)
}
