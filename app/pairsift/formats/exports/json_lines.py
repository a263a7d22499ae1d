"""Writing an export's records as JSON Lines, with read-back verification."""

import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pairsift.formats.exports.screenshots import create_read_back_error

_DATA_TYPES = {type(None): "null", bool: "bool", int: "int64", float: "float64", str: "string"}


class ColumnTypes(dict[str, str]):
    """The `datasets` type of each key of some records. Without them, it infers a schema from the first 10 MB."""

    def add_record(self, record: Mapping[str, Any]) -> None:
        for name, value in record.items():
            data_types = {self.get(name, "null"), _get_data_type(value)} - {"null"} or {"null"}
            is_number = data_types == {"int64", "float64"}
            self[name] = data_types.pop() if len(data_types) == 1 else "float64" if is_number else "json"


def _get_data_type(value: Any) -> str:
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        return "float64"
    return _DATA_TYPES.get(type(value), "json")


def write_json_lines(path: Path, records: Iterable[dict[str, Any]]) -> None:
    record_count = 0
    path.parent.mkdir(exist_ok=True)
    # UTF-8 cannot encode a lone surrogate. `backslashreplace` writes it as its JSON escape.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for record in records:
            file.write(json.dumps(record, ensure_ascii=False) + "\n")
            record_count += 1
    with path.open("rb") as lines:
        if sum(line.endswith(b"}\n") for line in lines) != record_count:
            raise create_read_back_error(path)
