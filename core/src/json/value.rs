use std::borrow::Cow;

use super::scan::{Node, head};
use super::{Decode, Leftover, Text};

/// A view of one scanned value, or of none: looking into a missing member gives another absent value.
#[derive(Clone, Copy, Default)]
pub struct Value<'a> {
    text: &'a str,
    /// This value's node, then its descendants. Empty when absent.
    nodes: &'a [Node],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Absent,
    Null,
    Bool,
    Number,
    String,
    Array,
    Object,
}

impl<'a> Value<'a> {
    #[inline]
    pub(crate) fn new(text: &'a str, nodes: &'a [Node]) -> Self {
        Self { text, nodes }
    }

    /// The text of the document, which the nodes' positions are in.
    #[inline]
    pub(super) fn source(self) -> &'a str {
        self.text
    }

    #[inline]
    pub(super) fn nodes(self) -> &'a [Node] {
        self.nodes
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.nodes.first().map_or(Kind::Absent, |node| node.kind)
    }

    /// Present and not `null`.
    #[inline]
    pub fn exists(self) -> bool {
        !matches!(self.kind(), Kind::Absent | Kind::Null)
    }

    /// The value's JSON text, without white space. Empty when absent.
    #[inline]
    pub fn raw(self) -> &'a str {
        self.nodes.first().map_or("", |node| cut(self.text, node.start, node.end))
    }

    /// Like [`raw`](Self::raw), without the cost of checking that it is cut between characters.
    #[inline]
    pub(super) fn raw_bytes(self) -> &'a [u8] {
        &self.text.as_bytes()[self.span()]
    }

    /// The member `key` of an object. Keys are compared as written.
    #[inline(always)]
    pub fn get(self, key: &str) -> Value<'a> {
        let nodes = match key.as_bytes() {
            short if short.len() <= 8 => short_member(self.nodes, head(short, short.len()), short.len()),
            long => long_member(self.text.as_bytes(), self.nodes, long),
        };
        Value { text: self.text, nodes }
    }

    /// This value if it exists, else `other`.
    #[inline]
    pub fn or(self, other: Value<'a>) -> Value<'a> {
        if self.exists() { self } else { other }
    }

    /// The elements of an array; none for any other value.
    #[inline]
    pub fn items(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.children_if(Kind::Array)
    }

    /// The members of an object, in order; none for any other value.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Text<'a>, Value<'a>)> + Clone {
        self.member_values().map(|child| (child.key(), child))
    }

    /// Like [`members`](Self::members), without the keys.
    #[inline]
    pub fn member_values(self) -> impl Iterator<Item = Value<'a>> + Clone {
        self.children_if(Kind::Object)
    }

    /// This value and every value inside it, in the order of the text.
    pub fn descendants(self) -> impl Iterator<Item = Value<'a>> {
        let nodes = self.nodes.iter().enumerate();
        nodes.map(move |(at, node)| Value { text: self.text, nodes: &self.nodes[at..at + node.size as usize] })
    }

    #[inline]
    pub(super) fn children_if(self, kind: Kind) -> impl Iterator<Item = Value<'a>> + Clone {
        let mut rest = if self.kind() == kind { &self.nodes[1..] } else { &[] };
        std::iter::from_fn(move || {
            let nodes;
            (nodes, rest) = rest.split_at(rest.first()?.size as usize);
            Some(Value { text: self.text, nodes })
        })
    }

    /// The key under which this value is stored. Empty unless it is a member of an object.
    #[inline]
    pub fn key(self) -> Text<'a> {
        let key = self.escaped_key();
        Text::from_scanned(key, key.as_bytes().contains(&b'\\'))
    }

    /// Like [`key`](Self::key), as written.
    #[inline]
    pub fn escaped_key(self) -> &'a str {
        match self.nodes.first() {
            Some(node) if node.key_len > 0 => cut(self.text, node.start - 2 - node.key_len, node.start - 2),
            _ => "",
        }
    }

    /// Where the value lies in the text of its document.
    #[inline]
    pub fn span(self) -> std::ops::Range<usize> {
        self.nodes.first().map_or(0..0, |node| node.start as usize..node.end as usize)
    }

    #[inline]
    pub fn text(self) -> Option<Text<'a>> {
        let node = self.nodes.first().filter(|_| self.kind() == Kind::String)?;
        Some(Text::from_scanned(cut(self.text, node.start + 1, node.end - 1), node.has_escapes))
    }

    /// A short string such as a type name, for use in a `match`. Empty for any other value.
    #[inline]
    pub fn tag(self) -> &'a str {
        match self.nodes.first() {
            Some(node) if self.kind() == Kind::String => cut(self.text, node.start + 1, node.end - 1),
            _ => "",
        }
    }

    /// The decoded string.
    #[inline]
    pub fn string(self) -> Option<Cow<'a, str>> {
        self.text().map(Text::into_decoded)
    }

    /// Whether the value is `true`.
    #[inline]
    pub fn is_true(self) -> bool {
        self.kind() == Kind::Bool && self.span().len() == "true".len()
    }

    /// Reads the value without taking it.
    #[inline]
    pub fn read<T: Decode<'a>>(self) -> Option<T> {
        if self.exists() { T::decode(self).ok() } else { None }
    }

    /// Reads the member `key` without taking it.
    #[inline(always)]
    pub fn peek<T: Decode<'a>>(self, key: &str) -> Option<T> {
        self.get(key).read()
    }

    /// Reads the member `key` and takes it out of the [`leftover`](Self::leftover). A member of another type
    /// than `T` is not taken, so it survives there.
    #[inline(always)]
    pub fn take<T: Decode<'a>>(self, key: &str) -> Option<T> {
        self.get(key).claim()
    }

    /// Like [`take`](Self::take), for this value itself.
    #[inline]
    pub fn claim<T: Decode<'a>>(self) -> Option<T> {
        let decoded = self.read();
        if decoded.is_some() || self.kind() == Kind::Null {
            self.mark_taken();
        }
        decoded
    }

    /// Takes the member `key` as a [`tag`](Self::tag).
    #[inline(always)]
    pub fn take_tag(self, key: &str) -> &'a str {
        let member = self.get(key);
        if member.kind() == Kind::String {
            member.mark_taken();
        }
        member.tag()
    }

    /// Takes this value if it says nothing beyond `kept`, a value that the records already hold.
    #[inline]
    pub fn take_if_repeats(self, kept: Value<'_>) {
        if self.raw() == kept.raw() {
            self.mark_taken();
        }
    }

    /// Takes this string if it is a piece of `kept`, a text that the records already hold.
    pub fn take_if_within(self, kept: &Text<'_>) {
        let (piece, whole) = (self.tag().as_bytes(), kept.escaped().as_bytes());
        // Only the first place where its start occurs is tried, so that the search stays cheap.
        let start = || memchr::memmem::find(whole, &piece[..piece.len().min(32)]);
        let is_within = || whole.starts_with(piece) || start().is_some_and(|at| whole[at..].starts_with(piece));
        if self.kind() == Kind::String && is_within() {
            self.mark_taken();
        }
    }

    /// Declares that the records express this value, so that it is not kept a second time.
    #[inline]
    pub fn mark_taken(self) {
        if let Some(node) = self.nodes.first() {
            node.taken.set(true);
        }
    }

    #[inline]
    pub fn is_taken(self) -> bool {
        self.nodes.first().is_some_and(|node| node.taken.get())
    }

    /// What has not been taken by the time it is written.
    #[inline]
    pub fn leftover(self) -> Leftover<'a> {
        Leftover::of(self)
    }
}

