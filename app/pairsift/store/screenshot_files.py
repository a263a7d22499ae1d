"""Content-addressed screenshot files."""

import os
import re
import threading
from collections.abc import Collection, Container, Iterator
from contextlib import suppress
from pathlib import Path

from pairsift.core.trajectories.models import Screenshot
from pairsift.utils.files import flush_paths, start_writeback

KEY_PATTERN = re.compile(r"[0-9a-f]{32}\.[a-z]{3,4}")


class ScreenshotFiles:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._created_directories: set[str] = set()

    def get_path(self, key: str) -> Path:
        return Path(f"{self._get_directory(key)}/{key}")

    def _get_directory(self, key: str) -> str:
        return f"{self.root}/{key[:2]}"

    def save_file(self, screenshot: Screenshot, data: bytes | memoryview) -> None:
        """Write the file atomically, unless an identical one exists."""
        # Plain strings: pathlib would slow an import by a tenth.
        directory = self._get_directory(screenshot.key)
        path, temporary_path = (
            f"{directory}/{screenshot.key}",
            f"{directory}/partial-{os.getpid()}-{threading.get_ident()}",
        )
        with suppress(OSError):  # an unreadable file is replaced too
            if os.access(path, os.F_OK) and Path(path).read_bytes() == bytes(data):
                return
        if directory not in self._created_directories:
            Path(directory).mkdir(parents=True, exist_ok=True)
            self._created_directories.add(directory)
        try:
            with open(temporary_path, "wb") as file:  # noqa: PTH123
                file.write(data)
                start_writeback(file)
            os.replace(temporary_path, path)  # noqa: PTH105
        except OSError:
            Path(temporary_path).unlink(missing_ok=True)
            raise

    def flush_files(self, keys: Collection[str]) -> None:
        """Flush the files of `keys` and their directory entries to disk. A missing file is for `doctor` to report."""
        if paths := [path for key in keys if (path := self.get_path(key)).exists()]:
            flush_paths([*paths, *{path.parent for path in paths}, self.root, self.root.parent])

    def list_files(self) -> Iterator[Path]:
        return self.root.glob("*/*")

    def delete_files_except(self, keys: Container[str]) -> None:
        for path in self.list_files():
            if path.name not in keys:
                path.unlink(missing_ok=True)
