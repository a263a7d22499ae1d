"""The score file: a parquet file that transfers step scores between workspaces."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, Field

from pairsift.core.dpo import Logps
from pairsift.errors import UserError
from pairsift.utils.files import replace_atomically

HEADER_KEY = b"pairsift.scores"
SCHEMA = pa.schema([("key", pa.string()), ("logp", pa.float64()), ("reference_logp", pa.float64())])


class ScoreFileHeader(BaseModel):
    format: Literal[1] = 1
    model: str = Field(min_length=1)
    model_name: str
    reference: str | None = Field(min_length=1)
    reference_name: str | None
    beta: float = Field(gt=0, allow_inf_nan=False)


@dataclass(frozen=True)
class ScoreFile:
    header: ScoreFileHeader
    policy: Logps
    reference: Logps | None


def write_score_file(path: Path, scores: ScoreFile, keys: Collection[str]) -> None:
    """Write the scores of `keys` atomically."""
    require_writable_score_path(path)  # another file may have been created during the scoring
    sorted_keys = sorted(keys)
    columns = [[logps.get(key) for key in sorted_keys] for logps in (scores.policy, scores.reference or {})]
    schema = SCHEMA.with_metadata({HEADER_KEY: scores.header.model_dump_json()})
    with replace_atomically(path) as temporary_path:
        pq.write_table(pa.table([sorted_keys, *columns], schema=schema), temporary_path)


def require_writable_score_path(path: Path) -> None:
    """Raise `UserError` unless `path` is a score file, or is new and in an existing directory."""
    if not path.absolute().parent.is_dir():
        raise UserError(f"{path.parent} is not a directory. Pass --out a path in an existing directory.")
    with suppress(UserError, OSError):
        if not path.exists() or (path.is_file() and read_score_file(path)):
            return
    raise UserError(f"{path} exists and is not a score file. Pass --out another path.")


def read_score_file(path: Path) -> ScoreFile:
    with path.open("rb") as file:
        try:
            table = pq.ParquetFile(file)
            header = ScoreFileHeader.model_validate_json(table.schema_arrow.metadata[HEADER_KEY])
            keys, policy, reference = table.read(SCHEMA.names).cast(SCHEMA).to_pydict().values()
            if not all(math.isfinite(logp) and logp <= 0 for logp in policy + (reference if header.reference else [])):
                raise ValueError("not a log-probability")
        except (pa.ArrowException, OSError, KeyError, TypeError, ValueError) as error:
            advice = "Pass the file that `pairsift score --out` wrote."
            raise UserError(f"{path} is not a score file, or is damaged. {advice}") from error
    reference_logps = dict(zip(keys, reference, strict=True)) if header.reference else None
    return ScoreFile(header, dict(zip(keys, policy, strict=True)), reference_logps)
