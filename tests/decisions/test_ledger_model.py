"""A stateful property test of decisions against a reference model that replays a list."""

from contextlib import closing
from itertools import count

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test
from sqlmodel import delete

from pairsift.errors import UserError
from pairsift.formats.decision_files import serialize_decision_file
from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.import_export import import_decision_file, list_decision_entries
from pairsift.services.decisions.service import record_decision
from pairsift.services.snapshots import load_snapshot
from pairsift.store.decisions import load_ledger
from pairsift.store.models.decisions import DecisionRecord, DecisionSubject
from pairsift.store.workspace import Workspace
from support.data import make_pair
from support.trajectories import make_good_trajectory, replace_score

# Chosen and rejected trajectory of each row: a duplicate, a shared chosen run, and a pair with its reverse.
PAIRS = [(0, 1), (0, 1), (0, 2), (3, 4), (4, 3), (2, 1)]
CURATORS = st.sampled_from(["ann", "bob"])
ROWS = st.integers(0, len(PAIRS) - 1)


class ReferenceModel:
    def __init__(self):
        self.decisions = []

    def get_active_actions(self, subject):
        return set({curator: action for curator, action, subjects in self.decisions if subject in subjects}.values())

    def compute_causes(self):
        causes = [self._get_exclusion_cause(pair) for pair in PAIRS]
        included = {pair for pair, cause in zip(PAIRS, causes, strict=True) if not cause}
        for row, pair in enumerate(PAIRS):
            if not causes[row] and pair[::-1] in included and "keep" not in self.get_active_actions(pair):
                causes[row] = "contradiction"
            elif not causes[row] and pair in PAIRS[:row]:
                causes[row] = "duplicate"
        return causes

    def _get_exclusion_cause(self, pair):
        if "veto" in self.get_active_actions(pair):
            return "vetoed"
        sides = zip(("chosen", "rejected"), pair, strict=True)
        return next(
            (f"{side}_flagged" for side, index in sides if "flag" in self.get_active_actions((side, index))), None
        )


def delete_decisions(workspace):
    with workspace.open_write_session() as session:
        session.exec(delete(DecisionSubject))
        session.exec(delete(DecisionRecord))


def test_any_decision_sequence_matches_reference_model(workspace, import_dataset, tmp_path):
    dataset = import_dataset(
        [
            make_pair(make_good_trajectory(chosen), replace_score(make_good_trajectory(rejected), 0.0))
            for chosen, rejected in PAIRS
        ]
    )

    class DecisionStateMachine(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            delete_decisions(workspace)
            delete_decisions(other_workspace)
            self.workspace, self.model, self.requests, self.ids = (
                Workspace(workspace.root),
                ReferenceModel(),
                [],
                count(),
            )

        def teardown(self):
            self.workspace.close()

        def send_request(self, curator, **fields):
            request = DecisionRequest(request_id=str(next(self.ids)), **fields)
            record_decision(self.workspace, dataset, curator, request)
            self.requests.append((curator, request))

        @rule(curator=CURATORS, action=st.sampled_from(["keep", "veto", "clear"]), row=ROWS)
        def record_verdict(self, curator, action, row):
            self.send_request(curator, action=action, row=row)
            self.model.decisions.append((curator, action, {PAIRS[row]}))

        @rule(curator=CURATORS, action=st.sampled_from(["flag", "unflag", "approve"]), row=ROWS, rejected=st.booleans())
        def rate_trajectory(self, curator, action, row, rejected):
            side = "rejected" if rejected and action != "approve" else "chosen"
            self.send_request(curator, action=action, row=row, side=side)
            self.model.decisions.append((curator, action, {(side, PAIRS[row][side == "rejected"])}))

        @rule(curator=CURATORS, action=st.sampled_from(["keep", "veto", "clear"]), first_row=ROWS)
        def record_bulk_verdict(self, curator, action, first_row):
            matching = list(zip(PAIRS, self.model.compute_causes(), strict=True))[first_row:]
            skipped = PAIRS[:first_row] if action == "veto" else []
            if pairs := {pair for pair, cause in matching if not (action == "keep" and cause) and pair not in skipped}:
                self.send_request(curator, action=action, where=f"row>={first_row}")
                self.model.decisions.append((curator, action, pairs))
            else:
                with pytest.raises(UserError):
                    self.send_request(curator, action=action, where=f"row>={first_row}")

        @rule(curator=CURATORS)
        def undo_decision(self, curator):
            if indices := [row for row, decision in enumerate(self.model.decisions) if decision[0] == curator]:
                self.send_request(curator, action="undo")
                del self.model.decisions[indices[-1]]
            else:
                with pytest.raises(UserError):
                    self.send_request(curator, action="undo")

        @precondition(lambda self: self.requests)
        @rule(data=st.data())
        def retry_request(self, data):
            record_decision(self.workspace, dataset, *data.draw(st.sampled_from(self.requests)))

        @rule(file_format=st.sampled_from(["jsonl", "csv"]))
        def transfer_file(self, file_format):
            """A workspace that imports the file row arbitrary times reaches the same state."""
            import_decision_file(
                other_workspace, serialize_decision_file(list_decision_entries(self.workspace), file_format), "nobody"
            )
            assert (
                load_snapshot(self.workspace, dataset, load_ledger(other_workspace)).pairs["left_out"].to_list()
                == self.model.compute_causes()
            )

        @invariant()
        def check_causes(self):
            assert load_snapshot(self.workspace, dataset).pairs["left_out"].to_list() == self.model.compute_causes()

    with closing(Workspace(tmp_path / "copy")) as other_workspace:
        run_state_machine_as_test(DecisionStateMachine, settings=settings(max_examples=10, stateful_step_count=20))
