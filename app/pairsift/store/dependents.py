"""The repairs and scores that depend on a dataset's presence in the workspace."""

import json
from collections.abc import Iterable, Mapping

from pairsift.store.models.datasets import Dataset
from pairsift.store.repair_candidates import list_ready_datasets, load_replacements
from pairsift.store.workspace import Workspace
lazy from pairsift.store.decisions import lock_ledger

# The identity, task id, instruction and system prompt hash by which a repair finds its replacement.
type _ReplacementKey = tuple[str, str, str, str]


def count_cancelled_repairs(workspace: Workspace, removed: Dataset, successor: Dataset | None = None) -> dict[str, int]:
    """Count, by dataset name, the effective repairs that lose their replacement if `successor` replaces `removed`.

    Repairs of pairs that leave the workspace with `removed` do not count: they apply again when the pairs return.
    """
    with lock_ledger(workspace) as ledger:
        flagged = set(ledger.effective_identities["chosen", "flag"])
        repairs = {
            pair: replacement
            for pair, replacement in ledger.repairs.items()
            if replacement not in flagged and ledger.get_verdict(pair) != "veto"
        }
    if not repairs:
        return {}
    current = list_ready_datasets(workspace)
    transitions = [(dataset, dataset) for dataset in current if dataset.id != removed.id]
    if successor:
        transitions.append((removed, successor))
    remaining = [after for _, after in transitions]
    repair_counts = {}
    for before, after in transitions:
        required = _load_required_keys(workspace, after, repairs, flagged)
        lost = _find_available_keys(workspace, before, current, required.values())
        lost -= _find_available_keys(workspace, after, remaining, lost)
        if repair_count := sum(key in lost for key in required.values()):
            repair_counts[str(before.name)] = repair_count
    return repair_counts


def count_exclusive_step_scores(workspace: Workspace, dataset: Dataset) -> int:
    """Count the steps with a score that no other dataset stores for the same model."""
    query = """
        SELECT count(DISTINCT key) FROM step_score AS score WHERE dataset_id = ? AND NOT EXISTS (
            SELECT 1 FROM step_score WHERE model = score.model AND key = score.key
            AND dataset_id IN (SELECT id FROM dataset WHERE name NOTNULL AND id != ?))"""
    return int(workspace.fetch_rows(query, dataset.id, dataset.id)[0][0])


def _load_required_keys(
    workspace: Workspace, dataset: Dataset, repairs: Mapping[str, str], flagged: set[str]
) -> dict[str, _ReplacementKey]:
    """Return the replacement that each repaired pair of `dataset` requires, by pair identity."""
    query = """
        SELECT pair.identity, chosen.identity, pair.task_id, rejected.instruction, rejected.system_hash FROM pair
        JOIN trajectory AS chosen ON chosen.id = chosen_id JOIN trajectory AS rejected ON rejected.id = rejected_id
        WHERE pair.dataset_id = ? AND NOT malformed AND pair.identity IN (SELECT value FROM json_each(?))"""
    rows = workspace.fetch_rows(query, dataset.id, json.dumps(list(repairs)))
    return {
        pair: (repairs[pair], task_id, instruction, system_hash)
        for pair, chosen, task_id, instruction, system_hash in rows
        if chosen in flagged
    }


def _find_available_keys(
    workspace: Workspace, dataset: Dataset, candidates: Iterable[Dataset], keys: Iterable[_ReplacementKey]
) -> set[_ReplacementKey]:
    """Return the `keys` that `dataset` finds in itself or in the compatible `candidates`."""
    requested = set(keys)
    return requested & {
        (trajectory.identity, trajectory.task_id, trajectory.instruction, trajectory.system_hash)
        for trajectory in load_replacements(workspace, dataset, "identity", {key[0] for key in requested}, candidates)
        if trajectory.episode_return is not None
    }
