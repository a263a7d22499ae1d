"""Detecting user edits in a Hub repository that a push would overwrite."""

import json
from collections.abc import Collection, Mapping
from pathlib import Path

lazy from huggingface_hub import DatasetInfo, HfApi

from pairsift.formats.exports.dataset_card import has_user_text
from pairsift.formats.exports.inventory import is_generated_file
from pairsift.utils.files import compute_sha256

# Uploaded with each push: the SHA-256 of each file, and which files the user had edited before the push.
PUSH_RECORD_FILE = ".pairsift-push.json"
COMMIT_TITLE = "Upload a pairsift export"
# The Hub puts this in every new repository.
HUB_FILE = ".gitattributes"


class HubUpload:
    """The local files of one push, keyed by their path in the repository."""

    def __init__(self, paths: Mapping[str, Path], edited_names: Collection[str]) -> None:
        self.paths, self.edited_names = paths, edited_names
        self.checksums = {name: compute_sha256(path) for name, path in paths.items()}


def serialize_record(checksums: Mapping[str, str], edited_names: Collection[str]) -> bytes:
    return json.dumps({"sha256": checksums, "edited": sorted(edited_names)}, indent=2).encode() + b"\n"


class HubRepository:
    """A dataset repository at the commit of `info`, which must include file metadata."""

    def __init__(self, api: HfApi, info: DatasetInfo, cache_directory: Path) -> None:
        self._api, self._info, self._cache_directory = api, info, cache_directory
        self._files = {file.rfilename: file for file in info.siblings or () if file.rfilename != HUB_FILE}
        self.file_names = self._files.keys() - {PUSH_RECORD_FILE}
        self._checksums, self.edited_names = self._read_record()

    def fetch_recorded_checksums(self) -> dict[str, str]:
        """Return the last push's checksums or, without its record, those of the current files."""
        return dict(self._checksums or {name: self._fetch_checksum(name) for name in self.file_names})

    def find_added_files(self, upload: HubUpload) -> set[str]:
        """Return the files that no push uploaded, unless `upload` has a file of that name to compare with."""
        if self._checksums is not None:
            return self.file_names - self._checksums.keys() - upload.paths.keys()
        if not {"README.md", "pairs.json", "left_out.json"} <= self.file_names:
            return self.file_names
        optional_names = {*upload.paths, "recipe.toml", "dataset_info.json"}
        return {name for name in self.file_names if not is_generated_file(name, optional_names)}

    def find_edited_files(self, upload: HubUpload) -> list[str]:
        """Return the files with content that pairsift did not generate and that `upload` would replace."""
        if self._checksums is None:
            return self._find_edits_without_record(upload) if self.file_names else []
        edited_names = []
        for name in self.file_names:
            checksum = self._fetch_checksum(name)
            # Edits that an earlier push uploaded can be superseded by later edits, but not by generated text.
            drops_edits = name in self.edited_names and name not in upload.edited_names
            if checksum != upload.checksums.get(name) and (checksum != self._checksums.get(name) or drops_edits):
                edited_names.append(name)
        return edited_names

    def _find_edits_without_record(self, upload: HubUpload) -> list[str]:
        commits = self._api.list_repo_commits(self._info.id, repo_type="dataset", revision=self._info.sha)
        if commits[0].title != COMMIT_TITLE:
            suspect_names = self.file_names
        else:
            paths = self._download_file("README.md"), upload.paths["README.md"]
            remote_card, local_card = (path.read_text(encoding="utf-8", errors="replace") for path in paths)
            suspect_names = {"README.md"} if has_user_text(remote_card, local_card) else set()
        return [name for name in suspect_names if self._fetch_checksum(name) != upload.checksums.get(name)]

    def _read_record(self) -> tuple[dict[str, str] | None, set[str]]:
        if PUSH_RECORD_FILE not in self._files:
            return None, set()
        content = self._download_file(PUSH_RECORD_FILE).read_bytes()
        try:
            record = json.loads(content)
            return dict(record["sha256"]), set(record["edited"])
        except ValueError, KeyError, TypeError:
            return None, set()

    def _fetch_checksum(self, name: str) -> str:
        """The Hub lists the SHA-256 of LFS files only. The other files are small."""
        lfs = self._files[name].lfs
        return lfs.sha256 if lfs else compute_sha256(self._download_file(name))

    def _download_file(self, name: str) -> Path:
        repo_id, commit, cache = self._info.id, self._info.sha, self._cache_directory
        return Path(self._api.hf_hub_download(repo_id, name, repo_type="dataset", revision=commit, cache_dir=cache))
