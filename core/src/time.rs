//! Times as records write them: RFC 3339 in UTC.

use jiff::Timestamp;
use jiff::fmt::temporal::DateTimePrinter;

use crate::json::Text;

/// `None` outside the years that RFC 3339 can spell.
pub fn from_millis(millis: i64) -> Option<Text<'static>> {
    spell(Timestamp::from_millisecond(millis).ok()?, &DateTimePrinter::new().precision(Some(3)))
}

/// `None` outside the years that RFC 3339 can spell.
pub fn from_seconds(seconds: i64) -> Option<Text<'static>> {
    spell(Timestamp::from_second(seconds).ok()?, &DateTimePrinter::new())
}

/// Milliseconds since the Unix epoch.
pub fn to_millis(time: &str) -> Option<i64> {
    time.parse::<Timestamp>().ok().map(Timestamp::as_millisecond)
}

fn spell(time: Timestamp, printer: &DateTimePrinter) -> Option<Text<'static>> {
    const YEAR_ZERO: i64 = -62_167_219_200;
    let mut text = String::with_capacity("0000-00-00T00:00:00.000Z".len());
    (time.as_second() >= YEAR_ZERO && printer.print_timestamp(&time, &mut text).is_ok()).then(|| text.into())
}
