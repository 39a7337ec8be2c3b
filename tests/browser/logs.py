"""Writes session logs in pi's format, which is the shortest to spell."""

import copy
import json
from datetime import datetime, timedelta
from pathlib import Path
from typing import Self

Json = dict[str, object]


class Log:
    """Each entry is a child of `leaf`; setting that to an earlier entry undoes those after it."""

    def __init__(self, name: str, cwd: str = "/work/shop", start: str = "2026-03-02T09:00:00") -> None:
        self.name = name
        self.model = "model-a"
        self.leaf: str | None = None
        self.time = datetime.fromisoformat(start)
        self.lines: list[Json] = [{"type": "session", "version": 3, "id": name, "timestamp": self.tick(), "cwd": cwd}]

    def tick(self) -> str:
        self.time += timedelta(seconds=7)
        return f"{self.time.isoformat()}.000Z"

    def entry(self, kind: str, **members: object) -> Self:
        parent, self.leaf = self.leaf, f"{self.name}-{len(self.lines)}"
        self.lines.append({"type": kind, "id": self.leaf, "parentId": parent, "timestamp": self.tick(), **members})
        return self

    def prompt(self, text: str, *parts: Json) -> Self:
        return self.entry("message", message={"role": "user", "content": [{"type": "text", "text": text}, *parts]})

    def respond(self, part: Json, **members: object) -> Self:
        usage = {"input": 1200, "output": 80, "cacheRead": 0, "cacheWrite": 0}
        message = {"role": "assistant", "content": [part], "model": self.model, "usage": usage, "stopReason": "stop"}
        return self.entry("message", message=message | {"responseId": f"{self.name}-{len(self.lines)}"} | members)

    def reply(self, text: str) -> Self:
        return self.respond({"type": "text", "text": text})

    def tool(self, name: str, arguments: Json, output: str, **members: object) -> Self:
        call = f"call-{self.name}-{len(self.lines)}"
        self.respond({"type": "toolCall", "id": call, "name": name, "arguments": arguments}, stopReason="toolUse")
        content = [{"type": "text", "text": output}]
        result = {"role": "toolResult", "toolCallId": call, "toolName": name, "content": content, "isError": False}
        return self.entry("message", message=result | members)

    def fork(self, name: str) -> Self:
        fork = copy.deepcopy(self)
        fork.name = name
        fork.lines[0] |= {"id": name, "timestamp": fork.tick(), "parentSession": str(self.path(Path("/home")))}
        return fork

    def path(self, home: Path) -> Path:
        return home / "sessions" / "--work--" / f"2026-03-02T09-00-00-000Z_{self.name}.jsonl"

    def save(self, home: Path) -> None:
        self.path(home).parent.mkdir(parents=True, exist_ok=True)
        self.path(home).write_text("".join(json.dumps(line) + "\n" for line in self.lines))
