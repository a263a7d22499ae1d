import json

import pytest

from pairsift.schemas.decisions import DecisionRequest
from pairsift.services.decisions.service import record_decision
from pairsift.services.exports.plan import plan_export
from pairsift.services.exports.request import ExportRequest
from pairsift.services.snapshots import load_snapshot
from pairsift.store.datasets import find_dataset
from support import data


@pytest.fixture
def make_decision(workspace):
    def make_decision(action, row=None, curator="tester", dataset_name="set", **fields):
        request = DecisionRequest(action=action, row=row, **fields)
        return record_decision(workspace, find_dataset(workspace, dataset_name), curator, request)

    return make_decision


@pytest.fixture
def build_plan(workspace):
    def build_plan(dataset_name="set", **fields):
        return plan_export(load_snapshot(workspace, find_dataset(workspace, dataset_name)), ExportRequest(**fields))

    return build_plan


@pytest.fixture
def get_causes(build_plan):
    """Returns each row's cause of exclusion from an export, or None."""
    return lambda dataset_name="set", **fields: build_plan(dataset_name, **fields).causes.to_list()


@pytest.fixture
def export_rows(run_cli, tmp_path):
    """Return a function that exports, runs `verify`, and returns the rows and the manifest."""

    def export_rows(*options, recipe=""):
        (tmp_path / "recipe.toml").write_text(recipe)
        result = run_cli("export", tmp_path / "out", "--dataset", "set", "--recipe", tmp_path / "recipe.toml", *options)
        assert result.status == 0, result.err
        assert run_cli("verify", tmp_path / "out").status == 0
        return data.read_export(tmp_path / "out"), json.loads((tmp_path / "out" / "pairs.json").read_text())

    return export_rows
