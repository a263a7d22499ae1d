"""Collecting the `datasets` features and pandas metadata of a split's extra columns."""

from collections.abc import Container, Mapping, Sequence
from typing import Any

import pyarrow as pa
lazy import datasets
lazy from datasets.table import cast_array_to_feature

from pairsift.errors import UserError
from pairsift.formats.arrow.features import parse_json_metadata
from pairsift.formats.arrow.schema import STEP, to_plain_field
from pairsift.formats.sources.shard_readers import ShardReader

# The Arrow type of a column implies these.
PLAIN_FEATURE_TYPES = ("Value", "List", "LargeList", "Sequence")


def collect_features(
    shards: Sequence[ShardReader], card_features: Mapping[str, Any], schema: pa.Schema, base_names: Container[str]
) -> dict[str, Any]:
    """Return JSON with the keys `columns`, `step_fields` and `pandas`, omitting empty values.

    As in `load_dataset`, the card's `dataset_info.features` take precedence over the shards' metadata.
    """
    features: dict[str, Any] = {}
    for shard in shards:
        for name, feature in shard.features.items():
            if _is_semantic(feature) and name != "processed_images" and features.setdefault(name, feature) != feature:
                raise UserError(
                    f"{shard.path} declares another feature for column {name} than an earlier shard, "
                    "so their values do not mean the same. Import them one by one."
                )
    features |= card_features
    steps = features.get("steps")
    step_features = steps[0] if isinstance(steps, list) else steps.get("feature") if isinstance(steps, dict) else None
    extra_names = [name for name in schema.names if name not in base_names]
    collected = {
        "columns": {name: features[name] for name in extra_names if _is_semantic(features.get(name))},
        "step_fields": {
            name: feature
            for name, feature in (step_features or {}).items()
            if name not in STEP.names and _is_semantic(feature)
        },
        "pandas": _collect_pandas_metadata(shards[0].schema, schema, extra_names),
    }
    return {key: value for key, value in collected.items() if value}


def _is_semantic(feature: Any) -> bool:
    """Whether `feature` declares more than its Arrow type, as `Image` and `ClassLabel` do, at any depth."""
    if isinstance(feature, list):
        return any(map(_is_semantic, feature))
    if not isinstance(feature, dict):
        return False
    if isinstance(feature_type := feature.get("_type"), str):
        return feature_type not in PLAIN_FEATURE_TYPES or _is_semantic(feature.get("feature"))
    return any(map(_is_semantic, feature.values()))


def parse_card_features(entries: list[Any]) -> dict[str, Any]:
    """Convert `dataset_info.features` from the card's YAML notation to JSON by column."""
    if not entries:
        return {}
    try:
        info = datasets.DatasetInfo._from_yaml_dict({"features": entries})
        return dict(info.features.to_dict())
    except AttributeError, KeyError, TypeError, ValueError, StopIteration:
        return {}  # `datasets` cannot read this card either


def apply_feature_types(schema: pa.Schema, features: Mapping[str, Any]) -> pa.Schema:
    """Give each column in `features` the Arrow type of its feature, without which `datasets` ignores the feature."""
    if not features:
        return schema
    feature_schema = datasets.Features.from_dict(dict(features)).arrow_schema
    feature_fields = {field.name: to_plain_field(field) for field in feature_schema}
    return pa.schema([feature_fields.get(field.name, field) for field in schema])


def cast_to_features(batch: pa.RecordBatch, features: Mapping[str, Any]) -> pa.RecordBatch:
    """Cast columns as `load_dataset` does for the card's features, such as label names to `ClassLabel` indices."""
    if not features:
        return batch
    for name, feature in datasets.Features.from_dict(dict(features)).items():
        if (index := batch.schema.get_field_index(name)) >= 0:
            try:
                batch = batch.set_column(index, name, cast_array_to_feature(batch[index], feature))
            except (pa.ArrowException, TypeError, ValueError) as error:
                raise UserError(
                    f"Column {name} does not fit the feature that dataset_info in README.md declares for it "
                    f"({' '.join(str(error).split())}). Correct the card or the column."
                ) from error
    return batch


def _collect_pandas_metadata(shard_schema: pa.Schema, schema: pa.Schema, extra_names: list[str]) -> dict[str, Any]:
    """The index columns and the dtypes of extra columns. Categoricals are stored decoded."""
    metadata = parse_json_metadata(shard_schema, b"pandas")
    index_columns = [name for name in metadata.get("index_columns", []) if name in schema.names]
    entries = [
        entry | {"pandas_type": "object", "numpy_type": "object", "metadata": None}
        if entry.get("pandas_type") == "categorical"
        else entry
        for entry in metadata.get("columns", [])
        if isinstance(entry, dict) and entry.get("field_name") in (*extra_names, *index_columns)
    ]
    return {"index_columns": index_columns, "columns": entries} if entries else {}
