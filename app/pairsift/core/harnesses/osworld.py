"""Splitting OSWorld's traj.jsonl into attempts and turns, and converting its actions."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pairsift.core.harnesses.pyautogui import convert_pyautogui_source
from pairsift.core.rollouts.tool_calls import Call

Record = dict[str, Any]

# The runner sleeps this long before the first step of each attempt.
STARTUP_SECONDS = 60
_CONTROL_ACTIONS: dict[str, Call] = {
    "WAIT": {"action": "wait"},
    "DONE": {"action": "terminate", "status": "success"},
    "FAIL": {"action": "terminate", "status": "failure"},
}


@dataclass
class Attempt:
    # The records of each model reply.
    turns: list[list[Record]] = field(default_factory=list)
    # Only some forks save the first screen.
    first_screenshot: str | None = None
    error: str = ""


def split_attempts(records: list[Record]) -> list[Attempt]:
    """The file is opened for appending, so each rerun of a task adds an attempt."""
    attempts = [Attempt()]
    for record in records:
        if "Error" in record:
            if attempts[-1].error:
                attempts.append(Attempt())
            attempts[-1].error = str(record["Error"]) or "unknown error"
            continue
        if attempts[-1].error or (attempts[-1].turns and _starts_attempt(record, attempts[-1].turns[-1])):
            attempts.append(Attempt())
        turns = attempts[-1].turns
        if "action" not in record:
            if not turns:
                attempts[-1].first_screenshot = record.get("initial_state") or record.get("screenshot_file")
        elif turns and turns[-1][0]["step_num"] == record["step_num"]:
            turns[-1].append(record)
        else:
            turns.append([record])
    return attempts


def find_scored_attempt(attempts: list[Attempt]) -> Attempt | None:
    """Return the attempt that wrote result.txt, or None if several can have.

    An error can follow the score, because the runner saves the screen recording last.
    """
    *earlier_attempts, last_attempt = attempts
    if not last_attempt.error:
        return last_attempt
    candidates = [attempt for attempt in earlier_attempts if attempt.turns]
    if not last_attempt.turns:
        return None
    return last_attempt if not candidates or last_attempt.turns[-1][-1].get("done") else None


def convert_osworld_action(action: Any) -> list[Call]:
    match action:
        case str(name) | {"action_type": str(name)} if name.strip() in _CONTROL_ACTIONS:
            return [_CONTROL_ACTIONS[name.strip()]]
        # The agents for OpenAI's and Anthropic's models wrap the source in an object.
        case str(source) | {"command": str(source)} | {"action_space": "pyautogui", "action": str(source)}:
            return [_CONTROL_ACTIONS[source]] if source in _CONTROL_ACTIONS else convert_pyautogui_source(source)
    return [{"name": "osworld", "arguments": action if isinstance(action, dict) else {"value": action}}]


def _starts_attempt(record: Record, previous_turn: list[Record]) -> bool:
    previous = previous_turn[-1]
    if "action" not in record:
        return "initial_state" in record or record.get("step_num") == 0
    if previous.get("done") or record["step_num"] < previous["step_num"]:
        return True
    if not record["step_num"] == previous["step_num"] == 1:
        return False
    # Either the next action of the first turn, or a rerun of an attempt that was killed after that turn.
    if record.get("response") != previous.get("response"):
        return True
    can_be_rerun = not record.get("response") or record["action"] == previous_turn[0]["action"]
    return can_be_rerun and _compute_gap_seconds(previous, record) >= STARTUP_SECONDS


def _compute_gap_seconds(earlier: Record, later: Record) -> float:
    try:
        start, end = (datetime.fromisoformat(str(record.get("action_timestamp"))[:15]) for record in (earlier, later))
    except ValueError:
        return 0
    return (end - start).total_seconds()
