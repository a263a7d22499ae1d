"""Hiding other curators' decisions on the subjects of a blind review."""

from collections import defaultdict
from collections.abc import Collection
from typing import get_args

from pairsift.core.decisions.ledger import Decision, Ledger, Topic


def copy_visible_decisions(ledger: Ledger, curator: str, hidden_identities: Collection[str]) -> Ledger:
    """Return `ledger` without other curators' decisions on `hidden_identities`.

    Repairs are retained, because they determine which trajectory a pair contains.
    """
    subjects: defaultdict[Decision, dict[str, str]] = defaultdict(dict)
    for topic in get_args(Topic):
        for history, identities in ledger.group_by_history(topic):
            visible_identities = [identity for identity in identities if identity not in hidden_identities]
            for decision in history:
                for identity in identities if decision.curator == curator or topic == "repair" else visible_identities:
                    subjects[decision][identity] = ledger.get_replacement(decision, identity) or ""
    visible = Ledger()
    visible.undo_times = dict(ledger.undo_times)
    visible.apply_decisions(sorted(subjects.items(), key=lambda item: item[0].id))
    visible.last_id, visible.last_repair_id = ledger.last_id, ledger.last_repair_id
    return visible


def find_hidden_decision_ids(ledger: Ledger, curator: str, hidden_identities: Collection[str]) -> set[int]:
    return {
        decision.id
        for topic in get_args(Topic)
        for history, _ in ledger.group_by_history(topic, hidden_identities)
        for decision in history
        if decision.curator != curator
    }
