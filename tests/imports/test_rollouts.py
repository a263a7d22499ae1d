"""Discovery and rendering of raw rollouts, and skipping of invalid ones."""

import json

import pytest

from pairsift.formats.tokenization.tokenizers import load_tokenizer
from pairsift.store.datasets import find_dataset
from pairsift.store.trajectories import load_unpaired_row
from support import data
from support.models import write_tokenizer
from support.unpaired import make_action_message, make_click_message, make_messages, make_observation, write_rollout

OPENING = "Please generate the next move according to the UI screenshot, instruction and previous actions."
CLICK = (
    '<tool_call>\n{"name": "computer_use", "arguments": {"action": "left_click", "coordinate": [%d, 5]}}\n</tool_call>'
)


@pytest.fixture
def source_directory(tmp_path):
    return tmp_path / "raw"


@pytest.fixture
def import_rollouts(run_cli, demo_directory, source_directory, tmp_path):
    """Imports `source_directory` with a system prompt file that has a BOM and CRLF line endings."""
    (tmp_path / "system.txt").write_bytes("\ufeffBe brief.\r\nBe right.\r\n".encode())
    options = "--system-prompt", tmp_path / "system.txt", "--tokenizer", demo_directory / "tokenizer"
    return lambda *extra_options, source=source_directory: run_cli("import", source, *options, *extra_options)


@pytest.fixture
def render_messages(import_rollouts, workspace, source_directory):
    def render_messages(messages, *options, **overrides):
        write_rollout(source_directory, messages, **overrides)
        (imported,) = import_rollouts("--json", *options).json
        assert imported["malformed"] == 0
        dataset = find_dataset(workspace, "raw")
        return load_unpaired_row(workspace, dataset, 0).trajectory.parse_trajectory(dataset)

    return render_messages


def read_screenshot(workspace, screenshot):
    return workspace.screenshots.get_path(screenshot.key).read_bytes()


