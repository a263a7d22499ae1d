"""Removing or replacing a dataset that repairs or scores depend on."""

import pytest

from pairsift.errors import ConflictError
from pairsift.store.datasets import list_datasets
from pairsift.store.scores import save_step_scores
from support.data import make_pair
from support.trajectories import make_bad_trajectory, make_good_trajectory

SPARE_ROW = make_pair(make_good_trajectory(1), make_bad_trajectory(1))


@pytest.fixture
def repaired_dataset(import_dataset, make_decision):
    """The only pair of `set`, stored twice, is repaired with a run of `spare`."""
    import_dataset([SPARE_ROW], "spare")
    import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0))] * 2)
    make_decision("flag", 0)
    make_decision("repair", 0)


def list_dataset_names(workspace):
    return [dataset.name for dataset in list_datasets(workspace)]


def test_command_requires_force_to_cancel_repairs(repaired_dataset, run_cli, get_causes):
    assert "would cancel 1 repair in set" in run_cli("remove", "--dataset", "spare").error_line
    assert get_causes() == [None, "duplicate"]
    assert run_cli("remove", "--dataset", "spare", "--force", "--json").json == {"removed": "spare"}
    assert get_causes() == ["chosen_flagged"] * 2


def test_api_requires_force_to_cancel_repairs(repaired_dataset, client, get_causes):
    response = client.delete("/api/datasets/spare")
    assert response.status_code == 409
    assert "1 repair in set" in response.json()["detail"]
    assert get_causes() == [None, "duplicate"]
    assert client.delete("/api/datasets/spare", params={"force": True}).json() == {"removed": "spare"}


def test_settings_page_shows_loss_and_requires_confirmation(repaired_dataset, page, workspace):
    page.goto("/datasets/spare/settings")
    assert "cancel 1 repair in set" in page.inner_text("#removal-warning")
    messages = []
    page.once("dialog", lambda dialog: (messages.append(dialog.message), dialog.accept()))
    page.get_by_role("button", name="Remove dataset").click()
    page.wait_for_url("/")
    assert messages[0].startswith("Remove spare? This will cancel 1 repair in set")
    assert list_dataset_names(workspace) == ["set"]


def test_only_the_last_dataset_with_the_replacement_is_protected(repaired_dataset, import_dataset, run_cli, get_causes):
    import_dataset([SPARE_ROW], "copy")
    assert run_cli("remove", "--dataset", "spare").status == 0
    assert get_causes() == [None, "duplicate"]
    assert "1 repair in set" in run_cli("remove", "--dataset", "copy").error_line


@pytest.mark.parametrize("action", ["unrepair", "unflag", "veto"])
def test_a_repair_without_effect_does_not_block_removal(repaired_dataset, make_decision, run_cli, action):
    make_decision(action, 0)
    assert run_cli("remove", "--dataset", "spare").status == 0


def test_repairs_of_a_removed_dataset_return_with_its_pairs(repaired_dataset, import_dataset, run_cli, get_causes):
    assert run_cli("remove", "--dataset", "set").status == 0
    import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0))])
    assert get_causes() == [None]


def test_reimport_must_keep_the_replacement_that_another_dataset_uses(
    repaired_dataset, import_dataset, workspace, get_causes
):
    with pytest.raises(ConflictError, match="Replacing spare would cancel 1 repair in set"):
        import_dataset([make_pair(make_good_trajectory(2), make_bad_trajectory(1))], "spare")
    assert list_dataset_names(workspace) == ["set", "spare"]
    assert get_causes() == [None, "duplicate"]
    assert import_dataset([make_pair(make_good_trajectory(2), make_bad_trajectory(1)), SPARE_ROW], "spare").rows == 2
    assert get_causes() == [None, "duplicate"]


def test_reimport_must_keep_the_replacement_of_a_pair_that_it_keeps(import_dataset, make_decision):
    import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0)), SPARE_ROW])
    make_decision("flag", 0)
    make_decision("repair", 0)
    with pytest.raises(ConflictError, match="1 repair in set"):
        import_dataset([make_pair(make_good_trajectory(0), make_bad_trajectory(0))])
    assert import_dataset([make_pair(make_good_trajectory(2), make_bad_trajectory(0))]).rows == 1


def test_replacing_a_pairing_must_keep_the_replacement(repaired_dataset, import_dataset, run_cli, get_causes):
    assert run_cli("pair", "paired", "--dataset", "spare").status == 0
    assert run_cli("remove", "--dataset", "spare").status == 0
    import_dataset([make_pair(task="clock.Other")], "other")
    assert "1 repair in set" in run_cli("pair", "paired", "--dataset", "other", "--replace").error_line
    assert get_causes() == [None, "duplicate"]


def test_scores_that_no_other_dataset_stores_require_force(import_dataset, workspace, run_cli):
    save_step_scores(workspace, import_dataset([SPARE_ROW], "first"), "model", {"a": -1.0})
    save_step_scores(workspace, import_dataset([SPARE_ROW], "second"), "model", {"a": -1.0, "b": -2.0})
    assert "scores of 1 step." in run_cli("remove", "--dataset", "second").error_line
    assert run_cli("remove", "--dataset", "first").status == 0
    assert "scores of 2 steps." in run_cli("remove", "--dataset", "second").error_line
    assert run_cli("remove", "--dataset", "second", "--force").status == 0
