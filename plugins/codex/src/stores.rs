//! Reading the SQLite stores and the name index, each once per run.
//!
//! Columns vary by version, so a row is read whole and mapped like a line.

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use asr_core::json::Json;
use asr_core::lines::LineFormat;
use asr_core::source::{self, Notice, Source, SourceStatus};
use asr_core::sqlite::rusqlite::Connection;
use asr_core::sqlite::rusqlite::types::ValueRef;
use asr_core::{Result, sqlite, without_url_credentials};
use serde::{Deserialize, Serialize};

const NAME_INDEX: &str = "session_index.jsonl";

/// Each store, with its tables and the order of their rows.
const STORES: [(&str, &[(&str, &str)]); 3] = [
    (
        "state",
        &[
            ("threads", "1"),
            ("thread_sections", "1"),
            ("projects", "1"),
            ("project_roots", "position"),
            ("thread_artifacts", "created_at, 1"),
            ("thread_attachments", "created_at, 1"),
            ("thread_read_receipts", "1"),
            ("thread_goals", "1"),
        ],
    ),
    ("goals", &[("thread_goals", "1")]),
    ("queue", &[("queued_items", "queue_order, 1")]),
];

type Row = Json<'static>;

/// What the stores say about one thread.
#[derive(Default, Hash)]
pub struct ThreadState {
    /// Without `rollout_path`, which no stream may hold.
    pub thread: Option<Row>,
    pub rollout_path: Option<String>,
    pub section: Option<Row>,
    pub project: Option<Row>,
    pub project_roots: Vec<Row>,
    pub attachments: Vec<Row>,
    pub read_receipt: Option<Row>,
    pub goal: Option<Row>,
    pub queued: Vec<Row>,
    /// The last entry in the name index. An empty name clears it.
    pub indexed_name: Option<String>,
}

impl ThreadState {
    /// The live segment's file name. The path may be of another system.
    pub fn rollout_name(&self) -> Option<&str> {
        self.rollout_path.as_deref()?.rsplit(['/', '\\']).next().map(source::plain_name).filter(|name| !name.is_empty())
    }
}

pub fn fingerprint(state: Option<&ThreadState>, is_broken: bool) -> Option<u64> {
    (state.is_some() || is_broken).then(|| {
        let mut hasher = asr_core::hash::Hasher64::new();
        (state, is_broken).hash(&mut hasher);
        hasher.finish()
    })
}

#[derive(Default)]
pub struct Stores {
    pub threads: BTreeMap<String, ThreadState>,
    pub is_broken: bool,
}

pub fn exist_in(folder: &Path) -> bool {
    folder.join(NAME_INDEX).exists() || newest(folder, "state").is_some()
}

impl Stores {
    pub fn read(home: &Path, format: LineFormat, notices: &mut Vec<Notice>) -> Self {
        let mut stores = Self::default();
        let mut report = |path: &Path, result: Result<()>| {
            stores.is_broken |= result.is_err();
            notices.push(match result {
                Ok(()) => Notice::new(path, SourceStatus::Converted, ""),
                Err(error) => Notice::new(
                    path,
                    SourceStatus::Unreadable,
                    format_args!("{error:#}; its titles, flags, goals or queue are left out"),
                ),
            });
        };
        let folder = database_folder(home);
        let mut tables = Tables::new();
        for (path, wanted) in STORES.iter().filter_map(|(store, wanted)| Some((newest(&folder, store)?, wanted))) {
            let read = sqlite::read(&path, |connection| {
                wanted.iter().map(|(table, order)| Ok((*table, rows(connection, table, order)?))).collect()
            });
            report(
                &path,
                read.map(|read: Vec<_>| {
                    read.into_iter().for_each(|(table, rows)| tables.entry(table).or_default().extend(rows))
                }),
            );
        }
        let mut threads = assemble(tables);
        let index = home.join(NAME_INDEX);
        if index.exists() {
            report(&index, read_names(&index, format, &mut threads));
        }
        Self { threads, ..stores }
    }
}

/// `sqlite_home` in the configuration, else `CODEX_SQLITE_HOME` for the user's own home, else the home.
fn database_folder(home: &Path) -> PathBuf {
    #[derive(Deserialize)]
    struct Config {
        sqlite_home: Option<PathBuf>,
    }
    let text = Source::at(home.join("config.toml")).and_then(|config| std::fs::read_to_string(config.path));
    let configured = text.ok().and_then(|text| toml::from_str::<Config>(&text).ok()?.sqlite_home);
    let configured = configured.and_then(|path| match path.strip_prefix("~") {
        Ok(rest) => Some(source::user_home()?.join(rest)),
        Err(_) => Some(home.join(path)),
    });
    let is_own_home = || crate::default_home().and_then(|own| own.canonicalize().ok()).is_some_and(|own| own == home);
    let elsewhere = configured.or_else(|| source::folder_from_env("CODEX_SQLITE_HOME").filter(|_| is_own_home()));
    elsewhere.filter(|folder| folder.is_dir()).unwrap_or_else(|| home.to_owned())
}

