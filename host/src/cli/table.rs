//! Aligned columns.

use std::io::{self, Write};

use unicode_width::UnicodeWidthStr;

use super::terminal::{Stdout, Style, one_line};

pub struct Table<'t> {
    /// A heading that starts with `>` is aligned to the right.
    headings: &'t [&'t str],
    /// All cells, row after row, and the end and width of each.
    text: String,
    cells: Vec<(usize, usize)>,
}

impl<'t> Table<'t> {
    pub fn new(headings: &'t [&'t str]) -> Self {
        let mut table = Self { headings, text: String::new(), cells: Vec::new() };
        table.row(headings.iter().map(|heading| heading.trim_start_matches('>')));
        table
    }

    pub fn row(&mut self, cells: impl IntoIterator<Item = impl AsRef<str>>) {
        let mut cells = cells.into_iter();
        for _ in self.headings {
            let cell = cells.next();
            let cell = cell.as_ref().map_or("", AsRef::as_ref);
            let is_plain = cell.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
            let cell = if is_plain { cell.into() } else { one_line(cell) };
            self.text.push_str(&cell);
            self.cells.push((self.text.len(), if cell.is_ascii() { cell.len() } else { cell.width() }));
        }
    }

    pub fn print(&self, out: &mut Stdout) -> io::Result<()> {
        const GAP: usize = 2;
        let columns = self.headings.len();
        let widths: Vec<_> = (0..columns)
            .map(|column| self.cells.iter().skip(column).step_by(columns).map(|cell| cell.1).max().unwrap_or(0))
            .collect();
        let spaces = " ".repeat(widths.iter().max().unwrap_or(&0) + GAP);
        let (mut line, mut start) = (String::new(), 0);
        for (index, row) in self.cells.chunks(columns).enumerate() {
            line.clear();
            for ((&(end, width), heading), column_width) in row.iter().zip(self.headings).zip(&widths) {
                let padding = column_width - width;
                let (before, after) = if heading.starts_with('>') { (padding, GAP) } else { (0, padding + GAP) };
                line.extend([&spaces[..before], &self.text[std::mem::replace(&mut start, end)..end], &spaces[..after]]);
            }
            let line =
                if index == 0 { out.palette().paint(Style::Bold, line.trim_end()) } else { line.trim_end().into() };
            writeln!(out, "{line}")?;
        }
        Ok(())
    }
}
