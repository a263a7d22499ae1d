"""Planning a pairing: the pairs that rules select from datasets. Nothing is written."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import polars as pl

from pairsift.core.filters.compiler import build_pattern
from pairsift.core.filters.fields import FIELDS
from pairsift.core.filters.spelling import NameIndex, split_names
from pairsift.core.pairing.builder import PairingResult, build_pairs
from pairsift.core.pairing.candidates import CandidatePool
from pairsift.core.pairing.rules import GATES, NO_SUBMIT, TAG_SYNONYMS, PairingDecisions, Rules
from pairsift.core.pairing.unpaired_tasks import UNPAIRED_REASONS
from pairsift.core.trajectories.quality_gates import check_quality_gates
from pairsift.errors import UserError
from pairsift.schemas.pairing import PairingSummary, UnpairedTasks
from pairsift.store import datasets, trajectories
from pairsift.store.cache import get_dataset_cache
from pairsift.store.compatibility import find_dataset_incompatibility
from pairsift.store.decisions import lock_ledger
from pairsift.store.models.datasets import Dataset
from pairsift.store.pairing_candidates import load_candidate_pool
from pairsift.store.pairs import load_trajectories
from pairsift.store.repair_candidates import load_pair_sides
from pairsift.store.workspace import Workspace
from pairsift.utils.progress import ProgressCallback, ignore_progress, throttle_progress

BATCH_SIZE = 64


@dataclass(frozen=True)
class PairingPlan:
    sources: list[Dataset]
    rules: Rules
    pairing: PairingResult
    summary: PairingSummary


def plan_pairing(
    workspace: Workspace, names: Sequence[str], rules: Rules, on_progress: ProgressCallback = ignore_progress
) -> PairingPlan:
    """Empty `names` selects every dataset of unpaired runs or, without any, the workspace's only dataset."""
    names = names or [str(dataset.name) for dataset in datasets.list_datasets(workspace) if not dataset.has_pairs]
    source_names: Sequence[str | None] = list(dict.fromkeys(names)) or [None]
    sources = [datasets.require_ready_dataset(datasets.find_dataset(workspace, name)) for name in source_names]
    no_submit_ids = (_find_no_submit_ids(workspace, source, on_progress) for source in sources if rules.require_submit)
    pool = load_candidate_pool(workspace, sources, rules, frozenset[int]().union(*no_submit_ids))
    if len(sources) > 1:
        _require_compatible(workspace, sources, pool)
    rules = _resolve_rule_names(rules, pool)
    with lock_ledger(workspace) as ledger:
        decisions = PairingDecisions(
            frozenset(ledger.effective_identities["chosen", "flag"]),
            frozenset(ledger.effective_identities["rejected", "flag"]),
            frozenset(ledger.effective_identities["verdict", "veto"]),
            dict(ledger.returns),
        )
    on_count = partial(throttle_progress(on_progress), "Choosing pairs")
    pairing = build_pairs(pool, rules, decisions, on_count, partial(load_pair_sides, workspace))
    trajectory_count = sum(trajectories.count_trajectories(workspace, source) for source in sources)
    chosen_count, rejected_count = pairing.count_distinct_identities()
    summary = PairingSummary(
        datasets=[str(source.name) for source in sources],
        pairs=len(pairing.pairs),
        tasks=len(pool.tasks) - sum(map(len, pairing.unpaired_tasks.values())),
        distinct_chosen=chosen_count,
        distinct_rejected=rejected_count,
        # Equal rows of unpaired runs share one trajectory.
        runs=sum(source.runs or trajectories.count_trajectories(workspace, source) for source in sources),
        distinct_runs=pairing.distinct_count,
        malformed_runs=trajectory_count - len(pool.source_table),
        unusable_runs=pairing.unusable_count,
        shortcuts=pairing.score_shortcuts(),
        matched_tasks=dict(sorted(pool.task_aliases.items())),
        gates=pairing.gates,
        unpaired_tasks=[
            UnpairedTasks(cause=cause, reason=UNPAIRED_REASONS[cause], tasks=task_ids)
            for cause, task_ids in pairing.unpaired_tasks.items()
        ],
    )
    return PairingPlan(sources, rules, pairing, summary)


