"""The chat templates with which LLaMA-Factory and ms-swift reproduce a model's text."""

import re
from typing import NamedTuple

from pairsift.core.trajectories.coordinates import CoordinateSystem, get_model_coordinates


class TrainerTemplates(NamedTuple):
    llama_factory: str
    swift: str


# LLaMA-Factory's `nothink` templates pass text verbatim. The others add and remove `<think>` blocks.
_QWEN3_VL = TrainerTemplates("qwen3_vl_nothink", "qwen3_vl")
_QWEN2_5_VL = TrainerTemplates("qwen2_vl", "qwen2_5_vl")
_CHATML_TEXT = TrainerTemplates("qwen3_nothink", "qwen3_nothinking")
_TEMPLATES_BY_PATTERN = {
    r"qwen[-_]?3[-_]?vl": _QWEN3_VL,
    r"qwen[-_]?3[._]5": TrainerTemplates("qwen3_5_nothink", "qwen3_5"),
    r"qwen[-_]?2[-_]?vl": TrainerTemplates("qwen2_vl", "qwen2_vl"),
}


def select_trainer_templates(model: str, coordinates: str, has_images: bool) -> TrainerTemplates:
    """A model of an unknown family gets the templates of the family that has the data's `coordinates`."""
    for pattern, templates in _TEMPLATES_BY_PATTERN.items():
        if re.search(pattern, model, re.IGNORECASE):
            return templates
    model_coordinates = get_model_coordinates(model)
    if not (has_images or model_coordinates):
        return _CHATML_TEXT
    return _QWEN2_5_VL if (model_coordinates or coordinates) == CoordinateSystem.pixels else _QWEN3_VL
