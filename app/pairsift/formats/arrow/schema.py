"""The Arrow schemas of the pair and pool layouts, and casting other writers' types to them."""

from collections.abc import Mapping, Sequence

import pyarrow as pa

from pairsift.errors import UserError
from pairsift.formats.arrow.arrays import is_list, replace_list_values

TOKEN_IDS = pa.list_(pa.int64())
IMAGES = pa.large_list(pa.large_binary())

STEP = pa.struct(
    [
        ("prompt", pa.string()),
        ("image_indices", pa.list_(pa.int64())),
        ("response", pa.string()),
        ("response_tokens", TOKEN_IDS),
        ("reward", pa.float64()),
        ("status", pa.string()),
        ("prompt_tokens", TOKEN_IDS),
    ]
)

PAIR_SCHEMA = pa.schema(
    [
        ("task_id", pa.string()),
        ("margin", pa.float64()),
        ("pos_return", pa.float64()),
        ("neg_return", pa.float64()),
        ("processed_images", IMAGES),
        ("steps", pa.list_(STEP)),
        ("n_chosen_steps", pa.int64()),
        ("chosen_metadata", pa.string()),
        ("rejected_metadata", pa.string()),
    ]
)

POOL_SCHEMA = pa.schema([("processed_images", IMAGES), ("steps", pa.list_(STEP)), ("metadata", pa.string())])

# Some tools drop a field that is null in every row.
OPTIONAL_STEP_FIELDS = ("prompt_tokens",)


def unify_shard_schemas(shards: Mapping[str, pa.Schema], base: pa.Schema = PAIR_SCHEMA) -> pa.Schema:
    """Return `base` with the extra columns and step fields of `shards`, which is keyed by file name."""
    extra_columns, extra_fields = [], []
    for name, schema in shards.items():
        step_fields = _get_step_fields(name, schema, base)
        extra_columns.append(pa.schema([to_plain_field(field) for field in schema if field.name not in base.names]))
        extra_fields.append(pa.schema([to_plain_field(field) for field in step_fields if field.name not in STEP.names]))
    try:
        columns = pa.unify_schemas(extra_columns, promote_options="permissive")
        fields = pa.unify_schemas(extra_fields, promote_options="permissive")
    except pa.ArrowException as error:
        raise UserError(
            f"The shards have incompatible types for a column ({error}). Import them one by one."
        ) from error
    steps = pa.field("steps", pa.list_(pa.struct([*STEP, *fields])))
    return pa.schema([*base.set(base.get_field_index("steps"), steps), *columns])


def unify_step_types(step_types: Sequence[pa.StructType]) -> pa.StructType:
    """Return a struct type with the fields of all `step_types`."""
    try:
        return pa.struct(pa.unify_schemas(list(map(pa.schema, step_types)), promote_options="permissive"))
    except pa.ArrowException as error:
        raise UserError(f"A step field has incompatible types ({error}). Pair the datasets separately.") from error


def conform_batch(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for field in schema:
        column = batch.column(field.name) if field.name in batch.schema.names else pa.nulls(len(batch))
        try:
            columns.append(conform_array(column, field.type))
        except (pa.ArrowException, KeyError) as error:
            message = f"Column {field.name} has type {column.type}, which cannot be cast to {field.type}."
            raise UserError(f"{message} Convert it and import again.") from error
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def conform_array(array: pa.Array, target: pa.DataType) -> pa.Array:
    if array.type == target:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if isinstance(array, pa.ExtensionArray):
        return conform_array(array.storage, target)
    if is_list(array.type) and isinstance(target, pa.ListType | pa.LargeListType):
        return replace_list_values(array, conform_array(array.flatten(), target.value_type), target)
    if pa.types.is_struct(array.type):
        fields = dict(zip(array.type.names, array.flatten(), strict=True))
        if pa.types.is_large_binary(target):
            return conform_array(fields["bytes"], target)
        if pa.types.is_struct(target):
            children = [conform_array(fields.get(field.name, pa.nulls(len(array))), field.type) for field in target]
            return pa.StructArray.from_arrays(children, fields=list(target), mask=array.is_null())
    if pa.types.is_dictionary(array.type) and pa.types.is_large_binary(target):
        # Decoding with 32-bit offsets overflows at 2 GB.
        return conform_array(array.dictionary, target).take(array.indices)
    return array.cast(target)


def _get_step_fields(name: str, schema: pa.Schema, base: pa.Schema) -> list[pa.Field]:
    missing_names = [column for column in base.names if column not in schema.names]
    fields: list[pa.Field] = []
    if not missing_names and is_list(steps := schema.field("steps").type) and pa.types.is_struct(steps.value_type):
        fields = list(steps.value_type)
        present_names = {*steps.value_type.names, *OPTIONAL_STEP_FIELDS}
        missing_names = [f"steps.{field}" for field in STEP.names if field not in present_names]
    elif not missing_names and (steps.value_type if is_list(steps) else steps) != pa.null():
        raise UserError(f"Column steps of {name} has type {steps}, not list<struct>. Convert it and import again.")
    if missing_names:
        raise UserError(f"{name} has no column {', '.join(missing_names)}. Add it and import again.")
    if len(set(schema.names)) < len(schema.names):
        raise UserError(f"{name} has two columns of the same name. Drop one and import again.")
    return fields


def to_plain_field(field: pa.Field) -> pa.Field:
    return pa.field(field.name, _decode_dictionary_types(field).type)


def _decode_dictionary_types(field: pa.Field) -> pa.Field:
    """Remove dictionary types at any depth: the dictionaries of two row groups may overflow one index type."""
    data_type = field.type
    if isinstance(data_type, pa.ExtensionType):
        # A type that `datasets` registers is known only to processes that have imported it.
        data_type = data_type.storage_type
    elif pa.types.is_dictionary(data_type):
        data_type = data_type.value_type
    elif pa.types.is_struct(data_type):
        data_type = pa.struct([_decode_dictionary_types(child) for child in data_type])
    elif pa.types.is_map(data_type):
        key_field, item_field = map(_decode_dictionary_types, (data_type.key_field, data_type.item_field))
        data_type = pa.map_(key_field, item_field, data_type.keys_sorted)
    elif is_list(data_type) and (values := _decode_dictionary_types(data_type.value_field)) != data_type.value_field:
        data_type = pa.large_list(values) if pa.types.is_large_list(data_type) else pa.list_(values)
    return field.with_type(data_type)
