use std::borrow::Cow;
use std::fmt;

use super::escapes::{needs_escapes, unescape};

/// A JSON string in its escaped form, so that it moves between documents without being decoded.
#[derive(Clone, Default)]
pub struct Text<'a> {
    escaped: Cow<'a, str>,
    has_escapes: bool,
}

impl<'a> Text<'a> {
    #[inline]
    pub(super) fn from_scanned(escaped: &'a str, has_escapes: bool) -> Self {
        Self { escaped: Cow::Borrowed(escaped), has_escapes }
    }

    #[inline]
    fn from_plain(plain: Cow<'a, str>) -> Self {
        if needs_escapes(plain.as_bytes()) { Self::escape(&plain) } else { Self { escaped: plain, has_escapes: false } }
    }

    fn escape(plain: &str) -> Self {
        let mut quoted = serde_json::to_string(plain).unwrap_or_default();
        quoted.pop();
        quoted.remove(0);
        Self { escaped: Cow::Owned(quoted), has_escapes: true }
    }

    /// The string as it stands between the quotes.
    #[inline]
    pub fn escaped(&self) -> &str {
        &self.escaped
    }

    /// The string itself. A lone surrogate, which JSON can spell and Rust cannot, reads as U+FFFD.
    #[inline]
    pub fn decode(&self) -> Cow<'_, str> {
        if self.has_escapes { Cow::Owned(unescape(&self.escaped)) } else { Cow::Borrowed(&self.escaped) }
    }

    /// Like [`decode`](Self::decode), but borrowing from the document instead of from `self`.
    #[inline]
    pub fn into_decoded(self) -> Cow<'a, str> {
        if self.has_escapes { Cow::Owned(unescape(&self.escaped)) } else { self.escaped }
    }

    /// At most the first `chars` characters, decoding no more than it must.
    pub fn start(&self, chars: usize) -> String {
        const LONGEST_SPELLING: usize = r"\ud83e\udd80".len();
        let cut = self.escaped.floor_char_boundary(chars.saturating_add(1).saturating_mul(LONGEST_SPELLING));
        let mut start = unescape(&self.escaped[..cut]);
        if start.len() > chars {
            start.truncate(start.char_indices().nth(chars).map_or(start.len(), |(at, _)| at));
        }
        start
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.escaped.is_empty()
    }

    /// A copy that costs no allocation.
    #[inline]
    pub fn borrowed(&self) -> Text<'_> {
        Text::from_scanned(&self.escaped, self.has_escapes)
    }

    pub fn into_owned(self) -> Text<'static> {
        Text { escaped: Cow::Owned(self.escaped.into_owned()), has_escapes: self.has_escapes }
    }

    /// Splits around `separator` without decoding. It must be punctuation that JSON never escapes, and is
    /// only sought near the start.
    pub(crate) fn split_once(&self, separator: &str) -> Option<(Self, Self)> {
        let near_start = &self.escaped.as_bytes()[..self.escaped.len().min(256)];
        let at = memchr::memmem::find(near_start, separator.as_bytes())?;
        let piece = |range: std::ops::Range<usize>| Self {
            escaped: match &self.escaped {
                Cow::Borrowed(escaped) => Cow::Borrowed(&escaped[range]),
                Cow::Owned(escaped) => Cow::Owned(escaped[range].to_owned()),
            },
            has_escapes: self.has_escapes,
        };
        Some((piece(0..at), piece(at + separator.len()..self.escaped.len())))
    }

    /// Joins texts without decoding them.
    pub fn join<'t>(texts: impl IntoIterator<Item = Text<'t>>, separator: &str) -> Text<'static> {
        let mut texts = texts.into_iter();
        let first = texts.next().unwrap_or_default().into_owned();
        texts.fold(first, |mut joined, text| {
            for piece in [Text::from(separator), text] {
                joined.escaped.to_mut().push_str(&piece.escaped);
                joined.has_escapes |= piece.has_escapes;
            }
            joined
        })
    }
}

impl<'a> From<&'a str> for Text<'a> {
    #[inline]
    fn from(plain: &'a str) -> Self {
        Self::from_plain(Cow::Borrowed(plain))
    }
}

impl<'a> From<&'a String> for Text<'a> {
    #[inline]
    fn from(plain: &'a String) -> Self {
        Self::from_plain(Cow::Borrowed(plain))
    }
}

impl From<String> for Text<'_> {
    #[inline]
    fn from(plain: String) -> Self {
        Self::from_plain(Cow::Owned(plain))
    }
}

impl<'a> From<Cow<'a, str>> for Text<'a> {
    #[inline]
    fn from(plain: Cow<'a, str>) -> Self {
        Self::from_plain(plain)
    }
}

impl PartialEq for Text<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.escaped == other.escaped || ((self.has_escapes || other.has_escapes) && self.decode() == other.decode())
    }
}

impl Eq for Text<'_> {}

impl PartialEq<&str> for Text<'_> {
    #[inline]
    fn eq(&self, plain: &&str) -> bool {
        self.decode() == *plain
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.decode())
    }
}

impl fmt::Debug for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{}\"", self.escaped)
    }
}
