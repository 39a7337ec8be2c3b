//! Sessions from before SQLite, with one JSON file for each row.

use std::cell::RefCell;
use std::path::Path;

use asr_core::source::{self, Notice, Source};
use asr_core::{Result, lines};

use crate::store::{Failure, Location, Row, SMALL_PART, Step, Store};

#[derive(Default)]
pub struct SessionFiles {
    pub session: Option<Source>,
    /// Each message with its parts, by name.
    messages: Vec<(Source, Vec<Source>)>,
    side: Vec<(&'static str, Source)>,
}

/// A file's name without its endings, which is the ID of its row.
pub fn id_of(source: &Source) -> String {
    source::plain_name(&source.name()).trim_end_matches(".json").to_owned()
}

/// The JSON files in a folder, if there is one. A compressed copy gives way to its plain twin.
pub fn find(folder: &Path, notices: &mut Vec<Notice>) -> Vec<Source> {
    let mut found = source::find(folder, 1, |name| name.ends_with(".json"), notices);
    found.dedup_by(|copy, kept| copy.is_compressed() && copy.path.with_extension("") == kept.path);
    found
}

impl SessionFiles {
    pub fn list(storage: &Path, id: &str, session: Option<Source>, notices: &mut Vec<Notice>) -> Self {
        let messages = find(&storage.join("message").join(id), notices).into_iter().map(|message| {
            let parts = find(&storage.join("part").join(id_of(&message)), notices);
            (message, parts)
        });
        let side = ["todo", "session_diff"].into_iter().filter_map(|table| {
            Some((table, Source::at_or_compressed(&storage.join(table).join(format!("{id}.json")))?))
        });
        Self { session, messages: messages.collect(), side: side.collect() }
    }

    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        let messages = self.messages.iter().flat_map(|(message, parts)| std::iter::once(message).chain(parts));
        self.session.iter().chain(messages).chain(self.side.iter().map(|(_, source)| source))
    }
}

pub struct Files<'f> {
    files: &'f SessionFiles,
    max_line: usize,
    /// Small messages, which were read to put them in order.
    read_ahead: RefCell<Vec<Option<Row>>>,
}

impl<'f> Files<'f> {
    pub fn new(files: &'f SessionFiles, max_line: usize) -> Self {
        Self { files, max_line, read_ahead: RefCell::default() }
    }

    fn read(&self, table: &'static str, source: &Source) -> Row {
        let mut row = Row { table, id: id_of(source), ..Row::default() };
        match lines::read_whole(source, self.max_line) {
            Ok(data) => row.data = data,
            Err(cause) => row.failure = Some(Box::new(Failure { cause, file: Some(source.clone()) })),
        }
        row
    }

    fn read_message(&self, source: &Source) -> Row {
        let row = self.read("message", source);
        let created = row.document().root().get("time").peek("created");
        Row { created, ..row }
    }

    fn files_at(&self, location: &Location) -> (usize, &(Source, Vec<Source>)) {
        let index = if let Location::Stored(index) = *location { index as usize } else { 0 };
        (index, &self.files.messages[index])
    }
}

impl Store for Files<'_> {
    fn session(&self) -> Result<Option<Row>> {
        Ok(self.files.session.as_ref().map(|source| self.read("session", source)))
    }

    fn openings(&self) -> Result<[Option<i64>; 2]> {
        Ok([self.files.messages.first().and_then(|(message, _)| self.read_message(message).created), None])
    }

    fn outline(&self, steps: &mut Vec<Step>) -> Result<()> {
        let (mut order, mut created) = (Vec::new(), None);
        for (index, (message, _)) in (0..).zip(&self.files.messages) {
            let row = self.read_message(message);
            // A damaged message stays after the one before it by name.
            created = row.created.or(created);
            order.push((created, index));
            self.read_ahead.borrow_mut().push((row.data.len() <= SMALL_PART).then_some(row));
        }
        order.sort_unstable();
        steps.extend(order.into_iter().map(|(_, index)| Step::Message(Location::Stored(index))));
        Ok(())
    }

    fn message(&self, location: &Location) -> Result<Row> {
        let (index, (message, _)) = self.files_at(location);
        let read = self.read_ahead.borrow_mut().get_mut(index).and_then(Option::take);
        Ok(read.unwrap_or_else(|| self.read_message(message)))
    }

    fn parts(&self, _: &Row, location: &Location, most_bytes: usize) -> Result<Vec<Row>> {
        let (_, (_, parts)) = self.files_at(location);
        Ok(parts.iter().filter(|part| part.size <= most_bytes as u64).map(|part| self.read("part", part)).collect())
    }

    fn side_rows(&self, _: &str, visit: &mut dyn FnMut(Row) -> Result<()>) -> Result<()> {
        self.files.side.iter().try_for_each(|(table, source)| visit(self.read(table, source)))
    }
}
