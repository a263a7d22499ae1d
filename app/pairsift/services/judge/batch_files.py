"""Requests and responses in OpenAI's batch format, which `vllm run-batch` also reads and writes."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from pairsift.core.judge.replies import InvalidReplyError
from pairsift.errors import UserError
from pairsift.schemas.judge import JudgeResult, WrittenRequests
from pairsift.services.judge.endpoint import describe_error_body
from pairsift.services.judge.plan import JudgePlan
from pairsift.services.judge.replies import ReplyRecorder, open_reply_recorder
from pairsift.store.judge import find_request, has_any_trajectory, insert_requests
from pairsift.store.models.judge import JudgeRequestRecord
from pairsift.store.workspace import Workspace
from pairsift.utils.files import replace_atomically
from pairsift.utils.progress import ProgressCallback, ignore_progress

# OpenAI's limits for one batch file.
MAX_FILE_REQUEST_COUNT = 50_000
MAX_FILE_BYTES = 200_000_000


def write_requests(plan: JudgePlan, path: Path, on_progress: ProgressCallback = ignore_progress) -> WrittenRequests:
    """Write the unanswered requests to `path`, and those beyond OpenAI's limits to NAME.part2.jsonl and so on."""
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"Cannot write {path}. Name a file in an existing directory.")
    paths: list[Path] = []
    records: list[JudgeRequestRecord] = []
    with open_reply_recorder(plan.workspace) as recorder, ExitStack() as stack:

        def open_next_file() -> BinaryIO:
            paths.append(path.with_stem(f"{path.stem}.part{len(paths) + 1}") if paths else path)
            return stack.enter_context(stack.enter_context(replace_atomically(paths[-1])).open("wb"))

        recorder.restore_cached_replies(plan)
        file, line_count = open_next_file(), 0
        for record, line in _encode_requests(plan, recorder):
            on_progress("Writing requests", len(records), plan.preview.request_count)
            if line_count == MAX_FILE_REQUEST_COUNT or file.tell() + len(line) > MAX_FILE_BYTES:
                file, line_count = open_next_file(), 0
            file.write(line)
            line_count += 1
            records.append(record)
        if not (records or plan.cached_keys):
            raise UserError(f"No request can be written. {recorder.errors[0].message}")
        insert_requests(plan.workspace, records)
    changes = {"request_count": len(records), "errors": recorder.errors, "files": list(map(str, paths))}
    return WrittenRequests.model_validate(dict(plan.preview) | changes)


def _encode_requests(plan: JudgePlan, recorder: ReplyRecorder) -> Iterator[tuple[JudgeRequestRecord, bytes]]:
    for prompt in plan.iterate_pending_prompts():
        try:
            body = prompt.build_body(plan.encode_screenshot)
        except InvalidReplyError as error:
            recorder.record_error(prompt.task_id, str(error))
            continue
        request = {"custom_id": prompt.key, "method": "POST", "url": "/v1/chat/completions", "body": body}
        yield plan.build_record(prompt), f"{json.dumps(request)}\n".encode()


def read_responses(workspace: Workspace, lines: Iterable[bytes]) -> JudgeResult:
    """Store the valid replies. Each other line is an error of the result; `UserError` is raised if none is valid."""
    with open_reply_recorder(workspace) as recorder, workspace.defer_flush():
        for number, line in enumerate(lines, 1):
            if line.strip():
                _read_response(recorder, line, f"Line {number}")
    return recorder.build_result()


def _read_response(recorder: ReplyRecorder, line: bytes, location: str) -> None:
    try:
        output: Any = json.loads(line)
    except ValueError, RecursionError:
        output = None
    if not isinstance(output, dict) or not isinstance(key := output.get("custom_id"), str):
        recorder.record_error(
            "", f"{location} is not a JSON object with a custom_id. Pass the batch's output as JSONL."
        )
    elif "body" in output and "response" not in output:
        recorder.record_error("", f"{location} is a request. Pass the batch's output file, not its input.")
    elif not (record := key.isascii() and find_request(recorder.workspace, key)):
        recorder.record_error("", f"{location} answers no request that this workspace wrote. Check --workspace.")
    elif not has_any_trajectory(recorder.workspace, [identity for identity, _ in record.runs.values()]):
        recorder.record_error(record.task_id, f"{location} is about runs that are no longer in the workspace.")
    else:
        response = output["response"] if isinstance(output.get("response"), dict) else {}
        if output.get("error") or response.get("status_code", 200) != 200:
            cause = describe_error_body(output.get("error") or response.get("body"))
            recorder.record_error(record.task_id, f"The request failed: {cause}")
        else:
            recorder.record_response(record, json.dumps(response.get("body")))
