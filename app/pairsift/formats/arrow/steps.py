"""Parsing Arrow step arrays into `Step`s, and serializing them losslessly for the database."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from pairsift.core.trajectories.models import UNRENDERED_FIELD, Step
from pairsift.core.trajectories.token_estimate import estimate_token_count
from pairsift.formats.arrow.arrays import get_list_lengths, replace_list_values, to_int64_array

_CODEC = "zstd"
_SIZE_BYTES = 8


def parse_steps(steps: pa.StructArray) -> list[Step]:
    fields = get_step_fields(steps)
    prompts, responses, statuses = (decode_strings(fields[name]) for name in ("prompt", "response", "status"))
    missing_fields: list[tuple[str, ...]] = [()] * len(steps)
    for name in ("prompt", "response", "reward", "status", "response_tokens", "prompt_tokens"):
        for index in _find_null_indices(fields[name]):
            missing_fields[index] += (name,)
    token_counts = get_list_lengths(fields["response_tokens"]).tolist()
    sources: list[str | None] = [None] * len(steps)
    if UNRENDERED_FIELD in fields and pa.types.is_string(fields[UNRENDERED_FIELD].type) and not any(token_counts):
        sources = decode_strings(fields[UNRENDERED_FIELD])
        token_counts = [estimate_token_count(response or "") for response in responses]
    image_indices = fields["image_indices"].to_pylist()
    rows = zip(prompts, responses, image_indices, token_counts, statuses, missing_fields, sources, strict=True)
    return [
        Step(prompt or "", response or "", tuple(indices or ()), token_count, status or "", missing, source or "")
        for prompt, response, indices, token_count, status, missing, source in rows
    ]


class StepReader:
    """Reads single values of valid steps, which is ten times faster than `parse_steps`."""

    def __init__(self, steps: pa.StructArray) -> None:
        self._steps = steps

    def get_response(self, step: int) -> str:
        return str(self._steps.field("response")[step].as_py())

    def get_used_image_indices(self) -> set[int]:
        return set(np.from_dlpack(self._steps.field("image_indices").flatten()).tolist())

    def has_empty_response_tokens(self) -> bool:
        tokens = self._steps.field("response_tokens")
        offsets = np.from_dlpack(tokens.offsets).tolist()
        return bool(tokens.null_count) or len(set(offsets)) < len(offsets)


def get_step_fields(steps: pa.StructArray) -> dict[str, pa.Array]:
    return dict(zip(steps.type.names, steps.flatten(), strict=True))


def replace_step_fields(steps: pa.StructArray, **new_fields: pa.Array) -> pa.StructArray:
    children = list((get_step_fields(steps) | new_fields).values())
    mask = steps.is_null() if steps.null_count else None
    return pa.StructArray.from_arrays(children, fields=list(steps.type), mask=mask)


def shift_image_indices(steps: pa.StructArray, shifts: np.ndarray) -> pa.StructArray:
    """Add `shifts[i]` to the image indices of step i. Overflow wraps around, so any shift is reversible."""
    indices = get_step_fields(steps)["image_indices"]
    shifted = pc.add(indices.flatten(), to_int64_array(np.repeat(shifts, get_list_lengths(indices))))
    return replace_step_fields(steps, image_indices=replace_list_values(indices, shifted, indices.type))


def decode_strings(strings: pa.Array) -> list[str | None]:
    """Replace invalid UTF-8, which parquet readers do not reject, so that the row can still be displayed."""
    return [None if data is None else data.decode(errors="replace") for data in strings.view(pa.binary()).to_pylist()]


def serialize_batch(batch: pa.RecordBatch) -> bytes:
    """Return the uncompressed byte count, followed by the compressed Arrow IPC stream."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    stream = sink.getvalue()
    compressed: bytes = pa.compress(stream, _CODEC, asbytes=True)
    return len(stream).to_bytes(_SIZE_BYTES) + compressed


def deserialize_batch(serialized: bytes) -> pa.RecordBatch:
    stream = pa.decompress(memoryview(serialized)[_SIZE_BYTES:], int.from_bytes(serialized[:_SIZE_BYTES]), _CODEC)
    return pa.ipc.open_stream(stream).read_next_batch()


def serialize_steps(steps: pa.StructArray) -> bytes:
    # Copying drops the buffer data outside a slice, so equal steps serialize to equal bytes.
    return serialize_batch(pa.RecordBatch.from_arrays([pa.concat_arrays([steps])], ["steps"]))


def deserialize_steps(serialized: bytes) -> pa.StructArray:
    return deserialize_batch(serialized).column(0)


def _find_null_indices(field: pa.Array) -> list[int]:
    """A null list counts as empty and is valid; a null inside a list is not."""
    if not pa.types.is_list(field.type):
        return pc.indices_nonzero(field.is_null()).to_pylist() if field.null_count else []
    values = field.flatten()
    if not values.null_count:
        return []
    parent_indices = np.repeat(np.arange(len(field)), get_list_lengths(field))
    return sorted(set(parent_indices[values.is_null().to_numpy(zero_copy_only=False)].tolist()))
