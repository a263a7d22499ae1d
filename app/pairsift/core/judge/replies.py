"""The schema and validation of a judge's reply. An invalid, incomplete or truncated reply yields no opinion."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, ValidationError

from pairsift.core.trajectories.actions import parse_number

MAX_REASON_LENGTH = 1000
# No server has a smaller context, so a lower `prompt_tokens` is a placeholder.
_MIN_CONTEXT_TOKEN_COUNT = 1024
# No tokenizer needs less than this fraction of the estimate.
_MIN_TOKEN_FRACTION = 0.6
_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}

RubricAnswer = bool | int | FiniteFloat | str | None


class InvalidReplyError(Exception):
    """The request failed, or its reply cannot be used."""


class Opinion(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True)

    reason: str
    first_wrong_step: Annotated[int, Field(ge=0)] | None
    # None if the judge abstains.
    success_probability: Annotated[float, Field(ge=0, le=1)] | None
    rubric_answer: RubricAnswer = None


class _Reply(BaseModel):
    runs: dict[str, Opinion]


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class Completion(BaseModel):
    choices: Annotated[list[_Choice], Field(min_length=1)]
    usage: _Usage | None = None
    system_fingerprint: str | None = None

    @property
    def prompt_token_count(self) -> int:
        return (self.usage and self.usage.prompt_tokens) or 0

    @property
    def reply_token_count(self) -> int:
        return (self.usage and self.usage.completion_tokens) or 0


def build_reply_schema(labels: Sequence[str], has_rubric: bool) -> dict[str, Any]:
    """Servers generate the keys in this order, so the reason precedes the probability."""
    opinion: dict[str, Any] = {
        "reason": {"type": "string"},
        "first_wrong_step": {"type": ["integer", "null"]},
        "success_probability": {"type": ["number", "null"]},
    }
    if has_rubric:
        opinion["rubric_answer"] = {"type": ["boolean", "number", "string", "null"]}
    runs = _build_object_schema(dict.fromkeys(labels, _build_object_schema(opinion)))
    return _build_object_schema({"analysis": {"type": "string"}, "runs": runs})


def _build_object_schema(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def parse_completion(body: str) -> Completion:
    return _validate_json(Completion, body, "The response is not a chat completion")


def require_complete_prompt(completion: Completion, text_token_count: int, min_image_token_count: int) -> None:
    """Raise `InvalidReplyError` if `usage` shows that the server dropped part of the prompt, as Ollama does."""
    read_count = completion.prompt_token_count
    min_count = text_token_count * _MIN_TOKEN_FRACTION
    # Other servers' models can need as few as 64 tokens for an image.
    if completion.system_fingerprint == "fp_ollama":
        min_count += min_image_token_count
    fills_context = read_count < text_token_count and 1 in (read_count.bit_count(), (read_count + 1).bit_count())
    if read_count >= _MIN_CONTEXT_TOKEN_COUNT and (read_count < min_count or fills_context):
        raise InvalidReplyError(
            f"The server truncated the prompt: it read {read_count:,} tokens of at least "
            f"{text_token_count + min_image_token_count:,}. Raise its context length (for Ollama, "
            "OLLAMA_CONTEXT_LENGTH), or lower --context-tokens."
        )


def parse_opinions(completion: Completion, step_counts: Mapping[str, int], has_rubric: bool) -> dict[str, Opinion]:
    """Return an opinion for each label in `step_counts`."""
    choice = completion.choices[0]
    if choice.finish_reason == "length":
        raise InvalidReplyError("The reply was truncated at the token limit, which is a quarter of --context-tokens.")
    if choice.finish_reason == "content_filter" or choice.message.refusal:
        raise InvalidReplyError("The model or its content filter refused to reply.")
    # A server that ignores the schema can put reasoning or a code fence around the object.
    text = (choice.message.content or "").rpartition("</think>")[2]
    opinions = _validate_json(_Reply, text[text.find("{") : text.rfind("}") + 1], "The reply is invalid").runs
    if opinions.keys() != step_counts.keys():
        raise InvalidReplyError(f"The reply does not have exactly the runs {', '.join(step_counts)}.")
    for label, opinion in opinions.items():
        if (opinion.first_wrong_step or 0) >= step_counts[label]:
            raise InvalidReplyError(f"The reply's first_wrong_step exceeds the run's {step_counts[label]} steps.")
        if has_rubric and "rubric_answer" not in opinion.model_fields_set:
            raise InvalidReplyError("The reply has no rubric_answer.")
    return {label: _normalize_opinion(opinion) for label, opinion in opinions.items()}


def _normalize_opinion(opinion: Opinion) -> Opinion:
    """Convert "yes" and "3", so that one such answer does not make the rubric's field text."""
    answer = opinion.rubric_answer
    if isinstance(answer, str):
        text, number = answer.strip()[:MAX_REASON_LENGTH], parse_number(answer)
        answer = _BOOLEANS.get(text.lower(), text if number is None else number)
    return opinion.model_copy(update={"reason": opinion.reason.strip()[:MAX_REASON_LENGTH], "rubric_answer": answer})


def _validate_json[Model: BaseModel](model: type[Model], text: str, problem: str) -> Model:
    try:
        return model.model_validate_json(text)
    except ValidationError as error:
        detail = error.errors()[0]
        location = ".".join(map(str, detail["loc"]))[:80]
        raise InvalidReplyError(f"{problem}: {detail['msg']}{location and f' at {location}'}.") from None
