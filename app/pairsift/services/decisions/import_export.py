"""Exporting the workspace's decisions to a file, and importing a decision file."""

from collections import Counter, defaultdict
from contextlib import nullcontext
from operator import attrgetter
from pathlib import Path
from typing import Any

from pairsift.core.decisions import merge
from pairsift.core.decisions.curators import CuratorNames
from pairsift.core.decisions.ledger import EXCLUDING_ACTIONS, MASK_ACTIONS, Ledger
from pairsift.core.decisions.merge import DecisionEntry
from pairsift.core.trajectories.step_numbering import format_step_list
from pairsift.errors import ConflictError, UserError
from pairsift.formats.decision_files import (
    DecisionFileFormat,
    list_user_content,
    parse_decision_file,
    serialize_decision_file,
)
from pairsift.schemas.decisions import DecisionImportResult, UnmatchedEntry
from pairsift.settings import Settings
from pairsift.store.decision_history import Subject
from pairsift.store.decision_queries import get_workspace_id, load_task_ids
from pairsift.store.decisions import insert_decision, load_ledger, lock_ledger, update_ledger
from pairsift.store.lookups import find_unknown_identities
from pairsift.store.models.base import get_timestamp
from pairsift.store.models.datasets import Dataset
from pairsift.store.models.decisions import DecisionRecord
from pairsift.store.workspace import Workspace
from pairsift.utils.files import replace_atomically
from pairsift.utils.text import format_count

# Ten times the size of a file with one decision on each of 100,000 pairs.
MAX_FILE_BYTES = 256 << 20


def list_decision_entries(
    workspace: Workspace, dataset: Dataset | None = None, ledger: Ledger | None = None
) -> list[DecisionEntry]:
    """Return each curator's latest decision on every subject, or only on those in `dataset`."""
    task_ids = load_task_ids(workspace)
    for identity in find_unknown_identities(workspace, set(task_ids), dataset) if dataset else ():
        del task_ids[identity]
    names = _load_curator_names(workspace)
    with nullcontext(ledger) if ledger else lock_ledger(workspace) as source_ledger:
        return list(map(names.qualify_name, merge.iterate_latest_entries(source_ledger, task_ids)))


def write_decision_file(
    workspace: Workspace, entries: list[DecisionEntry], path: Path, file_format: DecisionFileFormat, overwrite: bool
) -> None:
    """Replace `path` atomically. Unless `overwrite`, raises `ConflictError` if that would lose data in it."""
    if path.exists() and not path.is_file():
        kind = "a directory" if path.is_dir() else "not a regular file"
        raise UserError(f"{path} is {kind}. Pass a file name, such as decisions.jsonl, or - for standard output.")
    if path.exists() and not overwrite:
        _require_no_data_loss(workspace, entries, path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialize_decision_file(entries, file_format))


def read_decision_file(path: Path) -> bytes:
    if not path.exists() or path.is_dir():
        raise UserError(f"There is no file {path}. Check the path.")
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{path} is larger than {MAX_FILE_BYTES >> 20} MB. Check that it is a file of decisions.")
    return data


def import_decision_file(
    workspace: Workspace,
    data: bytes,
    curator: str,
    *,
    importer_only: bool = False,
    overwrite: bool = False,
    same_curator: bool = False,
    dry_run: bool = False,
) -> DecisionImportResult:
    """Record the file in one transaction. `importer_only` skips the entries of curators other than `curator`."""
    entries, ledger, names = parse_decision_file(data), load_ledger(workspace), _load_curator_names(workspace)
    unknown = find_unknown_identities(workspace, {entry.identity for entry in entries})
    with workspace.open_raw_transaction() as connection:
        update_ledger(workspace, ledger)  # The write lock keeps it current.
        entries, separate_names = names.resolve_names(entries, ledger, curator, same_curator, overwrite)
        entries = merge.deduplicate_entries(entries)
        permitted = [entry for entry in entries if entry.curator == curator or not importer_only]
        now = get_timestamp()
        merged = [merge.merge_entry(entry, ledger, now, overwrite) for entry in permitted]
        for decision, subjects in [] if dry_run else _group_entries([entry for _, entry in merged if entry]):
            insert_decision(connection, decision, subjects)
    new_entries = [entry for status, entry in merged if entry and status == "new"]
    own_entries = [entry for entry in new_entries if entry.curator == curator]
    other_names = {entry.curator for entry in new_entries if entry.curator.startswith(f"{curator}@")}
    notices = _describe_replaced_exclusions(new_entries, ledger, own_entries if same_curator else [])
    if not same_curator:
        separate_names |= other_names
        if count := sum(entry.action in EXCLUDING_ACTIONS and not entry.has_unique_curator for entry in own_entries):
            notices.append(
                f"A version 1 file does not identify its workspace, so its vetoes and flags by {curator} ({count:,}) "
                "count as yours, and your later decisions replace them. If they are another person's, change the "
                "file's curator column and import it again."
            )
    if separate_names:
        recorded = "recorded as a separate curator's, so both people's vetoes and flags hold"
        notices.append(
            f"Decisions under a name that is in use here are {'skipped' if importer_only else recorded}: "
            f"{', '.join(sorted(separate_names))}. "
            "If they are your own, import with --same-curator (History page: “Made by me elsewhere”)."
        )
    counts = Counter(status for status, _ in merged)
    return DecisionImportResult(
        new=counts["new"],
        same=counts["same"],
        older=counts["older"],
        foreign=len(entries) - len(permitted),
        unmatched=[UnmatchedEntry.model_validate(entry) for entry in permitted if entry.identity in unknown],
        notices=notices,
    )


