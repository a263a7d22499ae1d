"""The agreement report: disagreements between curators, Krippendorff's alpha and activity per curator."""

from pairsift.core.decisions.agreement import Ratings, compute_agreement, find_conflicting_decisions, get_first_ratings
from pairsift.core.decisions.ledger import Decision, SubjectKey, Topic
from pairsift.schemas.agreement import (
    AgreementReport,
    ConflictingDecision,
    CuratorActivity,
    Disagreement,
    DisagreementKind,
)
from pairsift.store import lookups
from pairsift.store.decision_queries import count_curator_decisions
from pairsift.store.decisions import lock_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace

_KIND_BY_TOPIC: dict[Topic, DisagreementKind] = {"verdict": "pair", "chosen": "run", "return": "return"}


def build_agreement_report(workspace: Workspace, dataset: Dataset | None = None) -> AgreementReport:
    """`dataset` restricts the disagreements and alpha. Curator activity always covers the workspace."""
    subjects = _find_shared_subjects(workspace)
    if dataset:
        unknown = lookups.find_unknown_identities(workspace, (identity for _, identity in subjects), dataset)
        subjects = [(topic, identity) for topic, identity in subjects if identity not in unknown]
    # Outside the ledger's lock, so that no decision waits for these queries.
    locations = lookups.locate_pairs(workspace, (identity for topic, identity in subjects if topic == "verdict"))
    locations |= lookups.locate_trajectories(
        workspace, (identity for topic, identity in subjects if topic != "verdict")
    )
    conflicts = []
    ratings: dict[Topic, list[Ratings]] = {topic: [] for topic in _KIND_BY_TOPIC}
    with lock_ledger(workspace) as ledger:
        for topic, identity in subjects:
            location = locations.get(identity)
            keys: list[SubjectKey] = [(topic, identity)]
            if location and topic == "verdict":
                keys += [("chosen", location.chosen), ("rejected", location.rejected)]
            if len({decision.curator for key in keys for decision in ledger.get_history(*key)}) < 2:
                continue
            ratings[topic].append(get_first_ratings(ledger, keys))
            if identity in ledger.repairs:  # A repaired pair no longer uses its flagged chosen trajectory.
                keys = [key for key in keys if key[0] != "chosen"]
            if location and (decisions := find_conflicting_decisions(ledger, keys)):
                conflicts.append((_KIND_BY_TOPIC[topic], identity, location, decisions))
    return AgreementReport(
        disagreements=[_build_disagreement(*conflict) for conflict in conflicts],
        agreement={"pairs": compute_agreement(ratings["verdict"]), "runs": compute_agreement(ratings["chosen"])},
        curators=[CuratorActivity(*row) for row in count_curator_decisions(workspace)],
    )


def _find_shared_subjects(workspace: Workspace) -> list[SubjectKey]:
    """Return the subjects that several curators may have rated, in the order of their first decisions."""
    subjects: set[SubjectKey] = set()
    flagged = []
    with lock_ledger(workspace) as ledger:
        if len(ledger.curators) < 2:
            return []
        for topic in (*_KIND_BY_TOPIC, "rejected"):
            for history, identities in ledger.group_by_history(topic):
                decisions = [decision for decision in history if decision.id not in ledger.undo_times]
                if topic in ("chosen", "rejected") and any(decision.action == "flag" for decision in decisions):
                    flagged += identities
                if topic == "rejected" or len({decision.curator for decision in decisions}) < 2:
                    continue
                # Equal bulk decisions are neither a rating nor a disagreement.
                is_unanimous = len({decision.action for decision in decisions}) == 1 and topic != "return"
                if not (is_unanimous and all(map(ledger.is_bulk, decisions))):
                    subjects.update((topic, identity) for identity in identities)
    if flagged:  # A flag on a side counts against the pair too.
        subjects.update(("verdict", identity) for identity in lookups.find_pairs_using(workspace, flagged))
    with lock_ledger(workspace) as ledger:
        first_ids = [(history[0].id, key) for key in subjects if (history := ledger.get_history(*key))]
    return [key for _, key in sorted(first_ids)]


def _build_disagreement(
    kind: DisagreementKind, identity: str, location: lookups.RowLocation, decisions: list[Decision]
) -> Disagreement:
    effective = max(decisions, key=Decision.get_time_order) if kind == "return" else decisions[0]
    conflicting = [
        ConflictingDecision(
            **{
                name: getattr(decision, name) for name in ("curator", "action", "side", "value", "reason", "decided_at")
            },
            trajectory_identity=(decision.side and getattr(location, decision.side)) if kind == "pair" else identity,
            is_effective=decision is effective,
        )
        for decision in decisions
    ]
    return Disagreement(
        kind=kind, identity=identity, effective_action=effective.action, decisions=conflicting, **location._asdict()
    )
