"""Planning repairs: replacing a pair's flagged chosen trajectory with another success on its task."""

import sys
from functools import partial
from typing import NamedTuple

import polars as pl
from polars import col

from pairsift.core.decisions.repairs import OBSTACLES, RepairCandidate, RepairPlanner
from pairsift.core.exports.recipes import explain_cause
from pairsift.errors import ConflictError
from pairsift.schemas.repairs import RepairCandidateResponse, RepairCaseResponse, RepairState
from pairsift.services.snapshots import PairRow, Snapshot
from pairsift.store.datasets import list_datasets
from pairsift.store.decision_history import Subject
from pairsift.store.decisions import lock_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairs import require_row
from pairsift.store.repair_candidates import load_pair_sides, load_replacements

# Per pair in a JSON list. Listing all candidates of all pairs would be quadratic in the size of a task.
LISTED_CANDIDATE_COUNT = 20

# Rows that are excluded only because of their chosen trajectory, or were before their repair.
IS_REPAIRABLE = (
    col("chosen_flagged")
    & col("verdict").ne_missing("veto")
    & ~col("rejected_flagged")
    & ~col("malformed")
    & (col("rejected_instruction") != "")
)
_COLUMNS = (
    *("row", "identity", "task_id", "left_out", "unsafe", "pos_return", "final_neg_return", "replacement", "repaired"),
    *("chosen_identity", "chosen_model", "chosen_steps", "chosen_checker_reason", "rejected_checker_reason"),
    *("rejected_identity", "rejected_model", "rejected_steps", "rejected_instruction", "rejected_system_hash"),
)


class RepairCase(NamedTuple):
    """A pair whose chosen trajectory is flagged."""

    pair_row: PairRow
    # The best candidates and the current replacement, out of `candidate_count`.
    candidates: list[RepairCandidate]
    candidate_count: int

    @property
    def obstacle(self) -> str:
        """The key in OBSTACLES that applies to the best candidate, or empty."""
        return self.candidates[0].obstacle if self.candidates else "no_success"

    @property
    def state(self) -> RepairState:
        # A repair does not count if its new pair was later vetoed or lost its margin.
        if self.pair_row["repaired"] and self.pair_row["unsafe"] is None:
            return "repaired"
        return "stuck" if self.obstacle else "repairable"

    @property
    def selected_candidate(self) -> RepairCandidate | None:
        """The current replacement, or the one that a repair would use."""
        if self.state == "repaired":
            return self.find_candidate(self.pair_row["replacement"])
        return None if self.obstacle else self.candidates[0]

    def find_candidate(self, identity: str) -> RepairCandidate | None:
        return next((candidate for candidate in self.candidates if candidate.trajectory.identity == identity), None)

    def build_subject(self, candidate: RepairCandidate) -> Subject:
        pair_row = self.pair_row
        return Subject(pair_row["identity"], pair_row["task_id"], pair_row["row"], candidate.trajectory.identity)

    def to_response(self, datasets: dict[int, Dataset]) -> RepairCaseResponse:
        candidates = [
            RepairCandidateResponse(
                **candidate.trajectory._asdict()
                | {"episode_return": candidate.episode_return}
                | {"checker_reason": candidate.trajectory.checker_reason or None},
                dataset=datasets[candidate.trajectory.dataset_id].name,
                approved=candidate.approved,
                allowed=candidate.is_allowed,
                obstacle=candidate.obstacle or None,
            )
            for candidate in self.candidates
        ]
        return RepairCaseResponse(
            **self.pair_row,
            state=self.state,
            obstacle=self.obstacle if self.state == "stuck" else None,
            candidate_count=self.candidate_count,
            candidates=candidates,
        )


def list_repair_cases(
    snapshot: Snapshot, where: str = "", row: int | None = None, max_candidate_count: int = 1
) -> list[RepairCase]:
    """Return one case per distinct pair that matches `where`, or only that of `row` with all its candidates."""
    if row is not None:
        return _plan_cases(snapshot, _select_repairable_row(snapshot, row), sys.maxsize)
    pairs = snapshot.select_bulk_pairs(where).filter(IS_REPAIRABLE).select(_COLUMNS).collect()
    return _plan_cases(snapshot, pairs.unique("identity", keep="first", maintain_order=True), max_candidate_count)


