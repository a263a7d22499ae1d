"""The ledger: which decisions are active and which are effective, given all decisions in order."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import repeat
from typing import Literal

from pairsift.core.trajectories.models import Side

DecisionAction = Literal[
    "keep", "veto", "clear", "flag", "unflag", "approve", "note", "correct", "repair", "unrepair", "undo",
    "mask", "unmask", "mark_error", "unmark_error",
]  # fmt: skip
Verdict = Literal["keep", "veto"]
PAIR_ACTIONS = ("keep", "veto", "clear", "repair", "unrepair")
MASK_ACTIONS = ("mask", "unmask")
STEP_ACTIONS = (*MASK_ACTIONS, "mark_error", "unmark_error")
# A curator has one of these for each step of a trajectory, and one of any other for the entire subject.
PER_STEP_ACTIONS = ("note", *MASK_ACTIONS)
REQUIRED_STEP_ACTIONS = (*PER_STEP_ACTIONS, "mark_error")
# These apply to a trajectory on both sides.
SIDELESS_ACTIONS = ("correct", *STEP_ACTIONS)
CLEARING_ACTIONS = ("clear", "unflag", "unrepair", "unmask", "unmark_error")
EXCLUDING_ACTIONS = ("veto", "flag")

# What a decision sets: a pair's verdict or repair, or a trajectory's rating on one side, notes, return, masks or error.
Topic = Literal["verdict", "repair", "chosen", "rejected", "note", "return", "mask", "error"]
# A topic, and the identity of a pair or trajectory.
type SubjectKey = tuple[Topic, str]

_TOPIC_BY_ACTION: dict[str, Topic] = {
    "note": "note",
    "correct": "return",
    "repair": "repair",
    "unrepair": "repair",
    "mask": "mask",
    "unmask": "mask",
    "mark_error": "error",
    "unmark_error": "error",
}
_ACTIONS_BY_PRECEDENCE: dict[Topic, tuple[DecisionAction, ...]] = {
    "verdict": ("veto", "keep"),
    "repair": ("repair",),
    "chosen": ("flag", "approve"),
    "rejected": ("flag",),
    "note": ("note",),
    "return": ("correct",),
    "mask": ("mask",),
    "error": ("mark_error",),
}

MAX_REASON_LENGTH = 10_000
# Fits a spreadsheet's cell, so that it survives an edit of a decision file.
MAX_RESPONSE_LENGTH = 30_000
# Larger than any real return, and small enough that a margin cannot overflow.
MAX_RETURN = 1e12
PRESET_REASONS = {
    "veto": ("Both fail", "Both succeed", "Different tasks", "Broken environment", "No lesson"),
    "flag": ("Wrong result", "Never finishes", "Lucky or sloppy", "Unsafe", "Wrong answer"),
    "flag_rejected": ("In fact succeeds", "Checker too strict", "Environment fault"),
    "keep": ("Clear contrast", "Signal is a false alarm"),
    "approve": ("Clean run", "Signal is a false alarm"),
}


def normalize_reason(reason: str) -> str:
    """Normalize line endings and NUL characters, so that `reason` is unchanged by a CSV round trip."""
    return reason.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd").strip()


def get_topic(action: DecisionAction, side: Side | None) -> Topic:
    return _TOPIC_BY_ACTION.get(action) or side or "verdict"


@dataclass(frozen=True, slots=True)
class Decision:
    id: int
    action: DecisionAction
    curator: str
    decided_at: str
    reason: str = ""
    side: Side | None = None
    # In the numbering of `Trajectory.original_steps`.
    step: int | None = None
    # The id of the decision that this one undoes, or amends with another reason.
    undoes: int | None = None
    # The corrected return.
    value: float | None = None
    # For `mark_error`: the corrected response, without an end marker.
    response: str = ""

    @property
    def topic(self) -> Topic:
        return get_topic(self.action, self.side)

    @property
    def is_clearing(self) -> bool:
        if self.action == "note":
            return not self.reason
        return self.value is None if self.action == "correct" else self.action in CLEARING_ACTIONS

    @property
    def is_exclusion(self) -> bool:
        return self.action in EXCLUDING_ACTIONS

    @property
    def author_key(self) -> tuple[str, int | None]:
        """A decision supersedes an earlier one with the same key: the curator and, for a note or mask, the step."""
        return self.curator, self.step if self.action in PER_STEP_ACTIONS else None

    def get_time_order(self) -> tuple[str, int]:
        """Order by timestamp before id, so that workspaces agree in whatever order they import each other's files."""
        return self.decided_at, self.id


# All decisions on one subject, oldest first.
type DecisionHistory = tuple[Decision, ...]


