//! How typed data is written as JSON, read back, and described by a schema.

use std::borrow::Cow;
use std::fmt;
use std::fmt::NumBuffer;

use serde_json::json;

use super::{Json, Kind, Text, Value};

/// Writes itself as compact, valid JSON.
pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);

    /// Whether a member with this value is left out.
    #[inline]
    fn is_absent(&self) -> bool {
        false
    }
}

/// Reads itself from a scanned value, borrowing where it can.
pub trait Decode<'a>: Sized {
    fn decode(value: Value<'a>) -> Result<Self, Mismatch>;

    /// Reads the member `key` of `object`, naming it in any fault.
    fn decode_member(object: Value<'a>, key: &'static str) -> Result<Self, Mismatch> {
        Self::decode(object.get(key)).map_err(|fault| fault.within(key))
    }

    /// What a missing member reads as. `None` makes the member required.
    #[inline]
    fn when_missing() -> Option<Self> {
        None
    }
}

/// Gives its JSON Schema, adding the named shapes that it uses to `definitions`.
pub trait Describe {
    fn describe(definitions: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value;
}

/// A value was not of the type that its place calls for.
#[derive(Clone, Copy, Debug)]
pub struct Mismatch {
    member: &'static str,
    expected: &'static str,
}

impl Mismatch {
    pub fn expected(expected: &'static str) -> Self {
        Self { member: "", expected }
    }

    /// Names the member at fault, unless one further in is already named.
    pub fn within(self, member: &'static str) -> Self {
        if self.member.is_empty() { Self { member, ..self } } else { self }
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.member {
            "" => write!(f, "expected {}", self.expected),
            member => write!(f, "`{member}` must be {}", self.expected),
        }
    }
}

impl std::error::Error for Mismatch {}

/// Writes the members of one object. Keys are the caller's constants and are not escaped.
pub struct ObjectWriter<'w> {
    out: &'w mut Vec<u8>,
    /// Every member is written after a comma, and the one here becomes the opening brace.
    start: usize,
}

impl<'w> ObjectWriter<'w> {
    #[inline]
    pub fn new(out: &'w mut Vec<u8>) -> Self {
        Self { start: out.len(), out }
    }

    /// Writes a member unless its value is absent.
    #[inline(always)]
    pub fn member(&mut self, key: &'static str, value: &(impl Encode + ?Sized)) {
        if !value.is_absent() {
            self.out.extend_from_slice(b",\"");
            self.out.extend_from_slice(key.as_bytes());
            self.member_after("\":", value);
        }
    }

    /// Like [`member`](Self::member), with `lead` spelled `,"key":` beforehand.
    #[doc(hidden)]
    #[inline(always)]
    pub fn member_after(&mut self, lead: &'static str, value: &(impl Encode + ?Sized)) {
        if !value.is_absent() {
            self.out.extend_from_slice(lead.as_bytes());
            value.encode(self.out);
        }
    }

    #[inline]
    pub fn finish(self) {
        match self.out.get_mut(self.start) {
            Some(comma) => *comma = b'{',
            None => self.out.push(b'{'),
        }
        self.out.push(b'}');
    }
}

/// The schema of an object, from each member's key, schema and whether it is required.
pub fn object_schema(members: Vec<(&str, serde_json::Value, bool)>) -> serde_json::Value {
    let required: Vec<_> = members.iter().filter(|member| member.2).map(|member| member.0).collect();
    let properties: serde_json::Map<_, _> = members.into_iter().map(|(key, schema, _)| (key.into(), schema)).collect();
    let mut schema = json!({"type": "object", "properties": properties});
    if !required.is_empty() {
        schema["required"] = json!(required);
    }
    schema
}

/// A JSON number, kept as it was written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Number<'a>(Cow<'a, str>);

impl Number<'_> {
    /// `None` for infinities and NaN, which JSON cannot spell.
    pub fn from_f64(number: f64) -> Option<Number<'static>> {
        serde_json::Number::from_f64(number).map(|number| Number(Cow::Owned(number.to_string())))
    }

    pub fn to_f64(&self) -> f64 {
        self.0.parse().unwrap_or_default()
    }

    pub fn into_owned(self) -> Number<'static> {
        Number(Cow::Owned(self.0.into_owned()))
    }
}

/// A required member whose value may be `null`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nullable<T>(pub Option<T>);

/// Implements the three traits for a type that is one JSON token.
macro_rules! scalar {
    ($type:ty, $expected:literal, $schema:tt, |$this:ident, $out:ident| $encode:expr, |$value:ident| $decode:expr) => {
        impl<'a> Encode for $type {
            #[inline]
            fn encode(&self, $out: &mut Vec<u8>) {
                let $this = self;
                $encode
            }
        }

        impl<'a> Decode<'a> for $type {
            #[inline]
            fn decode($value: Value<'a>) -> Result<Self, Mismatch> {
                $decode.ok_or(Mismatch::expected($expected))
            }
        }

        impl<'a> Describe for $type {
            fn describe(_: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
                json!($schema)
            }
        }
    };
}

