//! Aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::terminal::{Stdout, Style, one_line};
pub use crate::spell::{count, moment, number, shortened, size};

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
