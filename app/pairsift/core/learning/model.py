"""A logistic regression whose prior is the fixed `suspicion`. docs/learning.md has the method and its measurements.

scikit-learn's logistic regression takes no offset, so it can only regularize towards zero weights.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from polars import col

from pairsift.core.audit.suspicion import POINTS_PER_LOGIT, SuspicionTerm, build_term_values
from pairsift.core.fields.columns import list_field_columns

# The variances of the Gaussian priors, in squared log-odds. A fixed weight is about 1, and is trusted to about a third.
WEIGHT_PRIOR_VARIANCE = 0.1
# For an input that `suspicion` knows nothing about: the usual prior for an input of unit scale.
UNIT_PRIOR_VARIANCE = 1.0
# The rate of wrong pairs is unknown, so the intercept is almost unregularized.
INTERCEPT_PRIOR_VARIANCE = 100.0
ITERATION_COUNT = 30
# The maximum of p * (1 - p). With it in place of the Hessian, each step lowers the loss, so no line search is needed.
_MAX_CURVATURE = 0.25


@dataclass(frozen=True)
class ModelInputs:
    """`offsets`, `features` and each array of category codes have one entry for each row."""

    # `suspicion` as log-odds.
    offsets: NDArray[np.float32]
    features: NDArray[np.float32]
    # The prior variance of the correction to each feature's weight.
    variances: NDArray[np.float64]
    # For each categorical input: the rows' category codes, and the prior variance of a category's effect.
    categories: list[tuple[NDArray[np.uint32], float]]


def build_model_inputs(
    table: pl.DataFrame, terms: Mapping[str, SuspicionTerm], group_columns: Sequence[str]
) -> ModelInputs:
    """`group_columns` identify a row's task and trajectories."""
    fields = [name for name in list_field_columns(table.columns) if table[name].n_unique() > 1]
    numeric_fields = [name for name in fields if table.schema[name].is_numeric()]
    # The fields share one prior variance, so that many irrelevant fields add no more noise than one.
    field_variance = UNIT_PRIOR_VARIANCE / max(len(fields), 1)
    # Ranks make a field's unit and outliers irrelevant. A missing value is the median.
    ranks = col(numeric_fields).rank()
    field_values = ((ranks - ranks.mean()) / ranks.std()).fill_nan(0).fill_null(0)
    features = build_term_values(table, terms).with_columns(table.select(field_values.cast(pl.Float32)))
    variances = [
        INTERCEPT_PRIOR_VARIANCE,
        *[WEIGHT_PRIOR_VARIANCE] * len(terms),
        *[field_variance] * len(numeric_fields),
    ]
    category_variances = {
        **dict.fromkeys(group_columns, UNIT_PRIOR_VARIANCE),
        **{name: field_variance for name in fields if name not in numeric_fields},
    }
    codes = table.select(col(category_variances).rank("dense").fill_null(0))
    return ModelInputs(
        offsets=(table["suspicion"] / POINTS_PER_LOGIT).cast(pl.Float32).to_numpy(),
        features=features.select(pl.lit(1, pl.Float32).alias("intercept"), pl.all()).to_numpy(),
        variances=np.array(variances),
        categories=[(codes[name].to_numpy(), variance) for name, variance in category_variances.items()],
    )


def fit_scores(inputs: ModelInputs, labels: pl.DataFrame) -> pl.Series:
    """Fit `labels`, from `compute_labels`, and return each row's log-odds of being wrong."""
    rows, targets, weights = (labels[name].to_numpy() for name in ("row", "is_wrong", "weight"))
    features, logits = inputs.features[rows].astype(np.float64), inputs.offsets[rows].astype(np.float64)
    precisions = 1 / inputs.variances
    # Products over rows use einsum: `@` would start BLAS threads, which compete with requests for every core.
    gram_matrix = np.einsum("ri,rj->ij", features * weights[:, None], features)
    inverse_curvature = np.linalg.inv(_MAX_CURVATURE * gram_matrix + np.diag(precisions))
    coefficients = np.zeros(features.shape[1])
    effects = [_CategoryEffects(codes[rows], weights, variance) for codes, variance in inputs.categories]

    def compute_residuals() -> NDArray[np.float64]:
        return np.asarray(weights * (targets - (1 + np.tanh(logits / 2)) / 2))

    # Block coordinate descent: time is linear in the labels, for any number of categories.
    for _ in range(ITERATION_COUNT):
        step = inverse_curvature @ (np.einsum("ri,r->i", features, compute_residuals()) - precisions * coefficients)
        coefficients += step
        logits += np.einsum("ri,i->r", features, step)
        for effect in effects:
            logits += effect.apply_step(compute_residuals())
    scores = inputs.offsets + np.einsum("ri,i->r", inputs.features, coefficients.astype(np.float32))
    for effect, (codes, _) in zip(effects, inputs.categories, strict=True):
        scores += effect.predict_logits(codes)
    return pl.Series("score", scores)


class _CategoryEffects:
    """The log-odds that each category of one input adds. A category without labels adds 0."""

    def __init__(self, codes: NDArray[np.uint32], weights: NDArray[np.float64], variance: float) -> None:
        self._codes, self._indices = np.unique(codes, return_inverse=True)
        self._precision = 1 / variance
        self._curvatures = _MAX_CURVATURE * np.bincount(self._indices, weights) + self._precision
        self._values = np.zeros(len(self._codes))

    def apply_step(self, residuals: NDArray[np.float64]) -> NDArray[np.float64]:
        """Update the effects, and return the change of each label's log-odds."""
        step = (np.bincount(self._indices, residuals) - self._precision * self._values) / self._curvatures
        self._values += step
        return np.asarray(step[self._indices])

    def predict_logits(self, codes: NDArray[np.uint32]) -> NDArray[np.float32]:
        values = np.zeros(int(codes.max()) + 1, np.float32)
        values[self._codes] = self._values
        return values[codes]
