"""Rendering a raw rollout into a pool row, with the tokenizer's chat template."""

from collections.abc import Iterable

import pyarrow as pa

from pairsift.core.rollouts.render_checks import drop_declared_problems, find_render_problems, find_screenless_steps
from pairsift.core.rollouts.rendering import PromptConfig, render_steps
from pairsift.core.rollouts.tool_calls import RolloutParseError
from pairsift.core.rollouts.transcripts import Rollout
from pairsift.core.trajectories.coordinates import CoordinateSystem, get_model_coordinates
from pairsift.core.trajectories.models import Trajectory
from pairsift.core.trajectories.prompts import TemplateRenderError
from pairsift.core.trajectories.template_markers import CHATML
from pairsift.errors import UserError
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.pool import PoolRow
from pairsift.formats.arrow.schema import STEP
from pairsift.formats.arrow.steps import parse_steps
from pairsift.formats.importers.base import SkippedRow
from pairsift.formats.tokenization.chat_template import ChatTemplate
from pairsift.formats.tokenization.tokenizers import Tokenizer, reencode_steps


class RolloutRenderer:
    def __init__(self, tokenizer: Tokenizer, config: PromptConfig) -> None:
        self.tokenizer, self.config = tokenizer, config
        try:
            self._template = _load_template(tokenizer)
        except TemplateRenderError as error:
            raise UserError(
                f"Rollouts cannot be rendered with {tokenizer.name}: {error}. "
                "Import them with a Qwen3-VL tokenizer; an export can then retokenize them."
            ) from error

    def render_rollouts(self, rollouts: Iterable[Rollout | SkippedRow]) -> list[PoolRow | SkippedRow]:
        """A rollout that cannot be rendered becomes a `SkippedRow`."""
        rows: list[PoolRow | SkippedRow] = []
        for rollout in rollouts:
            try:
                rows.append(rollout if isinstance(rollout, SkippedRow) else self._render_rollout(rollout))
            except RolloutParseError as error:
                rows.append(SkippedRow(rollout.origin, str(error)))
        return rows

    def _render_rollout(self, rollout: Rollout) -> PoolRow:
        _require_renderable(rollout, self.config)
        try:
            rows = render_steps(rollout, self.config, self._template.render_prompt)
        except TemplateRenderError as error:
            raise RolloutParseError(f"it cannot be rendered for {self.tokenizer.name}: {error}") from None
        try:
            steps, _ = reencode_steps(pa.array(rows, STEP), self.tokenizer)
        except UnicodeError:
            raise RolloutParseError("some of its text is not valid Unicode") from None
        content = SideContent(steps, rollout.screenshots)
        parsed_steps = tuple(parse_steps(steps))
        trajectory = Trajectory(rollout.task_id, parsed_steps, content.screenshots, rollout.metadata_text, CHATML)
        return PoolRow(trajectory, content, origin=rollout.origin)


def _require_renderable(rollout: Rollout, config: PromptConfig) -> None:
    """Upstream's rollouts declare their own tools, so only a converted run's actions and screens are checked."""
    transcript, is_converted_run = rollout.transcript, rollout.run is not None
    if transcript.platform not in config.system_prompts:
        raise RolloutParseError(f"the --like dataset has no system prompt for platform {transcript.platform}")
    problems = find_render_problems(transcript, check_actions=is_converted_run)
    remedy = "import it without --system-prompt and --like, and give them to the export"
    for problem in drop_declared_problems(problems, config.system_prompts[transcript.platform]):
        raise RolloutParseError(f"{problem.message}, which cannot be rendered for Qwen3-VL; {remedy}")
    for step in find_screenless_steps(transcript) if is_converted_run else ():
        raise RolloutParseError(f"step {step + 1} has no screenshot; {remedy}")


def _load_template(tokenizer: Tokenizer) -> ChatTemplate:
    if not tokenizer.backend.chat_template:
        raise TemplateRenderError("it has no chat template")
    if CoordinateSystem.pixels in map(get_model_coordinates, (tokenizer.name, tokenizer.model_type)):
        raise TemplateRenderError("its model clicks in pixels, and rollouts are on the 0 to 1000 grid")
    if incompatibility := tokenizer.find_incompatibility(CHATML, has_images=True):
        raise TemplateRenderError(incompatibility)
    template = ChatTemplate(tokenizer)
    if not template.supports_images:
        raise TemplateRenderError("its chat template does not support images")
    return template
