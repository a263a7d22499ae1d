"""`pairsift verify`: validating every row of a source, without a workspace."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pairsift.core.trajectories.validation import CHECK_DESCRIPTIONS, ValidationProblem
from pairsift.formats.arrow.arrays import get_list_lengths
from pairsift.formats.arrow.pairs import SideContent
from pairsift.formats.arrow.steps import get_step_fields
from pairsift.formats.images import ImageReader
from pairsift.formats.importers.base import SkippedRow
from pairsift.formats.sources.split import Split
from pairsift.formats.tokenization.tokenizers import Tokenizer, load_tokenizer, reencode_steps
from pairsift.services.imports.sources import Source
from pairsift.utils.progress import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class RowProblem:
    split: str | None
    row: int
    check: str
    message: str
    malformed: bool


@dataclass(frozen=True)
class VerificationResult:
    """The output of `verify --json`. `checks` has the number of failing rows for each check that ran."""

    ok: bool
    rows: int
    malformed: int
    checks: dict[str, int]
    problems: list[RowProblem]


def verify_source(
    source: Source, tokenizer_name: str | None = None, on_progress: ProgressCallback = ignore_progress
) -> VerificationResult:
    tokenizer = load_tokenizer(tokenizer_name) if tokenizer_name else None
    failure_counts = Counter(
        {check: 0 for split in source.splits for check in split.importer.checks if tokenizer or check != "tokens"}
    )
    row_problems: list[RowProblem] = []
    row_count, malformed_count, total_count = 0, 0, sum(split.row_count for split in source.splits)
    for split in source.splits:
        for row, problems in enumerate(_validate_rows(split, tokenizer)):
            row_problems += [
                RowProblem(split.name or None, row, problem.check, problem.message, problem.is_malformed)
                for problem in problems
            ]
            failure_counts.update({problem.check for problem in problems})
            malformed_count += any(problem.is_malformed for problem in problems)
            row_count += 1
            on_progress("Verifying", row_count, max(row_count, total_count))
    checks = {check: failure_counts[check] for check in CHECK_DESCRIPTIONS if check in failure_counts}
    return VerificationResult(not malformed_count, row_count, malformed_count, checks, row_problems)


def _validate_rows(split: Split, tokenizer: Tokenizer | None) -> Iterator[list[ValidationProblem]]:
    importer = split.importer
    for index, row in enumerate(split.read_rows(ImageReader())):
        if isinstance(row, SkippedRow):
            yield [ValidationProblem("rollout", f"{row.origin}: {row.reason}")]
            continue
        problems = importer.validate_row(row)
        if tokenizer and not importer.needs_rendering:
            if not index:
                tokenizer.require_compatible(row.sides[0][0].markers, has_images=bool(row.content.screenshots))
            prefixes = ("chosen ", "rejected ") if importer.has_pairs else ("",)
            for prefix, (_, content) in zip(prefixes, row.sides, strict=True):
                problems += _validate_tokens(content, tokenizer, prefix)
        yield problems


def _validate_tokens(content: SideContent, tokenizer: Tokenizer, prefix: str) -> list[ValidationProblem]:
    _, mismatches = reencode_steps(content.steps, tokenizer)
    # A prompt without stored tokens is encoded at training time, so it cannot mismatch.
    token_counts = get_list_lengths(get_step_fields(content.steps)["prompt_tokens"])
    mismatches["prompt_tokens"] = mismatches["prompt_tokens"][token_counts[mismatches["prompt_tokens"]] > 0]
    return [
        ValidationProblem("tokens", f"{prefix}step {indices[0] + 1}: {name} differ from the text's tokens")
        for name, indices in mismatches.items()
        if len(indices)
    ]
