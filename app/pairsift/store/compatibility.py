"""Whether the trajectories of two stored datasets can be mixed, in a pairing or a repair."""

from pairsift.core.pairing.compatibility import TokenSample, find_token_conflict
from pairsift.core.trajectories.template_markers import TemplateMarkers
from pairsift.formats.arrow.steps import decode_strings, deserialize_steps, get_step_fields
from pairsift.store.models.datasets import TRAJECTORY_BY_DATASET_INDEX, Dataset
from pairsift.store.workspace import Workspace

SAMPLED_TRAJECTORY_COUNT = 64
SAMPLED_STEP_COUNT = 4


class _TokenConflicts(dict[frozenset[tuple[int, str]], str | None]):
    """Results of `find_token_conflict`, by the id and state of both datasets."""


def find_dataset_incompatibility(workspace: Workspace, first: Dataset, second: Dataset) -> str | None:
    """Return why `first` and `second` cannot be mixed, or None. System prompts are compared per trajectory."""
    if first.has_tokens != second.has_tokens:
        name = (second if first.has_tokens else first).name
        return f"only {name} is stored without tokens (import it with --like to render it)"
    first_markers, second_markers = TemplateMarkers(**first.markers), TemplateMarkers(**second.markers)
    if first_markers != second_markers:
        return f"they have different chat templates (end markers {first_markers.end} and {second_markers.end})"
    second_ids = second.notes.get("tokens", {})
    for marker, id in first.notes.get("tokens", {}).items():
        if second_ids.get(marker, id) != id:
            return f"they were encoded with different tokenizers ({marker} has the ids {id} and {second_ids[marker]})"
    if first.coordinates != second.coordinates:
        return f"they have different coordinate systems ({first.coordinates} and {second.coordinates})"
    conflicts = workspace.get_singleton(_TokenConflicts)
    key = frozenset((dataset.id, dataset.state) for dataset in (first, second))
    if key not in conflicts:
        conflicts[key] = find_token_conflict(_sample_tokens(workspace, first), _sample_tokens(workspace, second))
    if (response := conflicts[key]) is None:
        return None
    return f"they were encoded with different tokenizers (response_tokens disagree on {response[:60]!r})"


def _sample_tokens(workspace: Workspace, dataset: Dataset) -> TokenSample:
    # Identities are hashes, so the sample is random, and trajectories that both datasets hold are in both samples.
    query = f"""SELECT steps FROM trajectory_content WHERE id IN (
        SELECT id FROM {TRAJECTORY_BY_DATASET_INDEX} WHERE dataset_id = ? ORDER BY identity LIMIT ?)"""
    sample: dict[str, list[int]] = {}
    for (serialized,) in workspace.fetch_rows(query, dataset.id, SAMPLED_TRAJECTORY_COUNT):
        fields = get_step_fields(deserialize_steps(serialized)[-SAMPLED_STEP_COUNT:])
        steps = zip(decode_strings(fields["response"]), fields["response_tokens"].to_pylist(), strict=True)
        sample |= {response: ids for response, ids in steps if response and ids}
    return sample
