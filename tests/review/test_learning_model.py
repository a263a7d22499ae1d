import threading

import numpy as np
import polars as pl
import pytest

from pairsift.core.audit.suspicion import POINTS_PER_LOGIT, SuspicionTerm
from pairsift.core.learning import model
from pairsift.core.learning.labels import MAX_CURVE_POINT_COUNT, ReviewPoint, build_review_curve
from pairsift.utils.background import BackgroundValue

ROW_COUNT = 600
TERMS = {name: SuspicionTerm(pl.col(name), POINTS_PER_LOGIT, "", pl.lit(True)) for name in ("useful", "misleading")}


def make_table(**columns):
    useful, misleading = np.random.default_rng(0).uniform(-1, 1, (2, ROW_COUNT))
    table = pl.DataFrame({"useful": useful, "misleading": misleading, "task": np.arange(ROW_COUNT) % 150, **columns})
    return table.with_columns(suspicion=(pl.col("useful") + pl.col("misleading")) * POINTS_PER_LOGIT)


def fit_first_rows(table, is_wrong, label_count):
    labels = pl.DataFrame({"row": range(label_count), "is_wrong": is_wrong[:label_count]})
    inputs = model.build_model_inputs(table, TERMS, ["task"])
    return model.fit_scores(inputs, labels.with_columns(weight=1.0)).to_numpy()


def compute_held_out_auroc(scores, is_wrong, label_count):
    scores, is_wrong = np.asarray(scores)[label_count:], np.asarray(is_wrong)[label_count:]
    return (scores[is_wrong, None] > scores[~is_wrong]).mean()


def test_few_labels_keep_the_fixed_weights_and_many_overrule_them():
    table = make_table()
    is_wrong = table["useful"] > table["misleading"]
    assert np.corrcoef(fit_first_rows(table, is_wrong, 4), table["suspicion"])[0, 1] > 0.97
    assert compute_held_out_auroc(table["suspicion"], is_wrong, 400) < 0.6
    assert compute_held_out_auroc(fit_first_rows(table, is_wrong, 400), is_wrong, 400) > 0.85


@pytest.mark.parametrize(("wrong_value", "right_value"), [(1e300, -2.5), (True, False), ("a", None)])
def test_a_field_is_learned_beside_constant_and_empty_ones(wrong_value, right_value):
    is_wrong = [row % 7 < 3 for row in range(ROW_COUNT)]
    fields = {
        "field.cause": [wrong_value if value else right_value for value in is_wrong],
        "field.constant": [1] * ROW_COUNT,
        "chosen_field.sparse": [None] * (ROW_COUNT - 1) + [3.0],
    }
    scores = fit_first_rows(make_table(**fields), is_wrong, 60)
    assert np.isfinite(scores).all()
    assert compute_held_out_auroc(scores, is_wrong, 60) > 0.85


def test_the_curve_is_bounded_and_ends_at_the_totals():
    curve = build_review_curve(pl.DataFrame({"is_wrong": [True] * 300 + [False] * 701}))
    assert len(curve) == MAX_CURVE_POINT_COUNT
    assert (curve[0], curve[-1]) == (ReviewPoint(10, 10), ReviewPoint(1001, 300))


def test_a_slow_or_failed_computation_returns_the_previous_value(caplog):
    value, may_finish = BackgroundValue(), threading.Event()
    assert value.get_latest(lambda: "first", version=1, timeout_s=10) == "first"
    assert value.get_latest(lambda: may_finish.wait(10) and "second", version=2, timeout_s=0) == "first"
    may_finish.set()
    assert value.get_latest(lambda: "unused", version=2, timeout_s=10) == "second"
    assert value.get_latest(lambda: 1 / 0, version=3, timeout_s=10) == "second"
    assert "ZeroDivisionError" in caplog.text
