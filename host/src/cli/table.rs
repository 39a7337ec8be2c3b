//! Aligned columns, and numbers as people read them.

use std::borrow::Cow;
use std::io::{self, Write};

use jiff::Timestamp;
use jiff::tz::TimeZone;
use unicode_width::UnicodeWidthStr;

use super::terminal::{Stdout, Style, one_line};

pub struct Table<'t> {
    /// A heading that starts with `>` is aligned to the right.
    headings: &'t [&'t str],
    cells: Vec<String>,
}

impl<'t> Table<'t> {
    pub fn new(headings: &'t [&'t str]) -> Self {
        Self { headings, cells: headings.iter().map(|heading| heading.trim_start_matches('>').to_owned()).collect() }
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = String>) {
        let cleaned = cells.into_iter().map(|cell| {
            if cell.bytes().all(|byte| (b' '..=b'~').contains(&byte)) { cell } else { one_line(&cell).into_owned() }
        });
        self.cells.extend(cleaned.chain(std::iter::repeat_with(String::new)).take(self.headings.len()));
    }

    pub fn print(&self, out: &mut Stdout) -> io::Result<()> {
        let columns = self.headings.len();
        let width = |cell: &String| if cell.is_ascii() { cell.len() } else { cell.width() };
        let widths: Vec<_> = (0..columns)
            .map(|column| self.cells.iter().skip(column).step_by(columns).map(width).max().unwrap_or(0))
            .collect();
        let mut line = String::new();
        for (index, row) in self.cells.chunks(columns).enumerate() {
            line.clear();
            for ((cell, heading), column_width) in row.iter().zip(self.headings).zip(&widths) {
                let padding = column_width - width(cell);
                let (before, after) = if heading.starts_with('>') { (padding, 2) } else { (0, padding + 2) };
                line.extend(std::iter::repeat_n(' ', before));
                line.push_str(cell);
                line.extend(std::iter::repeat_n(' ', after));
            }
            let line =
                if index == 0 { out.palette().paint(Style::Bold, line.trim_end()) } else { line.trim_end().into() };
            writeln!(out, "{line}")?;
        }
        Ok(())
    }
}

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
    time.map_or("-".into(), |time| zone.to_datetime(time).strftime("%Y-%m-%d %H:%M").to_string())
}

pub fn shortened(text: &str, chars: usize) -> Cow<'_, str> {
    text.char_indices().nth(chars).map_or(text.into(), |(at, _)| format!("{}…", &text[..at]).into())
}
