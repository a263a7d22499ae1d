"""Arrow array helpers that avoid `pa.array` and `to_numpy`, which import pandas (0.3 s)."""

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc


def to_int64_array(values: npt.ArrayLike) -> pa.Int64Array:
    numbers = np.ascontiguousarray(values, np.int64)
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, pa.py_buffer(numbers)])


def is_list(data_type: pa.DataType) -> bool:
    return isinstance(
        data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
    )


def get_list_lengths(lists: pa.Array) -> np.ndarray:
    """A null list counts as empty."""
    return np.from_dlpack(pc.list_value_length(lists).cast(pa.int64()).fill_null(to_int64_array([0])[0]))


def replace_list_values(lists: pa.Array, values: pa.Array, list_type: pa.DataType) -> pa.Array:
    """Return a list array with the lengths and null mask of `lists` and the child array `values`."""
    array_class = pa.LargeListArray if pa.types.is_large_list(list_type) else pa.ListArray
    offsets = to_int64_array(np.concatenate([[0], get_list_lengths(lists).cumsum()]))
    return array_class.from_arrays(offsets, values, type=list_type, mask=lists.is_null() if lists.null_count else None)
