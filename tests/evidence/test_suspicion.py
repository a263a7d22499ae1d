"""The suspicion score: traits, its agreement across interfaces, and filters that predate the evidence."""

import json
from pathlib import Path

import polars as pl
import pytest

from pairsift.core.audit.suspicion import JUDGE_COLUMN, add_suspicion_columns, list_pair_terms
from pairsift.core.evidence.features import EVIDENCE_FEATURES
from pairsift.core.exports.recipes import Recipe, parse_recipe
from pairsift.errors import UserError
from pairsift.services.snapshots import load_snapshot
from support.data import DONE, make_pair, make_pairs, make_tap, make_trajectory


def make_unsubmitted_pairs(unsubmitted_count, pair_count):
    rejected = make_trajectory(make_tap(800, 800), DONE, size=None, score=0.0)
    endings = [make_tap(200, 200)] * unsubmitted_count + [DONE] * (pair_count - unsubmitted_count)
    return [
        make_pair(make_trajectory(make_tap(100, 100), ending, size=None), rejected, f"app.Task{index}")
        for index, ending in enumerate(endings)
    ]


def test_a_common_signal_is_a_trait_that_counts_less(client, import_dataset):
    import_dataset(make_unsubmitted_pairs(1, 20), "rare")
    import_dataset(make_unsubmitted_pairs(12, 20), "common")
    gains, traits = {}, {}
    for name in ("rare", "common"):
        pairs = client.get(f"/api/datasets/{name}/pairs", params={"sort": "row"}).json()["pairs"]
        gains[name] = pairs[0]["suspicion"] - pairs[-1]["suspicion"]
        findings = client.get(f"/api/datasets/{name}/audit").json()["findings"]
        traits[name] = [finding["name"] for finding in findings if finding["trait"]]

    assert gains == pytest.approx({"rare": 7, "common": 0.14}, abs=0.01)
    assert "chosen_no_submit" in set(traits["common"]) - set(traits["rare"])
    assert "a trait of the set" in client.get("/datasets/common").text
    assert client.get("/api/datasets/common/pairs", params={"q": "is:suspect"}).json()["total"] == 12


def test_the_judge_moves_the_score_but_not_the_sentence(workspace, import_dataset):
    pairs = load_snapshot(workspace, import_dataset(make_pairs(3))).pairs
    judged = pairs.with_columns(pl.Series(JUDGE_COLUMN, [1, None, 0], pl.Float64))
    judged = add_suspicion_columns(judged, list_pair_terms(judged))

    assert (judged["suspicion"] - pairs["suspicion"]).to_list() == pytest.approx([8.83, 0, -8.83], abs=0.01)
    assert judged["suspicion_reason"].equals(pairs["suspicion_reason"])


def test_the_demo_shows_a_clean_looking_wrong_pair_early(client, run_cli, import_dataset, demo_directory):
    import_dataset(demo_directory)
    manifest = json.loads((demo_directory / "pairs.json").read_text())
    (row,) = [entry["row"] for entry in manifest if "rejected_right" in entry["planted"]]
    pairs = run_cli("list", "--json", "--sort", "suspect").json
    pair = next(pair for pair in pairs[:5] if pair["row"] == row)

    assert pair["signals"] == []
    assert "same answer" in pair["suspicion_reason"]
    assert pairs == client.get("/api/datasets/set/pairs", params={"sort": "suspect"}).json()["pairs"]
    assert pair["suspicion_reason"] in client.get("/datasets/set/pairs").text


def test_a_recipe_file_must_name_the_version_of_suspicion():
    with pytest.raises(UserError, match="write signal_weight"):
        parse_recipe('where = "app:clock Suspicion<3"')
    recipe = Recipe(where="suspicion<8")

    assert parse_recipe(recipe.to_toml()) == recipe
    assert parse_recipe('where = "-is:suspect signal_weight<3"').to_toml() == 'where = "-is:suspect signal_weight<3"\n'


def test_each_feature_is_documented_with_its_weight():
    text = (Path(__file__).parents[2] / "docs/audit.md").read_text()

    assert [name for name, feature in EVIDENCE_FEATURES.items() if f"| `{name}` | {feature.weight} |" not in text] == []
