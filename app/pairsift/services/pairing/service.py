"""Writing the pairs of a `PairingPlan` as a new dataset."""

from contextlib import suppress
from typing import Any

from pairsift.core.name_validation import validate_name
from pairsift.errors import ConflictError, UserError
from pairsift.services.exports.transforms.step_fields import merge_step_features
from pairsift.services.imports.dataset_writer import ImportResult, write_dataset
from pairsift.services.pairing.plan import PairingPlan
from pairsift.services.pairing.records import build_pair_records
from pairsift.store import datasets
from pairsift.store.cleanup import delete_orphaned_data
from pairsift.store.models.datasets import Dataset
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress


def require_writable_plan(workspace: Workspace, plan: PairingPlan, name: str, replace_existing: bool = False) -> None:
    """Only a paired dataset may be replaced, because it can be rebuilt."""
    validate_name(name)
    for dataset in datasets.list_datasets(workspace):
        if dataset.name == name and dataset.state == "ready":
            if not dataset.from_pairing or any(dataset.id == source.id for source in plan.sources):
                raise ConflictError(f"There is already a dataset {name}. Choose another name.")
            if not replace_existing:
                raise ConflictError(f"There is already a dataset {name}. Choose another name, or pass --replace.")
    if not plan.summary.pairs:
        reason = "no run is valid and has a task id"
        if groups := plan.summary.unpaired_tasks:
            largest = max(groups, key=lambda group: len(group.tasks))
            reason = (
                f"in {len(largest.tasks):,} of {sum(len(group.tasks) for group in groups):,} tasks, {largest.reason}"
            )
        raise UserError(f"These rules make no pair: {reason}. The preview lists each task's cause.")


def write_pairing(
    workspace: Workspace,
    plan: PairingPlan,
    name: str,
    replace_existing: bool = False,
    on_progress: ProgressCallback = ignore_progress,
) -> ImportResult:
    require_writable_plan(workspace, plan, name, replace_existing)
    first, names = plan.sources[0], plan.summary.datasets
    dataset = Dataset(
        source=f"paired from {', '.join(names)}",
        source_name=", ".join(dict.fromkeys(source.source_name for source in plan.sources)),
        source_rows=plan.summary.pairs,
        has_tokens=first.has_tokens,
        markers=first.markers,
        coordinates=first.coordinates,
        card=_merge_cards(plan.sources),
        student=next((source.student for source in plan.sources if source.student), ""),
        tokenizer=next((source.tokenizer for source in plan.sources if source.tokenizer), ""),
        notes={
            "tokens": dict(item for source in plan.sources for item in source.notes.get("tokens", {}).items()),
            "features": {"step_fields": merge_step_features(plan.sources)},
            "pairing": {"datasets": names, **plan.rules.model_dump(mode="json")},
        },
    )
    try:
        return write_dataset(workspace, dataset, name, build_pair_records(workspace, plan), on_progress)
    finally:
        with suppress(Exception):  # the next call deletes whatever this one leaves
            delete_orphaned_data(workspace)


def _merge_cards(sources: list[Dataset]) -> dict[str, Any]:
    """The result is subject to every source's licence."""
    cards = [source.card for source in sources]
    licence = cards[0]["licence"]
    if any(card["licence"] != licence for card in cards):
        details = (f"{source.source_name}: {source.card['licence'].get('license', 'not stated')}" for source in sources)
        licence = {"license": "other", "license_details": "; ".join(details)}
    files: dict[str, str] = {}
    for number, card in enumerate(cards, 1):
        for name, text in card["licence_files"].items():
            files[name if files.get(name, text) == text else f"{name}-{number}"] = text
    return cards[0] | {
        "licence": licence,
        "licence_files": files,
        "tags": list(dict.fromkeys(tag for card in cards for tag in card["tags"])),
        "tokenized_for": next((card["tokenized_for"] for card in cards if card["tokenized_for"]), ""),
    }
