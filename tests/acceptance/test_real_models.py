"""Exports against real models and real trainers. They download two small models' tokenizers, and need `trl`:

PAIRSIFT_REAL_MODELS=1 pytest tests/acceptance/test_real_models.py
"""

import math
import os

import pytest

from pairsift.core.trajectories.prompts import parse_messages
from pairsift.core.trajectories.template_markers import CHATML, IDEFICS
from pairsift.formats.tokenization.chat_template import ChatTemplate
from pairsift.formats.tokenization.tokenizers import load_tokenizer
from support import data

pytestmark = pytest.mark.skipif(not os.environ.get("PAIRSIFT_REAL_MODELS"), reason="set PAIRSIFT_REAL_MODELS=1")

VISION_MODEL, TEXT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY_CONFIG = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


def test_smolvlm_export_matches_its_processor(import_dataset, run_cli, demo_directory, tmp_path):
    from transformers import AutoProcessor

    import_dataset(demo_directory)
    run_cli("export", tmp_path / "source")
    assert run_cli("export", tmp_path / "out", "--tokenizer", VISION_MODEL).status == 0
    processor = AutoProcessor.from_pretrained(VISION_MODEL)
    source_steps, exported_steps = (
        [step for row in data.read_export(tmp_path / name) for step in row["steps"]] for name in ("source", "out")
    )
    assert len(source_steps) > 100
    for source_step, exported_step in zip(source_steps, exported_steps, strict=True):
        messages = parse_messages(source_step["prompt"], source_step["response"], CHATML)
        assert exported_step["prompt"] == processor.apply_chat_template(messages[:-1], add_generation_prompt=True)
        assert exported_step["prompt"] + exported_step["response"] == processor.apply_chat_template(messages)
        assert exported_step["response_tokens"] == processor.tokenizer.encode(
            exported_step["response"], add_special_tokens=False
        )
    assert run_cli("verify", tmp_path / "out", "--tokenizer", VISION_MODEL, "--json").json["ok"]
    assert ChatTemplate(load_tokenizer(VISION_MODEL)).markers == IDEFICS


def create_tiny_model(name):
    """The real architecture and processor, with a few random weights."""
    from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, AutoProcessor

    config = AutoConfig.from_pretrained(name)
    config.get_text_config().update(TINY_CONFIG | {"num_key_value_heads": 2, "head_dim": 16})
    if name == TEXT_MODEL:
        return AutoModelForCausalLM.from_config(config).float(), AutoProcessor.from_pretrained(name)
    config.vision_config.update(TINY_CONFIG)
    processor = AutoProcessor.from_pretrained(name, do_image_splitting=False)
    return AutoModelForImageTextToText.from_config(config).float(), processor


@pytest.mark.parametrize("name", [TEXT_MODEL, VISION_MODEL])
@pytest.mark.parametrize("method", ["DPO", "KTO"])
def test_trl_trains_one_step_on_export(import_dataset, run_cli, tmp_path, method, name):
    trl = pytest.importorskip("trl")
    import datasets

    size = (90, 200) if name == VISION_MODEL else None
    sides = [
        data.make_trajectory(data.make_tap(1, 1), data.make_tap(n, n), size=size, score=score)
        for n, score in ((100, 1), (900, 0))
    ]
    import_dataset([data.make_pair(*sides, task=f"app.Task{n}") for n in range(2)])
    assert run_cli("export", tmp_path / "out", "--format", f"trl-{method.lower()}", "--tokenizer", name).status == 0
    rows = datasets.load_dataset(str(tmp_path / "out"), split="train", cache_dir=str(tmp_path / "cache"))

    (model, processor), (reference, _) = create_tiny_model(name), create_tiny_model(name)
    reference.load_state_dict(model.state_dict())
    settings = getattr(trl, f"{method}Config")(
        str(tmp_path / "run"),
        max_steps=1,
        per_device_train_batch_size=2,
        learning_rate=0.01,
        max_length=None,
        use_cpu=True,
        bf16=False,
        save_strategy="no",
        report_to="none",
    )
    trainer = getattr(trl, f"{method}Trainer")(
        model, ref_model=reference, args=settings, train_dataset=rows, processing_class=processor
    )
    # While the model equals its reference, each loss has a known value.
    assert trainer.train().training_loss == pytest.approx(math.log(2) if method == "DPO" else 0.5, abs=0.01)
    assert not model.lm_head.weight.equal(reference.lm_head.weight)