class Ledger:
    """Each curator's latest decision is active. Any active veto or flag overrides a keep or an approval."""

    def __init__(self) -> None:
        self.last_id = self.last_repair_id = 0
        self.curators: set[str] = set()
        # By the id of the undone decision.
        self.undo_times: dict[int, str] = {}
        # The subjects of a bulk decision share one tuple, so their effective state is computed once.
        self._histories: dict[Topic, dict[str, DecisionHistory]] = {topic: {} for topic in _ACTIONS_BY_PRECEDENCE}
        self._subjects: dict[int, tuple[Topic, set[str]]] = {}
        self._replacements: dict[int, Mapping[str, str]] = {}
        self.effective_identities: defaultdict[tuple[Topic, DecisionAction], set[str]] = defaultdict(set)
        # By identity. Among several curators' corrections, repairs or error marks, the most recent is effective.
        self.returns: dict[str, float] = {}
        self.repairs: dict[str, str] = {}
        self.errors: dict[str, Decision] = {}
        self.step_corrected_identities: set[str] = set()
        # By identity: the steps that any curator masks.
        self.masks: dict[str, frozenset[int]] = {}

    def apply_decisions(self, decisions: Iterable[tuple[Decision, Mapping[str, str]]]) -> None:
        """Each decision has a mapping from its subjects' identities to, for a repair, their replacements.

        A decision on several steps occurs once for each step, with the same id.
        """
        changed: defaultdict[Topic, set[str]] = defaultdict(set)
        for decision, subjects in decisions:
            topic, subject_ids = self._append_decision(decision, subjects)
            changed[topic].update(subject_ids)
        for topic, changed_identities in changed.items():
            for _, identities in self.group_by_history(topic, changed_identities):
                self._update_effective_state(topic, identities)

    def _append_decision(self, decision: Decision, subjects: Mapping[str, str]) -> tuple[Topic, set[str]]:
        if decision.undoes is not None:
            self.undo_times[decision.undoes] = decision.decided_at
        if decision.action == "repair":
            self._replacements[decision.id] = subjects
        if decision.action == "undo":
            topic, subject_ids = self._subjects[decision.undoes or 0]
        else:
            topic, subject_ids = decision.topic, set(subjects)
            self._subjects.setdefault(decision.id, (topic, set()))[1].update(subject_ids)
            for history, identities in self.group_by_history(topic, subjects):
                self._histories[topic].update(zip(identities, repeat((*history, decision))))
        self.last_id = decision.id
        self.curators.add(decision.curator)
        if topic == "repair":
            self.last_repair_id = decision.id
        return topic, subject_ids

    def get_history(self, topic: Topic, identity: str) -> DecisionHistory:
        return self._histories[topic].get(identity, ())

    def group_by_history(
        self, topic: Topic, identities: Iterable[str] | None = None
    ) -> list[tuple[DecisionHistory, list[str]]]:
        """Group `identities`, by default all subjects of `topic`, by their shared history tuple."""
        histories, groups = self._histories[topic], defaultdict(list)
        for identity in histories if identities is None else identities:
            groups[id(histories.get(identity))].append(identity)
        return [(histories.get(group[0], ()), group) for group in groups.values()]

    def get_active_decisions(self, topic: Topic, identity: str) -> list[Decision]:
        """Return each curator's latest decision that was not undone, unless it clears an earlier one."""
        history = self.get_history(topic, identity)
        latest = {decision.author_key: decision for decision in history if decision.id not in self.undo_times}
        return [decision for decision in latest.values() if not decision.is_clearing]

    def has_active_decision(self, topic: Topic, identity: str, curator: str) -> bool:
        return any(decision.curator == curator for decision in self.get_active_decisions(topic, identity))

    def has_decided(self, topic: Topic, identity: str, curator: str) -> bool:
        return any(decision.curator == curator for decision in self.get_history(topic, identity))

    def find_active_subjects(self, topic: Topic, curator: str) -> list[str]:
        """Return the identities on which `curator` has an active decision."""
        return [
            identity
            for _, identities in self.group_by_history(topic)
            if self.has_active_decision(topic, identities[0], curator)
            for identity in identities
        ]

    def is_bulk(self, decision: Decision) -> bool:
        return len(self._subjects[decision.id][1]) > 1

    def get_replacement(self, decision: Decision, identity: str) -> str | None:
        return self._replacements.get(decision.id, {}).get(identity)

    def get_verdict(self, identity: str) -> Verdict | None:
        if identity in self.effective_identities["verdict", "veto"]:
            return "veto"
        return "keep" if identity in self.effective_identities["verdict", "keep"] else None

    def get_corrected_return(self, identity: str) -> float | None:
        return self.returns.get(identity)

    def _update_effective_state(self, topic: Topic, identities: list[str]) -> None:
        active_decisions = self.get_active_decisions(topic, identities[0])
        actions = {decision.action for decision in active_decisions}
        effective_action = next((action for action in _ACTIONS_BY_PRECEDENCE[topic] if action in actions), None)
        for action in _ACTIONS_BY_PRECEDENCE[topic]:
            if action == effective_action:
                self.effective_identities[topic, action].update(identities)
            else:
                self.effective_identities[topic, action].difference_update(identities)
        newest = max(active_decisions, key=Decision.get_time_order, default=None)
        if topic == "mask":
            steps = frozenset(decision.step or 0 for decision in active_decisions)
            _set_values(self.masks, identities, steps or None)
        elif topic == "return":
            _set_values(self.returns, identities, newest.value if newest else None)
        elif topic == "repair":
            for identity in identities:
                _set_values(self.repairs, [identity], self.get_replacement(newest, identity) if newest else None)
        elif topic == "error":
            _set_values(self.errors, identities, newest)
            self.step_corrected_identities.difference_update(identities)
            self.step_corrected_identities.update(identities if newest and newest.response else ())


def _set_values[Value](values: dict[str, Value], identities: Iterable[str], value: Value | None) -> None:
    """None removes the entries."""
    for identity in identities:
        if value is None:
            values.pop(identity, None)
        else:
            values[identity] = value