impl std::fmt::Debug for Value<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.raw())
    }
}

#[inline]
fn cut(text: &str, start: u32, end: u32) -> &str {
    let rest = text.split_at_checked(end as usize).unwrap_or_default().0;
    rest.split_at_checked(start as usize).unwrap_or_default().1
}

// Mapping code calls these two hundreds of times. Inlined, they would make it outgrow the processor's cache.

#[inline(never)]
fn short_member(object: &[Node], key_head: u64, key_len: usize) -> &[Node] {
    member(object, key_head, key_len, |_| true)
}

#[inline(never)]
fn long_member<'a>(text: &[u8], object: &'a [Node], key: &[u8]) -> &'a [Node] {
    member(object, head(key, 8), key.len(), |node| {
        let end = (node.start as usize).wrapping_sub(2);
        // Comparing words beats a call to `memcmp`.
        text.get(end.wrapping_sub(key.len())..end).is_some_and(|found| {
            std::iter::zip(found.as_rchunks::<8>().1, key.as_rchunks::<8>().1).all(|(left, right)| left == right)
        })
    })
}

/// The nodes of the first member whose key has this head and length, and `has_rest`.
#[inline(always)]
fn member(object: &[Node], key_head: u64, key_len: usize, has_rest: impl Fn(&Node) -> bool) -> &[Node] {
    let mut at = 1;
    while let Some(node) = object.get(at) {
        let next = at + node.size as usize;
        if node.key_head == key_head && node.key_len as usize == key_len && has_rest(node) {
            return object.get(at..next).unwrap_or_default();
        }
        at = next;
    }
    &[]
}
