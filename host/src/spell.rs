//! Numbers, times and long text as people read them.

use std::borrow::Cow;

use jiff::Timestamp;
use jiff::tz::TimeZone;

/// With commas between thousands.
pub fn number(number: u64) -> String {
    let mut digits = number.to_string();
    for at in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(at, ',');
    }
    digits
}

/// "1 stream", "2 streams".
pub fn count(amount: impl TryInto<u64>, noun: &str) -> String {
    let amount = amount.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", number(amount), if amount == 1 { "" } else { "s" })
}

pub fn size(bytes: u64) -> String {
    match bytes {
        0..1_000 => format!("{bytes} B"),
        1_000..1_000_000 => format!("{:.1} kB", bytes as f64 / 1e3),
        1_000_000..1_000_000_000 => format!("{:.1} MB", bytes as f64 / 1e6),
        _ => format!("{:.1} GB", bytes as f64 / 1e9),
    }
}

/// A stored time to the minute, in `zone`.
pub fn moment(time: Option<&str>, zone: &TimeZone) -> String {
    let time = time.and_then(|time| time.parse::<Timestamp>().ok());
    time.map_or("-".into(), |time| {
        let local = zone.to_datetime(time);
        format!("{} {:02}:{:02}", local.date(), local.hour(), local.minute())
    })
}

pub fn shortened(text: &str, chars: usize) -> Cow<'_, str> {
    text.char_indices().nth(chars).map_or(text.into(), |(at, _)| format!("{}…", &text[..at]).into())
}
