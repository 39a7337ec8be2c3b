//! The SQLite and Parquet exports. `.ci/check_tables.py` reads them with other programs.

use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::record::Row;
use rusqlite::Connection;
use rusqlite::types::Value;
use serde_json::json;

use crate::support::World;
use crate::support::rollout::Rollout;
use crate::support::shop::{export, shop};

const TABLES: [&str; 6] = ["sessions", "messages", "tool_calls", "extra_results", "usage", "file_changes"];

/// One line a row, without its nulls.
fn query(world: &World, sql: &str) -> Vec<String> {
    let database = Connection::open(world.path("export/sessions.sqlite")).unwrap();
    let mut statement = database.prepare(sql).unwrap();
    let names: Vec<_> = statement.column_names().map(str::to_owned).collect();
    let rows = statement.query_map([], |row| {
        let cells = names.iter().enumerate().filter_map(|(index, name)| match row.get_unwrap(index) {
            Value::Text(text) => Some(format!("{name}={text:?}")),
            Value::Integer(number) => Some(format!("{name}={number}")),
            _ => None,
        });
        Ok(cells.collect::<Vec<_>>().join(" "))
    });
    rows.unwrap().map(Result::unwrap).collect()
}

fn parquet_rows(world: &World, folder: &str) -> Vec<Row> {
    let read = |name: String| {
        let file = std::fs::File::open(world.path("export").join(folder).join(name)).unwrap();
        SerializedFileReader::new(file).unwrap().get_row_iter(None).unwrap().map(Result::unwrap).collect::<Vec<_>>()
    };
    world.files(format!("export/{folder}")).into_keys().flat_map(read).collect()
}

#[test]
fn each_message_call_and_token_is_one_row() {
    let world = shop();
    export(&world, "sqlite");
    let dump = TABLES.map(|table| format!("{table}\n{}", query(&world, &format!("SELECT * FROM {table}")).join("\n")));
    insta::assert_snapshot!(dump.join("\n\n"));
    let usage = world.run("usage --from home --json").json();
    let sums = query(&world, "SELECT sum(total_tokens) AS tokens, count(*) AS responses FROM usage");
    assert_eq!(sums, [format!("tokens={} responses={}", usage["total"]["total"], usage["responses"])]);
    let search = "SELECT role FROM messages WHERE id IN (SELECT rowid FROM messages_fts('cafe OR reasoning:first'))";
    assert_eq!(query(&world, search), [r#"role="assistant""#; 2]);
}

#[test]
fn an_unanswered_call_does_not_take_the_result_of_a_later_prompts_call() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.prompt("one").call("c", "first", json!({}));
    rollout.prompt("two").call("c", "second", json!({})).output("c", "done").save(&world);
    export(&world, "sqlite");
    assert_eq!(query(&world, "SELECT name FROM tool_calls WHERE output = 'done'"), [r#"name="second""#]);
}

#[test]
fn parquet_has_the_same_rows() {
    let world = shop();
    export(&world, "parquet");
    world.run("convert home --format sqlite -o export").success();
    for table in TABLES {
        let count = query(&world, &format!("SELECT count(*) AS rows FROM {table}"));
        assert_eq!(count, [format!("rows={}", parquet_rows(&world, table).len())], "{table}");
    }
}

#[test]
fn parquet_is_partitioned_by_each_rows_month_and_redacted() {
    let (world, mut rollout) = (World::new(), Rollout::new(1));
    rollout.turn("DB_PASSWORD=hunter2").start().prompt("Later");
    rollout.reply("In October").and(json!({"timestamp": "2026-09-30T23:30:00-01:00"})).save(&world);
    let files: Vec<_> = export(&world, "parquet").into_keys().collect();
    insta::assert_snapshot!(files.join("\n"));
    let october = parquet_rows(&world, "messages/provider=codex/month=2026-10");
    assert!(matches!(&october[..], [row] if row.to_string().contains("In October")));
    let all: String = TABLES.iter().flat_map(|table| parquet_rows(&world, table)).map(|row| row.to_string()).collect();
    assert!(all.contains("DB_PASSWORD=[REDACTED]") && !all.to_lowercase().contains("hunter2"));
}
