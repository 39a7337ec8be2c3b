"""Exports homes in every format and checks the results. `check-exports` installs what this needs."""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb
import export_formats as formats
from export_formats import Tokens

Check = Callable[[Path, Tokens], Iterator[str]]
MOST_SHOWN = 5
ONLY_SEARCHED = ("html", "markdown", "sqlite", "parquet")


def run(binary: Path, scratch: Path, *arguments: str | Path) -> subprocess.CompletedProcess[str]:
    environment = {"HOME": str(scratch), "TZ": "UTC"}
    return subprocess.run([binary, *arguments], env=environment, capture_output=True, text=True, check=False)


def usage_tokens(printed: str) -> Tokens:
    total = json.loads(printed)["total"]
    given, produced = total.get("input", {}), total.get("output", {})
    return formats.tokens(
        given.get("total"),
        given.get("cacheRead"),
        given.get("cacheWrite"),
        produced.get("total"),
        produced.get("reasoning"),
    )


def secret_answers(home: Path) -> set[bytes]:
    truth = home.parent / "truth.json"
    secrets: list[str] = json.loads(truth.read_bytes()).get("secret_answers", []) if truth.is_file() else []
    return {spelling.encode() for secret in secrets for spelling in (secret, json.dumps(secret)[1:-1])}


def contents(file: Path) -> bytes:
    if file.suffix != ".parquet":
        return file.read_bytes()
    rows = duckdb.execute("SELECT to_json(row) FROM read_parquet(?) row", [str(file)]).fetchall()
    return "".join(row for (row,) in rows).encode()


def leaks(secrets: set[bytes], folder: Path) -> Iterator[str]:
    for file in folder.rglob("*") if secrets else ():
        if file.is_file() and any(secret in contents(file) for secret in secrets):
            yield f"{file.relative_to(folder)} holds a secret answer"


def check_home(binary: Path, home: Path, checks: dict[str, Check]) -> Iterator[str]:
    if secrets := secret_answers(home):
        checks = checks | {name: lambda _folder, _tokens: iter(()) for name in ONLY_SEARCHED}
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        usage = run(binary, scratch, "usage", "--from", home, "--json")
        if not usage.stdout:
            yield f"usage: {usage.stderr.strip()}"
            return
        if usage.returncode and run(binary, scratch, "list", "--from", home, "--json").stdout.strip() == "[]":
            print(f"SKIPPED: {home}, which has no session")
            return
        for index, (format_arguments, check) in enumerate(checks.items()):
            folder = scratch / str(index)
            done = run(binary, scratch, "convert", home, "-o", folder, "--format", *format_arguments.split())
            # A home with an unreadable source exits with 1, and must still give the rest.
            if done.returncode > usage.returncode or not folder.is_dir():
                yield f"{format_arguments}: exit {done.returncode}: {done.stderr.strip()}"
                continue
            try:
                faults = [*check(folder, usage_tokens(usage.stdout)), *leaks(secrets, folder)]
            except (ValueError, KeyError, OSError) as error:
                faults = [repr(error)]
            yield from (f"{format_arguments}: {fault[:400]}" for fault in faults[:MOST_SHOWN])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--asr-schema", type=Path, required=True)
    parser.add_argument("binary", type=Path)
    parser.add_argument("homes", type=Path, nargs="+")
    arguments = parser.parse_args()

    schema = formats.asr_schema(arguments.asr_schema)
    if schema is None:
        print(f"SKIPPED: the ASR 0.1 schema, which is not at {arguments.asr_schema}")
    if sys.version_info < (3, 12):
        print("SKIPPED: Harbor's validator, which needs Python 3.12 or later")
    checks: dict[str, Check] = {
        "asr-0.1": partial(formats.check_asr, schema),
        "atif": formats.check_atif,
        "otlp": formats.check_otlp,
        "chat": partial(formats.check_chat, True),
        "chat --dialect open-model": partial(formats.check_chat, False),
    }
    failed = 0
    for home in arguments.homes:
        faults = list(check_home(arguments.binary.resolve(), home.resolve(), checks))
        failed += bool(faults)
        for fault in faults:
            print(f"FAIL {home}: {fault}", flush=True)
    print(f"JSON exports: {len(arguments.homes) - failed} of {len(arguments.homes)} homes pass")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
