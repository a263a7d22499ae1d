"""Parsing Hugging Face Hub ids and downloading datasets."""

import io
import re
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy import httpx2
lazy import huggingface_hub
lazy from huggingface_hub import errors
lazy from tqdm.auto import tqdm

from pairsift.errors import UserError
from pairsift.formats.importers import list_importers
from pairsift.utils.progress import PROGRESS_INTERVAL_S, ProgressCallback

HUB_ID = re.compile(
    r"(?:hf://datasets/|https?://(?:huggingface\.co|hf\.co)/datasets/)?"
    r"(?P<id>\w[\w.-]*/\w[\w.-]*)(?:(?:@|/tree/)(?P<revision>\S+?))?/?",
    re.ASCII,
)
DATA_PATTERNS = ("*.parquet", "*.parq", "*.pq", "*.PARQUET", "*.Parquet", "*.PARQ", "*.PQ", "*.arrow", "*.json")
CARD_PATTERNS = ("README.md", "LICEN[CS]E*", "COPYING*", "NOTICE*")
MIN_PROGRESS_BYTES = 1 << 20


@dataclass(frozen=True)
class HubDataset:
    repo_id: str
    revision: str | None = None

    @property
    def address(self) -> str:
        return f"hf://datasets/{self.repo_id}"


def parse_hub_id(text: str, revision: str | None = None) -> HubDataset | None:
    match = HUB_ID.fullmatch(text.strip())
    return HubDataset(match["id"], revision or match["revision"]) if match else None


def download_dataset(dataset: HubDataset, token: str | None, on_progress: ProgressCallback) -> Path:
    """Download into the Hub cache, which resumes and reuses files."""

    class ProgressBar(tqdm):  # type: ignore[type-arg]
        def __init__(self, *arguments: Any, **options: Any) -> None:
            # tqdm writes newlines even if `display` prints nothing.
            options["file"] = io.StringIO()
            super().__init__(*arguments, **options)

        def update(self, n: float = 1) -> Any:
            if finished.is_set():
                raise CancelledError
            return super().update(n)

        def display(self, *_: Any, **__: Any) -> None:
            # Called once more on garbage collection, which may be long after the download.
            if self.unit == "B" and (self.total or 0) >= MIN_PROGRESS_BYTES and not finished.is_set():
                on_progress("Downloading (MB)", int(self.n) >> 20, int(self.total or 0) >> 20)

    # The default lock is a named semaphore, which a killed download would leak.
    ProgressBar.set_lock(threading.RLock())
    importer_patterns = [pattern for importer in list_importers() for pattern in importer.download_patterns]
    name, finished = dataset.repo_id, threading.Event()
    # On `KeyboardInterrupt` the client waits for its transfers. In a thread, `finished` can stop them instead.
    executor = ThreadPoolExecutor(1)
    try:
        download = executor.submit(
            huggingface_hub.snapshot_download,
            name,
            repo_type="dataset",
            revision=dataset.revision,
            token=token or None,
            allow_patterns=[*DATA_PATTERNS, *CARD_PATTERNS, *importer_patterns],
            tqdm_class=ProgressBar,
        )
        # Polars installs its SIGINT handler with SA_RESTART, so only a wait with a timeout can be interrupted.
        while wait([download], PROGRESS_INTERVAL_S).not_done:
            pass
        return Path(download.result())
    except errors.GatedRepoError as error:
        raise UserError(f"{name} is gated. Accept its terms on the Hub, then set HF_TOKEN or give a token.") from error
    except errors.RevisionNotFoundError as error:
        raise UserError(f"{name} has no revision {dataset.revision}. Give a branch, tag or commit of it.") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        message = f"{name} is not a local path and was not found on the Hub."
        raise UserError(f"{message} Check the spelling; for a private dataset set HF_TOKEN.") from error
    except (httpx2.HTTPError, errors.LocalEntryNotFoundError, ConnectionError) as error:
        http_error = error if isinstance(error, errors.HfHubHTTPError) else error.__cause__
        if isinstance(http_error, errors.HfHubHTTPError):
            message = f"{name} is not a local path, and the Hub returned HTTP {http_error.response.status_code}."
            raise UserError(f"{message} Check the id and your token, or try again later.") from error
        message = f"{name} is not a local path, and the Hub cannot be reached."
        raise UserError(f"{message} Check the network, or import a local copy.") from error
    finally:
        finished.set()
        executor.shutdown()
