"""Request and response models of imports and uploads."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StringConstraints

from pairsift.core.rollouts.context_window import DEFAULT_WINDOW
from pairsift.core.trajectories.coordinates import CoordinateSystem
from pairsift.formats.importers import describe_layouts
from pairsift.schemas.base import EncodableText, ResponseModel
from pairsift.schemas.datasets import DatasetResponse

SystemPrompt = Annotated[str, StringConstraints(strip_whitespace=False, max_length=200_000)]


def _add_layout_list(schema: dict[str, Any]) -> None:
    schema["description"] = "\n- ".join(["The source's layout is detected. It is one of:\n", *describe_layouts()])


class ImportRequest(BaseModel):
    model_config = ConfigDict(
        extra="forbid", str_strip_whitespace=True, str_max_length=4096, json_schema_extra=_add_layout_list
    )

    upload: str | None = Field(None, description="The id under which the files were uploaded.")
    hub: EncodableText | None = Field(None, description="A Hub id, instead of `upload`.")
    revision: EncodableText | None = None
    token: EncodableText | None = Field(None, description="A Hub token. It is used once and not stored.")
    name: EncodableText | None = Field(None, description="Replaces a dataset of that name. Default: the source's name.")
    replace: bool = Field(True, description="If false, a `name` that a dataset from another source has gives 409.")
    layout: EncodableText | None = Field(None, description="Read only this layout. Default: it is detected.")
    tasks_directory: EncodableText | None = Field(None, description="For OSWorld: the task files, on the server.")
    model_id: EncodableText | None = Field(None, description="For a harness's runs: replaces their model id.")
    coordinates: CoordinateSystem | None = None
    tokenizer: EncodableText | None = Field(None, description="The data's tokenizer. It also renders rollouts.")
    system_prompt: SystemPrompt | None = Field(None, description="For rollouts: the system prompt's text.")
    like: EncodableText | None = Field(None, description="For rollouts: use this dataset's prompt and tokenizer.")
    window: int = Field(DEFAULT_WINDOW, ge=1, description="For rollouts: the number of screenshots in a prompt.")


class ImportResponse(DatasetResponse):
    changed: bool
    malformed: int


class ImportValidationResponse(ResponseModel):
    valid: bool


class UploadResponse(ResponseModel):
    bytes: int


class UploadDeletionResponse(ResponseModel):
    deleted: str
