"""Uploading an export to the Hugging Face Hub."""

from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

lazy import httpx2
lazy import yaml
lazy from huggingface_hub import DatasetCard, HfApi, errors, get_token

from pairsift.errors import UserError
from pairsift.formats.exports import inventory
from pairsift.formats.exports.checksums import CHECKSUM_FILE, read_checksums
from pairsift.formats.exports.dataset_card import has_user_text
from pairsift.formats.exports.hub_commits import commit_upload
from pairsift.formats.exports.hub_edits import COMMIT_TITLE, HubRepository, HubUpload
from pairsift.formats.exports.redaction import write_redacted_files
from pairsift.formats.sources.hub import parse_hub_id
from pairsift.utils.text import format_names


@dataclass(frozen=True)
class PushResult:
    url: str
    private: bool
    files: int
    # True if the history still holds the files of an earlier push.
    has_earlier_push: bool


def push_export(
    directory: Path,
    repo: str,
    public: bool,
    token: str | None,
    include_notes: bool = False,
    overwrite: bool = False,
    squash_history: bool = False,
) -> PushResult:
    dataset = parse_hub_id(repo)
    if dataset is None or dataset.revision:
        raise UserError(f"{repo!r} is not a Hub id. Write it as OWNER/NAME.")
    if not (token := token or get_token()):
        raise UserError("Pushing needs a Hub token that can write. Run `hf auth login`, or set HF_TOKEN.")
    repo_id = dataset.repo_id
    try:
        with TemporaryDirectory(prefix="pairsift-push-") as temporary_name:
            upload = _prepare_upload(directory, include_notes, Path(temporary_name))
            _validate_card(upload.paths["README.md"])
            api = HfApi(token=token)
            result = _push_upload(api, upload, repo_id, public, overwrite, Path(temporary_name))
            if squash_history:
                api.super_squash_history(repo_id, commit_message=COMMIT_TITLE, repo_type="dataset")
            return replace(result, has_earlier_push=False) if squash_history else result
    except errors.HFValidationError as error:
        raise UserError(f"{repo!r} is not a name that the Hub allows. Write it as OWNER/NAME.") from error
    except errors.HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403):
            raise UserError(f"The token has no write access to {repo_id}. Check the owner and the token.") from error
        server_message = f": {error.server_message[:200]}" if error.server_message else ""
        raise UserError(f"The Hub rejected the upload (HTTP {status}{server_message}). Push again later.") from error
    except (httpx2.HTTPError, errors.OfflineModeIsEnabled, errors.LocalEntryNotFoundError, ConnectionError) as error:
        raise UserError("The Hub cannot be reached. Check the network and push again.") from error
    except (RuntimeError, ValueError) as error:  # raised by the client for a failed transfer
        raise UserError(f"The upload failed ({str(error)[:200]}). Push again to resume it.") from error


def _prepare_upload(directory: Path, include_notes: bool, temporary_directory: Path) -> HubUpload:
    generated_names = inventory.list_generated_files(directory)
    if generated_names is None:
        raise UserError(f"{directory} is not a pairsift export. Pass a directory that `pairsift export` wrote.")
    if added_names := inventory.find_added_files(directory, generated_names):
        raise UserError(f"{directory} contains added files: {format_names(sorted(added_names))}. Move them elsewhere.")
    paths = inventory.find_export_files(directory)
    if checksums := read_checksums(directory):
        edited_names = inventory.find_modified_files(directory, checksums)
    else:
        card_text = paths["README.md"].read_text(encoding="utf-8", errors="replace")
        edited_names = ["README.md"] if has_user_text(card_text, card_text) else []
    # The card declares the data files.
    missing_names = {name for name in generated_names - paths.keys() if name == "README.md" or "/" in name}
    if damaged_names := missing_names | {name for name in edited_names if "/" in name}:
        raise UserError(
            f"Files in {directory} are missing or were modified after the export: "
            f"{format_names(sorted(damaged_names))}. Export again."
        )
    paths.pop(CHECKSUM_FILE, None)
    if not include_notes:
        paths |= write_redacted_files(directory, temporary_directory)
    return HubUpload(paths, edited_names)


def _validate_card(path: Path) -> None:
    """The client validates a card only when it commits, which would leave an empty repository."""
    try:
        DatasetCard(path.read_text(encoding="utf-8-sig")).validate()
    except (ValueError, yaml.YAMLError) as error:
        cause = " ".join(str(error).split())[:300]
        raise UserError(
            f"The Hub does not accept the metadata in {path} ({cause}). Correct it and push again. Nothing was created."
        ) from error


def _push_upload(
    api: HfApi, upload: HubUpload, repo_id: str, public: bool, overwrite: bool, cache_directory: Path
) -> PushResult:
    url = api.create_repo(repo_id, repo_type="dataset", private=not public, exist_ok=True)
    # An existing repository retains its visibility and files, so check both before uploading.
    info = api.dataset_info(repo_id, files_metadata=True)
    if not (info.private or public):
        raise UserError(f"{repo_id} is already public. Add --public to publish there, or choose another name.")
    repository = HubRepository(api, info, cache_directory)
    if added_names := repository.find_added_files(upload):
        file_list = format_names(sorted(added_names))
        raise UserError(f"{repo_id} is not a pairsift export: it contains {file_list}. Choose another name.")
    if not overwrite and (edited_names := repository.find_edited_files(upload)):
        raise UserError(
            f"This push could overwrite edits in {repo_id}: {format_names(sorted(edited_names))}. "
            "Copy the edits that you want to keep into the export, then push with --overwrite."
        )
    commit_upload(api, repo_id, info.sha, repository, upload)
    return PushResult(str(url), bool(info.private), len(upload.paths) + 1, bool(repository.file_names))
