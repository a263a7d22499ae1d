"""A paired dataset agrees with its preview, and with an import of the same pairs."""

import json
import re

from pairsift.store.datasets import find_dataset
from pairsift.store.pairs import load_pairs
from support import data
from support.unpaired import make_pool_row, make_scored_pool_row, write_pool


def test_paired_dataset_equals_its_preview_and_its_reimport(run_cli, client, workspace, import_dataset, tmp_path):
    tap = data.make_tap(1, 100)
    with_final_screenshot = data.make_trajectory(tap, data.DONE, screenshots=[data.make_png(n) for n in range(3)])
    without_tokens = make_scored_pool_row(700, 0.0)
    without_tokens["steps"][1]["response_tokens"] = []
    rows = [
        make_pool_row(with_final_screenshot),
        make_pool_row(data.make_trajectory(tap, tap, tap, tap, model="student", score=0.0)),
        make_pool_row(data.make_trajectory("Thought: Hm.\n" + tap, model="student", score=0.0)),
        without_tokens,
    ]
    import_dataset(write_pool(tmp_path / "pool.parquet", rows), "pool")
    preview = run_cli("pair", "paired", "--preview", "--json").json
    assert run_cli("pair", "paired").status == 0
    assert preview["pairs"] == 3
    assert preview["shortcuts"] == run_cli("audit", "--dataset", "paired", "--json").json["shortcuts"]
    assert 'data-shortcut="model" class="">83%' in client.get("/datasets/pool/rebuild/preview?datasets=pool").text

    api_pairs = client.get("/api/datasets/paired/pairs").json()["pairs"]
    assert run_cli("list", "--dataset", "paired", "--json").out == json.dumps(api_pairs) + "\n"

    def load_records(dataset):
        ids = {"id", "dataset_id", "chosen_id", "rejected_id"}
        return [
            [record.model_dump(exclude=ids) for record in (pair.record, pair.chosen.record, pair.rejected.record)]
            + [pair.problems, pair.content]
            for pair in load_pairs(workspace, dataset, range(3))
        ]

    assert run_cli("export", tmp_path / "out", "--dataset", "paired", "--all").status == 0
    assert load_records(find_dataset(workspace, "paired")) == load_records(import_dataset(tmp_path / "out", "again"))


def test_datasets_without_tokens_pair_by_default_and_do_not_mix_with_tokens(run_cli, client, import_dataset, tmp_path):
    for name, instruction, episode_return in (("a", "Open it", 1), ("b", "Open it", 0), ("c", "Close it", 0)):
        steps = [{"actions": [{"action": "open", "text": name}]}]
        run = {"task_id": "Open", "instruction": instruction, "return": episode_return, "steps": steps, "model": name}
        (tmp_path / name).mkdir()
        (tmp_path / name / "runs.jsonl").write_text(json.dumps(run | {"platform": "mobile"}))
        import_dataset(tmp_path / name, name)
    assert re.findall(r'name="datasets" value="(\w)" checked', client.get("/datasets/b/rebuild").text) == ["a", "b"]
    summary = run_cli("pair", "paired", "--json").json
    assert (summary["datasets"], summary["pairs"]) == (["a", "b", "c"], 1)
    assert summary["shortcuts"] == run_cli("audit", "--dataset", "paired", "--json").json["shortcuts"]
    import_dataset(write_pool(tmp_path / "pool.parquet", [make_scored_pool_row(1, 1.0)]), "pool")
    assert "only a is stored without tokens" in run_cli("pair", "mixed").error_line
