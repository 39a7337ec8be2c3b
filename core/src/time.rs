//! Times as records write them: RFC 3339 in UTC.

use jiff::Timestamp;

use crate::json::Text;

/// `None` outside the years that RFC 3339 can spell.
pub fn from_millis(millis: i64) -> Option<Text<'static>> {
    spellable(Timestamp::from_millisecond(millis).ok()?).map(|time| format!("{time:.3}").into())
}

/// `None` outside the years that RFC 3339 can spell.
pub fn from_seconds(seconds: i64) -> Option<Text<'static>> {
    spellable(Timestamp::from_second(seconds).ok()?).map(|time| time.to_string().into())
}

/// Milliseconds since the Unix epoch.
pub fn to_millis(time: &str) -> Option<i64> {
    time.parse::<Timestamp>().ok().map(Timestamp::as_millisecond)
}

fn spellable(time: Timestamp) -> Option<Timestamp> {
    const YEAR_ZERO: i64 = -62_167_219_200;
    (time.as_second() >= YEAR_ZERO).then_some(time)
}
