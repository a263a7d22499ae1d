"""Row validation. A malformed row cannot be used for training; a check in `WARNING_CHECKS` is only reported."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pairsift.core.trajectories.metadata import TrajectoryMetadata
from pairsift.core.trajectories.models import MAX_STEP_COUNT, MAX_TEXT_LENGTH, Pair, Screenshot, Step, Trajectory
from pairsift.core.trajectories.template_markers import TemplateMarkers

_Images = Sequence[Screenshot | None]

STEP_STATUSES = ("completed", "truncated", "aborted", "failed")
# Allows for returns that were rounded to float32.
MARGIN_TOLERANCE = 1e-6

CHECK_DESCRIPTIONS = {
    "placeholders": "each prompt has one image placeholder for each of its image indices",
    "prompt_end": "each prompt ends at the assistant's header",
    "response_end": "each response ends with the end marker",
    "image_gap": "the image indices have no gaps",
    "image_overlap": "the two sides' images do not overlap",
    "split_point": "the split point leaves each side a step",
    "image_index": "each image index points at an image",
    "margin": "the margin is the returns' difference",
    "metadata": "each side's metadata is a JSON object",
    "image": "each image is a whole image",
    "fields": "no field is missing, and each status is a known one",
    "size": "no run has too many steps or too long a text",
    "no_tokens": "each response has tokens",
    "tokens": "the stored tokens are the text's",
    "rollout": "each run can be read and converted, and has its screenshots",
    "pairable": "each run has a task id and a return",
}
WARNING_CHECKS = frozenset({"image_gap", "no_tokens", "pairable"})


@dataclass(frozen=True, slots=True)
class ValidationProblem:
    check: str  # a key of CHECK_DESCRIPTIONS
    message: str  # stored with the row

    @property
    def is_malformed(self) -> bool:
        return self.check not in WARNING_CHECKS


_INVALID_TEXT_PROBLEM = ValidationProblem("fields", "some text is not valid UTF-8")


def validate_pair(pair: Pair) -> list[ValidationProblem]:
    """Return the first problem of each check on each side, so that an error is not repeated for every step."""
    images, offset = pair.chosen.screenshots + pair.rejected.screenshots, len(pair.chosen.screenshots)
    problems = [*_check_row(pair), *_check_side(pair.chosen, "chosen", 0, images)]
    problems += _check_side(pair.rejected, "rejected", offset, images)
    chosen, rejected = _get_used_indices(pair.chosen, 0, images), _get_used_indices(pair.rejected, offset, images)
    if chosen and rejected and max(chosen) >= min(rejected):
        message = f"the sides' images overlap: chosen reaches {max(chosen)} and rejected starts at {min(rejected)}"
        problems.append(ValidationProblem("image_overlap", message))
    return [*problems, *_check_images(images, chosen | rejected)]


def validate_trajectory(trajectory: Trajectory, has_valid_text: bool = True) -> list[ValidationProblem]:
    """Validate an unpaired trajectory."""
    problems = [] if has_valid_text else [_INVALID_TEXT_PROBLEM]
    if not trajectory.steps:
        problems.append(ValidationProblem("fields", "the run has no steps"))
    problems += _check_side(trajectory, "", 0, trajectory.screenshots)
    problems += _check_images(trajectory.screenshots, _get_used_indices(trajectory, 0, trajectory.screenshots))
    if trajectory.metadata.is_valid:
        problems += validate_pairing_metadata(trajectory.task_id, trajectory.metadata)
    return problems


def validate_pairing_metadata(task_id: str, metadata: TrajectoryMetadata) -> list[ValidationProblem]:
    if task_id and metadata.episode_return is not None:
        return []
    missing_key = "episode_return" if task_id else "task_id"
    return [ValidationProblem("pairable", f"the metadata has no {missing_key}, which pairing needs")]


def _check_side(trajectory: Trajectory, side: str, offset: int, images: _Images) -> list[ValidationProblem]:
    if trajectory.is_oversized:
        limits = f"more than {MAX_STEP_COUNT:,} steps, or a text of more than {MAX_TEXT_LENGTH:,} characters"
        return [ValidationProblem("size", f"{side or 'the run'} has {limits}")]
    problems: dict[str, ValidationProblem] = {}
    for step_number, step in enumerate(trajectory.steps, 1):
        for check, message in _check_step(step, trajectory.markers, offset, images):
            problems.setdefault(check, ValidationProblem(check, f"{side} step {step_number}: {message}".lstrip()))
    if not trajectory.metadata.is_valid:
        problems["metadata"] = ValidationProblem("metadata", f"{side}_metadata is not a JSON object".lstrip("_"))
    return list(problems.values())


def _check_row(pair: Pair) -> Iterator[ValidationProblem]:
    if not pair.task_id:
        yield ValidationProblem("fields", "task_id is missing")
    if not pair.has_valid_text:
        yield _INVALID_TEXT_PROBLEM
    if not (pair.chosen.steps and pair.rejected.steps):
        step_count = len(pair.chosen.steps) + len(pair.rejected.steps)
        split_point = "missing" if pair.n_chosen_steps is None else pair.n_chosen_steps
        yield ValidationProblem("split_point", f"n_chosen_steps is {split_point}, and the row has {step_count} steps")
    numbers = [math.nan if value is None else value for value in (pair.margin, pair.pos_return, pair.neg_return)]
    margin, difference = numbers[0], numbers[1] - numbers[2]
    if not all(map(math.isfinite, numbers)):
        yield ValidationProblem("margin", "margin, pos_return or neg_return is missing or not a finite number")
    elif not math.isclose(margin, difference, rel_tol=MARGIN_TOLERANCE, abs_tol=MARGIN_TOLERANCE):
        yield ValidationProblem("margin", f"margin is {margin:g}, but the returns differ by {difference:g}")


def _check_step(step: Step, markers: TemplateMarkers, offset: int, images: _Images) -> Iterator[tuple[str, str]]:
    if step.missing_fields:
        yield "fields", f"no value in {', '.join(step.missing_fields)}"
    elif step.status not in STEP_STATUSES:
        yield "fields", f"status {step.status[:40]!r} is none of {', '.join(STEP_STATUSES)}"
    if "prompt" not in step.missing_fields and not step.source:
        if (placeholder_count := step.prompt.count(markers.image)) != len(step.image_indices):
            yield "placeholders", f"{placeholder_count} image placeholders for {len(step.image_indices)} image indices"
        if not markers.ends_with_assistant_header(step.prompt):
            yield "prompt_end", f"the prompt does not end with {markers.assistant!r}"
    if "response" not in step.missing_fields:
        if not markers.has_end_marker(step.response):
            yield "response_end", f"the response does not end with {markers.end}"
        if not step.token_count:
            yield "no_tokens", "response_tokens is empty"
    for index in step.image_indices:
        if index is None:
            yield "image_index", "an image index is null"
        elif not 0 <= index + offset < len(images):
            yield "image_index", f"image index {index + offset} is outside the row's {len(images)} images"
        elif images[index + offset] is None:
            yield "image_index", f"image {index + offset} is null"


def _check_images(images: _Images, used_indices: set[int]) -> Iterator[ValidationProblem]:
    if invalid_indices := [index for index, screenshot in enumerate(images) if screenshot and not screenshot.is_image]:
        yield ValidationProblem("image", f"image {invalid_indices[0]} is cut short, too large or not an image")
    yield from check_image_gap(used_indices)


def check_image_gap(used_indices: set[int]) -> Iterator[ValidationProblem]:
    if used_indices and len(used_indices) <= max(used_indices):
        unused_index = min(set(range(max(used_indices))) - used_indices)
        yield ValidationProblem("image_gap", f"the image indices have a gap: no step uses image {unused_index}")


def _get_used_indices(trajectory: Trajectory, offset: int, images: _Images) -> set[int]:
    indices = {index + offset for step in trajectory.steps for index in step.image_indices if index is not None}
    return {index for index in indices if 0 <= index < len(images)}
