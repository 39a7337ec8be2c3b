//! Inline images and audio as files of their own.

use anyhow::Result;
use asr_core::record::{Part, PartKind};

use super::Destination;

/// The decoded bytes of an image or audio part.
///
/// Its type is told from the bytes and never from what the log declares, so that no viewer is handed SVG or
/// HTML, which can run script.
pub struct Media {
    pub bytes: Vec<u8>,
    /// `None` for anything but PNG, JPEG, GIF, WebP and common audio.
    pub mime_type: Option<&'static str>,
    ending: &'static str,
}

impl Media {
    /// `None` for a part that holds no media, or whose data is not base64.
    pub fn of(part: &Part<'_>) -> Option<Self> {
        let data = part.data.as_ref().filter(|_| matches!(part.kind, PartKind::Image | PartKind::Audio))?.decode();
        let bytes = base64_simd::STANDARD
            .decode_to_vec(data.as_bytes())
            .or_else(|_| base64_simd::forgiving_decode_to_vec(data.replace('-', "+").replace('_', "/").as_bytes()))
            .ok()
            .filter(|bytes| !bytes.is_empty())?;
        let (mime_type, ending) = sniff(&bytes).map_or((None, "bin"), |(mime_type, ending)| (Some(mime_type), ending));
        Some(Self { bytes, mime_type, ending })
    }

    pub fn is_image(&self) -> bool {
        self.mime_type.is_some_and(|mime_type| mime_type.starts_with("image/"))
    }

    pub fn is_audio(&self) -> bool {
        self.mime_type.is_some_and(|mime_type| mime_type.starts_with("audio/"))
    }

    /// Writes the file, once for each content. Returns its path from the export's folder.
    pub fn save(&self, destination: &Destination) -> Result<String> {
        let hash = blake3::hash(&self.bytes);
        let path = destination.beside_main(&format!("media/{:.32}.{}", hash.to_hex(), self.ending));
        destination.write(&path, |out| Ok(out.write_all(&self.bytes)?))?;
        Ok(path)
    }
}

fn sniff(bytes: &[u8]) -> Option<(&'static str, &'static str)> {
    let has = |at: usize, mark: &[u8]| bytes.get(at..).is_some_and(|rest| rest.starts_with(mark));
    Some(match bytes {
        [0xff, 0xd8, 0xff, ..] => ("image/jpeg", "jpg"),
        _ if has(0, b"\x89PNG\r\n\x1a\n") => ("image/png", "png"),
        _ if has(0, b"GIF87a") || has(0, b"GIF89a") => ("image/gif", "gif"),
        _ if has(0, b"RIFF") && has(8, b"WEBP") => ("image/webp", "webp"),
        _ if has(0, b"RIFF") && has(8, b"WAVE") => ("audio/wav", "wav"),
        _ if has(0, b"OggS") => ("audio/ogg", "ogg"),
        _ if has(0, b"fLaC") => ("audio/flac", "flac"),
        _ if has(4, b"ftypM4A") => ("audio/mp4", "m4a"),
        [0x1a, 0x45, 0xdf, 0xa3, ..] => ("audio/webm", "webm"),
        [0xff, 0xf1 | 0xf9, ..] => ("audio/aac", "aac"),
        [b'I', b'D', b'3', ..] | [0xff, 0xe2 | 0xe3 | 0xf2 | 0xf3 | 0xfa | 0xfb, ..] => ("audio/mpeg", "mp3"),
        _ => return None,
    })
}
