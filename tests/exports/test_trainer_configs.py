import json

import pytest
import yaml

from pairsift.core.exports.trainer_templates import select_trainer_templates
from pairsift.formats.exports.dataset_card import has_user_text
from support import data
from support.data import make_pair, make_tap, make_trajectory

TOOL_TURN = "<tool_response>\nfirst\n</tool_response>\n<tool_response>\nsecond\n</tool_response>"


def test_llama_factory_config_fits_the_data_and_its_model(import_dataset, run_cli, tmp_path):
    sides = [
        make_trajectory(make_tap(x, x, "字" * 2000), score=score, size=(1920, 1088)) for x, score in ((1, 1), (900, 0))
    ]
    data.write_pairs(tmp_path / "source/train.parquet", [make_pair(task="a.Small"), make_pair(*sides)])
    (tmp_path / "source/README.md").write_text(
        "---\nlicense: Apache-2.0\n---\nTokenized for Qwen/Qwen3-VL-8B-Instruct."
    )
    import_dataset(tmp_path / "source")
    run_cli("export", tmp_path / "out", "--format", "sharegpt", "--validation", 0.5)
    config = yaml.safe_load((tmp_path / "out/llamafactory.yaml").read_text())
    assert (config["model_name_or_path"], config["template"]) == ("Qwen/Qwen3-VL-8B-Instruct", "qwen3_vl_nothink")
    assert (config["image_max_pixels"], config["eval_dataset"]) == (1920 * 1088, "pairsift_validation")
    assert 6000 + 2040 < config["cutoff_len"] < 12_000
    card = (tmp_path / "out/README.md").read_text()
    assert "llamafactory-cli train llamafactory.yaml" in card and "license: apache-2.0" in card


def test_swift_has_tool_responses_in_a_user_message(import_dataset, run_cli, tmp_path):
    pair = make_pair()
    for step in pair["steps"][1], pair["steps"][4]:
        step["prompt"] += f"Action: Wait.<|im_end|>\n<|im_start|>user\n{TOOL_TURN}<|im_end|>\n<|im_start|>assistant\n"
    import_dataset([pair, make_pair(make_trajectory(data.make_tool_call("type", text="<bbox>")), task="b.Tag")])
    assert run_cli("export", tmp_path / "out", "--format", "swift", "--json").json["left_out"] == {"not_swift": 1}
    record = json.loads((tmp_path / "out/data/train.jsonl").read_text())
    assert [message["role"] for message in record["messages"]] == ["system", "user", "assistant", "user", "assistant"]
    assert [message["content"] for message in record["messages"][3:]] == [TOOL_TURN, make_tap(200, 200)]
    assert record["rejected_response"] == make_tap(800, 800)
    assert [(tmp_path / "out" / path).read_bytes() for path in record["images"]] == [data.make_png(1)]


@pytest.mark.parametrize(
    ("model", "coordinates", "has_images", "expected"),
    [
        ("Qwen/Qwen3-VL-8B-Thinking", "grid", False, "qwen3_vl_nothink"),
        ("ByteDance-Seed/UI-TARS-1.5-7B", "pixels", True, "qwen2_vl"),
        ("Qwen/Qwen3.5-9B", "grid", True, "qwen3_5_nothink"),
        ("lab/own-agent", "grid", True, "qwen3_vl_nothink"),
        ("Qwen/Qwen3-4B", "grid", False, "qwen3_nothink"),
    ],
)
def test_template_follows_the_model_family(model, coordinates, has_images, expected):
    assert select_trainer_templates(model, coordinates, has_images).llama_factory == expected


def test_each_card_has_a_training_command(import_dataset, run_cli, tmp_path):
    import_dataset([make_pair()])
    commands = {"pairs": "pairsift train", "runs": "pairsift train", "pool": "SFTTrainer(", "swift": "swift rlhf"}
    for name, command in (commands | {"trl-dpo": "DPOTrainer(", "trl-kto": "KTOTrainer("}).items():
        run_cli("export", tmp_path / name, "--format", name)
        card = (tmp_path / name / "README.md").read_text()
        assert command in card and not has_user_text(card, card)


def test_runs_card_names_a_model_that_its_export_command_accepts(import_dataset, run_cli, tmp_path):
    data.write_pairs(tmp_path / "source/train.parquet", [make_pair()])
    (tmp_path / "source/README.md").write_text("Tokenized for Qwen/Qwen2.5-VL-7B-Instruct.")
    import_dataset(tmp_path / "source")
    run_cli("export", tmp_path / "out", "--format", "runs")
    assert "--tokenizer Qwen/Qwen3-VL-4B-Instruct" in (tmp_path / "out/README.md").read_text()


def test_backslash_before_a_pipe_stays_in_its_table_cell(import_dataset, run_cli, tmp_path):
    import_dataset([make_pair(make_trajectory(make_tap(1, 1), model=r"a\|<b>|c", score=1))])
    run_cli("export", tmp_path / "out")
    assert r"| `a\\\|<b>\|c` | 1 |" in (tmp_path / "out/README.md").read_text()
