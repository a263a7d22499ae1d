"""Sending a plan's requests concurrently. Each reply is stored as it arrives, so an interrupted run resumes."""

from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager
from itertools import islice

from anyio import to_thread
from anyio.from_thread import BlockingPortal, start_blocking_portal
from filelock import Timeout

from pairsift.core.judge.prompts import JudgePrompt
from pairsift.core.judge.replies import InvalidReplyError
from pairsift.errors import ConflictError, UserError
from pairsift.schemas.judge import JudgeRequest, JudgeResult
from pairsift.services.judge.endpoint import Endpoint, EndpointUnavailableError, normalize_base_url
from pairsift.services.judge.plan import JudgePlan
from pairsift.services.judge.replies import ReplyRecorder, open_reply_recorder
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import PROGRESS_INTERVAL_S, ProgressCallback, ignore_progress

JUDGE_LOCK = "judge"
# After this many consecutive requests found the endpoint unavailable, no more are sent.
MAX_UNAVAILABLE_COUNT = 8
RUNNING_MESSAGE = "A judge is already running in this workspace. Wait for it, so that no request is sent twice."


def require_base_url(request: JudgeRequest) -> str:
    if not request.base_url:
        raise UserError("Name the endpoint with --base-url, such as http://localhost:8000/v1.")
    return normalize_base_url(request.base_url)


def send_requests(plan: JudgePlan, on_progress: ProgressCallback = ignore_progress) -> JudgeResult:
    """Raises `UserError` if nothing could be judged, or if the endpoint rejects the key or stops responding."""
    base_url = require_base_url(plan.request)
    with _lock_judge(plan.workspace), open_reply_recorder(plan.workspace) as recorder:
        recorder.restore_cached_replies(plan)
        if plan.pending_groups:
            endpoint = Endpoint(base_url)
            # An event loop in its own thread: unlike threads, its requests can be cancelled.
            with start_blocking_portal() as portal, portal.wrap_async_context_manager(endpoint.client):
                _send_pending_requests(plan, recorder, endpoint, portal, on_progress)
    return recorder.build_result()


@contextmanager
def _lock_judge(workspace: Workspace) -> Iterator[None]:
    try:
        lock = workspace.get_lock(JUDGE_LOCK).acquire(timeout=1)
    except Timeout:
        raise ConflictError(RUNNING_MESSAGE) from None
    with lock:
        yield


def _send_pending_requests(
    plan: JudgePlan, recorder: ReplyRecorder, endpoint: Endpoint, portal: BlockingPortal, on_progress: ProgressCallback
) -> None:
    async def send_prompt(prompt: JudgePrompt) -> str:
        return await endpoint.send_request(await to_thread.run_sync(prompt.build_body, plan.encode_screenshot))

    prompts = plan.iterate_pending_prompts()
    running: dict[Future[str], JudgePrompt] = {}
    completed_count = unavailable_count = 0
    # Once it is set, the running requests are still awaited, since they are paid for.
    fatal_error: UserError | None = None
    try:
        while True:
            on_progress("Judging", completed_count, plan.preview.request_count)
            for prompt in islice(prompts, 0 if fatal_error else plan.request.concurrency - len(running)):
                running[portal.start_task_soon(send_prompt, prompt)] = prompt
            if not running:
                break
            for future in wait(running, PROGRESS_INTERVAL_S, FIRST_COMPLETED).done:
                prompt = running.pop(future)
                completed_count += 1
                try:
                    recorder.record_response(plan.build_record(prompt), future.result())
                    unavailable_count = 0
                except InvalidReplyError as error:
                    recorder.record_error(prompt.task_id, str(error))
                    unavailable_count += isinstance(error, EndpointUnavailableError)
                    if unavailable_count >= MAX_UNAVAILABLE_COUNT:
                        fatal_error = UserError(f"Stopped after {unavailable_count} failures in a row. {error}")
                except UserError as error:
                    fatal_error = error
    finally:
        for future in running:
            future.cancel()
    if fatal_error:
        saved = " The replies so far are saved, and the next run resumes." if recorder.answered_count else ""
        raise UserError(f"{fatal_error}{saved}")
