"""One check for each JSON export. Each takes the export's folder and what `usage` counted, and yields faults."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import json_format  # type: ignore[import-untyped]
from jsonschema import Draft202012Validator  # type: ignore[import-untyped]
from mistral_common.exceptions import MistralCommonException
from mistral_common.protocol.instruct.converters import convert_openai_messages
from mistral_common.protocol.instruct.validator import MistralRequestValidatorV13, ValidationMode
from openai.types.chat import ChatCompletionMessageParam
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from pydantic import TypeAdapter

Json = dict[str, Any]
Tokens = Counter[str]

OPENAI_MESSAGE: TypeAdapter[ChatCompletionMessageParam] = TypeAdapter(ChatCompletionMessageParam)
LONGEST_OTLP_LINE = 1 << 20
REQUIRED_ATTRIBUTE = {"chat": "gen_ai.provider.name", "execute_tool": "gen_ai.tool.name"}


def tokens(*counts: int | str | None) -> Tokens:
    names = ("input", "cache read", "cache write", "output", "reasoning")
    return +Counter({name: int(count or 0) for name, count in zip(names, counts, strict=True)})


def compare(found: Tokens, expected: Tokens) -> Iterator[str]:
    if found != expected:
        yield f"tokens are {dict(found)}, but usage counts {dict(expected)}"


def parse(text: str | bytes) -> Any:
    """Refuses repeated keys and lone surrogates."""

    def unique(members: list[tuple[str, Any]]) -> Json:
        if len(dict(members)) < len(members):
            raise ValueError(f"repeated key among {[key for key, _ in members]}")
        return dict(members)

    value = json.loads(text, object_pairs_hook=unique)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def read_lines(file: Path) -> list[Json]:
    *lines, rest = file.read_bytes().split(b"\n")
    if rest:
        raise ValueError(f"{file.name} does not end in a line feed")
    return [parse(line.decode()) for line in lines]


def repeated(values: list[str]) -> list[str]:
    return [value for value, count in Counter(values).items() if count > 1]


def asr_schema(path: Path) -> Draft202012Validator | None:
    if not path.is_file():
        return None
    return Draft202012Validator(json.loads(path.read_bytes()), format_checker=Draft202012Validator.FORMAT_CHECKER)


def asr_stream_faults(records: list[Json]) -> Iterator[str]:
    def of(kind: str) -> list[Json]:
        return [record for record in records if record["type"] == kind]

    missing = {loss for record in of("session") + of("session_info") for loss in record.get("missing", [])}
    parts = [part for record in records for part in record.get("content", [])]
    rules = {
        "ASR-002: line 1, and no other, is a session": of("session") == records[:1] != [],
        "ASR-007: ids are unique": not repeated([record["id"] for record in records]),
        "ASR-015: no opaque state": not any("opaque" in part or part["type"] == "opaque" for part in parts),
        "ASR-026: one result for a call": not repeated([r["callId"] for r in of("tool_result") if "callId" in r]),
        "ASR-035: an unknown model is declared": "model" in missing or all("model" in r for r in of("inference")),
        "ASR-061: no annotations": not of("annotation"),
        "ASR-070: call IDs are unique": not repeated([record["callId"] for record in of("tool_call")]),
    }
    yield from (f"breaks {rule}" for rule, holds in rules.items() if not holds)


def check_asr(schema: Draft202012Validator | None, folder: Path, expected: Tokens) -> Iterator[str]:
    names = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens")
    found = Tokens()
    for file in folder.glob("*/*.jsonl"):
        records = read_lines(file)
        yield from (f"{file.name} {fault}" for fault in asr_stream_faults(records))
        for record in records:
            for error in schema.iter_errors(record) if schema else ():
                yield f"{file.name} {record['id']} {error.json_path}: {error.message}"
            if record["type"] == "inference" and "copiedFrom" not in record:
                found += tokens(*map(record.get("usage", {}).get, names))
    yield from compare(found, expected)


def harbor_faults(file: Path) -> Iterator[str]:
    if sys.version_info >= (3, 12):
        from harbor.utils.trajectory_validator import TrajectoryValidator  # type: ignore[import-untyped]

        validator = TrajectoryValidator()
        validator.validate(file)
        yield from validator.get_errors()


def atif_tokens(metrics: Json, prefix: str = "") -> Tokens:
    extra = metrics.get("extra", {})
    given, cached, produced = (metrics.get(f"{prefix}{name}_tokens") for name in ("prompt", "cached", "completion"))
    return tokens(given, cached, extra.get("cache_write_tokens"), produced, extra.get("reasoning_tokens"))


def check_atif(folder: Path, expected: Tokens) -> Iterator[str]:
    found = Tokens()
    for file in folder.glob("*/*.json"):
        yield from (f"{file.name} {fault}" for fault in harbor_faults(file))
        trajectory = parse(file.read_bytes())
        totals = trajectory["final_metrics"]
        added = atif_tokens(totals.get("extra", {}).get("without_step", {}))
        for step in trajectory["steps"]:
            added += Tokens() if step.get("is_copied_context") else atif_tokens(step.get("metrics", {}))
            for result in step.get("observation", {}).get("results", []):
                for reference in result.get("subagent_trajectory_ref", []):
                    if not (file.parent / reference.get("trajectory_path", "")).exists():
                        yield f"{file.name} refers to {reference}, which is not there"
        if added != atif_tokens(totals, "total_"):
            yield f"{file.name} has totals that are not the sum of its steps"
        found += added + atif_tokens(trajectory["extra"].get("undone", {}))
    yield from compare(found, expected)


def span_faults(span: Json, attributes: Json, ids: set[tuple[str, str]]) -> Iterator[str]:
    # The protobuf parser takes IDs for base64, so it would pass any.
    for holder in (span, *span.get("links", [])):
        for key, digits in (("traceId", 32), ("spanId", 16)):
            if not re.fullmatch(f"(?!0+$)[0-9a-f]{{{digits}}}", holder[key]):
                yield f"has the {key} {holder[key]}"
    if "parentSpanId" in span and (span["traceId"], span["parentSpanId"]) not in ids:
        yield "has a parent that is not in its trace"
    if int(span["endTimeUnixNano"]) < int(span["startTimeUnixNano"]):
        yield "ends before it starts"
    if len(attributes) < len(span["attributes"]):
        yield "repeats an attribute"
    required = REQUIRED_ATTRIBUTE.get(attributes.get("gen_ai.operation.name", ""))
    if required and required not in attributes:
        yield f"lacks {required}"
    for key in ("gen_ai.input.messages", "gen_ai.output.messages", "gen_ai.system_instructions"):
        parse(attributes.get(key, "[]"))


def check_otlp(folder: Path, expected: Tokens) -> Iterator[str]:
    file, spans = folder / "traces.jsonl", []
    if any(len(line) > LONGEST_OTLP_LINE for line in file.read_bytes().split(b"\n")):
        yield "a line is longer than the Collector reads"
    for request in read_lines(file):
        try:
            json_format.ParseDict(request, ExportTraceServiceRequest())
        except json_format.ParseError as error:
            yield str(error)
        spans += [
            span for group in request["resourceSpans"] for scope in group["scopeSpans"] for span in scope["spans"]
        ]
    ids, found = {(span["traceId"], span["spanId"]) for span in spans}, Tokens()
    if len(ids) < len(spans):
        yield "a span ID is used twice"
    names = (
        "input_tokens",
        "cache_read.input_tokens",
        "cache_write.input_tokens",
        "output_tokens",
        "reasoning.output_tokens",
    )
    for span in spans:
        attributes = {item["key"]: next(iter(item["value"].values())) for item in span["attributes"]}
        yield from (f"span {span['spanId']} {fault}" for fault in span_faults(span, attributes, ids))
        found += tokens(*(attributes.get(f"gen_ai.usage.{name}") for name in names))
    yield from compare(found, expected)


def example_faults(is_openai: bool, messages: list[Json]) -> Iterator[str]:
    try:
        validator: MistralRequestValidatorV13 = MistralRequestValidatorV13(ValidationMode.finetuning)
        unweighted = [{key: value for key, value in message.items() if key != "weight"} for message in messages]
        validator.validate_messages(convert_openai_messages(unweighted))
    except MistralCommonException as error:
        yield str(error)
    for message in messages if is_openai else ():
        # Lists are validated only as they are read.
        checked: Json = dict(OPENAI_MESSAGE.validate_python(message))
        _ = [*checked.get("tool_calls", []), *(checked.get("content") or [])]
    for call in (call for message in messages for call in message.get("tool_calls", [])):
        arguments = call["function"]["arguments"]
        if not isinstance(parse(arguments) if is_openai else arguments, dict):
            yield f"the arguments of {call['id']} are no object"
    if messages[-1].get("weight") != 1:
        yield "its last message is not trained on"


def check_chat(is_openai: bool, folder: Path, _: Tokens) -> Iterator[str]:
    examples = read_lines(folder / "chat.jsonl")
    for example, source in zip(examples, read_lines(folder / "provenance.ndjson"), strict=True):
        messages = example["messages"]
        yield from (f"{source['session']}: {fault}" for fault in example_faults(is_openai, messages))
        if sum(message.get("weight", 0) for message in messages) != source["trained"]["messages"]:
            yield f"{source['session']}: the provenance is another example's"
