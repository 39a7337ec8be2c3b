//! The tables, defined once for SQLite and Parquet.

/// A point in time, in milliseconds since the Unix epoch.
#[derive(Clone, Copy)]
pub struct Time(pub i64);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    Integer,
    Real,
    Flag,
    Time,
}

#[derive(Clone, Copy)]
pub enum Cell<T = String> {
    Null,
    Text(T),
    Integer(i64),
    Real(f64),
    Flag(bool),
    Time(i64),
}

impl<T> Cell<T> {
    pub fn map_text<U>(self, change: impl FnOnce(T) -> U) -> Cell<U> {
        match self {
            Self::Null => Cell::Null,
            Self::Text(text) => Cell::Text(change(text)),
            Self::Integer(number) => Cell::Integer(number),
            Self::Real(number) => Cell::Real(number),
            Self::Flag(flag) => Cell::Flag(flag),
            Self::Time(millis) => Cell::Time(millis),
        }
    }
}

pub struct Table {
    pub name: &'static str,
    /// Those after [`SHARED_COLUMNS`].
    own_columns: &'static [(&'static str, Kind)],
}

/// Every table starts with these. `seq` is the record's place in its session's stream.
const SHARED_COLUMNS: &[(&str, Kind)] = &[("session", Kind::Text), ("seq", Kind::Integer), ("time", Kind::Time)];

impl Table {
    pub fn columns(&self) -> impl Iterator<Item = (&'static str, Kind)> {
        SHARED_COLUMNS.iter().chain(self.own_columns).copied()
    }
}

pub struct Row {
    pub table: &'static Table,
    pub time: Option<Time>,
    pub cells: Vec<Cell>,
}

impl Row {
    pub fn new<F: Fields>(session: &str, seq: usize, time: Option<Time>, fields: F) -> Self {
        let mut cells = Vec::with_capacity(SHARED_COLUMNS.len() + F::TABLE.own_columns.len());
        cells.extend([Cell::Text(session.to_owned()), (seq as u64).into_cell(), time.into_cell()]);
        fields.append_to(&mut cells);
        Self { table: F::TABLE, time, cells }
    }

    /// About how much memory the row takes.
    pub fn weight(&self) -> usize {
        let text = |cell: &Cell| if let Cell::Text(text) = cell { text.capacity() + 16 } else { 0 };
        self.cells.iter().map(|cell| size_of::<Cell>() + text(cell)).sum()
    }
}

pub trait Fields {
    const TABLE: &'static Table;
    fn append_to(self, cells: &mut Vec<Cell>);
}

trait Field {
    const KIND: Kind;
    fn into_cell(self) -> Cell;
}

macro_rules! fields {
    ($($type:ty => $kind:ident($convert:expr)),* $(,)?) => {$(
        impl Field for $type {
            const KIND: Kind = Kind::$kind;

            fn into_cell(self) -> Cell {
                Cell::$kind($convert(self))
            }
        }
    )*};
}

fields! {
    String => Text(String::from),
    i64 => Integer(i64::from),
    u64 => Integer(|count| i64::try_from(count).unwrap_or(i64::MAX)),
    f64 => Real(f64::from),
    bool => Flag(bool::from),
    Time => Time(|Time(millis)| millis),
}

impl<F: Field> Field for Option<F> {
    const KIND: Kind = F::KIND;

    fn into_cell(self) -> Cell {
        self.map_or(Cell::Null, F::into_cell)
    }
}

macro_rules! tables {
    ($($(#[$about:meta])* $row:ident in $name:literal { $($column:ident: $type:ty),* $(,)? })*) => {
        pub const TABLES: &[&Table] = &[$($row::TABLE),*];

        $(
            $(#[$about])*
            #[derive(Default)]
            pub struct $row { $(pub $column: $type),* }

            impl Fields for $row {
                const TABLE: &'static Table =
                    &Table { name: $name, own_columns: &[$((stringify!($column), <$type>::KIND)),*] };

                fn append_to(self, cells: &mut Vec<Cell>) {
                    cells.extend([$(self.$column.into_cell()),*]);
                }
            }
        )*
    };
}

tables! {
    SessionRow in "sessions" {
        session_id: String,
        agent_version: Option<String>,
        end_time: Option<Time>,
        title: Option<String>,
        first_prompt: Option<String>,
        cwd: Option<String>,
        git_remote: Option<String>,
        git_branch: Option<String>,
        spawned_by: Option<String>,
        forked_from: Option<String>,
        prompts: u64,
        tool_calls: u64,
        input_tokens: Option<u64>,
        output_tokens: Option<u64>,
        gaps: u64,
    }

    MessageRow in "messages" {
        turn_id: Option<String>,
        role: String,
        author: Option<String>,
        origin: Option<String>,
        phase: Option<String>,
        is_prompt: bool,
        is_injected: bool,
        in_context: bool,
        is_undone: bool,
        text: Option<String>,
        reasoning: Option<String>,
        attachments: u64,
    }

    /// A call with its first result.
    CallRow in "tool_calls" {
        turn_id: Option<String>,
        call_id: Option<String>,
        parent_call_id: Option<String>,
        name: Option<String>,
        kind: Option<String>,
        requested_by: Option<String>,
        server: Option<String>,
        subagent: Option<String>,
        in_context: bool,
        is_undone: bool,
        input: Option<String>,
        input_text: Option<String>,
        result_seq: Option<u64>,
        status: Option<String>,
        exit_code: Option<i64>,
        duration_ms: Option<u64>,
        output: Option<String>,
    }

    /// A result that is on no call's row.
    ResultRow in "extra_results" {
        turn_id: Option<String>,
        call_id: Option<String>,
        call_seq: Option<u64>,
        in_context: bool,
        is_undone: bool,
        status: Option<String>,
        exit_code: Option<i64>,
        duration_ms: Option<u64>,
        output: Option<String>,
    }

    UsageRow in "usage" {
        turn_id: Option<String>,
        model: Option<String>,
        is_response: bool,
        is_undone: bool,
        input_tokens: Option<u64>,
        cache_read_tokens: Option<u64>,
        cache_write_tokens: Option<u64>,
        output_tokens: Option<u64>,
        reasoning_tokens: Option<u64>,
        total_tokens: Option<u64>,
        cost: Option<f64>,
        currency: Option<String>,
    }

    ChangeRow in "file_changes" {
        turn_id: Option<String>,
        call_id: Option<String>,
        path: String,
        old_path: Option<String>,
        op: Option<String>,
        status: Option<String>,
        is_undone: bool,
        lines_added: Option<u64>,
        lines_removed: Option<u64>,
        diff: Option<String>,
    }
}
