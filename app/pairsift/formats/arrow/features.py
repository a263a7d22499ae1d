"""What `datasets` and pandas record about a source's extra columns, and writing it back as schema metadata."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa
lazy import datasets

ARRAY_FEATURE_TYPES = ("Array2D", "Array3D", "Array4D", "Array5D")


def parse_json_metadata(schema: pa.Schema, key: bytes) -> dict[str, Any]:
    """Return the JSON object under `key` in the schema metadata, or {} if there is none."""
    try:
        value = json.loads((schema.metadata or {}).get(key, b"{}"))
    except ValueError, RecursionError:
        return {}
    return value if isinstance(value, dict) else {}


def add_feature_metadata(schema: pa.Schema, features: Mapping[str, Any]) -> pa.Schema:
    """Return `schema` with the metadata from which `datasets` and pandas restore `features`. Types do not change.

    `features` is `Split.features`. Columns that `schema` lacks are skipped.
    """
    metadata = dict(schema.metadata or {})
    columns = {name: feature for name, feature in features.get("columns", {}).items() if name in schema.names}
    if features.get("step_fields") and "steps" in schema.names:
        columns["steps"] = _build_steps_feature(schema.field("steps"), features["step_fields"])
    for name, feature in columns.items():
        if isinstance(feature, dict) and feature.get("_type") in ARRAY_FEATURE_TYPES:
            schema = schema.set(schema.get_field_index(name), _add_extension_metadata(schema.field(name), feature))
    if columns:
        info = parse_json_metadata(schema, b"huggingface").get("info", {})
        metadata[b"huggingface"] = json.dumps({"info": info | {"features": columns | info.get("features", {})}})
    if pandas := features.get("pandas"):
        entries = [entry for entry in pandas["columns"] if entry["field_name"] in schema.names]
        index_columns = [name for name in pandas["index_columns"] if name in schema.names]
        if entries:
            metadata[b"pandas"] = json.dumps({"index_columns": index_columns, "column_indexes": [], "columns": entries})
    return schema.with_metadata(metadata) if metadata else schema


def _build_steps_feature(steps: pa.Field, step_features: Mapping[str, Any]) -> dict[str, Any]:
    feature: dict[str, Any] = datasets.Features.from_arrow_schema(pa.schema([steps])).to_dict()["steps"]
    feature["feature"] = {name: step_features.get(name, inferred) for name, inferred in feature["feature"].items()}
    return feature


def _add_extension_metadata(field: pa.Field, feature: Mapping[str, Any]) -> pa.Field:
    """`datasets` accepts an array feature only on a column of its extension type."""
    return field.with_metadata(
        {
            "ARROW:extension:name": f"datasets.features.features.{feature['_type']}ExtensionType",
            "ARROW:extension:metadata": json.dumps([feature["shape"], feature["dtype"]]),
        }
    )
