"""The decision methods of `Dataset`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, SupportsIndex

import polars as pl

from pairsift.core.decisions.ledger import DecisionAction
from pairsift.core.trajectories.models import Side
from pairsift.errors import UserError
from pairsift.python_api.arguments import parse_rows, parse_run_ids
from pairsift.python_api.errors import translate_errors, warn_notices
from pairsift.python_api.session import DatasetHandle
from pairsift.schemas.decisions import DecisionRequest, DecisionResponse
from pairsift.services.decisions.history import describe_entry
from pairsift.services.decisions.selection import Selection, record_selection, resolve_selection
from pairsift.services.decisions.service import record_decision, undo_decision
from pairsift.services.decisions.step_masks import preview_step_masks
from pairsift.store.datasets import require_pair_layout
from pairsift.store.decision_history import load_dataset_history

type Rows = Iterable[SupportsIndex]


@dataclass(frozen=True)
class Decision:
    """The result of one call. `id` is None in a dry run; `row_count` is the number of rows that it affects.

    For an undo, `row_count` is the number of distinct pairs or runs.
    """

    id: int | None
    description: str
    row_count: int
    skipped_count: int = 0
    # Set by `mask_steps` and `unmask_steps`.
    step_count: int | None = None


class DecisionMethods(DatasetHandle):
    """Each call records one decision, which is on disk when it returns and which one undo reverts."""

    def veto_pairs(
        self, rows: Rows | None = None, *, where: str | None = None, reason: str = "", dry_run: bool = False
    ) -> Decision:
        """Leave pairs out of exports."""
        return self._decide(rows, where, dry_run=dry_run, action="veto", reason=reason)

    def keep_pairs(
        self, rows: Rows | None = None, *, where: str | None = None, reason: str = "", dry_run: bool = False
    ) -> Decision:
        """Mark pairs as reviewed and good. Anyone's veto overrides a keep."""
        return self._decide(rows, where, dry_run=dry_run, action="keep", reason=reason)

    def clear_verdicts(self, rows: Rows | None = None, *, where: str | None = None, dry_run: bool = False) -> Decision:
        """Clear your keeps and vetoes."""
        return self._decide(rows, where, dry_run=dry_run, action="clear")

    def repair_pairs(
        self, rows: Rows | None = None, *, where: str | None = None, reason: str = "", dry_run: bool = False
    ) -> Decision:
        """Replace each flagged chosen run with the best other success on its task."""
        return self._decide(rows, where, dry_run=dry_run, action="repair", reason=reason)

    def clear_repairs(self, rows: Rows | None = None, *, where: str | None = None, dry_run: bool = False) -> Decision:
        """Clear your repairs."""
        return self._decide(rows, where, dry_run=dry_run, action="unrepair")

    def flag_runs(
        self,
        rows: Rows | None = None,
        *,
        where: str | None = None,
        run_ids: Iterable[str] | None = None,
        side: Side = "chosen",
        step: int | None = None,
        reason: str = "",
        dry_run: bool = False,
    ) -> Decision:
        """Keep runs off `side` of every pair: bad chosen runs, or rejected runs that were in fact correct."""
        return self._decide(rows, where, run_ids, dry_run, action="flag", side=side, step=step, reason=reason)

    def approve_runs(
        self,
        rows: Rows | None = None,
        *,
        where: str | None = None,
        run_ids: Iterable[str] | None = None,
        reason: str = "",
        dry_run: bool = False,
    ) -> Decision:
        """Mark runs as good chosen runs. Anyone's flag overrides an approval."""
        return self._decide(rows, where, run_ids, dry_run, action="approve", reason=reason)

    def clear_flags(
        self,
        rows: Rows | None = None,
        *,
        where: str | None = None,
        run_ids: Iterable[str] | None = None,
        side: Side = "chosen",
        dry_run: bool = False,
    ) -> Decision:
        """Clear your flags and approvals."""
        return self._decide(rows, where, run_ids, dry_run, action="unflag", side=side)

    def correct_returns(
        self,
        rows: Rows | None = None,
        *,
        value: float | None,
        where: str | None = None,
        run_ids: Iterable[str] | None = None,
        side: Side = "chosen",
        reason: str = "",
        dry_run: bool = False,
    ) -> Decision:
        """Set the runs' true return. `value=None` clears your correction."""
        return self._decide(rows, where, run_ids, dry_run, action="correct", side=side, value=value, reason=reason)

    def add_notes(
        self,
        rows: Rows | None = None,
        *,
        text: str,
        step: int,
        where: str | None = None,
        run_ids: Iterable[str] | None = None,
        side: Side = "chosen",
        dry_run: bool = False,
    ) -> Decision:
        """Write a note on the runs' 0-based `step`. An empty `text` clears your note."""
        return self._decide(rows, where, run_ids, dry_run, action="note", side=side, step=step, reason=text)

    def mask_step(self, row: int, step: int, *, side: Side = "chosen", reason: str = "") -> Decision:
        """Leave the run's 0-based `step` out of exports. It stays in the history of later steps."""
        return self._decide([row], None, action="mask", side=side, step=step, reason=reason)

    def unmask_step(self, row: int, step: int, *, side: Side = "chosen") -> Decision:
        """Clear your mask on one step."""
        return self._decide([row], None, action="unmask", side=side, step=step)

    def mask_steps(self, where: str, *, reason: str = "", dry_run: bool = False) -> Decision:
        """Mask the steps that `list_steps(where)` returns, except in a run that would keep no step."""
        return self._decide_steps(where, clear=False, reason=reason, dry_run=dry_run)

    def unmask_steps(self, where: str, *, dry_run: bool = False) -> Decision:
        """Clear your masks on the steps that `list_steps(where)` returns."""
        return self._decide_steps(where, clear=True, reason="", dry_run=dry_run)

    def mark_error(
        self, row: int, step: int, *, side: Side = "rejected", response: str | None = None, reason: str = ""
    ) -> Decision:
        """Mark the 0-based `step` at which the run goes wrong. The correct `response` makes it a step pair."""
        return self._decide([row], None, action="mark_error", side=side, step=step, response=response, reason=reason)

    def clear_error(self, row: int, *, side: Side = "rejected") -> Decision:
        """Clear your error mark and its correction."""
        return self._decide([row], None, action="unmark_error", side=side)

    @translate_errors
    def _decide_steps(self, where: str, clear: bool, reason: str, dry_run: bool) -> Decision:
        arguments = self._session.workspace, self._load_ready_record(), self._session.curator
        with self._session.show_progress() as on_progress:
            preview = preview_step_masks(*arguments, where, clear, on_progress)
        decision_id, description = None, "Dry run"
        if not dry_run:
            action: DecisionAction = "unmask" if clear else "mask"
            request = DecisionRequest(action=action, where=where, reason=reason, expect=preview.step_count)
            entry = record_decision(*arguments, request).entry
            decision_id, description = entry.decision.id, describe_entry(entry)
        warn_notices(preview.notices)
        return Decision(decision_id, description, preview.affected_row_count, preview.skipped_count, preview.step_count)

    @translate_errors
    def undo_decision(self, decision: Decision | int | None = None) -> Decision:
        """Undo one of your decisions, by default the latest that you made in this dataset."""
        if isinstance(decision, Decision) and decision.id is None:
            raise UserError("`decision` is the result of a dry run, so there is nothing to undo.")
        decision_id = decision.id if isinstance(decision, Decision) else decision
        request = DecisionRequest(action="undo", undoes=decision_id)
        workspace, curator = self._session.workspace, self._session.curator
        entry = undo_decision(workspace, curator, request.undoes, dataset=self._load_record()).entry
        return Decision(entry.decision.id, describe_entry(entry), entry.original.subject_count)

    @translate_errors
    def list_decisions(self, limit: int = 1000) -> pl.DataFrame:
        """Return all curators' decisions about this dataset, newest first."""
        entries = load_dataset_history(self._session.workspace, self._load_record(), limit)
        records = [DecisionResponse.from_entry(entry).model_dump(by_alias=False) for entry in entries]
        return pl.DataFrame(records, list(DecisionResponse.model_fields), infer_schema_length=None)

    @translate_errors
    def _decide(
        self,
        rows: Rows | None,
        where: str | None,
        run_ids: Iterable[str] | None = None,
        dry_run: bool = False,
        **values: Any,
    ) -> Decision:
        request = DecisionRequest(where=where, **values)
        if sum(selector is not None for selector in (rows, where, run_ids)) != 1:
            names = "rows=, where= and run_ids=" if request.is_trajectory_action else "rows= and where="
            raise UserError(f"Pass exactly one of {names}.")
        record = self._load_record_for_filter(where or "")
        if not request.is_trajectory_action:
            require_pair_layout(record)
        selection = Selection(
            None if rows is None else parse_rows(rows), None if run_ids is None else parse_run_ids(run_ids)
        )
        arguments = self._session.workspace, record, self._session.curator, request, selection
        if dry_run:
            targets = resolve_selection(*arguments)
            warn_notices(targets.notices)
            return Decision(None, "Dry run", targets.affected_row_count, targets.skipped_count)
        entry, row_count, notices = record_selection(*arguments)
        warn_notices(notices)
        if record.has_pairs and request.action in ("flag", "approve") and not row_count:
            warn_notices([f"No pair of {record.name} has these runs on side={request.side!r}, so none is affected."])
        return Decision(entry.decision.id, describe_entry(entry), row_count, entry.decision.skipped)
