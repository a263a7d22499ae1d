"""The decision status of a pair: its active decisions, without those that blind review hides from the curator."""

from dataclasses import replace
from typing import NamedTuple

from pairsift.core.decisions.ledger import Decision, Ledger, Topic, Verdict
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.core.trajectories.step_numbering import parse_step_list
from pairsift.services.decisions.steps import build_correction_view, load_run
from pairsift.services.review.assignment import QueueAssignment
from pairsift.services.review.pair_view import StepView
from pairsift.services.snapshots import PairRow
from pairsift.store.decisions import lock_ledger
from pairsift.store.pair_table import get_pair_table

MAX_LISTED_PAIR_COUNT = 200


class DecisionStatus(NamedTuple):
    is_blind: bool
    # Also true in a review by trajectory if only the pair is in the blind sample.
    is_pair_blind: bool
    verdict: Verdict | None
    pair_decisions: list[Decision]
    side_decisions: dict[Side, list[Decision]]
    notes: dict[Side, list[Decision]]
    corrected_returns: dict[Side, float | None]
    # The active masks and error marks. As for notes, `step` is an index into the row's own steps.
    masks: dict[Side, list[Decision]]
    # The effective one is first.
    errors: dict[Side, list[Decision]]
    # The corrected steps of those errors, by curator.
    corrections: dict[Side, dict[str, StepView]]
    # In a review by trajectory, the pairs that use the chosen trajectory.
    dependent_pairs: list[PairRow]


def get_decision_status(assignment: QueueAssignment, pair_row: PairRow) -> DecisionStatus:
    dependent_pairs, pair_assignment = [], assignment
    if assignment.subject == "run":
        features = get_pair_table(assignment.workspace, assignment.dataset).load_features(assignment.dataset)
        rows = (features["chosen_key"] == pair_row["chosen_key"]).arg_true().head(MAX_LISTED_PAIR_COUNT)
        dependent_pairs, pair_assignment = features[rows].to_dicts(), replace(assignment, unit="pair")
    identities = [(side, pair_row[f"{side}_identity"]) for side in SIDES]
    with lock_ledger(assignment.workspace) as ledger:
        is_blind, empty_ledger = assignment.is_blind(pair_row, ledger), Ledger()

        def get_visible_ledger(pair: PairRow) -> Ledger:
            return empty_ledger if is_blind or pair_assignment.is_blind(pair, ledger) else ledger

        def list_step_decisions(topic: Topic, side: Side) -> list[Decision]:
            decisions = ledger.get_active_decisions(topic, pair_row[f"{side}_identity"])
            visible = [decision for decision in decisions if not is_blind or decision.curator == assignment.curator]
            if not (visible and (text := pair_row[f"{side}_original_steps"])):
                return visible
            steps = parse_step_list(text)
            return [replace(item, step=steps.index(item.step)) for item in visible if item.step in steps]

        side_ledger, pair_ledger = empty_ledger if is_blind else ledger, get_visible_ledger(pair_row)
        status = DecisionStatus(
            is_blind=is_blind,
            is_pair_blind=pair_ledger is empty_ledger,
            verdict=pair_ledger.get_verdict(pair_row["identity"]),
            pair_decisions=pair_ledger.get_active_decisions("verdict", pair_row["identity"]),
            side_decisions={side: side_ledger.get_active_decisions(side, identity) for side, identity in identities},
            notes={side: list_step_decisions("note", side) for side in SIDES},
            masks={side: list_step_decisions("mask", side) for side in SIDES},
            errors={
                side: sorted(list_step_decisions("error", side), key=Decision.get_time_order, reverse=True)
                for side in SIDES
            },
            corrections={},
            corrected_returns={side: side_ledger.get_corrected_return(identity) for side, identity in identities},
            dependent_pairs=[
                pair | {"verdict": get_visible_ledger(pair).get_verdict(pair["identity"])} for pair in dependent_pairs
            ],
        )
    corrections = {side: _build_corrections(assignment, pair_row["row"], side, status.errors[side]) for side in SIDES}
    return status._replace(corrections=corrections)


def _build_corrections(
    assignment: QueueAssignment, row: int, side: Side, errors: list[Decision]
) -> dict[str, StepView]:
    if not any(error.response for error in errors):
        return {}
    dataset = assignment.dataset
    trajectory = load_run(assignment.workspace, dataset, row, side).parse_trajectory(dataset)
    return {
        error.curator: build_correction_view(trajectory, dataset, error.step, error.response)
        for error in errors
        # A decision file can name any step.
        if error.response and error.step is not None and error.step < len(trajectory.steps)
    }
