"""Scores in the pages. They are imported from a score file, so the values are fixed and no model runs."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.dpo import compute_gradient_weight, compute_loss
from pairsift.errors import UserError
from pairsift.formats.score_file import ScoreFile, ScoreFileHeader, write_score_file
from pairsift.services.scores.aggregation import collect_step_keys, list_pair_keys
from pairsift.services.scores.charts import build_score_overview, build_step_score_chart
from pairsift.services.snapshots import load_snapshot
from pairsift.store.pairs import load_pair
from support import data
from support.data import DONE, make_tap, make_trajectory

# The log-probability ratio to the reference at each pair's second chosen step.
LOG_RATIOS = [-2.0, 1.0, 5.0, 4.0]


@pytest.fixture
def scored_dataset(import_dataset, workspace, run_cli, client, tmp_path):
    """Row n's rejected run has n steps more. The last row stays unscored."""
    chosen = [
        make_trajectory(make_tap(1, 1), make_tap(2, 2, "Tap the other one."), DONE, instruction=f"Do {n}")
        for n in range(5)
    ]
    rejected = [
        make_trajectory(make_tap(1, 1), *[make_tap(9, 9)] * (n + 1), DONE, instruction=f"Do {n}", score=0.0)
        for n in range(5)
    ]
    dataset = import_dataset(
        [data.make_pair(*sides, task=f"app.T{n}") for n, sides in enumerate(zip(chosen, rejected, strict=True))]
    )
    assert 'id="scores"' not in client.get("/datasets/set").text
    pairs = list_pair_keys(workspace, dataset)[:4]
    reference = dict.fromkeys(collect_step_keys(pairs), -8.0)
    policy = reference | {pair.chosen[1]: log_ratio - 8 for pair, log_ratio in zip(pairs, LOG_RATIOS, strict=True)}
    header = ScoreFileHeader(model="a", model_name="<b>tuned</b>", reference="b", reference_name="start", beta=0.1)
    write_score_file(tmp_path / "scores", ScoreFile(header, policy, reference), policy)
    assert "accuracy 75.0%" in run_cli("score", "--read", tmp_path / "scores").out
    return dataset


def test_a_running_server_filters_sorts_and_signals_by_new_scores(scored_dataset, workspace):
    current_snapshot = load_snapshot(workspace, scored_dataset)
    assert current_snapshot.find_rows("signal:ranked_wrong").to_list() == [0]
    assert current_snapshot.find_rows("reward_margin>0.2").to_list() == [2, 3]
    assert current_snapshot.find_rows("", "-reward_margin").to_list() == [2, 3, 1, 0, 4]


def test_chart_has_a_bar_per_step_and_marks_cancelling_steps(scored_dataset, workspace, client):
    chart = build_step_score_chart(workspace, scored_dataset, load_pair(workspace, scored_dataset, 0))
    assert [(bar.height, bar.log_ratio, bar.cancels) for bar in chart.steps["chosen"]] == [
        (0.8, 0, True),
        (1, -2, False),
        (0.8, 0, True),
    ]
    page = client.get("/datasets/set/pairs/0").text
    assert len(re.findall('class="score-bar[ "]', page)) == 6
    assert page.count("score-bar cancels") == 4
    assert "score-bar" not in client.get("/datasets/set/pairs/4").text


def test_overview_fits_margin_to_length(scored_dataset, workspace, client):
    overview = build_score_overview(load_snapshot(workspace, scored_dataset))
    extra = [tokens for _, tokens, _ in overview.points]
    explained = np.corrcoef(extra, LOG_RATIOS)[0, 1] ** 2
    assert [overview.fit.slope, overview.fit.intercept] == pytest.approx(np.polyfit(extra, LOG_RATIOS, 1) / 10)
    assert (overview.longer, overview.not_longer, overview.incorrect_count) == ((3, 3), (1, 0), 1)
    page = client.get("/datasets/set").text
    assert f"Length explains <b>{explained:.0%}</b>" in page
    assert "&lt;b&gt;tuned" in page


@given(st.floats(-1e6, 1e6))
def test_gradient_weight_is_the_loss_derivative(margin):
    assert (compute_loss(margin - 1e-3) - compute_loss(margin + 1e-3)) / 2e-3 == pytest.approx(
        compute_gradient_weight(margin), abs=1e-5
    )


def test_score_file_replaces_only_a_score_file(tmp_path):
    header = ScoreFileHeader(model="a", model_name="a", reference=None, reference_name=None, beta=0.1)
    scores = ScoreFile(header, {"key": -1.0}, None)
    for _ in range(2):
        write_score_file(tmp_path / "scores", scores, ["key"])
    source = data.write_pairs(tmp_path / "pairs.parquet", data.make_pairs(1))
    content = source.read_bytes()
    (tmp_path / "link").symlink_to(source)
    for path in (source, tmp_path / "link", tmp_path):
        with pytest.raises(UserError, match="exists and is not a score file"):
            write_score_file(path, scores, ["key"])
    assert source.read_bytes() == content
