"""Extra step fields of trajectories from different datasets: merging their features and converting their types."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from pairsift.errors import UserError
from pairsift.formats.arrow.schema import conform_array
from pairsift.formats.arrow.steps import get_step_fields
from pairsift.store.models.datasets import Dataset


def get_step_features(dataset: Dataset) -> dict[str, Any]:
    """Return the `datasets` feature of each extra step field that declares one."""
    return dict(dataset.notes.get("features", {}).get("step_fields", {}))


def merge_step_features(datasets: Sequence[Dataset]) -> dict[str, Any]:
    """Raises `UserError` if two datasets give one field different class names."""
    merged: dict[str, Any] = {}
    for dataset in datasets:
        for name, feature in get_step_features(dataset).items():
            if _list_class_names(merged.setdefault(name, feature)) != _list_class_names(feature):
                raise UserError(f"Step field {name!r} has different class names in the datasets. Pair them separately.")
    return merged


def convert_steps(steps: pa.StructArray, source: Dataset, target: Dataset, step_type: pa.StructType) -> pa.StructArray:
    """Return `steps` as `step_type`. A field is null if it is absent, not convertible, or has other class names."""
    source_features, target_features = get_step_features(source), get_step_features(target)
    source_fields, children = get_step_fields(steps), []
    for field in step_type:
        child = pa.nulls(len(steps), field.type)
        if _list_class_names(source_features.get(field.name)) == _list_class_names(target_features.get(field.name)):
            with suppress(pa.ArrowInvalid, pa.ArrowTypeError, pa.ArrowNotImplementedError, KeyError):
                child = conform_array(source_fields[field.name], field.type)
        children.append(child)
    return pa.StructArray.from_arrays(children, fields=list(step_type))


def _list_class_names(feature: Any) -> list[Any]:
    """Return the names of each `ClassLabel` nested in `feature`, which define what the stored integers mean."""
    if isinstance(feature, dict) and feature.get("_type") == "ClassLabel":
        return [feature.get("names")]
    children = feature.values() if isinstance(feature, dict) else feature if isinstance(feature, list) else ()
    return [names for child in children for names in _list_class_names(child)]
