"""Column-wise JSON encoding gives the text of `json.dumps`."""

import json

import polars as pl

from pairsift.utils.json_columns import encode_json_batches


def test_encoded_rows_equal_json_dumps():
    rows = [
        {"text": 'a"\\\n\x7f找😀', "id": "a b", "tags": ["é", "b"], "side": {"é": 1e-7, "ok": True}, "row": -1},
        {"text": None, "id": None, "tags": [], "side": None, "row": None},
        {"text": "", "id": "", "tags": None, "side": {"é": 1e22, "ok": None}, "row": 2**60},
    ]
    rows = [row | {"fields": {}, "nothing": None} for row in rows]
    values = pl.DataFrame(rows).to_struct()
    assert list(encode_json_batches(values, 2)) == [list(map(json.dumps, batch)) for batch in (rows[:2], rows[2:])]
    assert list(encode_json_batches(values[:1], 2)) == [[json.dumps(rows[0])]]
    assert list(encode_json_batches(values[:0], 2)) == []
