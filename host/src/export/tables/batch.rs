//! Rows on their way to the thread that writes them.
//!
//! Their texts share one buffer, because freeing many small strings on another thread than made them is slow.

use super::schema::{Cell, Row, Table, Time};

#[derive(Default)]
pub struct Batch {
    text: String,
    /// A text is its start and end.
    cells: Vec<Cell<(usize, usize)>>,
    heads: Vec<Head>,
    pub weight: usize,
}

#[derive(Clone, Copy)]
pub struct Head {
    pub table: &'static Table,
    pub time: Option<Time>,
    pub weight: usize,
}

pub struct BatchRow<'b> {
    pub head: Head,
    text: &'b str,
    cells: &'b [Cell<(usize, usize)>],
}

impl Batch {
    pub fn push(&mut self, row: Row) {
        let head = Head { table: row.table, time: row.time, weight: row.weight() };
        self.weight += head.weight;
        self.heads.push(head);
        let mut store = |text: String| {
            self.text.push_str(&text);
            (self.text.len() - text.len(), self.text.len())
        };
        self.cells.extend(row.cells.into_iter().map(|cell| cell.map_text(&mut store)));
    }

    pub fn rows(&self) -> impl Iterator<Item = BatchRow<'_>> {
        let mut rest = &self.cells[..];
        self.heads.iter().map_while(move |&head| {
            let cells = rest.split_off(..head.table.columns().count())?;
            Some(BatchRow { head, text: &self.text, cells })
        })
    }
}

impl BatchRow<'_> {
    pub fn cells(&self) -> impl Iterator<Item = Cell<&str>> {
        self.cells.iter().map(|cell| cell.map_text(|(start, end)| &self.text[start..end]))
    }
}
