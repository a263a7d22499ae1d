"""Merging decision files into a ledger. A file has each curator's latest decision on each subject."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from pairsift.core.decisions.ledger import (
    EXCLUDING_ACTIONS,
    PER_STEP_ACTIONS,
    SIDELESS_ACTIONS,
    Decision,
    DecisionAction,
    Ledger,
    Topic,
    get_topic,
)
from pairsift.core.trajectories.models import Side

MergeStatus = Literal["new", "same", "older"]

_CLEARING_ACTION_BY_TOPIC: dict[Topic, DecisionAction] = {
    "verdict": "clear",
    "repair": "unrepair",
    "chosen": "unflag",
    "rejected": "unflag",
    "note": "note",
    "return": "correct",
    "mask": "unmask",
    "error": "unmark_error",
}


class DecisionEntry(NamedTuple):
    """One record of a decision file."""

    identity: str
    action: DecisionAction
    curator: str
    # When it became the curator's latest decision. Empty if the file has no timestamp.
    decided_at: str = ""
    reason: str = ""
    side: Side | None = None
    step: int | None = None
    value: float | None = None
    replacement: str | None = None
    task_id: str = ""
    # False in file format version 1, where `curator` may be a system user name that several people have.
    has_unique_curator: bool = True
    response: str = ""

    @property
    def topic(self) -> Topic:
        return get_topic(self.action, self.side)

    @property
    def author_key(self) -> tuple[str, int | None]:
        return self.curator, self.step if self.action in PER_STEP_ACTIONS else None

    @property
    def key(self) -> tuple[object, ...]:
        """A newer entry supersedes an older one with the same key."""
        return self.topic, self.identity, self.author_key

    @property
    def content(self) -> tuple[object, ...]:
        """Ignores whitespace in `reason`, which spreadsheets and mail clients change."""
        return self.action, self.reason.split(), self.step, self.value, self.replacement, self.response


def iterate_latest_entries(ledger: Ledger, task_ids: Mapping[str, str]) -> Iterator[DecisionEntry]:
    """Yield the entries for the identities in `task_ids`, including those that clear an earlier decision."""
    for topic in _CLEARING_ACTION_BY_TOPIC:
        for history, identities in ledger.group_by_history(topic):
            by_author: defaultdict[object, list[Decision]] = defaultdict(list)
            for decision in history:
                by_author[decision.author_key].append(decision)
            for author_history in by_author.values():
                entry = None
                for identity in filter(task_ids.__contains__, identities):
                    # Only a repair differs between the subjects of a bulk decision.
                    if entry is None or topic == "repair":
                        entry = _build_latest_entry(ledger, identity, author_history)
                    yield entry._replace(identity=identity, task_id=task_ids[identity])


def deduplicate_entries(entries: Iterable[DecisionEntry]) -> list[DecisionEntry]:
    """Keep the newest entry per key. On equal timestamps prefer a veto or flag, then the later entry."""
    by_age = sorted(entries, key=lambda entry: (entry.decided_at, entry.action in EXCLUDING_ACTIONS))
    return list({entry.key: entry for entry in by_age}.values())


def get_latest_entry(entry: DecisionEntry, ledger: Ledger) -> DecisionEntry | None:
    """Return the ledger's latest decision with the key of `entry`."""
    history = _get_history(entry, ledger)
    return _build_latest_entry(ledger, entry.identity, history) if history else None


def get_timestamps(entry: DecisionEntry, ledger: Ledger) -> set[str]:
    """Return every `decided_at` that this workspace may have exported for the key of `entry`."""
    return set(_compute_timestamps(ledger, _get_history(entry, ledger)))


def reassign_entry(entry: DecisionEntry, previous: DecisionEntry, curator: str) -> list[DecisionEntry]:
    """Return entries that clear `previous`, an import of `entry` under a separate name, and record it as `curator`."""
    action, step = _CLEARING_ACTION_BY_TOPIC[entry.topic], entry.author_key[1]
    clearing = DecisionEntry(
        entry.identity, action, previous.curator, side=entry.side, step=step, task_id=entry.task_id
    )
    if previous.content == clearing.content and previous.decided_at >= entry.decided_at:
        return []
    newest = entry if entry.decided_at >= previous.decided_at else previous
    # The reassigned entry is dated last, so that it takes precedence wherever both names are merged again.
    cleared_at = _increment_timestamp(newest.decided_at)
    return [
        clearing._replace(decided_at=cleared_at),
        newest._replace(curator=curator, decided_at=_increment_timestamp(cleared_at), task_id=entry.task_id),
    ]


def merge_entry(
    entry: DecisionEntry, ledger: Ledger, now: str, overwrite: bool = False
) -> tuple[MergeStatus, DecisionEntry | None]:
    """Compare `entry` from a file with `ledger`. Return its status, and the entry to record, if any."""
    latest = get_latest_entry(entry, ledger)
    if latest is None:
        return "new", entry._replace(decided_at=entry.decided_at or now)
    is_newer = entry.decided_at > latest.decided_at
    if entry.content == latest.content:
        # Record the later timestamp, or an entry dated between the two would count as newer.
        return "same", entry if is_newer else None
    if is_newer:
        return "new", entry
    is_manual_edit = entry.decided_at == latest.decided_at and not any(
        decision.decided_at == entry.decided_at
        and _build_entry(ledger, entry.identity, decision).content == entry.content
        for decision in _get_history(entry, ledger)
    )
    if overwrite or is_manual_edit:
        return "new", entry._replace(decided_at=max(now, _increment_timestamp(latest.decided_at)))
    return "older", None


def _get_history(entry: DecisionEntry, ledger: Ledger) -> list[Decision]:
    history = ledger.get_history(entry.topic, entry.identity)
    return [decision for decision in history if decision.author_key == entry.author_key]


def _compute_timestamps(ledger: Ledger, history: list[Decision]) -> Iterator[str]:
    """Yield the timestamp of each decision and undo, made monotonic in case a clock was ahead."""
    latest = ""
    for decision in history:
        latest = decision.decided_at if decision.decided_at >= latest else _increment_timestamp(latest)
        yield latest
        if undone_at := ledger.undo_times.get(decision.id):
            yield undone_at if undone_at >= latest else _increment_timestamp(latest)


def _increment_timestamp(timestamp: str) -> str:
    incremented = datetime.fromisoformat(timestamp) + timedelta(milliseconds=1)
    return incremented.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _build_latest_entry(ledger: Ledger, identity: str, history: list[Decision]) -> DecisionEntry:
    decided_at = max(_compute_timestamps(ledger, history))
    for decision in reversed(history):
        if decision.id not in ledger.undo_times:
            return _build_entry(ledger, identity, decision, decided_at)
    last = history[-1]
    action, side = _CLEARING_ACTION_BY_TOPIC[last.topic], None if last.action in SIDELESS_ACTIONS else last.side
    return DecisionEntry(identity, action, last.curator, decided_at, side=side, step=last.author_key[1])


def _build_entry(ledger: Ledger, identity: str, decision: Decision, decided_at: str = "") -> DecisionEntry:
    return DecisionEntry(
        identity,
        decision.action,
        decision.curator,
        decided_at,
        decision.reason,
        None if decision.action in SIDELESS_ACTIONS else decision.side,
        decision.step,
        decision.value,
        ledger.get_replacement(decision, identity),
        response=decision.response,
    )
