//! Writing JSON that strict readers accept, with text copied still escaped.

use std::io::Write;

use anyhow::Result;
use asr_core::json::{Encode, Kind, ObjectWriter, Text, Value};
use asr_core::record::{Record, ToolCall};
use foldhash::HashMap;
use memchr::memmem;

/// An object to be written, as `"key": value` pairs and then, after `..`, the members of another.
/// Absent values are left out, and an object of nothing but those is absent itself.
macro_rules! object {
    ($($key:literal: $value:expr),+ $(, ..$rest:expr)? $(,)?) => {
        $crate::export::interchange::Object($crate::export::interchange::object!(@list $($key: $value,)+ $(..$rest)?))
    };
    (@list) => { () };
    (@list ..$rest:expr) => { $rest.0 };
    (@list $key:literal: $value:expr, $($more:tt)*) => {
        $crate::export::interchange::Member($key, $value, $crate::export::interchange::object!(@list $($more)*))
    };
}
pub(crate) use object;

pub struct Object<M>(pub M);

/// A key, its value, and the members after it.
pub struct Member<V, M>(pub &'static str, pub V, pub M);

pub trait Members {
    fn write(&self, _object: &mut ObjectWriter<'_>) {}

    fn are_absent(&self) -> bool {
        true
    }
}

impl Members for () {}

impl<V: Encode, M: Members> Members for Member<V, M> {
    #[inline]
    fn write(&self, object: &mut ObjectWriter<'_>) {
        object.member(self.0, &self.1);
        self.2.write(object);
    }

    #[inline]
    fn are_absent(&self) -> bool {
        self.1.is_absent() && self.2.are_absent()
    }
}

impl<M: Members> Encode for Object<M> {
    fn encode(&self, out: &mut Vec<u8>) {
        let mut object = ObjectWriter::new(out);
        self.0.write(&mut object);
        object.finish();
    }

    fn is_absent(&self) -> bool {
        self.0.are_absent()
    }
}

/// A value with two forms.
pub enum Either<L, R> {
    Left(L),
    Right(R),
}

impl<L: Encode, R: Encode> Encode for Either<L, R> {
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Left(value) => value.encode(out),
            Self::Right(value) => value.encode(out),
        }
    }
}

/// Native JSON without repeated keys. The last of each stays, which is the one that most readers take.
#[derive(Clone, Copy)]
pub struct Portable<'a>(pub Value<'a>);

impl Portable<'_> {
    pub fn drops_members(self) -> bool {
        self.0.descendants().any(|value| {
            let mut keys: Vec<_> = value.members().map(|(key, _)| key.into_decoded()).collect();
            keys.sort_unstable();
            keys.windows(2).any(|pair| pair[0] == pair[1])
        })
    }

    fn rebuild(value: Value<'_>, out: &mut Vec<u8>) {
        let (brackets, children): (_, Vec<_>) = match value.kind() {
            Kind::Array => (b"[]", value.items().map(|item| (None, item)).collect()),
            Kind::Object => {
                let members = value.members().enumerate();
                let last: HashMap<_, _> = members.clone().map(|(at, (key, _))| (key.into_decoded(), at)).collect();
                let kept = members.filter(|(at, (key, _))| last.get(&*key.decode()) == Some(at));
                (b"{}", kept.map(|(_, (key, member))| (Some(key), member)).collect())
            }
            _ => return value.encode(out),
        };
        out.push(brackets[0]);
        for (index, (key, child)) in children.into_iter().enumerate() {
            out.extend((index > 0).then_some(b','));
            if let Some(key) = key {
                key.encode(out);
                out.push(b':');
            }
            Self::rebuild(child, out);
        }
        out.push(brackets[1]);
    }
}

impl Encode for Portable<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        if self.drops_members() { Self::rebuild(self.0, out) } else { self.0.encode(out) }
    }

    fn is_absent(&self) -> bool {
        self.0.is_absent()
    }
}

/// A call's input as an object. Free text, and JSON of another kind, is wrapped as `{"input": ...}`.
pub fn arguments<'c>(record: &'c Record<'_>, call: &'c ToolCall<'_>) -> impl Encode + use<'c> {
    let input = record.json.get("input");
    match (input.kind(), &call.input_text) {
        (Kind::Object, _) => Either::Left(Portable(input)),
        (Kind::Absent, Some(text)) => Either::Right(object! { "input": Some(Either::Left(text.borrowed())) }),
        _ => Either::Right(object! { "input": input.exists().then_some(Either::Right(Portable(input))) }),
    }
}

/// Room to start with, as growing a buffer from nothing takes longer than filling it.
pub const USUAL_BYTES: usize = 1000;

/// A value's JSON, to be written as a string.
pub fn as_json_text(value: &impl Encode) -> Text<'static> {
    let mut json = Vec::with_capacity(USUAL_BYTES);
    value.encode(&mut json);
    mend_surrogates(&mut json);
    String::from_utf8(json).unwrap_or_default().into()
}

/// Respells lone surrogates, which no UTF-8 string can hold, as U+FFFD. Returns whether there were any.
fn mend_surrogates(json: &mut [u8]) -> bool {
    const ESCAPE: usize = r"\ud800".len();
    let half = |json: &[u8], at: usize| match json.get(at..at + ESCAPE)? {
        [b'\\', b'u', b'd' | b'D', digit, ..] => char::from(*digit).to_digit(16).filter(|digit| *digit >= 8),
        _ => None,
    };
    let (finder, mut from, mut has_mended) = (memmem::Finder::new(br"\u"), 0, false);
    while let Some(at) = finder.find(&json[from..]).map(|found| from + found) {
        from = at + 2;
        let Some(first) = half(json, at) else { continue };
        if json[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            continue;
        }
        if first < 0xc && half(json, at + ESCAPE).is_some_and(|second| second >= 0xc) {
            from = at + 2 * ESCAPE;
        } else {
            json[at..at + ESCAPE].copy_from_slice(br"\ufffd");
            has_mended = true;
        }
    }
    has_mended
}

/// JSON on its way out, a value at a time.
pub struct Output<W> {
    pub sink: W,
    /// Whether a lone surrogate was replaced.
    pub has_mended: bool,
    buffer: Vec<u8>,
}

impl<W: Write> Output<W> {
    pub fn new(sink: W) -> Self {
        Self { sink, has_mended: false, buffer: Vec::new() }
    }

    /// Writes a value between two pieces of punctuation. Returns the number of bytes.
    pub fn write(&mut self, before: &str, value: &impl Encode, after: &str) -> Result<usize> {
        self.buffer.clear();
        self.buffer.extend_from_slice(before.as_bytes());
        value.encode(&mut self.buffer);
        self.buffer.extend_from_slice(after.as_bytes());
        self.has_mended |= mend_surrogates(&mut self.buffer);
        self.sink.write_all(&self.buffer)?;
        Ok(self.buffer.len())
    }
}