/// The highest generation of `<store>_<n>.sqlite`.
fn newest(folder: &Path, store: &str) -> Option<PathBuf> {
    let generation = |name: &str| name.strip_prefix(store)?.strip_circumfix('_', ".sqlite")?.parse::<u32>().ok();
    let files = std::fs::read_dir(folder)
        .ok()?
        .flatten()
        .filter_map(|entry| Some((generation(entry.file_name().to_str()?)?, entry.path())));
    files.max().map(|(_, path)| path)
}

#[derive(Serialize)]
#[serde(untagged)]
enum Cell {
    Integer(i64),
    Real(f64),
    Text(String),
    Bytes(Vec<u8>),
}

/// A row's cells that are not null.
#[derive(Serialize)]
struct Cells(BTreeMap<String, Cell>);

type Tables = BTreeMap<&'static str, Vec<Cells>>;

impl Cells {
    fn text(&self, column: &str) -> Option<&str> {
        if let Some(Cell::Text(text)) = self.0.get(column) { Some(text) } else { None }
    }

    fn remove_text(&mut self, column: &str) -> Option<String> {
        if let Some(Cell::Text(text)) = self.0.remove(column) { Some(text) } else { None }
    }
}

fn rows(connection: &Connection, table: &str, order: &str) -> Result<Vec<Cells>> {
    if !sqlite::has_table(connection, table)? {
        return Ok(Vec::new());
    }
    let select = format!("select * from {table}");
    let mut statement =
        connection.prepare(&format!("{select} order by {order}")).or_else(|_| connection.prepare(&select))?;
    let columns: Vec<_> = statement.column_names().map(String::from).collect();
    let rows = statement.query_map([], |row| {
        let cell = |(index, column): (usize, &String)| {
            let cell = match row.get_ref(index).ok()? {
                ValueRef::Null => return None,
                ValueRef::Integer(number) => Cell::Integer(number),
                ValueRef::Real(number) => Cell::Real(number),
                ValueRef::Text(text) => Cell::Text(String::from_utf8_lossy(text).into_owned()),
                ValueRef::Blob(bytes) => Cell::Bytes(bytes.to_vec()),
            };
            Some((column.clone(), cell))
        };
        Ok(Cells(columns.iter().enumerate().filter_map(cell).collect()))
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

fn assemble(mut tables: Tables) -> BTreeMap<String, ThreadState> {
    let mut grouped = |table: &str, column: &str| {
        let mut groups = BTreeMap::<String, Vec<Row>>::new();
        for mut cells in tables.remove(table).unwrap_or_default() {
            groups.entry(cells.remove_text(column).unwrap_or_default()).or_default().push(Json::serialize(&cells));
        }
        groups
    };
    let (sections, projects, roots) =
        (grouped("thread_sections", "id"), grouped("projects", "id"), grouped("project_roots", "project_id"));
    let mut threads = BTreeMap::<String, ThreadState>::new();
    let mut attach = |table: &str, add: fn(&mut ThreadState, Vec<Row>)| {
        grouped(table, "thread_id")
            .into_iter()
            .for_each(|(thread, rows)| add(threads.entry(thread).or_default(), rows));
    };
    attach("thread_artifacts", |state, rows| state.attachments.extend(rows));
    attach("thread_attachments", |state, rows| state.attachments.extend(rows));
    attach("thread_read_receipts", |state, mut rows| state.read_receipt = rows.pop());
    attach("thread_goals", |state, mut rows| state.goal = rows.pop());
    attach("queued_items", |state, rows| state.queued = rows);

    for mut cells in tables.remove("threads").unwrap_or_default() {
        let Some(id) = cells.remove_text("id") else { continue };
        if let Some(Cell::Text(remote)) = cells.0.get_mut("git_origin_url") {
            *remote = without_url_credentials(remote).into_owned();
        }
        let related = |rows: &BTreeMap<String, Vec<Row>>, column| {
            cells.text(column).and_then(|id| rows.get(id)).cloned().unwrap_or_default()
        };
        let state = threads.entry(id).or_default();
        state.section = related(&sections, "thread_section_id").pop();
        state.project = related(&projects, "project_id").pop();
        state.project_roots = related(&roots, "project_id");
        state.rollout_path = cells.remove_text("rollout_path");
        state.thread = Some(Json::serialize(&cells));
    }
    threads
}

fn read_names(index: &Path, format: LineFormat, threads: &mut BTreeMap<String, ThreadState>) -> Result<()> {
    let format = LineFormat { is_record: |value| value.get("thread_name").exists(), ..format };
    Ok(format.skim(&Source::at(index)?, |line| {
        if let (Some(thread), Some(name)) = (line.value.peek("id"), line.value.peek("thread_name")) {
            threads.entry(thread).or_default().indexed_name = Some(name);
        }
        ControlFlow::Continue(())
    })?)
}
