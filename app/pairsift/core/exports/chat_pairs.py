"""Step pairs as plain-text messages, for trainers that apply their own chat template."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from pairsift.core.exports.step_pairs import list_prompt_screenshots
from pairsift.core.rollouts.context_window import Message, Role
from pairsift.core.trajectories.models import Screenshot, Trajectory
from pairsift.core.trajectories.prompts import TemplateRenderError, parse_messages
from pairsift.core.trajectories.template_markers import CHATML

IMAGE_TAG = "<image>"
TOOL_OPEN, TOOL_CLOSE = CHATML.tool.removeprefix(CHATML.user), CHATML.tool_close
# The smallest side, in pixels, of an image token among the Qwen-VL models.
IMAGE_TOKEN_SIDE = 28
# Covers a turn's markers, and the upscaling of a very small image.
TOKEN_MARGIN = 128


class ChatPair(NamedTuple):
    system: str
    # User or tool turns alternate with assistant turns. `IMAGE_TAG` stands for each of `screenshots`.
    turns: list[tuple[Role, str]]
    chosen: str
    rejected: str
    screenshots: list[Screenshot]
    task_id: str
    step: int

    def compute_token_bound(self) -> int:
        """Return an upper bound on the longer side's tokens, without a tokenizer: a text token has at least a byte."""
        texts = self.system, *(text for _, text in self.turns)
        byte_count = sum(map(_count_bytes, texts)) + max(map(_count_bytes, (self.chosen, self.rejected)))
        image_token_count = sum(
            (image.width // IMAGE_TOKEN_SIDE + 1) * (image.height // IMAGE_TOKEN_SIDE + 1) for image in self.screenshots
        )
        return byte_count + image_token_count + TOKEN_MARGIN * (len(texts) + len(self.screenshots))


def build_chat_pair(chosen: Trajectory, rejected: Trajectory, step: int, reserved_tags: Sequence[str]) -> ChatPair:
    """Raises `TemplateRenderError` if the turns do not alternate, or if a text contains one of `reserved_tags`."""
    prompt = chosen.steps[step].prompt
    *context, chosen_message = parse_messages(prompt, chosen.steps[step].response, chosen.markers)
    rejected_message = parse_messages(prompt, rejected.steps[step].response, chosen.markers)[-1]
    system = _get_text(context.pop(0), reserved_tags) if context and context[0]["role"] == "system" else ""
    turns: list[tuple[Role, str]] = []
    for role, messages in groupby(context, itemgetter("role")):
        texts = [_get_text(message, reserved_tags) for message in messages]
        # The chat template puts consecutive tool responses into one turn.
        turns += [(role, f"{TOOL_CLOSE}\n{TOOL_OPEN}".join(texts))] if role == "tool" else [(role, t) for t in texts]
    is_alternating = all(
        role in (("assistant",) if index % 2 else ("user", "tool")) for index, (role, _) in enumerate(turns)
    )
    if not (is_alternating and len(turns) % 2) or IMAGE_TAG in system:
        raise TemplateRenderError("the message roles do not alternate")
    responses = _get_text(chosen_message, reserved_tags), _get_text(rejected_message, reserved_tags)
    return ChatPair(system, turns, *responses, list_prompt_screenshots(chosen, step), chosen.task_id, step)


def _get_text(message: Message, reserved_tags: Sequence[str]) -> str:
    parts = message["content"]
    if any(tag in part["text"] for part in parts if part["type"] == "text" for tag in reserved_tags):
        raise TemplateRenderError("the text contains a reserved tag")
    return "".join(part["text"] if part["type"] == "text" else IMAGE_TAG for part in parts)


def _count_bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))
