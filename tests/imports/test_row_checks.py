"""Each check detects its error, and a malformed row is neither lost nor stops an import."""

import json
import math

import pyarrow as pa
import pyarrow.parquet as pq

from pairsift.formats.importers.pairs import PairsImporter
from support import data


def set_columns(**values):
    return lambda row: row.update(values)


def set_step_fields(index, **values):
    return lambda row: row["steps"][index].update(values)


def set_image(index, value):
    return lambda row: row["processed_images"].__setitem__(index, value)


def edit_step_field(index, name, transform):
    return lambda row: row["steps"][index].update({name: transform(row["steps"][index][name])})


MALFORMED_CASES = [
    ("placeholders", edit_step_field(1, "prompt", lambda text: text.replace(data.IMAGE_PLACEHOLDER, ""))),
    ("placeholders", set_step_fields(4, image_indices=None)),
    ("prompt_end", edit_step_field(0, "prompt", lambda text: text + "Action:")),
    ("response_end", edit_step_field(5, "response", lambda text: text.removesuffix("<|im_end|>\n"))),
    ("image_overlap", set_step_fields(3, image_indices=[1])),
    ("image_overlap", set_step_fields(0, image_indices=[5])),
    *(("split_point", set_columns(n_chosen_steps=value)) for value in (0, 6, 99, -1, None, -(2**63))),
    *(("split_point", set_columns(steps=value)) for value in ([], None)),
    *(("image_index", set_step_fields(5, image_indices=[value])) for value in (6, -1, None, -(2**63))),
    ("image_index", set_image(4, None)),
    ("image_index", set_columns(processed_images=None)),
    *(("margin", set_columns(margin=value)) for value in (0.5, None, math.inf)),
    *(("metadata", set_columns(chosen_metadata=value)) for value in ("{", "[]", None, "[" * 100_000)),
    *(("image", set_image(2, value)) for value in (b"", b"<svg/>", data.make_png(1)[:-20])),
    ("fields", set_columns(task_id=None)),
    ("fields", set_step_fields(0, status="paused")),
    *(("fields", set_step_fields(2, **{name: None})) for name in ("prompt", "response", "reward", "status")),
    ("fields", set_step_fields(2, response_tokens=[1, None])),
    ("fields", lambda row: row["steps"].__setitem__(1, None)),
    ("size", edit_step_field(0, "response", lambda text: "x" * 2_000_000 + text)),
]
UNUSUAL_CASES = [
    ("image_gap", set_step_fields(1, image_indices=[0])),
    ("no_tokens", set_step_fields(1, response_tokens=None)),
    (None, edit_step_field(0, "response", str.rstrip)),
    (None, edit_step_field(0, "prompt", lambda text: text + "<think>\n")),
    (None, set_step_fields(0, response="<tool_call>\n{broken<|im_end|>")),
    (None, set_step_fields(5, status="aborted")),
    (None, set_columns(rejected_metadata='{"others": 3}')),
    (None, lambda row: row["processed_images"].extend([None, data.make_png(9)])),
]


def build_corrupted_rows(cases):
    rows = data.make_pairs(len(cases))
    for row, (_, corrupt_row) in zip(rows, cases, strict=True):
        corrupt_row(row)
    return rows


def test_each_check_detects_its_error(run_cli, tmp_path):
    command_result = run_cli(
        "verify", data.write_pairs(tmp_path / "set.parquet", build_corrupted_rows(MALFORMED_CASES)), "--json"
    )
    failed_checks = {
        (problem["row"], problem["check"])
        for problem in json.loads(command_result.out)["problems"]
        if problem["malformed"]
    }
    assert failed_checks >= {(row, check) for row, (check, _) in enumerate(MALFORMED_CASES)}
    assert f"{len(MALFORMED_CASES)} of {len(MALFORMED_CASES)} rows malformed" in command_result.error_line
    assert {check for check, _ in MALFORMED_CASES + UNUSUAL_CASES} == {*PairsImporter.checks, None} - {"tokens"}
    assert not (tmp_path / "workspace").exists()


def test_unusual_rows_can_be_trained_on(run_cli, tmp_path):
    result = run_cli(
        "verify", data.write_pairs(tmp_path / "set.parquet", build_corrupted_rows(UNUSUAL_CASES)), "--json"
    ).json
    assert result["ok"]
    assert [(problem["row"], problem["check"]) for problem in result["problems"]] == [
        (0, "image_gap"),
        (1, "no_tokens"),
    ]


def test_malformed_rows_are_displayed_and_exported_only_with_all(run_cli, client, tmp_path):
    rows = build_corrupted_rows(MALFORMED_CASES + UNUSUAL_CASES)
    assert run_cli("import", data.write_pairs(tmp_path / "set.parquet", rows), "--json").json[0]["malformed"] == len(
        MALFORMED_CASES
    )
    assert run_cli("export", tmp_path / "all", "--all").status == 0
    assert data.read_export(tmp_path / "all") == rows
    assert run_cli("export", tmp_path / "curated").status == 0
    assert data.read_export(tmp_path / "curated") == rows[len(MALFORMED_CASES) :]
    for pair in run_cli("list", "--where", "is:malformed", "--json").json:
        assert pair["problem"]
        assert client.get(f"/datasets/set/pairs/{pair['row']}").status_code == 200


def test_invalid_utf8_affects_only_its_row(run_cli, tmp_path):
    table = data.make_table(data.make_pairs(2))
    ids = pa.array([b"app.\xff", b"app.Fine"]).view(pa.string())
    pq.write_table(table.set_column(0, "task_id", ids), tmp_path / "set.parquet")
    assert run_cli("import", tmp_path / "set.parquet").status == 0
    assert [pair["problem"] for pair in run_cli("list", "--json").json] == ["some text is not valid UTF-8", None]


def test_verify_compares_stored_tokens_with_the_tokenizer(run_cli, demo_directory, tmp_path):
    rows = pq.read_table(next(demo_directory.rglob("*.parquet"))).slice(0, 2).to_pylist()
    rows[1]["steps"][0]["response_tokens"][0] += 1
    source = data.write_pairs(tmp_path / "set.parquet", rows)
    assert run_cli("verify", source).status == 0
    command_result = run_cli("verify", source, "--tokenizer", demo_directory / "tokenizer")
    assert "1 of 2 rows malformed" in command_result.err
    assert "row 1: chosen step 1: response_tokens differ" in command_result.out
    assert "not a directory" in run_cli("verify", source, "--tokenizer", tmp_path / "nowhere").error_line