def _require_compatible(workspace: Workspace, sources: list[Dataset], pool: CandidatePool) -> None:
    for first, second in combinations(sources, 2):
        if reason := find_dataset_incompatibility(workspace, first, second):
            remedy = " Convert one with `pairsift export --tokenizer`." if first.has_tokens == second.has_tokens else ""
            raise UserError(f"{first.name} and {second.name} cannot be mixed: {reason}.{remedy}")
    if not sources[0].has_tokens:
        return
    # A dataset may have several system prompts, so it needs only one in common with another dataset.
    prompts = pool.source_table.select("dataset_id", "system_hash").unique().rows()
    for source in sources:
        source_hashes = {system_hash for id, system_hash in prompts if id == source.id}
        other_hashes = {system_hash for id, system_hash in prompts if id != source.id}
        if source_hashes and other_hashes and source_hashes.isdisjoint(other_hashes):
            other_names = ", ".join(str(other.name) for other in sources if other is not source)
            raise UserError(
                f"{source.name} and {other_names} cannot be mixed: they have different system prompts. "
                "Import raw rollouts with --like DATASET to use that dataset's prompt."
            )


def _resolve_rule_names(rules: Rules, pool: CandidatePool) -> Rules:
    """Reject unknown models and tags, which would silently change the result. A model's owner may be omitted."""
    models = sorted(set(pool.source_table["model"].unique()) - {""})
    source_tags = {tag for tags in pool.source_table["tags"].unique() for tag in tags.split(",") if tag}
    tags = list(dict.fromkeys([*GATES, *sorted(source_tags)]))
    model_error = "No run is by the model {name}.{hint} The runs are by {choices}."
    tag_error = "There is no gate or tag {name}.{hint} Choose from {choices}."
    names = {
        "chosen_models": _resolve_names(rules.chosen_models, "model", models, model_error),
        "rejected_models": _resolve_names(rules.rejected_models, "model", models, model_error),
        "ignore_gates": _resolve_names(rules.ignore_gates, "tag", [*tags, *TAG_SYNONYMS], tag_error),
    }
    return rules.model_copy(update=names)


def _resolve_names(entries: Sequence[str], field_name: str, choices: list[str], error_format: str) -> tuple[str, ...]:
    """Return the `choices` that `entries` match as values of the filter field `field_name`."""
    resolved_names: list[str] = []
    candidates = pl.Series(choices, dtype=pl.String)
    for name in split_names(entries, {choice.lower() for choice in choices}) or entries:
        matches = candidates.filter(candidates.str.contains(build_pattern(FIELDS[field_name], [name], [name])))
        if matches.is_empty():
            index = NameIndex(choices)
            nearest = index.find_misspelled(name) or index.find_abbreviated(name) or index.find_nearest(name)
            hint = f" Did you mean {nearest}?" if nearest else ""
            raise UserError(error_format.format(name=name, hint=hint, choices=", ".join(choices) or "unnamed models"))
        resolved_names += [name] if name in choices else matches.to_list()
    return tuple(resolved_names)


def _find_no_submit_ids(workspace: Workspace, dataset: Dataset, on_progress: ProgressCallback) -> set[int]:
    """Run the opt-in gate `NO_SUBMIT`; the other gates run on import."""

    def find_failing_ids() -> set[int]:
        ids, failing_ids = trajectories.list_open_ended_desktop_ids(workspace, dataset), set()
        for start in range(0, len(ids), BATCH_SIZE):
            on_progress("Looking for runs that never submit", start, len(ids))
            for id, stored in load_trajectories(workspace, dataset, ids[start : start + BATCH_SIZE]).items():
                responses = stored.parse_trajectory(dataset).responses
                hits = check_quality_gates(responses, is_desktop=True, terminated=True, require_submit=True)
                failing_ids |= {id for hit in hits if hit.tag == NO_SUBMIT}
        return failing_ids

    return get_dataset_cache(workspace, dataset).no_submit_ids.get_or_compute(find_failing_ids)
