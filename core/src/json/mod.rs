//! JSON that is scanned once and copied still escaped.
//!
//! A [`Value`] is a view into scanned text. Mapping code [takes](Value::take) the members it understands;
//! whatever it leaves is available as [`Leftover`], so a member cannot be dropped by forgetting it.

mod codec;
mod document;
mod escapes;
mod leftover;
pub(crate) mod scan;
mod string_end;
mod text;
mod value;

pub use codec::{Decode, Describe, Encode, Mismatch, Nullable, Number, ObjectWriter, object_schema};
pub use document::{Document, Json};
pub use leftover::Leftover;
pub(crate) use leftover::Trail;
pub use scan::{MAX_DEPTH, MAX_VALUES, SyntaxError};
pub use text::Text;
pub use value::{Kind, Value};
