import pytest

from pairsift.core.rollouts.context_window import (
    OPENING_LINE,
    Message,
    PastStep,
    PromptFormat,
    StepContext,
    build_request_text,
    build_step_context,
)

EARLIER, LATER = PromptFormat.EARLIER, PromptFormat.LATER


def build_past_steps(count: int) -> list[PastStep]:
    return [PastStep(f"response {n}", f"action {n}") for n in range(1, count + 1)]


def summarize_messages(context: StepContext) -> list[str]:
    return [f"{m['role']}:{'+'.join(part['type'] for part in m['content'])}" for m in context.messages]


def get_message_text(message: Message) -> str:
    return "".join(part["text"] for part in message["content"] if part["type"] == "text")


@pytest.mark.parametrize("prompt_format", PromptFormat)
def test_first_prompt_has_the_screenshot_before_the_instruction(prompt_format: PromptFormat) -> None:
    context = build_step_context("Be careful.", "Call Sam\nat home", [], prompt_format=prompt_format)

    assert summarize_messages(context) == ["system:text", "user:image+text"]
    assert [get_message_text(message) for message in context.messages] == [
        "Be careful.",
        f"{OPENING_LINE}\n\nInstruction: Call Sam\nat home\n\nPrevious actions:\nNone",
    ]
    assert context.image_indices == [0]


def test_turns_outside_the_window_are_summarized() -> None:
    context = build_step_context("", "Go", build_past_steps(5), prompt_format=EARLIER)

    assert summarize_messages(context) == ["system:text", "user:image+text", *["assistant:text", "user:image"] * 3]
    assert get_message_text(context.messages[1]).endswith("Previous actions:\nStep 1: action 1\nStep 2: action 2")
    assert [get_message_text(message) for message in context.messages[2::2]] == [
        "response 3",
        "response 4",
        "response 5",
    ]
    assert context.image_indices == [2, 3, 4, 5]


@pytest.mark.parametrize(("past_step_count", "first_turn"), [(3, "user:image+text"), (4, "user:text+image")])
def test_later_format_puts_text_first_only_with_a_summary(past_step_count: int, first_turn: str) -> None:
    context = build_step_context("", "Go", build_past_steps(past_step_count), prompt_format=LATER)

    assert summarize_messages(context) == ["system:text", first_turn, *["assistant:text", "tool:image"] * 3]


def test_summary_has_the_last_100_steps_with_their_numbers() -> None:
    lines = (
        build_request_text("Go", [*build_past_steps(102), PastStep("no action line")])
        .split("Previous actions:\n")[1]
        .splitlines()
    )

    assert (len(lines), lines[0], lines[-1]) == (100, "Step 4: action 4", "Step 103: (action)")


def test_image_indices_skip_steps_without_a_screenshot() -> None:
    context = build_step_context(
        "", "Go", build_past_steps(3), prompt_format=EARLIER, window=2, image_indices=[0, 3, None, 7, 8]
    )

    assert context.image_indices == [3, 7]
    assert sum(line.count("image") for line in summarize_messages(context)) == 2


def test_empty_window_or_too_few_screenshots_raises() -> None:
    with pytest.raises(ValueError, match="window"):
        build_step_context("", "Go", [], prompt_format=EARLIER, window=0)
    with pytest.raises(ValueError, match="screens"):
        build_step_context("", "Go", build_past_steps(2), prompt_format=EARLIER, image_indices=[0, 1])