scalar!(Text<'a>, "a string", {"type": "string"}, |text, out| quote(text.escaped(), out), |value| value.text());
scalar!(String, "a string", {"type": "string"}, |text, out| text.as_str().encode(out),
    |value| value.string().map(Cow::into_owned));
scalar!(u64, "a whole number, zero or more", {"type": "integer", "minimum": 0},
    |number, out| write_whole_number(*number, out), |value| whole_number(value.raw_bytes()));
scalar!(i64, "a whole number", {"type": "integer"},
    |number, out| out.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes()),
    |value| value.raw().parse().ok());
scalar!(bool, "true or false", {"type": "boolean"},
    |flag, out| out.extend_from_slice(if *flag { b"true" } else { b"false" }),
    |value| (value.kind() == Kind::Bool).then(|| value.is_true()));
scalar!(Number<'a>, "a number", {"type": "number"}, |number, out| out.extend_from_slice(number.0.as_bytes()),
    |value| (value.kind() == Kind::Number).then(|| Number(Cow::Borrowed(value.raw()))));
scalar!(Json<'a>, "a value", {}, |json, out| out.extend_from_slice(json.as_str().as_bytes()), |value| (value.kind()
    != Kind::Absent)
    .then(|| Json::of(value)));

/// Tools that treat all numbers as floats write `12` back as `12.0`.
#[inline(never)]
fn whole_number(token: &[u8]) -> Option<u64> {
    const ALWAYS_FITS: usize = 19;
    let digits = token.strip_suffix(b".0").unwrap_or(token);
    if !(1..=ALWAYS_FITS).contains(&digits.len()) {
        return str::from_utf8(digits).ok()?.parse().ok();
    }
    digits.iter().try_fold(0, |number, digit| digit.is_ascii_digit().then(|| number * 10 + u64::from(digit - b'0')))
}

#[inline(never)]
fn write_whole_number(number: u64, out: &mut Vec<u8>) {
    out.extend_from_slice(number.format_into(&mut NumBuffer::new()).as_bytes());
}

#[inline(never)]
fn quote(escaped: &str, out: &mut Vec<u8>) {
    out.reserve(escaped.len() + 2);
    out.push(b'"');
    out.extend_from_slice(escaped.as_bytes());
    out.push(b'"');
}

impl Encode for str {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        Text::from(self).encode(out);
    }
}

impl Encode for Value<'_> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.exists() { self.raw_bytes() } else { b"null" });
    }

    #[inline]
    fn is_absent(&self) -> bool {
        self.kind() == Kind::Absent
    }
}

impl<'a> Decode<'a> for Value<'a> {
    #[inline]
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        Ok(value)
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }

    #[inline]
    fn is_absent(&self) -> bool {
        T::is_absent(self)
    }
}

impl<T: Encode> Encode for Option<T> {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Some(value) => value.encode(out),
            None => out.extend_from_slice(b"null"),
        }
    }

    #[inline]
    fn is_absent(&self) -> bool {
        self.is_none()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Option<T> {
    #[inline]
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        T::decode(value).map(Some)
    }

    #[inline]
    fn when_missing() -> Option<Self> {
        Some(None)
    }
}

impl<T: Describe> Describe for Option<T> {
    fn describe(definitions: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
        T::describe(definitions)
    }
}

impl<T: Encode> Encode for Nullable<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        self.0.encode(out);
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Nullable<T> {
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        value.exists().then(|| T::decode(value)).transpose().map(Self)
    }
}

impl<T: Describe> Describe for Nullable<T> {
    fn describe(definitions: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
        json!({"anyOf": [T::describe(definitions), {"type": "null"}]})
    }
}

/// A list is left out when it is empty. Use `Option<Vec<T>>` where an empty list says something.
impl<T: Encode> Encode for Vec<T> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, item) in self.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            item.encode(out);
        }
        out.push(b']');
    }

    #[inline]
    fn is_absent(&self) -> bool {
        self.is_empty()
    }
}

impl<'a, T: Decode<'a>> Decode<'a> for Vec<T> {
    fn decode(value: Value<'a>) -> Result<Self, Mismatch> {
        if value.kind() != Kind::Array {
            return Err(Mismatch::expected("a list"));
        }
        value.items().map(T::decode).collect()
    }

    fn when_missing() -> Option<Self> {
        Some(Vec::new())
    }
}

impl<T: Describe> Describe for Vec<T> {
    fn describe(definitions: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
        json!({"type": "array", "items": T::describe(definitions)})
    }
}
