//! Removing known secrets from whatever repeats them.

use std::borrow::Cow;
use std::fmt::Write;

use memchr::memmem::{self, Finder};

use crate::json::{Document, Json, Text};
use crate::record::rewrite_text;

/// What stands where a secret was.
pub const WITHHELD: &str = "[withheld]";

/// A shorter secret is withheld only where it is stored as an answer: elsewhere it would match ordinary text.
const SHORTEST_REPEAT: usize = 8;

#[derive(Default)]
pub(crate) struct Secrets {
    /// Each secret as itself and as it looks inside JSON that is inside a string. Longest first.
    spellings: Vec<String>,
    /// For each secret, a run of characters that no writer escapes. A record without any is clean.
    clues: Vec<Finder<'static>>,
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn add(&mut self, secret: &str) {
        if secret.chars().count() < SHORTEST_REPEAT || self.spellings.iter().any(|known| known == secret) {
            return;
        }
        let runs = secret.split(|letter: char| !letter.is_ascii_alphanumeric());
        self.clues.push(Finder::new(runs.max_by_key(|run| run.len()).unwrap_or_default()).into_owned());
        let mut level = vec![secret.to_owned()];
        for _ in 0..3 {
            self.spellings.extend(level.iter().cloned());
            level = level.iter().flat_map(|spelling| escaped_forms(spelling)).collect();
        }
        self.spellings.sort_unstable_by(|left, right| right.len().cmp(&left.len()).then_with(|| left.cmp(right)));
        self.spellings.dedup();
    }

    /// `None` if `text` holds no secret.
    pub fn scrub_text(&self, text: &str) -> Option<String> {
        let found = self.spellings.iter().filter(|spelling| text.contains(*spelling));
        found.fold(None, |scrubbed: Option<String>, spelling| {
            Some(scrubbed.as_deref().unwrap_or(text).replace(spelling, WITHHELD))
        })
    }

    /// Also removes the start of a secret at the very end, where a line was torn inside it.
    pub fn scrub_damaged<'b>(&self, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        const SHORTEST_START: usize = 4;
        let mut bytes = Cow::Borrowed(bytes);
        for spelling in self.spellings.iter().map(String::as_bytes) {
            let mut found: Vec<_> = memmem::find_iter(&bytes, spelling).map(|at| at..at + spelling.len()).collect();
            let torn = (SHORTEST_START..spelling.len()).rev().find(|&length| bytes.ends_with(&spelling[..length]));
            let torn = torn.map(|length| bytes.len() - length..bytes.len());
            found.extend(torn.filter(|torn| found.last().is_none_or(|last| last.end <= torn.start)));
            for range in found.into_iter().rev() {
                bytes.to_mut().splice(range, WITHHELD.bytes());
            }
        }
        bytes
    }

    /// `None` if the record holds no secret.
    pub fn scrub_record(&self, record: &[u8]) -> anyhow::Result<Option<Json<'static>>> {
        if !self.clues.iter().any(|clue| clue.find(record).is_some()) {
            return Ok(None);
        }
        let document = Document::parse_record(record, Document::default())?;
        Ok(rewrite_text(document.root(), &|text, _| self.scrub_text(&text.decode())))
    }
}

/// How JSON writers spell `text` between quotes: with other scripts as they are, or escaped.
fn escaped_forms(text: &str) -> [String; 2] {
    let escaped = Text::from(text).escaped().to_owned();
    let ascii = escaped.encode_utf16().fold(String::new(), |mut ascii, unit| {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => ascii.push(char::from(byte)),
            _ => _ = write!(ascii, "\\u{unit:04x}"),
        }
        ascii
    });
    [escaped, ascii]
}

/// A git remote without the credentials in it. The user name of an SSH URL is no credential, and stays.
pub fn without_url_credentials(url: &str) -> Cow<'_, str> {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    // A password may hold an unescaped slash, so one before the last `@` ends the host only if no colon precedes it.
    let first_segment = rest.split('/').next().unwrap_or_default();
    let authority = if first_segment.contains(':') && !first_segment.contains('@') { rest } else { first_segment };
    let Some((user_info, _)) = authority.rsplit_once('@') else { return url.into() };
    let host_and_path = &rest[user_info.len() + 1..];
    match user_info.split(':').next() {
        Some(user) if scheme.contains("ssh") => format!("{scheme}://{user}@{host_and_path}").into(),
        _ => format!("{scheme}://{host_and_path}").into(),
    }
}
