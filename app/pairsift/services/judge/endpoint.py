"""The judge's OpenAI-compatible endpoint: its address, its key, and one request with retries."""

import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

lazy import httpx2
lazy import openai

from pairsift.core.judge.replies import InvalidReplyError
from pairsift.core.trajectories.metadata import replace_surrogates
from pairsift.errors import UserError
from pairsift.settings import Settings

KEY_VARIABLE = "PAIRSIFT_JUDGE_API_KEY"
MAX_RETRY_COUNT = 4
_MAX_MESSAGE_LENGTH = 300
_MIN_SECRET_LENGTH = 8
_PROTOCOL_HEADERS = frozenset({"host", "accept", "accept-encoding", "content-length", "content-type", "user-agent"})
# These would fail every other request too.
_FATAL_STATUS_ADVICE: dict[int, str] = {
    HTTPStatus.UNAUTHORIZED: f"Set {KEY_VARIABLE} to the endpoint's API key.",
    HTTPStatus.FORBIDDEN: f"Check {KEY_VARIABLE}.",
    HTTPStatus.NOT_FOUND: "Check the model, and the address, which usually ends in /v1.",
    HTTPStatus.METHOD_NOT_ALLOWED: "Check the address, which usually ends in /v1.",
}


class EndpointUnavailableError(InvalidReplyError):
    """A connection error, timeout, rate limit or server error that outlasted the retries."""


@dataclass(frozen=True)
class ApiKey:
    variable: str
    value: str = field(repr=False)


def normalize_base_url(text: str) -> str:
    """Errors do not repeat `text`, which may contain a key."""
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not text.isprintable() or " " in text or "\\" in text:
        raise UserError("The endpoint must be an http or https address, such as http://localhost:8000/v1.")
    if "@" in url.netloc or url.query or url.fragment:
        raise UserError(f"The address cannot have credentials, a query or a fragment. Put the key in {KEY_VARIABLE}.")
    return url.geturl().rstrip("/").removesuffix("/chat/completions")


def is_openai_url(base_url: str) -> bool:
    url = urlsplit(base_url)
    return url.scheme == "https" and f".{url.hostname}".endswith(".api.openai.com")


def find_api_key(base_url: str) -> ApiKey | None:
    if secret := Settings().judge_api_key:
        key = ApiKey(KEY_VARIABLE, secret.get_secret_value().strip())
    else:
        key = ApiKey("OPENAI_API_KEY", os.environ.get("OPENAI_API_KEY", "").strip() if is_openai_url(base_url) else "")
    if not (key.value.isascii() and key.value.isprintable()):
        raise UserError(f"{key.variable} contains a character that an HTTP header cannot. Copy the key again.")
    return key if key.value else None


def describe_error_body(body: Any) -> str:
    """Return the message in an error's JSON. Gemini wraps its errors in a list."""
    match body:
        case [inner] | {"message": inner} | {"error": inner}:
            return describe_error_body(inner)
    return replace_surrogates(" ".join(str(body).split())[:_MAX_MESSAGE_LENGTH])


class Endpoint:
    def __init__(self, base_url: str) -> None:
        key = find_api_key(base_url)
        self._base_url, self._key = base_url, key.value if key else ""
        http_client = openai.DefaultAsyncHttpxClient(
            # A redirect would send the runs to an address that the owner did not name.
            follow_redirects=False,
            event_hooks={"request": [] if is_openai_url(base_url) else [self._replace_headers]},
        )
        self.client = openai.AsyncOpenAI(
            base_url=base_url, api_key=self._key or "none", max_retries=MAX_RETRY_COUNT, http_client=http_client
        )

    async def _replace_headers(self, request: httpx2.Request) -> None:
        """Remove the headers that the client takes from OPENAI_ORG_ID, OPENAI_PROJECT_ID and OPENAI_CUSTOM_HEADERS."""
        for name in request.headers.keys() - _PROTOCOL_HEADERS:
            del request.headers[name]
        if self._key:
            request.headers["Authorization"] = f"Bearer {self._key}"

    async def send_request(self, body: dict[str, Any]) -> str:
        """Return the response's text. Raises `InvalidReplyError`, or `UserError` if no other request can succeed."""
        try:
            response = await self.client.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            raise self._convert_status_error(error.response) from None
        except openai.APIConnectionError as error:
            cause = self._redact_key(str(error.__cause__ or "") or str(error)).rstrip(".")
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ConnectTimeout):
                raise UserError(f"Cannot connect to {self._base_url}: {cause}. Check that the server runs.") from None
            raise EndpointUnavailableError(f"The endpoint did not respond: {cause}.") from None
        return self._redact_key(response.text)

    def _convert_status_error(self, response: httpx2.Response) -> Exception:
        status, body = response.status_code, self._redact_key(response.text)
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
        message = f"The endpoint answered {status}: {describe_error_body(body).rstrip('.')}."
        if response.is_redirect:
            return UserError(f"{self._base_url} redirects, which is not followed. Use the final address.")
        if advice := _FATAL_STATUS_ADVICE.get(status):
            return UserError(f"{message} {advice}")
        if status == HTTPStatus.TOO_MANY_REQUESTS or response.is_server_error:
            return EndpointUnavailableError(message)
        return InvalidReplyError(f"{message} Check that the model supports --context-tokens and --max-screenshots.")

    def _redact_key(self, text: str) -> str:
        """Some servers repeat the key in an error. A short key is a placeholder that could match ordinary text."""
        return text.replace(self._key, "[key]") if len(self._key) >= _MIN_SECRET_LENGTH else text