def _load_curator_names(workspace: Workspace) -> CuratorNames:
    return CuratorNames(Settings().get_default_curators(), get_workspace_id(workspace))


def _describe_replaced_exclusions(
    new_entries: list[DecisionEntry], ledger: Ledger, reassigned_entries: list[DecisionEntry]
) -> list[str]:
    reassigned = {(entry.topic, entry.identity, entry.action) for entry in reassigned_entries}
    replaced = Counter(
        (latest.curator, latest.action)
        for entry in new_entries
        if (latest := merge.get_latest_entry(entry, ledger))
        and latest.action in EXCLUDING_ACTIONS
        and latest.action != entry.action
        and (entry.topic, entry.identity, latest.action) not in reassigned
    )
    return [
        f"The file replaces {format_count(count, action, 'vetoes' if action == 'veto' else '')} by {curator}."
        for (curator, action), count in sorted(replaced.items())
    ]


def _require_no_data_loss(workspace: Workspace, entries: list[DecisionEntry], path: Path) -> None:
    try:
        data = read_decision_file(path)
        file_entries = parse_decision_file(data)
    except UserError as error:
        raise ConflictError(f"{path} is not a valid decision file. Choose another name, or add --overwrite.") from error
    if user_content := list_user_content(data):
        raise ConflictError(
            f"{path} has content that an export does not write, and that would be lost: {', '.join(user_content)}. "
            "Choose another name, or add --overwrite."
        )
    ledger, identities = load_ledger(workspace), {entry.identity for entry in entries}
    file_entries, _ = _load_curator_names(workspace).resolve_names(file_entries, ledger, Settings().curator)
    lost_count = sum(
        entry.identity not in identities or merge.merge_entry(entry, ledger, "")[0] == "new"
        for entry in merge.deduplicate_entries(file_entries)
    )
    if lost_count:
        advice = "Run `pairsift decisions import` on it first, or add --overwrite."
        raise ConflictError(f"{path} holds decisions that would be lost ({lost_count:,}). {advice}")


def _group_entries(entries: list[DecisionEntry]) -> list[tuple[DecisionRecord, list[Subject]]]:
    """Combine the entries of a bulk decision into one decision again."""
    names = "decided_at", "curator", "action", "side", "step", "value", "reason", "response"
    groups: defaultdict[tuple[Any, ...], list[DecisionEntry]] = defaultdict(list)
    for entry in sorted(entries, key=attrgetter("decided_at")):
        groups[attrgetter(*names)(entry._replace(step=None) if entry.action in MASK_ACTIONS else entry)].append(entry)
    decisions = []
    for key, group in groups.items():
        decision = DecisionRecord(**dict(zip(names, key, strict=True)))
        decision.step = group[0].step if len(group) == 1 else decision.step
        decisions.append((decision, _merge_subjects(group)))
    return decisions


def _merge_subjects(entries: list[DecisionEntry]) -> list[Subject]:
    steps: defaultdict[str, list[int]] = defaultdict(list)
    for entry in entries:
        steps[entry.identity] += [] if entry.step is None else [entry.step]
    return [
        Subject(identity, entry.task_id, None, entry.replacement, format_step_list(steps[identity]) or None)
        for identity, entry in {entry.identity: entry for entry in entries}.items()
    ]
