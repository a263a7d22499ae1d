"""The decision history of one row, and the text that describes a history entry."""

from collections.abc import Collection

from pairsift.core.decisions.ledger import CLEARING_ACTIONS, MASK_ACTIONS, PAIR_ACTIONS
from pairsift.services.snapshots import load_pair_row
from pairsift.store.decision_history import HistoryEntry, load_history
from pairsift.store.lookups import load_unpaired_record
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.text import format_ordinal

PAST_TENSE = {
    "keep": "kept",
    "veto": "vetoed",
    "clear": "cleared the verdict on",
    "flag": "flagged",
    "unflag": "took back the word on",
    "approve": "approved",
    "note": "wrote a note on",
    "correct": "corrected the return of",
    "repair": "repaired",
    "unrepair": "took back the repair of",
    "mask": "masked",
    "unmask": "unmasked",
    "mark_error": "marked the error of",
    "unmark_error": "cleared the error mark of",
}


def load_row_history(
    workspace: Workspace, dataset: Dataset, row: int, limit: int = 100, hidden_ids: Collection[int] = ()
) -> list[HistoryEntry]:
    if not dataset.has_pairs:
        return load_history(
            workspace, [load_unpaired_record(workspace, dataset, row).identity], limit=limit, hidden_ids=hidden_ids
        )
    pair_row = load_pair_row(workspace, dataset, row)
    identities = [pair_row[name] for name in ("identity", "chosen_identity", "rejected_identity")]
    return load_history(workspace, identities, limit=limit, hidden_ids=hidden_ids)


def describe_entry(entry: HistoryEntry) -> str:
    decision = entry.original
    verb = PAST_TENSE[decision.action]
    if decision.action == "note" and not decision.reason:
        verb = "took back the note on"
    elif decision.action == "correct" and decision.value is None:
        verb = "took back the correction of"
    elif decision.action in CLEARING_ACTIONS and decision.skipped:
        verb = "found nothing to clear on"
    elif decision.action in MASK_ACTIONS and decision.step is None:
        verb += " steps of"
    elif decision.response:
        verb = "corrected"
    text = f"{verb} {_describe_subject(entry)}" + ("" if decision.value is None else f" to {decision.value:g}")
    return f"Undid: {text}" if entry.target else text[0].upper() + text[1:]


def _describe_subject(entry: HistoryEntry) -> str:
    decision, subject = entry.original, entry.single_subject
    noun = "pair" if decision.action in PAIR_ACTIONS else "run"
    if subject is None:
        matching = f" matching {decision.filter}" if decision.filter else ""
        return f"{decision.subject_count:,} distinct {noun}{'s' * (decision.subject_count != 1)}{matching}"
    if subject.row is None:
        side = f"{decision.side} " if decision.action in ("flag", "unflag") else ""
        text = f"a {side}{noun} of {subject.task_id}" if subject.task_id else f"a {side}{noun}"
    else:
        text = f"the {decision.side} run of row {subject.row}" if noun == "run" else f"row {subject.row}"
    # An ordinal is right both on pages, which count steps from 1, and in commands, which count from 0.
    return text if decision.step is None else f"{text} at its {format_ordinal(decision.step + 1)} step"
