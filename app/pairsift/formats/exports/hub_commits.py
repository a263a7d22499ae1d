"""The commits of a push. One commit replaces the data files and the card, so no client loads old and new together."""

from collections.abc import Sequence
from itertools import batched
from typing import NamedTuple

lazy from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi

from pairsift.formats.exports.hub_edits import (
    COMMIT_TITLE,
    PUSH_RECORD_FILE,
    HubRepository,
    HubUpload,
    serialize_record,
)

# The Hub's limit on the LFS files of a commit. Here it bounds all operations.
MAX_COMMIT_FILE_COUNT = 25_000
IMAGE_BATCH_SIZE = 5_000


class Commit(NamedTuple):
    added_names: Sequence[str] = ()
    deleted_names: Sequence[str] = ()


def commit_upload(
    api: HfApi, repo_id: str, parent_commit: str | None, repository: HubRepository, upload: HubUpload
) -> None:
    """Each commit has a push record of the files so far, so that an interrupted push can be repeated."""
    commits = _plan_commits(list(upload.paths), sorted(repository.file_names - upload.paths.keys()))
    checksums = repository.fetch_recorded_checksums() if len(commits) > 1 else {}
    file_names, edited_names = set(repository.file_names), repository.edited_names
    for commit in commits:
        file_names = file_names.union(commit.added_names).difference(commit.deleted_names)
        checksums |= {name: upload.checksums[name] for name in commit.added_names}
        edited_names = set(upload.edited_names) if "README.md" in commit.added_names else edited_names
        record = serialize_record(
            {name: checksums[name] for name in sorted(file_names & checksums.keys())}, edited_names
        )
        operations: list[CommitOperationAdd | CommitOperationDelete] = [
            *map(CommitOperationDelete, commit.deleted_names),
            *(CommitOperationAdd(name, upload.paths[name]) for name in commit.added_names),
            CommitOperationAdd(PUSH_RECORD_FILE, record),
        ]
        parent_commit = api.create_commit(
            repo_id, operations, commit_message=COMMIT_TITLE, repo_type="dataset", parent_commit=parent_commit
        ).oid


def _plan_commits(added_names: Sequence[str], deleted_names: Sequence[str]) -> list[Commit]:
    """Screenshots are named by content, so new ones can precede the records, and stale ones can outlast them."""
    if len(added_names) + len(deleted_names) < MAX_COMMIT_FILE_COUNT:
        return [Commit(added_names, deleted_names)]
    added_images, added_others = _partition_images(added_names)
    deleted_images, deleted_others = _partition_images(deleted_names)
    return [
        *(Commit(added_names=names) for names in batched(added_images, IMAGE_BATCH_SIZE, strict=False)),
        Commit(added_others, deleted_others),
        *(Commit(deleted_names=names) for names in batched(deleted_images, IMAGE_BATCH_SIZE, strict=False)),
    ]


def _partition_images(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """Return the screenshots among `names`, and the other names."""
    images = [name for name in names if name.startswith("images/")]
    return images, [name for name in names if not name.startswith("images/")]
