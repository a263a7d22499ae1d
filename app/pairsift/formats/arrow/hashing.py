"""A hash of Arrow values that is independent of their buffer layout and offsets."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from pairsift.formats.arrow.arrays import get_list_lengths, is_list


def hash_arrays(arrays: Iterable[pa.Array]) -> str:
    digest = xxhash.xxh3_128()
    for array in arrays:
        _update_digest(digest, array)
    return digest.hexdigest()


def _update_digest(digest: xxhash.xxh3_128, array: pa.Array) -> None:
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    digest.update(len(array).to_bytes(8))
    if array.null_count:
        digest.update(np.from_dlpack(array.is_null().cast(pa.uint8())).tobytes())
        array = array.drop_null()
    data_type = array.type
    if not len(array):
        return
    if pa.types.is_struct(data_type):
        for child in array.flatten():
            _update_digest(digest, child)
    elif is_list(data_type) and not pa.types.is_map(data_type):
        digest.update(get_list_lengths(array).tobytes())
        _update_digest(digest, array.flatten())
    elif data_type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        array = array.cast(pa.large_binary())  # the cast may also change `array.offset`
        _, offsets, data = array.buffers()
        ends = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
        digest.update(np.diff(ends).tobytes())
        digest.update(memoryview(data or b"")[ends[0] : ends[-1]])
    elif pa.types.is_integer(data_type) or pa.types.is_floating(data_type):
        digest.update(np.from_dlpack(array).tobytes())
    else:
        digest.update(repr(array.to_pylist()).encode(errors="replace"))
