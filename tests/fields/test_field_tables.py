"""Reading a table of fields, as users save it."""

import io

import polars as pl
import pytest

from pairsift.core.fields.id_matching import resolve_ids
from pairsift.errors import UserError
from pairsift.formats.field_tables import read_field_table

EXPECTED_ROWS = [
    {"run_id": "007", "cost": 1234.5, "tokens": 12000, "flaky": True, "note": "slow, odd"},
    {"run_id": "8", "cost": -0.25, "tokens": None, "flaky": False, "note": None},
]


@pytest.mark.parametrize(
    "text",
    [
        'run_id,cost,tokens,flaky,note\n007,1234.5,12000,true,"slow, odd"\n8,-0.25,,false,\n',
        "\ufeffCosts, March\r\n\r\nRun ID;Cost;TOKENS;Flaky?;Note\r\n007;1.234,5;12.000;TRUE;slow, odd"
        "\r\n;;;;\r\n8;-0,25;#N/A;FALSE",
        ',runId,cost,tokens,flaky,note\n0,007,"$1,234.50","12,000",yes,"slow, odd"\n1,8,−25%,NaN,no\n',
        '{"Run ID": "007", "cost": 1234.5, "tokens": 12000, "flaky": true, "note": "slow, odd"}\n\n'
        '{"Run ID": "8", "cost": -0.25, "tokens": NaN, "flaky": false, "note": ""}',
    ],
)
def test_saved_variants_give_the_same_values(text):
    assert read_field_table(text.encode()).to_dicts() == EXPECTED_ROWS


def test_parquet_is_recognized_by_content():
    buffer = io.BytesIO()
    pl.DataFrame(EXPECTED_ROWS).rename({"cost": "Cost"}).write_parquet(buffer)
    assert read_field_table(buffer.getvalue()).to_dicts() == EXPECTED_ROWS


def test_codes_and_long_integers_stay_text():
    table = read_field_table(b"run_id,code,seed\na,01,12345678901234567890\nb,2,1")
    assert table.rows() == [("a", "01", "12345678901234567890"), ("b", "2", "1")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b'run_id,x\na,"1,234"', "1,234 of column x is ambiguous"),
        (b"run_id;x\na;1.234", "1.234 of column x is ambiguous"),
        (b"run_id,x\na,0,5", "Row 2 has the value '5' in column 3"),
        (b"run_id,Cost,cost\na,1,2", "2 columns have the name cost"),
        (b"id,x\na,1", "no run_id or pair_id column"),
        (b'{"run_id": "a"}\n{"run', "Line 2 is not valid JSON"),
        (b"PAR1 truncated", "parquet file cannot be read"),
    ],
)
def test_ambiguous_or_invalid_table_names_the_cause(data, message):
    with pytest.raises(UserError, match=message):
        read_field_table(data)


def test_ids_match_exactly_before_number_format_is_ignored():
    aliases = pl.DataFrame({"id": ["007", "01", "1", "Ab"], "identity": ["w", "x", "y", "z"]})
    ids = pl.Series("run_id", ["7.0", "01", "1", "aB", "9", None])
    assert resolve_ids(ids, aliases).to_list() == ["w", "x", "y", "z", None, None]
    with pytest.raises(UserError, match="matches 2 different"):
        resolve_ids(pl.Series("run_id", ["001"]), aliases)
    with pytest.raises(UserError, match="rounded to a number"):
        resolve_ids(pl.Series("run_id", ["1.23457E+15"]), aliases)
