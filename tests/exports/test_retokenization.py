import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pairsift.core.rollouts.context_window import PastStep, PromptFormat, build_step_context
from pairsift.core.trajectories.prompts import parse_messages
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.demo.tokenizer import render_prompt
from pairsift.formats.tokenization.chat_template import ChatTemplate
from pairsift.formats.tokenization.tokenizers import load_tokenizer
from support import data
from support.models import TEMPLATES, write_tokenizer

FRAGMENTS = [
    "a",
    " ",
    "\n",
    "中",
    "User:",
    "<|im_end|>",
    "<|im_start|>",
    "<tool_response>\n",
    "\n</tool_response>",
    "{{",
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=6).map("".join)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return {name: write_tokenizer(root / (name or "own"), name) for name in (None, *TEMPLATES)}


def create_message(role, text):
    return {"role": role, "content": [{"type": "text", "text": text}]}


def create_conversation(step, response, images=True):
    history = [PastStep(data.make_tap(n, n), "Tap it.") for n in range(step)]
    screenshots = None if images else [None] * 9
    context = build_step_context(
        "Operate.", "Open it", history, prompt_format=PromptFormat.LATER, image_indices=screenshots
    )
    messages = [message if message["content"] else create_message(message["role"], "") for message in context.messages]
    return [*messages, create_message("assistant", response)], context.image_indices


def create_windowed_row(images=True):
    """A row whose prompts hold a window of turns, and the messages of each of its steps."""
    size, conversations = (90, 200) if images else None, []
    sides = [data.make_tap(n, n) for n in range(5)] + [data.DONE], [data.make_tap(0, 0), "I give up."]
    row = data.make_pair(
        data.make_trajectory(*sides[0], size=size), data.make_trajectory(*sides[1], size=size, score=0)
    )
    steps = iter(row["steps"])
    for offset, responses in zip((0, 6), sides, strict=True):
        for index, response in enumerate(responses):
            messages, indices = create_conversation(index, response, images)
            next(steps).update(prompt=render_prompt(messages[:-1]), image_indices=[offset + n for n in indices])
            conversations.append(messages)
    return row, conversations


@pytest.mark.parametrize("family", [None, "words", "headers"])
@given(
    system=TEXTS,
    instruction=TEXTS,
    responses=st.lists(TEXTS, min_size=1, max_size=6),
    form=st.sampled_from(PromptFormat),
)
def test_parsing_then_rendering_a_prompt_is_the_identity(models, family, system, instruction, responses, form):
    template = ChatTemplate(load_tokenizer(str(models[family])))
    context = build_step_context(
        system, instruction, [PastStep(text, text) for text in responses[1:]], prompt_format=form
    )
    step = template.render_step([*context.messages, create_message("assistant", responses[0])])
    assert template.render_step(parse_messages(*step, template.markers)) == step


@given(st.lists(TEXTS.filter(bool), max_size=4))
def test_encoding_prompts_per_message_equals_encoding_full_text(models, prompts):
    tokenizer = load_tokenizer(str(models[None]))
    assert [ids.tolist() for ids in tokenizer.encode_prompts(prompts)] == tokenizer.encode(prompts)


def test_chatml_markers_are_detected_in_template(models):
    markers = ChatTemplate(load_tokenizer(str(models[None]))).markers
    assert markers == CHATML


def test_source_tokenizer_reproduces_demo_tokens(import_dataset, run_cli, demo_directory, tmp_path):
    import_dataset(demo_directory)
    run_cli("export", tmp_path / "plain", "--all")
    result = run_cli("export", tmp_path / "again", "--all", "--tokenizer", demo_directory / "tokenizer")
    assert "reproduced every stored token" in result.out
    assert data.read_export(tmp_path / "again") == data.read_export(tmp_path / "plain")


def test_response_without_trailing_newline_is_unchanged(import_dataset, run_cli, models, tmp_path):
    row = data.make_pair()
    for step in row["steps"]:
        step["response"] = step["response"].rstrip()
    import_dataset([row])
    tokens = run_cli("export", tmp_path / "out", "--tokenizer", models[None], "--json").json["tokens"]
    assert (tokens["changed_texts"], tokens["changed_responses"]) == (0, 6)


@pytest.mark.parametrize(("family", "images"), [("words", True), ("headers", True), ("text-only", False)])
def test_export_matches_target_chat_template(import_dataset, run_cli, models, tmp_path, family, images):
    (row, conversations), out = create_windowed_row(images), tmp_path / "out"
    import_dataset([row])
    assert run_cli("export", out, "--tokenizer", models[family]).status == 0
    backend = load_tokenizer(str(models[family])).backend
    for step, messages in zip(data.read_export(out)[0]["steps"], conversations, strict=True):
        for message in messages:
            message["role"] = "user" if (family, message["role"]) == ("headers", "tool") else message["role"]
            message["content"] = message["content"] if images else message["content"][0]["text"]
        assert step["prompt"] == backend.apply_chat_template(messages[:-1], tokenize=False, add_generation_prompt=True)
        assert step["prompt"] + step["response"] == backend.apply_chat_template(messages, tokenize=False)
        assert step["response_tokens"] == backend.encode(step["response"], add_special_tokens=False)
        assert step["prompt_tokens"] == (None if images else backend.encode(step["prompt"], add_special_tokens=False))

    assert run_cli("verify", out, "--tokenizer", models[family], "--json").json["ok"]
    import_dataset(out, "back")
    listed = [run_cli("list", "--dataset", name, "--json").json[0] for name in ("set", "back")]
    assert listed[0]["identity"] == listed[1]["identity"] and not listed[1]["problem"]


