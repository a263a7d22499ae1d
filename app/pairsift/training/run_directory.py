"""The files of a training run other than its checkpoints: settings, log, reference scores and resume state."""

import json
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError

from pairsift.errors import UserError
from pairsift.training.options import ADJUSTABLE_OPTIONS
from pairsift.utils.files import flush_path, flush_tree, replace_atomically

LogEntry = dict[str, float | None]


class RunDirectory:
    def __init__(self, path: Path) -> None:
        self.path, self.screenshots = path, path / ".screenshots"
        self._settings, self._log = path / "training.json", path / "log.jsonl"
        self._reference, self._state = path / "reference_scores", path / "resume_state.pt"

    def require_available(self, resume: bool) -> None:
        """A run that stopped before its first update does not count, so it can be started again with any options."""
        if self._settings.is_file():
            if not resume:
                raise UserError(f"{self.path} is not empty. Add --resume to continue its run, or pass a new directory.")
        elif self.path.is_file() or set(self.path.glob("[!.]*")) - {self._reference}:
            raise UserError(f"{self.path} is not empty. Pass a new directory for the checkpoint.")

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other runs, which would overwrite this one's files. Deletes `screenshots` on exit."""
        existed = self.path.exists()
        self.screenshots.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            lock = FileLock(self.screenshots / "lock", thread_local=False).acquire(timeout=0)
        except Timeout as error:
            message = f"Another process is training in {self.path}: it holds the lock {error.lock_file}."
            raise UserError(f"{message} Stop it, or pass a new directory.") from error
        try:
            with lock:
                yield
        finally:
            shutil.rmtree(self.screenshots, ignore_errors=True)
            if not existed and not any(self.path.iterdir()):
                self.path.rmdir()

    @contextmanager
    def translate_write_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, RuntimeError, SafetensorError) as error:
            # torch.save replaces an OSError with a RuntimeError that omits the cause.
            cause = error.__context__ if isinstance(error.__context__, OSError) else error
            if isinstance(cause, RuntimeError):
                raise
            message = f"Cannot save the run in {self.path} ({cause})."
            raise UserError(f"{message} Check its disk space, then repeat the command with --resume.") from error

    def require_same_settings(self, settings: Mapping[str, Any]) -> None:
        if not self._settings.is_file():
            return
        saved = json.loads(self._settings.read_bytes())
        for name, value in settings.items():
            # The fingerprint identifies the model, whose directory may have moved.
            if name not in (*ADJUSTABLE_OPTIONS, "model") and saved.get(name) != value:
                raise UserError(
                    f"The run in {self.path} has {name}={saved.get(name)}, not {value}. "
                    "Resume it with the same data, model and options, or pass a new directory."
                )

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        _write_text(self._settings, json.dumps(settings, indent=2) + "\n")

    def read_log(self) -> list[LogEntry]:
        return _read_records(self._log) if self._log.is_file() else []

    def write_log(self, log: Iterable[LogEntry]) -> None:
        _write_text(self._log, "".join(json.dumps(entry) + "\n" for entry in log))

    def append_log_entry(self, entry: LogEntry) -> None:
        _append_text(self._log, json.dumps(entry) + "\n")

    def read_reference_scores(self, model_fingerprint: str) -> dict[str, float]:
        paths = sorted(self._reference.glob(f"{model_fingerprint}-*.jsonl"))
        return {key: logp for path in paths for record in _read_records(path) for key, logp in record.items()}

    def append_reference_scores(self, model_fingerprint: str, process_index: int, logps: Mapping[str, float]) -> None:
        self._reference.mkdir(parents=True, exist_ok=True)
        # The leading newline ends a line that a kill cut short.
        _append_text(self._reference / f"{model_fingerprint}-{process_index}.jsonl", "\n" + json.dumps(logps))

    def save_state(self, weights: list[torch.Tensor], optimizer: torch.optim.Optimizer, log: list[LogEntry]) -> None:
        with replace_atomically(self._state) as path, path.open("wb") as file:
            torch.save({"weights": weights, "optimizer": optimizer.state_dict(), "log": log}, file)

    def restore_state(self, weights: list[torch.Tensor], optimizer: torch.optim.Optimizer) -> list[LogEntry]:
        """Return the log up to the restored update, which is empty if no state was saved."""
        if not self._state.is_file():
            return []
        try:
            state = torch.load(self._state, "cpu", weights_only=True, mmap=True)
        except RuntimeError as error:
            raise UserError(f"{self._state} is damaged. Delete it to repeat the run from its first update.") from error
        for weight, saved in zip(weights, state["weights"], strict=True):
            weight.detach().copy_(saved.detach())
        optimizer.load_state_dict(state["optimizer"])
        return list(state["log"])

    def flush_files(self) -> None:
        flush_tree(self.path)
        flush_path(self.path.parent)

    def delete_state(self) -> None:
        self._state.unlink(missing_ok=True)


def _read_records(path: Path) -> list[Any]:
    records = []
    for line in path.read_bytes().splitlines():
        with suppress(ValueError):  # an empty line, or one that a kill cut short
            records.append(json.loads(line))
    return records


def _write_text(path: Path, text: str) -> None:
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8")


def _append_text(path: Path, text: str) -> None:
    with path.open("a", encoding="utf-8") as file:
        file.write(text)
