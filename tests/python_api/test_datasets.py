import asyncio
import io
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from PIL import Image

import pairsift
from support import data


def test_frames_agree_with_the_command_and_with_each_other(pairs, run_cli):
    listed = run_cli("list", "--json", "--where", "app:app1", "--sort", "-row").json
    frame = pairs.list_pairs("app:app1", sort="-row")
    expected = [(pair["row"], pair["identity"], pair["rejected"]["identity"]) for pair in listed]
    assert frame.select("row", "pair_id", "rejected_run_id").rows() == expected
    assert pairs.list_runs("row:2").select("side", "return").rows() == [("chosen", 1.0), ("rejected", 0.0)]
    steps = pairs.list_steps("row:2").filter(side="rejected")
    assert steps.select("step", "action", "x", "y").rows() == [
        (0, "tap", 9, 20),
        (1, "tap", 72, 160),
        (2, "terminate", None, None),
    ]
    assert pairs.list_steps("row>99").schema == steps.schema
    step = pairs.get_pair(2).rejected.steps[1]
    assert (step.response, step.actions[0].point) == (steps["response"][1], (800, 800))
    assert step.screenshot.tobytes() == Image.open(io.BytesIO(data.make_png(1))).tobytes()


def test_fields_become_columns_and_attributes(pairs):
    run_id = pairs.get_run(3, side="chosen").run_id
    with pytest.warns(pairsift.NoticeWarning, match="1 id"):
        pairs.add_fields(pd.DataFrame({"run_id": [run_id, "unknown"], "quality": [0.5, 0.1]}))
    assert pairs.list_pairs("chosen_field.quality>0").select("row", "chosen_field.quality").rows() == [(3, 0.5)]
    assert pairs.list_runs("row:3")["field.quality"].to_list() == [0.5, None]
    assert pairs.get_pair(3).chosen.fields["quality"] == 0.5


def test_pairing_and_export_match_their_previews_inside_an_event_loop(api, runs, tmp_path):
    async def run_cell():
        dataset = api.pair_runs("paired", [runs])
        assert api.preview_pairing([runs]).pairs == dataset.audit_pairs().pairs == 2
        dataset.veto_pairs(rows=[0])
        preview = dataset.export_to(tmp_path / "out", dry_run=True)
        assert not (tmp_path / "out").exists()
        assert preview.rows == dataset.export_to(tmp_path / "out").rows == len(data.read_export(tmp_path / "out")) == 1

    with ThreadPoolExecutor(1) as executor:  # Playwright may have a loop running in this thread
        executor.submit(asyncio.run, run_cell()).result()


def test_errors_name_python_calls_instead_of_commands(api, pairs, runs, tmp_path):
    api.pair_runs("paired", [runs])
    for call, message in [
        (runs.list_pairs, r'workspace.pair_runs\("results-pairs", \["results"\]\)'),
        (lambda: runs.get_pair(0), "holds unpaired runs"),
        (lambda: runs.veto_pairs(rows=[0, 1]), r"flag_runs\(\)"),
        (lambda: pairs.get_run(0), 'side="chosen"'),
        (lambda: pairs.get_pair(8), "no row 8"),
        (lambda: api.import_dataset(tmp_path / "pairs", layout="x--model"), "`layout` x--model is none of"),
        (api.get_dataset, "Choose one with its name: mine"),
        (lambda: api.pair_runs("paired", [runs]), "pass replace=True"),
        (lambda: api.preview_pairing([runs], per_tasks=2), "no option per_tasks"),
        (lambda: api.import_dataset(tmp_path / "pairs", system_prompt="prompt.txt"), r"Pass Path\('prompt.txt'\)"),
        (lambda: pairs.export_to(tmp_path / "out", recipe=tmp_path / "missing.toml"), "missing.toml could not be used"),
        (lambda: pairs.export_to(tmp_path / "out", validation=2), "validation: it must be from 0 to below 1"),
        (lambda: api.close() or pairs.list_pairs(), "workspace is closed"),
    ]:
        with pytest.raises(pairsift.UserError, match=message):
            call()