def test_retokenization_round_trip_restores_source_text(import_dataset, run_cli, models, tmp_path):
    row, _ = create_windowed_row()
    import_dataset([row])
    run_cli("export", tmp_path / "there", "--tokenizer", models["words"])
    import_dataset(tmp_path / "there", "there")
    run_cli("export", tmp_path / "back", "--dataset", "there", "--tokenizer", models[None])
    restored_steps = data.read_export(tmp_path / "back")[0]["steps"]
    assert [(step["prompt"], step["response"]) for step in restored_steps] == [
        (source_step["prompt"], source_step["response"]) for source_step in row["steps"]
    ]


PLAIN_TEXT_TEMPLATE = TEMPLATES["words"]
XML_CALL_TEMPLATE = (
    "{% for m in messages if m.tool_calls %}<tool_call><function={{ m.tool_calls[0].function.name }}>{% endfor %}"
)


@pytest.mark.parametrize(
    ("template", "model_type", "reason"),
    [
        ("text-only", "", "does not support images"),
        (
            TEMPLATES["text-only"].replace("m.content", "(m.content if m.content is string else '')"),
            "",
            "does not support images",
        ),
        (PLAIN_TEXT_TEMPLATE.replace("'Assistant:' if", "'Bot:' if"), "", "not a continuation"),
        (PLAIN_TEXT_TEMPLATE.replace("in messages", "in messages if m.role != 'system'"), "", "drops or repeats"),
        (PLAIN_TEXT_TEMPLATE.replace("{{ m.content }}", "{{ m.content[:20] }}"), "", "drops or rewrites the text"),
        (PLAIN_TEXT_TEMPLATE + XML_CALL_TEMPLATE, "", "calls in XML and the data in JSON"),
        (PLAIN_TEXT_TEMPLATE, "qwen2_5_vl", "coordinates are in pixels"),
        ("{% if", "", "its chat template fails"),
        (PLAIN_TEXT_TEMPLATE + "{{ messages.append(1) }}", "", "is unsafe"),
    ],
    ids=range(9),
)
def test_incompatible_model_is_rejected(import_dataset, run_cli, tmp_path, template, model_type, reason):
    import_dataset(data.make_pairs(1))
    model = write_tokenizer(tmp_path / "model", template)
    if model_type:
        (model / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert reason in run_cli("export", tmp_path / "out", "--tokenizer", model).error_line
    assert not list(tmp_path.glob("*out*"))


def test_reserved_marker_error_names_the_row(import_dataset, run_cli, models, tmp_path):
    import_dataset(
        [
            data.make_pair(),
            data.make_pair(data.make_trajectory(data.make_tool_call("type", text="<image>")), task="b.B"),
        ]
    )
    command = "export", tmp_path / "out", "--tokenizer", models["words"]
    assert (
        "Row 1 cannot be rendered for words: at chosen step 1, its text contains <image>"
        in run_cli(*command).error_line
    )
    assert run_cli(*command, "--where", "-row:1").status == 0


def test_message_with_unknown_role_is_rejected(import_dataset, run_cli, models, tmp_path):
    row = data.make_pair()
    row["steps"][0]["prompt"] = row["steps"][0]["prompt"].replace("device.", "device.<|im_end|>\n<|im_start|>note\nHi")
    import_dataset([row])
    assert (
        "a message whose role is not" in run_cli("export", tmp_path / "out", "--tokenizer", models["words"]).error_line
    )


def test_thinking_model_text_is_unchanged(import_dataset, run_cli, tmp_path):
    row = data.make_pair(
        data.make_trajectory("So.\n</think>\n\nYes.", size=None),
        data.make_trajectory("Hm.\n</think>\n\nNo.", size=None, score=0),
    )
    for step in row["steps"]:
        step["prompt"] += "<think>\n"
    import_dataset([row])
    model = write_tokenizer(
        tmp_path / "model", TEMPLATES["text-only"].replace("assistant\\n", "assistant\\n<think>\\n")
    )
    assert run_cli("export", tmp_path / "out", "--tokenizer", model).status == 0
    assert [step["prompt"] for step in data.read_export(tmp_path / "out")[0]["steps"]] == [
        source_step["prompt"] for source_step in row["steps"]
    ]


def test_directory_without_tokenizer_is_rejected(import_dataset, run_cli, tmp_path):
    import_dataset(data.make_pairs(1))
    assert "is not a directory" in run_cli("export", tmp_path / "out", "--tokenizer", tmp_path / "none").error_line
    assert "could not be loaded" in run_cli("export", tmp_path / "out", "--tokenizer", tmp_path / "sources").error_line


def test_malformed_row_is_encoded_only_for_source_family(import_dataset, run_cli, models, tmp_path):
    rows = data.make_pairs(3)
    rows[1]["steps"][0]["prompt"], rows[2]["steps"] = None, None
    import_dataset(rows)
    command = "export", tmp_path / "out", "--all", "--tokenizer"
    assert "Row 1 cannot be rendered for words: it is malformed" in run_cli(*command, models["words"]).error_line
    assert run_cli(*command, models[None]).status == 0
    _, second, third = data.read_export(tmp_path / "out")
    assert second["steps"][0]["prompt"] is None and third["steps"] is None


def test_processor_template_overrides_tokenizer_template(tmp_path):
    model = write_tokenizer(tmp_path / "model", "text-only")
    (model / "chat_template.json").write_text(json.dumps({"chat_template": PLAIN_TEXT_TEMPLATE}))
    assert ChatTemplate(load_tokenizer(str(model))).markers.image == "<image>"
