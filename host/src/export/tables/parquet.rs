//! A folder for each table, with Hive partitions by provider and month.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use jiff::Timestamp;
use jiff::tz::Offset;
use parquet::basic::Compression;
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedColumnWriter, SerializedFileWriter};
use parquet::schema::parser::parse_message_type;

use super::batch::BatchRow;
use super::schema::{Cell, Kind, TABLES, Table, Time};
use crate::archive::file_stem;
use crate::export::{Destination, Export};

/// When the rows in memory take this much, the largest partition's go to a file.
const MOST_HELD: usize = 24 << 20;

/// A table, a provider, and a year and month in UTC.
type Key<'e> = (&'static str, &'e str, Option<(i16, i8)>);

struct Partition {
    table: &'static Table,
    columns: Vec<Column>,
    weight: usize,
    files: usize,
}

/// Which of the lists hold the values follows from the column's kind.
#[derive(Default)]
struct Column {
    /// For each row, 1 if it has a value.
    levels: Vec<i16>,
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
    integers: Vec<i64>,
    reals: Vec<f64>,
    flags: Vec<bool>,
}

/// What goes into one file. Each is written whole, so that hundreds of partitions need no open files.
struct Part {
    path: String,
    table: &'static Table,
    columns: Vec<Column>,
}

/// Compresses on a thread of its own, so that rows keep coming meanwhile.
pub fn write(export: &Export<'_>) -> Result<()> {
    let destination = export.destination()?;
    let (send, parts) = mpsc::sync_channel::<Part>(0);
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || parts.into_iter().try_for_each(|part| part.write(destination)));
        let gathered = gather(export, move |part| send.send(part).ok().context("the output has closed"));
        writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(gathered)
    })
}

fn gather(export: &Export<'_>, write: impl Fn(Part) -> Result<()>) -> Result<()> {
    let (mut partitions, mut held) = (BTreeMap::<Key<'_>, Partition>::new(), 0);
    super::each_row(export, |provider, row| {
        let key = (row.head.table.name, provider, row.head.time.and_then(month));
        held += partitions.entry(key).or_insert_with(|| Partition::of(row.head.table)).add(row);
        if held > MOST_HELD
            && let Some((key, largest)) = partitions.iter_mut().max_by_key(|(_, partition)| partition.weight)
        {
            held -= largest.weight;
            write(largest.take_part(key))?;
        }
        Ok(())
    })?;
    // A table without rows still gets a file, so that a query on it finds its columns.
    let Some(&(_, provider, month)) = partitions.keys().next() else { return Ok(()) };
    for table in TABLES {
        if !partitions.keys().any(|(name, ..)| *name == table.name) {
            partitions.insert((table.name, provider, month), Partition::of(table));
        }
    }
    partitions
        .iter_mut()
        .filter(|(_, partition)| partition.files == 0 || partition.weight > 0)
        .try_for_each(|(key, partition)| write(partition.take_part(key)))
}

fn month(Time(millis): Time) -> Option<(i16, i8)> {
    let date = Offset::UTC.to_datetime(Timestamp::from_millisecond(millis).ok()?);
    Some((date.year(), date.month()))
}

impl Partition {
    fn of(table: &'static Table) -> Self {
        Self { table, columns: table.columns().map(|_| Column::default()).collect(), weight: 0, files: 0 }
    }

    /// Returns the row's weight.
    fn add(&mut self, row: BatchRow<'_>) -> usize {
        let weight = row.head.weight;
        self.weight += weight;
        self.columns.iter_mut().zip(row.cells()).for_each(|(column, cell)| column.add(cell));
        weight
    }

    fn take_part(&mut self, &(table, provider, month): &Key<'_>) -> Part {
        let month = month.map_or("unknown".into(), |(year, month)| format!("{year:04}-{month:02}"));
        let path = format!("{table}/provider={}/month={month}/part-{:05}.parquet", file_stem(provider), self.files);
        (self.files, self.weight) = (self.files + 1, 0);
        Part { path, table: self.table, columns: self.columns.iter_mut().map(std::mem::take).collect() }
    }
}

impl Part {
    fn write(self, destination: &Destination) -> Result<()> {
        let Self { path, table, columns } = self;
        let file = destination.create(&path)?.with_context(|| format!("{path} was written twice"))?;
        write_file(table, columns, file).with_context(|| format!("cannot write {path}"))
    }
}

fn write_file(table: &Table, columns: Vec<Column>, file: std::fs::File) -> Result<()> {
    let schema = Arc::new(parse_message_type(&definition(table))?);
    let mut writer = SerializedFileWriter::new(file, schema, Arc::new(properties()))?;
    let mut group = writer.next_row_group()?;
    for ((_, kind), column) in table.columns().zip(columns) {
        column.write(kind, group.next_column()?.context("the schema lacks a column")?)?;
    }
    group.close()?;
    Ok(writer.close().map(drop)?)
}

impl Column {
    fn add(&mut self, cell: Cell<&str>) {
        self.levels.push(i16::from(!matches!(cell, Cell::Null)));
        match cell {
            Cell::Null => {}
            Cell::Text(text) => {
                self.spans.push(self.text.len()..self.text.len() + text.len());
                self.text.extend_from_slice(text.as_bytes());
            }
            Cell::Integer(number) | Cell::Time(number) => self.integers.push(number),
            Cell::Real(number) => self.reals.push(number),
            Cell::Flag(flag) => self.flags.push(flag),
        }
    }

    fn write(self, kind: Kind, mut writer: SerializedColumnWriter<'_>) -> Result<()> {
        let levels = Some(&self.levels[..]);
        match kind {
            Kind::Text => {
                let text = ByteArray::from(self.text);
                let values: Vec<_> = self.spans.iter().map(|span| text.slice(span.start, span.len())).collect();
                writer.typed::<ByteArrayType>().write_batch(&values, levels, None)
            }
            Kind::Integer | Kind::Time => writer.typed::<Int64Type>().write_batch(&self.integers, levels, None),
            Kind::Real => writer.typed::<DoubleType>().write_batch(&self.reals, levels, None),
            Kind::Flag => writer.typed::<BoolType>().write_batch(&self.flags, levels, None),
        }?;
        Ok(writer.close()?)
    }
}

fn definition(table: &Table) -> String {
    let declare = |(name, kind)| match kind {
        Kind::Text => format!("optional binary {name} (STRING);"),
        Kind::Integer => format!("optional int64 {name};"),
        Kind::Real => format!("optional double {name};"),
        Kind::Flag => format!("optional boolean {name};"),
        Kind::Time => format!("optional int64 {name} (TIMESTAMP(MILLIS, true));"),
    };
    format!("message {} {{ {} }}", table.name, table.columns().map(declare).collect::<String>())
}

fn properties() -> WriterProperties {
    // Columns of long text give up on a dictionary early, and pages are cut after few values.
    WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_dictionary_page_size_limit(128 << 10)
        .set_write_batch_size(64)
        .build()
}
