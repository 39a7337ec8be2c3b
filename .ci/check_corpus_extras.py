#!/usr/bin/env python3
"""Converts recorded homes of Claude Code, Gemini CLI, OpenCode and pi, and holds the archives against the recordings.

A recording is a folder with home/, truth.json (the steps and the agent's own exports) and requests.jsonl (what the
scripted model was sent and answered). Only what the store holds is expected of an archive.

  valid     the archive passes `asr-host validate`
  replies   each reply and each piece of reasoning is the content of a record
  lossless  each native string of 25 or more characters is somewhere in the streams
  calls     each call that the model made is one tool call, with a kind, and each result has a status
  prompts   each typed prompt is one human prompt, and there is no other
  cost      costs equal the agent's own figures, or the stream declares that the store has none
"""

import argparse
import json
import math
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Faults = Iterator[str]

SESSION_FILES = {
    "claude-code": ["projects/**/*.json*", "projects/**/tool-results/*"],
    "gemini-cli": ["tmp/*/chats/**/*.json*"],
    "opencode": ["storage/session/**/*.json", "storage/message/**/*.json", "storage/part/**/*.json"],
    "pi": ["sessions/**/*.jsonl"],
}
SESSION_TABLES = ("message", "part", "session_message", "event")
TYPING = ("print", "stream", "type", "headless", "prompt", "message", "run")
SHORTEST_CHECKED = 25


@dataclass
class Recording:
    truth: Json
    requests: list[Json]
    native: set[str]
    streams: dict[str, list[Json]]

    def __post_init__(self) -> None:
        self.stored = "\0".join(self.native)
        self.records = [record for stream in self.streams.values() for record in stream]
        self.own = [record for record in self.records if "copiedFrom" not in record]

    def declares(self, session: str, loss: str) -> bool:
        return any(loss in record.get("producer", record).get("lossy", []) for record in self.streams[session])

    def responses(self) -> Iterator[list[Json]]:
        return (
            request["response"] for request in self.requests if request["purpose"] == "turn" and request["response"]
        )


def strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (list, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def read_lines(path: Path) -> list[Json]:
    return [json.loads(line) for line in path.read_bytes().split(b"\n") if line.strip()]


def native_strings(provider: str, home: Path) -> Iterator[str]:
    for path in (path for pattern in SESSION_FILES[provider] for path in home.glob(pattern) if path.is_file()):
        if ".jsonl" in path.suffixes:
            yield from strings(read_lines(path))
        else:
            yield from strings(json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_text())
    for path in home.glob("*.db"):
        with closing(sqlite3.connect(path)) as database:
            tables = {name for (name,) in database.execute("select name from sqlite_master")}
            for table in tables.intersection(SESSION_TABLES):
                for (data,) in database.execute(f"select data from {table}"):
                    yield from strings(json.loads(data))


def check_replies(recording: Recording) -> Faults:
    contents = (record.get("content") for record in recording.records if record.get("role") == "assistant")
    said = "\0".join(strings(list(contents)))
    for response in recording.responses():
        for text in (block.get("text") or block.get("thinking") for block in response):
            if text and text in recording.stored and text not in said:
                yield f"no assistant message holds {text!r:.80}"


def check_lossless(recording: Recording) -> Faults:
    kept = "\0".join(strings(recording.records))
    # A queued prompt splits the text around it into parts.
    kept += "\0".join(
        "".join(part.get("text", "") for part in record.get("content", [])) for record in recording.records
    )
    for text in sorted(text for text in recording.native if len(text) >= SHORTEST_CHECKED and text not in kept):
        is_name = text.replace("_", "").replace(".", "").isalnum()
        if not is_name and text.removeprefix("Error: ").split(";base64,")[-1] not in kept:
            yield f"lost {text!r:.80}"


def check_calls(recording: Recording) -> Faults:
    made = Counter[str]()
    for block in (block for response in recording.responses() for block in response):
        if "functionCall" in block:
            call = block["functionCall"]
            made[call["name"]] += all(text in recording.stored for text in strings(call["args"]))
        elif block.get("type") == "tool_use":
            made[block["name"]] += block["id"] in recording.native
    calls = [record for record in recording.own if record["type"] == "tool_call"]
    found = Counter(call["name"] for call in calls if call.get("requestedBy") == "model")
    lacks_calls = any(recording.declares(session, "tool_calls") for session in recording.streams)
    if found - made or (made - found and not lacks_calls):
        yield f"missing {dict(made - found)}, extra {dict(found - made)}"
    yield from (f"call {call['id']} has no kind" for call in calls if "kind" not in call)
    results = (record for record in recording.own if record["type"] == "tool_result")
    yield from (f"result {result['id']} has no status" for result in results if "status" not in result)


def typed_text(step: Json) -> str:
    body = step.get("body", step)
    content = body.get("text") or body.get("message") or body.get("content") or body.get("parts") or ""
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def check_prompts(recording: Recording) -> Faults:
    prompts = []
    for record in recording.own:
        parts = [part for part in record.get("content", []) if part.get("author", record.get("author")) == "human"]
        if parts and record.get("inContext") is not False:
            prompts.append("\n".join(part.get("text", "") for part in parts))
    answered = {request["step"] for request in recording.requests if request["purpose"] == "turn"}
    for step in (step for step in recording.truth["steps"] if step["action"].startswith(TYPING)):
        text = typed_text(step)
        # A command is a prompt only if the model answers it. It is stored apart from its arguments.
        if text.startswith("/"):
            text = text.split()[0] if step["step"] in answered else ""
        if not text or text not in recording.stored:
            continue
        match = next((prompt for prompt in prompts if text in prompt), None)
        if match is not None:
            prompts.remove(match)
        elif not any(recording.declares(session, "queued_prompts") for session in recording.streams):
            yield f"{text!r:.80} is no human prompt"
    yield from (f"{prompt!r:.80} was not typed, or counts twice" for prompt in prompts)


def exported_costs(truth: Json) -> dict[str, float]:
    """What the agent says that each session cost, copies included."""
    exports = truth["exports"]
    match truth["provider"]:
        case "claude-code":
            results = [entry["result"] for entry in exports.get("results", []) if entry.get("result")]
            return {result["session_id"]: result["total_cost_usd"] for result in results}
        case "pi":
            return {session: export["stats"]["cost"] for session, export in exports.items()}
        case "opencode":
            messages = {session: export.get("data", export).get("messages", []) for session, export in exports.items()}
            return {
                session: sum(message.get("info", message).get("cost") or 0 for message in listed)
                for session, listed in messages.items()
            }
    return {}


def check_cost(recording: Recording) -> Faults:
    exported = exported_costs(recording.truth)
    for session in (session["id"] for session in recording.truth["sessions"] if session["id"] in recording.streams):
        stream = recording.streams[session]
        costs = [record for record in stream if "cost" in record]
        each = [record["cost"]["amount"] for record in costs if not record.get("cumulative")]
        if not costs:
            if not recording.declares(session, "cost") and any(record["type"] == "inference" for record in stream):
                yield f"{session} has no cost and does not declare it"
        elif session in exported:
            found = sum(each) if each else costs[-1]["cost"]["amount"]
            # OpenCode's export leaves out undone messages and side calls, which were paid for.
            has_more = recording.truth["provider"] == "opencode" and any(
                record["type"] == "rewind" or "purpose" in record for record in stream
            )
            if not math.isclose(found, exported[session], abs_tol=1e-9) and not (
                has_more and found > exported[session]
            ):
                yield f"{session} costs {found}, but the agent says {exported[session]}"


CHECKS: dict[str, Callable[[Recording], Faults]] = {
    "replies": check_replies,
    "lossless": check_lossless,
    "calls": check_calls,
    "prompts": check_prompts,
    "cost": check_cost,
}


def check_recording(binary: Path, folder: Path, truth: Json, work: Path) -> Faults:
    home, archive = shutil.copytree(folder / "home", work / "home"), work / "archive"
    commands: list[list[str | Path]] = [
        ["convert", "--provider", truth["provider"], home, "-o", archive],
        ["validate", archive],
    ]
    for command in commands:
        run = subprocess.run([binary, *command], capture_output=True, text=True, env={"HOME": str(work)}, check=False)
        if run.returncode != 0:
            yield f"valid: {command[0]} exits {run.returncode}: {(run.stdout + run.stderr).strip()[-200:]}"
            return
    sessions = json.loads((archive / "manifest.json").read_text())["sessions"]
    streams = {entry["sessionId"]: read_lines(archive / entry["path"]) for entry in sessions}
    native = set(native_strings(truth["provider"], home))
    recording = Recording(truth, read_lines(folder / "requests.jsonl"), native, streams)
    for name, check in CHECKS.items():
        faults = list(check(recording))
        if faults:
            yield f"{name}: {faults[0]}" + (f" (and {len(faults) - 1} more)" if faults[1:] else "")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path, help="the asr-host executable")
    parser.add_argument("folders", type=Path, nargs="+", help="recordings, or folders above them")
    arguments = parser.parse_args()
    passed = failed = 0
    for path in sorted(path for folder in arguments.folders for path in folder.rglob("truth.json")):
        truth = json.loads(path.read_text())
        if truth.get("provider") not in SESSION_FILES:
            continue
        with tempfile.TemporaryDirectory() as work:
            faults = list(check_recording(arguments.binary.resolve(), path.parent, truth, Path(work)))
        for fault in faults:
            print(f"{'/'.join(path.parts[-4:-1])}: {fault}")
        passed, failed = passed + (not faults), failed + bool(faults)
    print(f"{passed} passed, {failed} failed")
    return 1 if failed or not passed else 0


if __name__ == "__main__":
    sys.exit(main())