def test_turns_outside_the_window_are_summarized(render_messages, workspace, demo_directory):
    trajectory = render_messages(make_messages(4), "--window", 2, images=4, truncated=True)
    assert trajectory.steps[3].prompt == (
        "<|im_start|>system\nBe brief.\nBe right.<|im_end|>\n"
        f"<|im_start|>user\n{OPENING}\n\nInstruction: Open the file\n\n"
        f"Previous actions:\nStep 1: Move 1.\nStep 2: Move 2.{data.IMAGE_PLACEHOLDER}<|im_end|>\n"
        f"<|im_start|>assistant\nAction: Move 3.\n{CLICK % 13}<|im_end|>\n"
        f"<|im_start|>user\n<tool_response>\n{data.IMAGE_PLACEHOLDER}\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )
    assert [step.image_indices for step in trajectory.steps] == [(0,), (0, 1), (1, 2), (2, 3)]
    assert [step.status for step in trajectory.steps] == ["completed"] * 3 + ["truncated"]
    stored = load_unpaired_row(workspace, find_dataset(workspace, "raw"), 0).trajectory.content.steps[0].as_py()
    assert stored["response"] == f"Action: Move 1.\n{CLICK % 11}<|im_end|>\n"
    assert [stored["response_tokens"]] == load_tokenizer(str(demo_directory / "tokenizer")).encode([stored["response"]])
    assert stored["prompt_tokens"] is None


def test_action_batch_is_one_step_and_the_final_screenshot_is_stored(render_messages, workspace):
    batch = make_action_message("computer", actions=[{"action": "click", "coordinate": [x, 5]} for x in (1, 2)])
    batch["content"].insert(0, {"type": "inline_reasoning", "text": "Hmm."})
    trajectory = render_messages(
        [make_observation(0, "user", "Open"), batch, make_observation(2), make_click_message(3), make_observation(3)],
        images=5,
    )
    assert trajectory.stripped_responses[0] == f"Action: Go on.\n{CLICK % 1}\n{CLICK % 2}"
    screenshots = [
        read_screenshot(workspace, entry) for entry in (*trajectory.step_screenshots, trajectory.final_screenshot)
    ]
    assert screenshots == [data.make_png(index, (64, 32)) for index in (0, 2, 3)]


def test_text_tool_result_and_final_prose_are_rendered(render_messages):
    prose = {"role": "assistant", "content": [{"type": "text", "text": "It is 42."}]}
    trajectory = render_messages(
        [
            make_observation(0, "user", "Count"),
            make_action_message("bash", command="wc"),
            make_observation(None, text="42 lines"),
            prose,
        ]
    )
    assert "<tool_response>\n42 lines\n</tool_response>" in trajectory.steps[1].prompt
    assert (trajectory.steps[1].image_indices, trajectory.steps[1].response) == ((0,), "It is 42.<|im_end|>\n")


def test_text_only_trajectory_retains_its_full_history(render_messages):
    messages = [make_observation(None, "user", "Count")]
    for index in range(6):
        messages += [make_action_message("bash", command=f"wc {index}"), make_observation(None, text=f"{index} lines")]
    prompt = render_messages([*messages, make_action_message("terminate")], "--window", 2).steps[-1].prompt
    assert "Previous actions:\nNone" in prompt
    assert all(f"<tool_response>\n{index} lines\n</tool_response>" in prompt for index in range(6))


def test_summary_and_first_turn_include_tool_text_as_upstream_does(render_messages):
    error = "## Error from previous action:\nNo such button"
    results = [
        make_observation(1, text="Page title"),
        make_observation(None, text="42 lines"),
        make_observation(2, text=f"Dialog\n\n{error}"),
        make_observation(3, text="Saved"),
        make_observation(None, text="7 files"),
        make_observation(4),
    ]
    messages = [make_observation(0, "user", "Open")]
    for number, result in enumerate(results, 1):
        messages += [make_click_message(number, f"Move {number}."), result]
    step = render_messages([*messages, make_action_message("terminate")], "--window", 2, images=5).steps[-1]
    assert step.image_indices == (3, 4)
    assert step.prompt.partition("Previous actions:\n")[2] == (
        f"Step 1: Move 1.\nStep 2: Move 2.\n42 lines\nStep 3: Move 3.\nDialog\n\n{error}\n"
        f"Step 4: Move 4.{data.IMAGE_PLACEHOLDER}Saved<|im_end|>\n"
        f"<|im_start|>assistant\nAction: Move 5.\n{CLICK % 5}<|im_end|>\n"
        "<|im_start|>user\n<tool_response>\n7 files\n</tool_response><|im_end|>\n"
        f"<|im_start|>assistant\nAction: Move 6.\n{CLICK % 6}<|im_end|>\n"
        f"<|im_start|>user\n<tool_response>\n{data.IMAGE_PLACEHOLDER}\n</tool_response><|im_end|>\n<|im_start|>assistant\n"
    )


def test_each_tool_result_is_a_separate_message(render_messages):
    turn = make_action_message("bash", command="wc")
    turn["tool_calls"] += make_click_message(1)["tool_calls"]
    trajectory = render_messages(
        [
            make_observation(0, "user", "Count"),
            turn,
            make_observation(None, text="42 lines"),
            make_observation(1),
            make_action_message("terminate"),
        ]
    )
    assert "<tool_response>\n42 lines\n</tool_response>" in trajectory.steps[1].prompt
    assert f"<tool_response>\n{data.IMAGE_PLACEHOLDER}\n</tool_response>" in trajectory.steps[1].prompt


def test_only_the_target_adapters_raw_response_is_used_verbatim(render_messages):
    target_message = make_action_message("screenshot") | {
        "raw_response": {"adapter_key": "qwen3_vl@desktop@use", "text": "Action:  As  is"}
    }
    foreign = make_click_message(7) | {"raw_response": {"adapter_key": "gpt@desktop@use", "text": "computer_call"}}
    trajectory = render_messages([make_observation(0, "user", "Open"), target_message, make_observation(1), foreign])
    assert trajectory.stripped_responses == ["Action:  As  is", f"Action: Go on.\n{CLICK % 7}"]


def test_earlier_prompt_format_is_rendered(render_messages):
    tap = {"role": "assistant", "content": None, "tool_calls": [{"name": "tap", "arguments": '{"coordinate": [1, 2]}'}]}
    trajectory = render_messages(
        [make_observation(0, "user", "Open"), tap, make_observation(1, "user"), tap, make_observation(2, "user"), tap],
        *("--window", 2),
        images=3,
        head={"platform": "mobile", "task_type": "use"},
        relative_path="clock.Open/sample_00",
        task_id=None,
    )
    call = '<tool_call>\n{"name": "mobile_use", "arguments": {"action": "click", "coordinate": [1, 2]}}\n</tool_call>'
    assert (trajectory.task_id, trajectory.stripped_responses[0]) == ("clock.Open", call)
    assert f"user\n{data.IMAGE_PLACEHOLDER}{OPENING}" in trajectory.steps[2].prompt
    assert trajectory.steps[2].prompt.endswith(
        f"Step 1: (action)<|im_end|>\n<|im_start|>assistant\n{call}<|im_end|>\n"
        f"<|im_start|>user\n{data.IMAGE_PLACEHOLDER}<|im_end|>\n<|im_start|>assistant\n"
    )


def test_invalid_rollouts_are_skipped_and_outside_files_are_not_read(
    import_rollouts, run_cli, workspace, source_directory, tmp_path
):
    def write_sample(number, messages=None, **overrides):
        return write_rollout(
            source_directory, messages or make_messages(), relative_path=f"files.Open/sample_{number:02d}", **overrides
        )

    (tmp_path / "images").mkdir()
    outside = tmp_path / "images/outside.png"
    outside.write_bytes(data.make_png(77))
    write_sample(0, paths=["C:\\logs\\images\\000000.png", "000001.png"])
    (write_sample(1) / "images/000001.png").unlink()
    (write_sample(2) / "images/000001.png").write_bytes(b"no image")
    (write_sample(3) / "trajectory.parquet").write_bytes(b"PAR1 cut short")
    write_sample(4, "[{")
    write_sample(
        5, [make_observation(0, "user", "Open"), make_action_message("computer", actions=[{"action": "screenshot"}])]
    )
    write_sample(6, make_messages(3))
    write_sample(7, paths=[str(outside)] * 2)
    write_sample(8, paths=["../images/outside.png"] * 2)
    link = write_sample(9) / "images/000001.png"
    link.unlink()
    link.symlink_to(outside)
    linked = write_sample(10, paths=["outside.png"] * 2, images=0) / "images"
    linked.rmdir()
    linked.symlink_to(outside.parent)

    (imported,) = import_rollouts("--json").json
    assert (imported["runs"], imported["state"]) == (1, "ready")
    causes = ["missing", "not an image", "truncated", "cannot be read", "action screenshot", "does not list", "missing"]
    for skipped, cause in zip(imported["skipped"], causes + ["leads outside"] * 3, strict=True):
        assert cause in skipped["reason"], skipped
    assert outside.read_bytes() not in [path.read_bytes() for path in workspace.screenshots.list_files()]
    assert "Skipped files.Open/sample_01/trajectory.parquet: its screenshot" in import_rollouts().out
    assert json.loads(run_cli("verify", source_directory, "--json").out)["checks"]["rollout"] == 9


def test_only_directories_above_tasks_name_splits(import_rollouts, source_directory):
    for relative_path in ("train/test_login/sample_00", "train/dev.Tools/sample_00", "eval/files.Open/sample_00"):
        directory = write_rollout(source_directory, make_messages(), relative_path=relative_path)
    assert {entry["name"]: entry["runs"] for entry in import_rollouts("--json").json} == {"raw-train": 2, "raw-eval": 1}
    assert import_rollouts("--json", source=directory / "trajectory.parquet").json[0]["runs"] == 1


def test_system_prompt_comes_from_a_file_or_a_dataset(
    run_cli, import_rollouts, import_dataset, workspace, demo_directory, source_directory
):
    write_rollout(source_directory, make_messages(), head={"platform": "mobile"})
    assert "--system-prompt" in run_cli("import", source_directory, "--window", 2).error_line
    assert "no dataset other" in run_cli("import", source_directory, "--like", "other").error_line
    assert "not both" in import_rollouts("--like", "other").error_line
    assert run_cli("datasets", "--json").json == []
    import_dataset(data.make_pairs(1), "other")
    assert (
        run_cli("import", source_directory, "--like", "other", "--tokenizer", demo_directory / "tokenizer").status == 0
    )
    dataset = find_dataset(workspace, "raw")
    prompt = load_unpaired_row(workspace, dataset, 0).trajectory.parse_trajectory(dataset).steps[0].prompt
    assert prompt.startswith("<|im_start|>system\nOperate the device.<|im_end|>\n<|im_start|>user\n")


def test_source_without_a_valid_rollout_is_rejected(import_rollouts, source_directory):
    write_rollout(source_directory, make_messages(3))
    assert "No run can be imported" in import_rollouts().error_line


def test_task_id_from_directory_name_survives_pairing_and_pool_export(
    import_rollouts, source_directory, run_cli, tmp_path
):
    for number in (0, 1):
        relative_path = f"files.Open/sample_0{number}"
        write_rollout(
            source_directory,
            make_messages(x=500 * number),
            relative_path=relative_path,
            task_id=None,
            episode_return=1 - number,
        )
    import_rollouts()
    run_cli("pair", "paired")
    run_cli("export", tmp_path / "pool", "--dataset", "paired", "--format", "pool")
    run_cli("import", tmp_path / "pool")
    before, after = (run_cli("runs", "--dataset", name, "--json").json[0] for name in ("raw", "pool"))
    assert (after["task_id"], after["identity"]) == ("files.Open", before["identity"])


def test_text_only_chat_template_is_rejected(import_rollouts, source_directory, run_cli, tmp_path):
    write_rollout(source_directory, make_messages())
    options = "--tokenizer", write_tokenizer(tmp_path / "model", "text-only")
    assert "its chat template fails" in import_rollouts(*options).error_line
    pairs = data.write_pairs(tmp_path / "pairs.parquet", data.make_pairs(1))
    assert "its chat template fails" in run_cli("verify", pairs, *options).error_line
