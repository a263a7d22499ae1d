"""The Jinja environment, with its globals and filters."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemBytecodeCache, FileSystemLoader, StrictUndefined, pass_context
from jinja2.bccache import Bucket
from jinja2.runtime import Context

from pairsift.core.audit.signals import list_signal_matches
from pairsift.core.fields.columns import list_field_columns
from pairsift.core.filters.parser import quote_value
from pairsift.paths import ASSETS_DIRECTORY
from pairsift.store.models.datasets import Dataset
from pairsift.utils.text import format_count
from pairsift.web.security.path_redaction import redact_text
from pairsift.web.urls import add_query_string, build_dataset_path, get_root_path


class _BestEffortBytecodeCache(FileSystemBytecodeCache):
    """Ignores write errors, so that a full disk does not fail a page."""

    def dump_bytecode(self, bucket: Bucket) -> None:
        with suppress(OSError):
            super().dump_bytecode(bucket)


def _create_bytecode_cache() -> _BestEffortBytecodeCache | None:
    try:
        return _BestEffortBytecodeCache()
    except OSError, RuntimeError:  # the cache directory could not be created
        return None


templates = Environment(
    loader=FileSystemLoader(ASSETS_DIRECTORY / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    bytecode_cache=_create_bytecode_cache(),
)


def render_template(
    request: Request, template: str, status: int = 200, headers: Mapping[str, str] | None = None, /, **values: Any
) -> HTMLResponse:
    common = {"dataset": None, "user": request.state.user, "shared": request.app.state.security.requires_login}
    page = templates.get_template(template).render(common | values, request=request, root=get_root_path(request))
    # JSON in the data can contain lone surrogates.
    return HTMLResponse(page.encode(errors="replace"), status, {"Vary": "HX-Request", **(headers or {})})


def is_fragment_request(request: Request) -> bool:
    """HX-Request alone is not enough: htmx also requests full pages to restore its history."""
    return request.headers.get("hx-request-type") == "partial"


@pass_context
def build_url(context: Context, path: str, /, **query: object) -> str:
    return str(context["root"]) + add_query_string(path, **query)


@pass_context
def build_dataset_url(context: Context, dataset: Dataset | str, suffix: str = "", /, **query: object) -> str:
    name = dataset if isinstance(dataset, str) else dataset.name
    return str(context["root"]) + build_dataset_path(name, suffix, **query)


@pass_context
def _redact_for_user(context: Context, text: str) -> str:
    return redact_text(context["user"], text)


def format_number(number: float | None) -> str:
    """Round a float to three decimals, retaining the ".0" of an integral value."""
    if number is None:
        return "–"
    return f"{number:,}" if isinstance(number, int) else f"{round(number, 3):,}"


def shorten_model_name(model: str) -> str:
    return model.rpartition("/")[2] or "unknown model"


templates.globals.update(
    build_url=build_url, build_dataset_url=build_dataset_url, list_signal_matches=list_signal_matches
)
templates.filters.update(
    format_number=format_number,
    list_field_columns=list_field_columns,
    format_count=format_count,
    shorten_model_name=shorten_model_name,
    quote_value=quote_value,
    redact_paths=_redact_for_user,
)
