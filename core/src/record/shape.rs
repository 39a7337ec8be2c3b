//! The macros that give each shape one definition, from which its writer, reader and schema all follow.

/// Defines a struct that is a JSON object. Each field names its key; `Option` and `Vec` fields are left out
/// when empty, and all others are required. Reading ignores keys that it does not know.
///
/// ```
/// use asr_core::json::{Json, Text};
///
/// asr_core::shape! {
///     /// Where a line stood.
///     pub struct Position<'a> { file: Text<'a> = "file", line: Option<u64> = "line" }
/// }
/// assert_eq!(Json::encode(&Position { file: "a".into(), line: None }).as_str(), r#"{"file":"a"}"#);
/// ```
#[macro_export]
macro_rules! shape {
    ($(
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident $(<$life:lifetime>)? {
            $($(#[$field_attribute:meta])* $field:ident: $type:ty = $key:literal),* $(,)?
        }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        $visibility struct $name $(<$life>)? {
            $($(#[$field_attribute])* pub $field: $type),*
        }

        impl $(<$life>)? $name $(<$life>)? {
            /// `None` if no member is present.
            #[allow(dead_code)]
            #[inline]
            pub fn non_empty(self) -> Option<Self> {
                if $($crate::json::Encode::is_absent(&self.$field))&&* { None } else { Some(self) }
            }

            #[doc(hidden)]
            #[inline]
            pub fn write_members(&self, object: &mut $crate::json::ObjectWriter<'_>) {
                $(object.member_after(concat!(",\"", $key, "\":"), &self.$field);)*
            }
        }

        impl $(<$life>)? $crate::json::Encode for $name $(<$life>)? {
            fn encode(&self, out: &mut Vec<u8>) {
                let mut object = $crate::json::ObjectWriter::new(out);
                self.write_members(&mut object);
                object.finish();
            }
        }

        impl<'a> $crate::json::Decode<'a> for $name $(<$life>)? {
            fn decode(value: $crate::json::Value<'a>) -> ::std::result::Result<Self, $crate::json::Mismatch> {
                use $crate::json::{Decode, Kind, Mismatch};
                if value.kind() != Kind::Object {
                    return Err(Mismatch::expected("an object"));
                }
                $(let mut $field: Option<$type> = None;)*
                for member in value.member_values() {
                    match member.escaped_key() {
                        $($key => $field = Some(Decode::decode(member).map_err(|fault| fault.within($key))?),)*
                        _ => {}
                    }
                }
                Ok(Self {
                    $($field: $field.or_else(Decode::when_missing).ok_or(Mismatch::expected("present").within($key))?),*
                })
            }
        }

        impl $(<$life>)? $crate::json::Describe for $name $(<$life>)? {
            fn describe(
                definitions: &mut $crate::__private::serde_json::Map<String, $crate::__private::serde_json::Value>,
            ) -> $crate::__private::serde_json::Value {
                let members = vec![$((
                    $key,
                    <$type as $crate::json::Describe>::describe(definitions),
                    <$type as $crate::json::Decode>::when_missing().is_none(),
                )),*];
                definitions.insert(stringify!($name).into(), $crate::json::object_schema(members));
                $crate::__private::serde_json::json!({"$ref": concat!("#/$defs/", stringify!($name))})
            }
        }
    )*};
}

/// Defines an open set of strings: the known ones are variants, and any other is kept in `Other`.
macro_rules! vocabulary {
    ($(
        $(#[$attribute:meta])*
        pub enum $name:ident { $($(#[$variant_attribute:meta])* $variant:ident = $word:literal),* $(,)? }
    )*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        pub enum $name {
            $($(#[$variant_attribute])* $variant,)*
            #[default]
            Unknown,
            Other(Box<str>),
        }

        impl $name {
            #[inline]
            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$variant => $word,)*
                    Self::Unknown => "unknown",
                    Self::Other(word) => word,
                }
            }
        }

        impl From<&str> for $name {
            #[inline]
            fn from(word: &str) -> Self {
                match word {
                    $($word => Self::$variant,)*
                    "unknown" => Self::Unknown,
                    _ => Self::Other(word.into()),
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl $crate::json::Encode for $name {
            #[inline]
            fn encode(&self, out: &mut Vec<u8>) {
                match self {
                    $(Self::$variant => out.extend_from_slice(concat!("\"", $word, "\"").as_bytes()),)*
                    _ => $crate::json::Encode::encode(self.as_str(), out),
                }
            }
        }

        impl<'a> $crate::json::Decode<'a> for $name {
            #[inline]
            fn decode(value: $crate::json::Value<'a>) -> Result<Self, $crate::json::Mismatch> {
                value.string().map(|word| Self::from(&*word)).ok_or($crate::json::Mismatch::expected("a string"))
            }
        }

        impl $crate::json::Describe for $name {
            fn describe(_: &mut serde_json::Map<String, serde_json::Value>) -> serde_json::Value {
                serde_json::json!({"type": "string", "examples": [$($word),*]})
            }
        }
    )*};
}

pub(crate) use vocabulary;
