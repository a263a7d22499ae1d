"""Page routes for the review screen's inspector: a pair's metadata and history, and a step's prompt and tokens."""

import json

from fastapi import APIRouter, Request, Response

from pairsift.core.judge.visibility import list_opinion_columns
from pairsift.core.trajectories.metadata import parse_json_object
from pairsift.core.trajectories.models import SIDES, Side
from pairsift.core.trajectories.prompts import parse_turns
from pairsift.errors import NotFoundError, UserError
from pairsift.formats.arrow.steps import get_step_fields
from pairsift.formats.tokenization.tokenizers import load_tokenizer
from pairsift.services.decisions.history import describe_entry, load_row_history
from pairsift.services.decisions.steps import load_run
from pairsift.services.review.decision_status import get_decision_status
from pairsift.services.review.unpaired_view import load_review_row
from pairsift.store.decisions import lock_ledger
from pairsift.store.judge import list_rubric_fields
from pairsift.store.pairs import load_pair
from pairsift.store.trajectories import load_unpaired_row
from pairsift.web.dependencies import CurrentAssignment, CurrentDataset, CurrentWorkspace
from pairsift.web.templating import render_template

router = APIRouter()


@router.get("/datasets/{name}/runs/{row}/details")
@router.get("/datasets/{name}/pairs/{row}/details")
def show_pair_details(request: Request, assignment: CurrentAssignment, row: int) -> Response:
    workspace, dataset = assignment.workspace, assignment.dataset
    pair_row = load_review_row(workspace, dataset, row)
    if dataset.has_pairs:
        pair = load_pair(workspace, dataset, row)
        problems, manifest_entry = pair.problems, pair.content_record.manifest_entry
        trajectories = {side: pair.get_side(side) for side in SIDES}
    else:
        stored = load_unpaired_row(workspace, dataset, row)
        problems, manifest_entry, trajectories = stored.problems, None, {"chosen": stored.trajectory}
    status = get_decision_status(assignment, pair_row)
    if status.is_blind or status.is_pair_blind:
        pair_row = {**pair_row, **dict.fromkeys(list_opinion_columns(pair_row, list_rubric_fields(workspace)))}
    with lock_ledger(workspace) as ledger:
        corrections = {side: ledger.get_active_decisions("return", pair_row[f"{side}_identity"]) for side in SIDES}
    return render_template(
        request,
        "review/details.html",
        dataset=dataset,
        pair_row=pair_row,
        status=status,
        corrections=corrections,
        problems=problems,
        metadata={side: _indent_json(trajectory.metadata_text) for side, trajectory in trajectories.items()},
        manifest_entry=_indent_json(manifest_entry),
        entries=[] if status.is_pair_blind else load_row_history(workspace, dataset, row),
        describe=describe_entry,
    )


@router.get("/datasets/{name}/runs/{row}/{side}/{number}")
@router.get("/datasets/{name}/pairs/{row}/{side}/{number}")
def show_model_view(
    request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset, row: int, side: Side, number: int
) -> Response:
    trajectory = load_run(workspace, dataset, row, side).parse_trajectory(dataset)
    if not 0 <= number < len(trajectory.steps):
        raise NotFoundError(f"The {side} run of row {row} has no step {number}.")
    turns = parse_turns(trajectory.steps[number].prompt, trajectory.markers)
    context = {"dataset": dataset, "row": row, "side": side, "step_index": number}
    return render_template(request, "review/model_view.html", trajectory=trajectory, turns=turns, **context)


@router.get("/datasets/{name}/runs/{row}/{side}/{number}/tokens")
@router.get("/datasets/{name}/pairs/{row}/{side}/{number}/tokens")
def show_response_tokens(
    request: Request, workspace: CurrentWorkspace, dataset: CurrentDataset, row: int, side: Side, number: int
) -> Response:
    """Separate from the model view, because the first load of a tokenizer takes seconds."""
    stored = load_run(workspace, dataset, row, side)
    steps = stored.parse_trajectory(dataset).steps
    if not (dataset.tokenizer and 0 <= number < len(steps)):
        raise NotFoundError(f"Dataset {dataset.name!r} has no tokenizer, or row {row} has no {side} step {number}.")
    response = steps[number].response
    try:
        token_ids, tokens = load_tokenizer(dataset.tokenizer).split_into_tokens(response)
    except UserError as error:
        return render_template(request, "review/tokens.html", tokens=[response], error_message=str(error))
    is_equal = token_ids == (get_step_fields(stored.content.steps)["response_tokens"][number].as_py() or [])
    error_message = None if is_equal else f"These are the tokenizer's {len(token_ids)} tokens. The stored ones differ."
    return render_template(request, "review/tokens.html", tokens=tokens, error_message=error_message)


def _indent_json(text: str | None) -> str:
    parsed = parse_json_object(text)
    return (text or "") if parsed is None else json.dumps(parsed, indent=2, ensure_ascii=False)
