#!/usr/bin/env python3
"""Checks the SQLite and Parquet exports with readers that share no code with them.

Usage: check_tables.py BINARY HOME...    Needs the `duckdb` package.
"""

import json
import math
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb

Query = Callable[[str], Sequence[tuple[Any, ...]]]

TABLES = ["sessions", "messages", "tool_calls", "extra_results", "usage", "file_changes"]
TOKENS = {
    "input_tokens": ("input", "total"),
    "cache_read_tokens": ("input", "cacheRead"),
    "cache_write_tokens": ("input", "cacheWrite"),
    "output_tokens": ("output", "total"),
    "reasoning_tokens": ("output", "reasoning"),
}


class Mismatch(Exception):
    pass


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise Mismatch(f"{what}: found {found!r:.300}, expected {wanted!r:.300}")


def check_usage(reader: str, query: Query, usage: dict[str, Any]) -> None:
    for column, (side, member) in TOKENS.items():
        [(found,)] = query(f"SELECT sum({column}) FROM usage")
        expect(f"{reader} {column}", found, usage["total"].get(side, {}).get(member))
    expect(f"{reader} total", query("SELECT sum(total_tokens) FROM usage"), [(usage["total"].get("total"),)])
    expect(f"{reader} responses", query("SELECT count(*) FROM usage WHERE is_response"), [(usage["responses"],)])
    rows = query("SELECT currency, sum(cost) FROM usage WHERE cost IS NOT NULL GROUP BY 1")
    costs: dict[str, float] = {row[0]: row[1] for row in rows}
    expect(f"{reader} currencies", costs.keys(), usage.get("cost", {}).keys())
    for currency, cost in costs.items():
        if not math.isclose(cost, usage["cost"][currency], abs_tol=1e-9):
            expect(f"{reader} cost", cost, usage["cost"][currency])


def check_counts(reader: str, query: Query) -> None:
    counted = {
        "prompts": "messages WHERE is_prompt",
        "tool_calls": "tool_calls WHERE requested_by IN ('model', 'code')",
    }
    for column, rows in counted.items():
        expect(
            f"{reader} {column}", query(f"SELECT count(*) FROM {rows}"), query(f"SELECT sum({column}) FROM sessions")
        )


def check_same_rows(lite: sqlite3.Connection, duck: duckdb.DuckDBPyConnection, table: str) -> None:
    columns = [name for _, name, *_ in lite.execute(f"PRAGMA table_info({table})") if name != "id"]
    spelled = [f"strftime({name}, '%Y-%m-%dT%H:%M:%S.%gZ')" if name.endswith("time") else name for name in columns]
    rest = f"FROM {table} ORDER BY session, seq"
    rows = duck.execute(f"SELECT {', '.join(spelled)} {rest}").fetchall()
    expect(f"rows of {table}", rows, lite.execute(f"SELECT {', '.join(columns)} {rest}").fetchall())
    misplaced = f"SELECT count(*) FROM {table} WHERE month != coalesce(strftime(time, '%Y-%m'), 'unknown')"
    expect(f"rows of {table} in the wrong month", duck.execute(misplaced).fetchall(), [(0,)])


def check(binary: Path, home: Path, scratch: Path) -> None:
    def run(*arguments: str) -> str:
        command = [str(binary), *arguments, str(home)]
        done = subprocess.run(
            command, cwd=scratch, env={"HOME": str(scratch)}, capture_output=True, text=True, check=False
        )
        # Status 1 also stands for a home with a damaged file, whose other sessions are still exported.
        if done.returncode not in (0, 1):
            raise Mismatch(done.stderr)
        return done.stdout

    if not json.loads(run("list", "--json", "--from")):
        return
    usage = json.loads(run("usage", "--json", "--from"))
    run("convert", "--format", "sqlite", "-o", "tables.sqlite")
    run("convert", "--format", "parquet", "-o", "tables")
    with closing(sqlite3.connect(scratch / "tables.sqlite")) as lite, duckdb.connect() as duck:
        expect("integrity", lite.execute("PRAGMA integrity_check").fetchall(), [("ok",)])
        lite.execute("INSERT INTO messages_fts (messages_fts, rank) VALUES ('integrity-check', 1)")
        duck.execute("SET TimeZone = 'UTC'")
        for table in TABLES:
            duck.read_parquet(f"{scratch}/tables/{table}/**/*.parquet", hive_partitioning=True).create_view(table)
            check_same_rows(lite, duck, table)
        readers: dict[str, Query] = {
            "SQLite": lambda sql: lite.execute(sql).fetchall(),
            "DuckDB": lambda sql: duck.execute(sql).fetchall(),
        }
        for reader, query in readers.items():
            check_usage(reader, query, usage)
            check_counts(reader, query)


def main() -> int:
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    binary, *homes = (Path(argument).resolve() for argument in sys.argv[1:])
    failures = 0
    for home in homes:
        with tempfile.TemporaryDirectory() as scratch:
            try:
                check(binary, home, Path(scratch))
            except (Mismatch, ValueError, sqlite3.Error, duckdb.Error) as error:
                print(f"{home}: {error}")
                failures += 1
    print(f"tables: {len(homes) - failures} of {len(homes)} homes pass")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
