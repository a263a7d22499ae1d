"""An export's dataset card (README.md): rendering it, and detecting a user's edits."""

import re
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

lazy import yaml

from pairsift.formats.exports.checksums import compute_data_digest
from pairsift.formats.sources.dataset_card import FRONT_MATTER, SourceCard

# Marks a directory as an export, and lists its optional files.
SIGNATURE = re.compile(r"^<!-- written by pairsift(?: with (?P<files>.+))? -->$", re.MULTILINE)
# `datasets` merges this file into the card's front matter.
LOADER_METADATA_FILE = ".huggingface.yaml"
SIZE_CATEGORIES = ((1_000, "n<1K"), (10_000, "1K<n<10K"), (100_000, "10K<n<100K"), (1_000_000, "100K<n<1M"))

LOAD_STATEMENT = 'rows = datasets.load_dataset("path/or/id/of/this/dataset", split="train")'
MANIFEST_TEXT = """\
`pairs.json` says where each row came from and what curators decided about it. `left_out.json` names each source row
that is not here, with the cause."""

GENERATED_BODY = re.compile(
    r"<!-- written by pairsift.*-->\n\n# .*, curated\n\n(Preference data of )?GUI-agent runs.* licence( applies)?\.\n\n"
    r"A row is (.+\n){2,4}\n```(python|sh)\n((?!```).*\n){1,15}```\n\n`pairs\.json` .+\n.+ with the cause\."
    r"(\n\n## (Rows|Splits, .+|Step pairs|Statistics|Sides|Paired by|Changed|Left out|(\w+ r|R)uns by \w+|Apps)\n"
    r"(\n\|.*\|)+)*"
)


class CardTable(NamedTuple):
    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[object]]


def write_card(
    directory: Path,
    *,
    source_name: str,
    source: SourceCard,
    record_counts: Mapping[str, int],
    data_paths: Mapping[str, Sequence[Path]],
    column_types: Mapping[str, str],
    has_pairs: bool,
    tokenized_for: str,
    record_description: str,
    usage: str,
    tables: Sequence[CardTable],
    extra_files: Mapping[str, str],
) -> None:
    """Write the card and `extra_files` to `directory`. `record_counts` and `data_paths` are by split."""
    # `datasets` keys its cache on the directory name and this metadata, not on the content of the files.
    description = f"Data digest {compute_data_digest(directory, chain.from_iterable(data_paths.values()))}"
    data_files = []
    for split in record_counts:
        # Listed by name, because a glob would also match shards left by an earlier download.
        paths = [path.relative_to(directory).as_posix() for path in data_paths[split]]
        data_files.append({"split": split, "path": paths[0] if len(paths) == 1 else paths})
    record_count = sum(record_counts.values())
    front_matter = {
        **_normalize_licence(source.licence),
        "tags": list(dict.fromkeys([*source.tags, *["dpo"] * has_pairs, "pairsift"])),
        "size_categories": [next((name for bound, name in SIZE_CATEGORIES if record_count < bound), "1M<n<10M")],
        "configs": [{"config_name": "default", "description": description, "data_files": data_files}],
    }
    model = f" Tokenized for {format_code_span(tokenized_for)}." if tokenized_for else ""
    licence = "The source's licence applies." if source.licence else "The source's card names no licence."
    subject = "Preference data of GUI-agent runs" if has_pairs else "GUI-agent runs"
    file_list = f" with {' '.join(extra_files)}" if extra_files else ""
    parts = [
        f"---\n{yaml.safe_dump(front_matter, allow_unicode=True, sort_keys=False)}---",
        f"<!-- written by pairsift{file_list} -->",
        f"# {format_code_span(source_name)}, curated",
        f"{subject}, rebuilt from {format_code_span(source_name)}.{model} {licence}",
        record_description,
        usage,
        MANIFEST_TEXT,
        *(_render_table(table) for table in tables if table.rows),
    ]
    # The loader metadata keeps the cache key current if a user restores an earlier, edited card.
    features = [{"name": name, "dtype": data_type} for name, data_type in column_types.items()]
    info = {"description": description, **({"features": features} if features else {})}
    loader_metadata = yaml.safe_dump({"dataset_info": info}, sort_keys=False)
    files = {**extra_files, LOADER_METADATA_FILE: loader_metadata, "README.md": "\n\n".join(parts) + "\n"}
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8", newline="\n")


def _normalize_licence(licence: Mapping[str, Any]) -> dict[str, Any]:
    """The Hub accepts a licence id, or a list of them, only in lower case."""

    def to_lower_case(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(to_lower_case, value))
        return value.lower() if isinstance(value, str) else value

    return {
        key: to_lower_case(value) if key in ("license", "license_name") else value for key, value in licence.items()
    }


def has_user_text(card_text: str, replacement_text: str) -> bool:
    """Whether `card_text` has text outside the generated layout, or metadata that `replacement_text` lacks."""
    front_matter = FRONT_MATTER.match(card_text)
    if not (front_matter and GENERATED_BODY.fullmatch(card_text[front_matter.end() :].strip())):
        return True
    # In lower case, because older cards have the source's spelling of the licence id.
    metadata_lines = set(front_matter[1].partition("\nsize_categories:")[0].lower().splitlines())
    trailing_keys = re.findall(r"^\w+:", front_matter[1].partition("\nconfigs:")[2], re.MULTILINE)
    return bool(trailing_keys or metadata_lines - set(replacement_text.lower().splitlines()))


def format_code_span(text: str) -> str:
    """Escape untrusted `text` as a code span, in which Markdown, HTML and links are not interpreted."""
    line = re.sub(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+", " ", text).strip()
    if not line:
        return "(none)"
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    return f"{fence} {line} {fence}" if len(fence) > 1 else f"`{line}`"


def _render_table(table: CardTable) -> str:
    rows = [table.headers, ["---"] * len(table.headers), *table.rows]
    texts = [[_escape_pipes(value) if isinstance(value, str) else f"{value:,}" for value in row] for row in rows]
    return f"## {table.title}\n\n" + "\n".join(f"| {' | '.join(row)} |" for row in texts)


def _escape_pipes(text: str) -> str:
    """Backslashes before a pipe are doubled: after an even number, some renderers end the cell and its code span."""
    return re.sub(r"(?<!\\)(\\*)\|", r"\1\1\\|", text)


def read_signature(directory: Path) -> re.Match[str] | None:
    """Return the match of `SIGNATURE` in the card of `directory`, if there is one."""
    path = directory / "README.md"
    return SIGNATURE.search(path.read_text(encoding="utf-8", errors="replace")) if path.is_file() else None