def list_repair_responses(snapshot: Snapshot, where: str, row: int | None) -> list[RepairCaseResponse]:
    datasets = get_source_datasets(snapshot)
    return [case.to_response(datasets) for case in list_repair_cases(snapshot, where, row, LISTED_CANDIDATE_COUNT)]


def get_source_datasets(snapshot: Snapshot) -> dict[int, Dataset]:
    """Return the datasets that a candidate can come from, by id."""
    return {dataset.id: dataset for dataset in (*list_datasets(snapshot.workspace), snapshot.dataset)}


def plan_row_repair(snapshot: Snapshot, row: int, replacement: str | None) -> Subject:
    """`replacement` is a trajectory identity, and defaults to the best candidate."""
    (case,) = list_repair_cases(snapshot, row=row)
    if replacement is None:
        if case.obstacle:
            raise ConflictError(f"Row {row} cannot be repaired: {OBSTACLES[case.obstacle]}.")
        return case.build_subject(case.candidates[0])
    if (candidate := case.find_candidate(replacement)) is None:
        raise ConflictError(f"Run {replacement[:64]} is not a clean success of row {row}'s task and instruction.")
    if not candidate.is_allowed:
        raise ConflictError(f"Run {replacement} cannot repair row {row}: {OBSTACLES[candidate.obstacle]}.")
    return case.build_subject(candidate)


def plan_bulk_repair(snapshot: Snapshot, where: str) -> tuple[list[Subject], int]:
    """Return the best repair of each unrepaired pair, and the number of pairs that have none."""
    cases = list_repair_cases(snapshot, where)
    subjects = [case.build_subject(case.candidates[0]) for case in cases if case.state == "repairable"]
    return subjects, sum(case.state == "stuck" for case in cases)


def _select_repairable_row(snapshot: Snapshot, row: int) -> pl.DataFrame:
    require_row(snapshot.dataset, row)
    pair_row = snapshot.pairs.row(row, named=True)
    if not pair_row["chosen_flagged"]:
        raise ConflictError(f"The chosen run of row {row} is not flagged, so there is nothing to repair.")
    if not snapshot.pairs.slice(row, 1).select(IS_REPAIRABLE).item():
        cause = "rejected_flagged" if pair_row["rejected_flagged"] else "malformed"
        explanation = explain_cause("vetoed" if pair_row["verdict"] == "veto" else cause)
        raise ConflictError(f"Another chosen run would not save row {row}: {explanation}.")
    # An export contains a pair's first copy, so only that row has the status of the repair.
    copies = snapshot.pairs.lazy().filter(IS_REPAIRABLE, identity=pair_row["identity"])
    return copies.select(_COLUMNS).head(1).with_columns(row=pl.lit(row)).collect()


def _plan_cases(snapshot: Snapshot, pairs: pl.DataFrame, max_candidate_count: int) -> list[RepairCase]:
    """Each case assumes that the earlier ones are repaired, so that all best candidates can be applied together."""
    workspace, task_ids = snapshot.workspace, pairs["task_id"].unique()
    replacements = load_replacements(workspace, snapshot.dataset, "task_id", task_ids)
    sides = snapshot.pairs.select("task_id", "chosen_identity", "rejected_identity", "replacement", "left_out")
    task_pairs = sides.filter(col("task_id").is_in(task_ids.implode())).iter_rows(named=True)
    cases = []
    with lock_ledger(workspace) as ledger:
        planner = RepairPlanner(replacements, task_pairs, ledger, partial(load_pair_sides, workspace))
        for pair_row in pairs.iter_rows(named=True):
            candidates = planner.find_candidates(pair_row, max_candidate_count)
            cases.append(RepairCase(pair_row, candidates, planner.count_candidates(pair_row)))
            if cases[-1].state == "repairable":
                planner.assign_replacement(candidates[0].trajectory, pair_row["rejected_identity"])
    return cases
