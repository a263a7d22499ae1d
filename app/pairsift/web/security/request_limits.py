"""Limits on a request's body size, its JSON depth, and the tokenizer and model paths that it may name."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from fastapi import HTTPException, Request
from starlette.types import Message, Receive

from pairsift.core.roles import User
from pairsift.store.datasets import list_datasets
from pairsift.store.exports import list_exports
from pairsift.store.workspace import Workspace

MAX_BODY_BYTES = 16 << 20
MAX_UPLOAD_BYTES = 100 << 30
# An unauthenticated request carries only a token.
MAX_ANONYMOUS_BODY_BYTES = 4096
MAX_JSON_DEPTH = 32
JSON_DEPTH_MESSAGE = f"The request's JSON is nested deeper than {MAX_JSON_DEPTH} levels, which is the limit."
# Fields whose value the server loads, from a directory or from the Hub.
MODEL_FIELDS = ("tokenizer", "model", "reference", "tasks_directory")
HUB_ID_PATTERN = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?", re.ASCII)
FORM_CONTENT_TYPES = ("application/x-www-form-urlencoded", "multipart/form-data")


def limit_body_size(request: Request, max_bytes: int) -> Receive:
    """Raise HTTP 413 immediately if Content-Length exceeds `max_bytes`, or else when the received body does."""
    shift, unit = (30, "GB") if max_bytes >> 30 else (20, "MB") if max_bytes >> 20 else (0, "bytes")
    size_error = HTTPException(413, f"The request is larger than {max_bytes >> shift} {unit}. Send less at a time.")
    content_length, received_bytes = request.headers.get("content-length", ""), 0
    if content_length.isdecimal() and float(content_length) > max_bytes:
        raise size_error

    async def receive() -> Message:
        nonlocal received_bytes
        message = await request.receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > max_bytes:
            raise size_error
        return message

    return receive


def replay_body(body: bytes, receive_next: Receive) -> Receive:
    pending_messages: list[Message] = [{"type": "http.request", "body": body}]

    async def receive() -> Message:
        return pending_messages.pop() if pending_messages else await receive_next()

    return receive


async def parse_body_fields(request: Request) -> list[tuple[str, object]]:
    """Return (name, value) for each form field and each JSON key at any depth."""
    body = await request.body()
    fields: list[tuple[str, object]] = []
    if request.headers.get("content-type", "").lower().startswith(FORM_CONTENT_TYPES):
        async with request.form(max_part_size=MAX_BODY_BYTES) as form:
            fields += form.multi_items()
    try:
        parsed = json.loads(body)
    except ValueError:  # the route reports invalid JSON
        return fields
    except RecursionError:
        raise HTTPException(400, JSON_DEPTH_MESSAGE) from None
    return [*fields, *_iterate_json_fields(parsed, 1)] if isinstance(parsed, dict | list) else fields


def find_model_names(fields: Iterable[tuple[str, object]]) -> list[str]:
    return [value for name, value in fields if name in MODEL_FIELDS and isinstance(value, str) and value.strip()]


def authorize_model_names(workspace: Workspace, user: User, names: list[str], directories: Iterable[Path]) -> None:
    """Only the owner may name a model: a Hub id, a path under `directories`, or a dataset's or export's tokenizer."""
    if not user.is_owner:
        raise HTTPException(403, "Only the owner may name a tokenizer or model. Leave that field empty.")
    trusted_names = {dataset.tokenizer for dataset in list_datasets(workspace)}
    # The export form remembers the last tokenizer.
    trusted_names |= {export.summary.get("render_options", {}).get("tokenizer") for export in list_exports(workspace)}
    # Check both forms, because only some routes strip whitespace.
    for name in {*names, *map(str.strip, names)} - trusted_names:
        if not _is_hub_id(name) and not _is_in_directories(name, directories):
            advice = "Restart the server with its directory in PAIRSIFT_ALLOW."
            raise HTTPException(403, f"{name[:200]} is not in a directory that this server may read. {advice}")


def _is_hub_id(name: str) -> bool:
    """An existing path of the same name would take precedence over the Hub id."""
    return bool(HUB_ID_PATTERN.fullmatch(name.strip())) and not os.path.lexists(name)


def _is_in_directories(name: str, allowed_directories: Iterable[Path]) -> bool:
    try:
        path = Path(name).expanduser().resolve()
    except OSError, RuntimeError, ValueError:  # an unknown ~user, a symlink loop or a null byte
        return False
    return any(path.is_relative_to(directory) for directory in allowed_directories)


def _iterate_json_fields(value: dict[str, object] | list[object], depth: int) -> Iterator[tuple[str, object]]:
    if depth > MAX_JSON_DEPTH:
        raise HTTPException(400, JSON_DEPTH_MESSAGE)
    if isinstance(value, dict):
        yield from value.items()
    for child in value.values() if isinstance(value, dict) else value:
        if isinstance(child, dict | list):
            yield from _iterate_json_fields(child, depth + 1)
