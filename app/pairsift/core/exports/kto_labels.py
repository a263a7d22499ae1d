"""Resolving KTO labels across an export, so that no step is labelled both true and false."""

from enum import IntEnum

import polars as pl
from polars import col


class LabelSource(IntEnum):
    """Why a step has its label. Among equal steps, the highest source decides."""

    rejected = 0
    before_error = 1  # on a rejected run; the step has no label
    chosen = 2
    error = 3
    correction = 4


TRUE_SOURCES = (LabelSource.chosen, LabelSource.correction)


def select_labelled_steps(steps: pl.DataFrame) -> pl.DataFrame:
    """Return the rows of `steps` to export. Equal steps have an equal `key`; `source` is a `LabelSource`.

    A step that is one run's marked error and another run's correction is not exported.
    """
    source, highest = col("source"), col("source").max().over("key")
    is_disputed = (source == LabelSource.error).any().over("key") & (highest == LabelSource.correction)
    has_deciding_label = source.is_in(TRUE_SOURCES) == highest.is_in(TRUE_SOURCES)
    is_unlabelled = (source == LabelSource.before_error) | (highest == LabelSource.before_error)
    return steps.filter(has_deciding_label, ~is_unlabelled, ~is_disputed)
