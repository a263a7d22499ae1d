import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from pairsift.formats.arrow.hashing import hash_arrays

DATA_TYPE = pa.struct([("text", pa.string()), ("ids", pa.list_(pa.int64()))])
VALUE_LISTS = st.lists(
    st.none()
    | st.fixed_dictionaries({"text": st.none() | st.text("ab"), "ids": st.none() | st.lists(st.integers(0, 2))})
)


@given(VALUE_LISTS, VALUE_LISTS)
def test_hash_depends_on_values_and_not_on_buffer_offset(prefix, values):
    sliced = pa.array(prefix + values, DATA_TYPE)[len(prefix) :]
    assert hash_arrays([sliced]) == hash_arrays([pa.array(values, DATA_TYPE)])
    assert (hash_arrays([sliced]) == hash_arrays([pa.array(prefix, DATA_TYPE)])) == (prefix == values)
