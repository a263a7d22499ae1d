"""The operations of the `workflow` topic, from a harness's results to exports, in each interface's form."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

import pairsift

RUNS, PAIRS = "/datasets/runs", "/datasets/pairs"
SYSTEM_PROMPT = "You operate a desktop computer."
JUDGE = {"model_id": "judge", "base_url": "http://127.0.0.1:1/v1"}  # a preview sends no request
MASK_FILTER = "action:type side:chosen"
UPLOAD_ID = "benchmark-results"

# The HTTP method, the path, and the keyword arguments of `httpx2.Client.request`.
type HttpRequest = tuple[str, str, dict[str, Any]]


@dataclass(frozen=True)
class Operation:
    """If `page` is None, the pages use the API or its code for it."""

    label: str
    page: HttpRequest | None
    api: HttpRequest
    command: Sequence[object] | None
    python: Callable[[pairsift.Workspace], object]


def list_operations(source: Path, directory: Path) -> Iterator[Operation]:
    """Run each operation before requesting the next. `directory` holds the workspace, the tokenizer and the outputs."""
    runs, pairs = (partial(pairsift.Workspace.get_dataset, name=name) for name in ("runs", "pairs"))
    in_runs, in_pairs = ("--dataset", "runs"), ("--dataset", "pairs")

    def create_read(label: str, path: str, api_path: str, command: Any, python: Any) -> Operation:
        return Operation(label, ("GET", path, {}), ("GET", f"/api{api_path}", {}), command, python)

    yield Operation(
        "import",
        None,
        ("POST", "/api/imports", {"json": {"upload": UPLOAD_ID, "name": "runs"}}),
        ["import", source, "--name", "runs"],
        lambda workspace: workspace.import_dataset(source, "runs"),
    )
    yield create_read("audit the runs", RUNS, f"{RUNS}/audit", ["audit", *in_runs], lambda w: runs(w).audit_runs())
    yield create_read(
        "list the runs", f"{RUNS}/runs", f"{RUNS}/runs", ["runs", *in_runs], lambda w: runs(w).list_runs()
    )
    yield create_read("open the review of runs", f"{RUNS}/review", f"{RUNS}/queue", None, lambda w: runs(w).get_run(0))
    yield Operation(
        "preview the pairing",
        ("GET", f"{RUNS}/rebuild/preview?datasets=runs", {}),
        ("POST", "/api/pairings/preview", {"json": {"datasets": ["runs"]}}),
        ["pair", "pairs", *in_runs, "--preview"],
        lambda workspace: workspace.preview_pairing([runs(workspace)]),
    )
    yield Operation(
        "pair",
        None,
        ("POST", "/api/pairings", {"json": {"datasets": ["runs"], "name": "pairs"}}),
        ["pair", "pairs", *in_runs],
        lambda workspace: workspace.pair_runs("pairs", [runs(workspace)]),
    )
    yield create_read(
        "list the pairs by suspicion",
        f"{PAIRS}/pairs?sort=-suspicion",
        f"{PAIRS}/pairs?sort=-suspicion",
        ["list", *in_pairs, "--sort", "-suspicion"],
        lambda workspace: pairs(workspace).list_pairs(sort="-suspicion"),
    )
    yield create_read("show a pair", f"{PAIRS}/review", f"{PAIRS}/pairs/0", None, lambda w: pairs(w).get_pair(0))
    fields_file = _write_field_file(directory)
    yield Operation(
        "import a field",
        None,
        ("PUT", f"/api{PAIRS}/fields", {"content": fields_file.read_bytes()}),
        ["fields", "import", fields_file],
        lambda workspace: pairs(workspace).add_fields(pl.read_csv(fields_file)),
    )
    field_filter = "chosen_field.cost>0.5"
    yield create_read(
        "filter by the field",
        f"{PAIRS}/pairs?q={field_filter}",
        f"{PAIRS}/pairs?q={field_filter}",
        ["list", *in_pairs, "--where", field_filter],
        lambda workspace: pairs(workspace).list_pairs(where=field_filter),
    )
    yield create_read(
        "filter the steps",
        f"{PAIRS}/steps?q={MASK_FILTER}",
        f"{PAIRS}/steps?q={MASK_FILTER}",
        ["steps", *in_pairs, "--where", MASK_FILTER],
        lambda workspace: pairs(workspace).list_steps(where=MASK_FILTER),
    )
    yield Operation(
        "mask by a filter",
        None,
        ("POST", f"/api{PAIRS}/decisions", {"json": {"action": "mask", "where": MASK_FILTER}}),
        ["mask", *in_pairs, "--where", MASK_FILTER],
        lambda workspace: pairs(workspace).mask_steps(MASK_FILTER),
    )
    error_mark = {"action": "mark_error", "row": 0, "side": "rejected", "step": 1}
    yield Operation(
        "mark an error",
        None,
        ("POST", f"/api{PAIRS}/decisions", {"json": error_mark}),
        ["mark-error", *in_pairs, "--row", 0, "--step", 1],
        lambda workspace: pairs(workspace).mark_error(0, 1),
    )
    yield Operation(
        "preview the judge",
        ("POST", f"{PAIRS}/judge/preview", {"data": JUDGE}),
        ("POST", f"/api{PAIRS}/judge/preview", {"json": JUDGE}),
        ["judge", *in_pairs, "--model", JUDGE["model_id"], "--dry-run"],
        lambda workspace: pairs(workspace).preview_judge(model=JUDGE["model_id"]),
    )
    (directory / "prompt.txt").write_text(SYSTEM_PROMPT)
    rendering = {"system_prompt": SYSTEM_PROMPT, "tokenizer": str(directory / "tokenizer")}
    prompt_option, tokenizer_option = (
        ("--system-prompt", directory / "prompt.txt"),
        ("--tokenizer", rendering["tokenizer"]),
    )
    yield Operation(
        "preview the export",
        ("POST", f"{PAIRS}/export/preview", {"data": rendering}),
        ("POST", f"/api{PAIRS}/exports/preview", {"json": rendering}),
        ["export", directory / "pairs", *in_pairs, *prompt_option, *tokenizer_option, "--dry-run"],
        lambda workspace: pairs(workspace).export_to(directory / "pairs", dry_run=True, **rendering),
    )
    for format_name, values, options in (
        ("pairs", rendering, (*prompt_option, *tokenizer_option)),
        ("trl-kto", rendering, (*prompt_option, *tokenizer_option)),
        ("swift", {"system_prompt": SYSTEM_PROMPT, "context": "chosen"}, (*prompt_option, "--context", "chosen")),
        ("runs", {}, ()),
    ):
        values = values | {"format": format_name}
        yield Operation(
            f"export as `{format_name}`",
            None,
            ("POST", f"/api{PAIRS}/exports", {"json": values}),
            ["export", directory / format_name, *in_pairs, "--format", format_name, *options],
            lambda workspace, values=values: pairs(workspace).export_to(directory / values["format"], **values),
        )


def _write_field_file(directory: Path) -> Path:
    with pairsift.open_workspace(directory / "workspace") as workspace:
        run_ids = workspace.get_dataset("runs").list_runs()["run_id"].unique(maintain_order=True)
    generator = random.Random(0)
    pl.DataFrame({"run_id": run_ids, "cost": [generator.random() for _ in run_ids]}).write_csv(directory / "fields.csv")
    return directory / "fields.csv"
