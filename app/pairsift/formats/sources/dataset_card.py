"""Reading a source's dataset card, licence files and pairs.json. Missing or invalid content is ignored."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any

lazy import yaml

from pairsift.formats.sources.file_listing import is_inside_source

FRONT_MATTER = re.compile(r"\A\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
TOKENIZED_FOR = re.compile(r"tokenized for[\s*`]+(\w[\w.-]*/\w(?:[\w.-]*\w)?)", re.IGNORECASE)
LICENCE_KEYS = ("license", "license_name", "license_link", "license_details")
_TERMS = r"a?gpl|lgpl|lesser|apache|bsd|cc0?|mit|mpl|odbl|odc|code|data|dataset|model|third[-_]party"
_VERSION = r"[-_.]?v?\d|[-_](by|nc|nd|sa|clause)"
# Exports publish these, so the pattern is strict: it matches LICENSE-MIT but not license_key.txt.
LICENCE_FILE = re.compile(
    rf"(licen[cs]e|copying|notice)([-._]({_TERMS})({_VERSION})*)?(\.(md|rst|txt))?", re.IGNORECASE | re.ASCII
)
MAX_LICENCE_BYTES = 1 << 20
README = re.compile(r"readme\.md", re.IGNORECASE)
MANIFEST = re.compile(r"pairs\.json")
PLAIN_KEYS = ("dtype", "list", "large_list", "sequence", "struct", "length")
ARROW_TYPE = re.compile(r"null|bool|u?int|float|double|time|date|duration|decimal|(large_)?(binary|string)")


@dataclass(frozen=True)
class SourceCard:
    """The fields that an export's card inherits. Stored as JSON in `Dataset.card`."""

    licence: dict[str, Any] = field(default_factory=dict)
    licence_files: dict[str, str] = field(default_factory=dict)
    tags: list[str] = field(default_factory=list)
    tokenized_for: str = ""


@dataclass(frozen=True)
class CardConfig:
    # Prepended to split names if the card has several configs.
    prefix: str
    data_dir: PurePosixPath
    # Glob patterns by split, relative to `data_dir`. If empty, file names determine the splits.
    splits: dict[str, list[str]]


@dataclass(frozen=True)
class DatasetInfo:
    """One config's `dataset_info`. Split names have the config's prefix."""

    row_counts: dict[str, int]
    prefix: str
    # In the card's YAML notation; only the columns that declare more than an Arrow type.
    features: list[Any]


def read_source_card(directory: Path) -> SourceCard:
    text, metadata = _read_readme(directory), read_front_matter(directory)
    tags = metadata.get("tags")
    model = TOKENIZED_FOR.search(text)
    files = [path for path in _find_files(directory, LICENCE_FILE) if path.stat().st_size <= MAX_LICENCE_BYTES]
    return SourceCard(
        licence=json.loads(json.dumps({key: metadata[key] for key in LICENCE_KEYS if metadata.get(key)}, default=str)),
        licence_files={path.name: _read_text(path) for path in files},
        tags=[tag for tag in tags if isinstance(tag, str)] if isinstance(tags, list) else [],
        tokenized_for=model[1] if model else "",
    )


def read_front_matter(directory: Path) -> dict[str, Any]:
    match = FRONT_MATTER.match(_read_readme(directory))
    try:
        metadata = yaml.safe_load(match[1]) if match else None
    except yaml.YAMLError, ValueError:
        return {}
    return {str(key).lower(): value for key, value in metadata.items()} if isinstance(metadata, dict) else {}


def read_card_configs(directory: Path) -> list[CardConfig]:
    """Return the `configs` entries that have `data_files` or `data_dir`."""
    entries = [config for config in _to_list(read_front_matter(directory).get("configs")) if isinstance(config, dict)]
    configs = []
    for config in entries:
        splits: dict[str, list[str]] = {}
        for entry in _to_list(config.get("data_files")):
            split, paths = (entry.get("split"), entry.get("path")) if isinstance(entry, dict) else ("train", entry)
            splits.setdefault(str(split), []).extend(map(str, _to_list(paths)))
        if splits or config.get("data_dir"):
            prefix = f"{config.get('config_name')}-" if len(entries) > 1 else ""
            configs.append(CardConfig(prefix, PurePosixPath(str(config.get("data_dir") or "")), splits))
    return configs


def read_dataset_infos(directory: Path) -> list[DatasetInfo]:
    metadata = read_front_matter(directory)
    entries = [entry for entry in _to_list(metadata.get("dataset_info")) if isinstance(entry, dict)]
    has_several_configs = max(len(entries), len(_to_list(metadata.get("configs")))) > 1
    infos = []
    for entry in entries:
        prefix = f"{entry.get('config_name', 'default')}-" if has_several_configs else ""
        row_counts = {
            f"{prefix}{split.get('name')}": split["num_examples"]
            for split in _to_list(entry.get("splits"))
            if isinstance(split, dict) and isinstance(split.get("num_examples"), int)
        }
        features = [
            feature
            for feature in _to_list(entry.get("features"))
            if isinstance(feature, dict) and feature.get("name") != "processed_images" and _is_semantic(feature)
        ]
        infos.append(DatasetInfo(row_counts, prefix, features))
    return infos


def _is_semantic(feature: Any) -> bool:
    """Checked here because parsing a feature imports `datasets`, which takes seconds."""
    if isinstance(feature, list):
        return any(map(_is_semantic, feature))
    if isinstance(feature, dict):
        return any(key not in PLAIN_KEYS or _is_semantic(value) for key, value in feature.items() if key != "name")
    return isinstance(feature, str) and not ARROW_TYPE.match(feature)


def read_manifest(directory: Path, row_count: int, split: str) -> list[Any] | None:
    """Return the pairs.json entries of `split`, or None unless there are `row_count` of them."""
    try:
        entries = next((json.loads(path.read_bytes()) for path in _find_files(directory, MANIFEST)), None)
    except OSError, ValueError, RecursionError:
        return None
    if not isinstance(entries, list):
        return None
    if split:  # a pairsift export lists all splits in one file
        entries = [entry for entry in entries if isinstance(entry, dict) and entry.get("split") == split]
    return entries if len(entries) == row_count else None


def _read_readme(directory: Path) -> str:
    return next(map(_read_text, _find_files(directory, README)), "")


def _find_files(directory: Path, name: re.Pattern[str]) -> list[Path]:
    paths = sorted(path for path in directory.iterdir() if name.fullmatch(path.name))
    return [path for path in paths if path.is_file() and is_inside_source(path, directory)]


def _read_text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _to_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value] if value else []
