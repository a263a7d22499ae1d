"""The base class of response models, and request validation."""

from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError

from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.errors import UserError
from pairsift.utils.error_messages import describe_violation

EncodableText = Annotated[str, AfterValidator(replace_surrogates)]


class ResponseModel(BaseModel):
    """Base class of the JSON that an API route returns and the matching `--json` command prints."""

    model_config = ConfigDict(
        from_attributes=True, validate_by_name=True, serialize_by_alias=True, frozen=True, defer_build=True
    )


def validate_model[Model: BaseModel](model: type[Model], values: dict[str, Any]) -> Model:
    """Raise `UserError` that names the first invalid field of `values`."""
    try:
        return model.model_validate(values)
    except ValidationError as error:
        detail = error.errors()[0]
        raise UserError(f"The {detail['loc'][0]} is wrong: {describe_violation(detail)}.") from error
