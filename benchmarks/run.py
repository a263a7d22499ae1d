"""Benchmark pairsift through its command line, HTTP and Chromium, and print the medians as Markdown tables."""

import argparse
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq

from measurements import measure_baseline, measure_commands, measure_reads, measure_review
from processes import resolve_command, run_command
from workflow import INTERFACES, measure_workflow

DEFAULT_TOPICS = ("baseline", "commands", "review", "reads")
TOPICS = (*DEFAULT_TOPICS, "workflow")
# A dataset with at least this many pairs gets the topic `reads`; a smaller one gets the others.
MIN_LARGE_ROW_COUNT = 5000


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    parser.add_argument("topics", nargs="*", choices=TOPICS, default=DEFAULT_TOPICS, help="the benchmarks to run")
    parser.add_argument(
        "--pairsift",
        action="append",
        metavar="CHECKOUT_OR_COMMAND",
        help="the version to measure, instead of this checkout; repeat it to compare versions",
    )
    parser.add_argument("--sets", type=Path, help="a directory with one parquet dataset in each subdirectory")
    parser.add_argument("--rows", type=int, default=300, help="pairs in the generated phone and desktop datasets")
    parser.add_argument("--large-rows", type=int, default=20_000, help="pairs in the generated dataset for `reads`")
    parser.add_argument("--results", type=Path, help="a harness's results for `workflow`, instead of generated ones")
    parser.add_argument("--runs", type=int, default=100, help="runs in the generated results")
    parser.add_argument("--screens", choices=("desktop", "tiny"), default="desktop", help="their screenshots' size")
    parser.add_argument("--repeats", type=int, default=3, help="repetitions of each topic but `reads` and `workflow`")
    parser.add_argument("--seed", type=int, default=0, help="the generator's seed")
    return parser.parse_args()


def list_sources(arguments: argparse.Namespace, scratch_directory: Path) -> Iterator[tuple[Path, list[str]]]:
    """Yield each dataset with the requested topics that apply to it, generating it if `arguments.sets` is None."""
    small_topics = [topic for topic in arguments.topics if topic not in ("reads", "workflow")]
    large_topics = [topic for topic in arguments.topics if topic == "reads"]
    if arguments.sets:
        sources = sorted(path for path in arguments.sets.glob("*/") if any(path.rglob("*.parquet")))
        if not sources:
            raise SystemExit(f"--sets {arguments.sets} has no subdirectory with parquet files.")
        for source in sources:
            yield source, large_topics if count_rows(source) >= MIN_LARGE_ROW_COUNT else small_topics
        return
    for name, kind, row_count, topics in (
        ("phone", "phone", arguments.rows, small_topics),
        ("desktop", "desktop", arguments.rows, small_topics),
        ("large", "tiny", arguments.large_rows, large_topics),
    ):
        if topics:
            source, script = scratch_directory / name, Path(__file__).with_name("generator.py")
            run_command(sys.executable, script, kind, row_count, source, "--seed", arguments.seed)
            yield source, topics


def count_rows(source: Path) -> int:
    return sum(pq.read_metadata(path).num_rows for path in source.rglob("*.parquet"))


def collect_samples(
    source: Path, topics: list[str], commands: list[list[str]], repeat_count: int
) -> dict[str, dict[int, list[float]]]:
    """Return samples by label and by index in `commands`. Versions alternate, so that machine noise affects all."""
    product_benchmarks = {"commands": measure_commands, "review": measure_review, "reads": measure_reads}
    samples = defaultdict(lambda: defaultdict(list))
    for topic in topics:
        if topic == "baseline":
            benchmarks = [measure_baseline]
        else:
            benchmarks = [partial(product_benchmarks[topic], command) for command in commands]
        for _ in range(1 if topic == "reads" else repeat_count):
            for index, measure in enumerate(benchmarks):
                with tempfile.TemporaryDirectory() as scratch_directory:
                    for label, value in measure(source, Path(scratch_directory)):
                        samples[label][index].append(value)
    return samples


def collect_workflow_samples(source: Path, command: list[str]) -> dict[str, dict[int, list[float]]]:
    """Return samples by label and by index in `INTERFACES`."""
    samples = defaultdict(dict)
    for index in reversed(range(len(INTERFACES))):  # Python has every operation, and so orders the labels
        with tempfile.TemporaryDirectory() as scratch_directory:
            for label, value in measure_workflow(INTERFACES[index], command, source, Path(scratch_directory)):
                samples[label][index] = [value]
    return samples


def print_table(title: str, column_names: Sequence[str], samples: dict[str, dict[int, list[float]]]) -> None:
    """With two columns, a last one divides the first's median by the second's."""
    header = [title, *column_names, *(["first / second"] if len(column_names) == 2 else [])]
    table = [header, ["---"] + ["---:"] * (len(header) - 1)]
    for label, values_by_column in samples.items():
        medians = {index: statistics.median(values) for index, values in values_by_column.items()}
        if len(column_names) == len(medians) == 2:
            medians[2] = medians[0] / medians[1]
        texts = {
            index: f"{median:,.{2 if label.endswith('(s)') or index == len(column_names) else 0}f}"
            for index, median in medians.items()
        }
        table.append([label, *(texts.get(index, "") for index in range(len(header) - 1))])
    print("\n".join(f"| {' | '.join(columns)} |" for columns in table), end="\n\n", flush=True)


def format_size(paths: Iterable[Path]) -> str:
    return f"{sum(path.stat().st_size for path in paths if path.is_file()) / 1e6:,.0f} MB"


def main() -> None:
    arguments, checkout = parse_arguments(), str(Path(__file__).parents[1])
    commands = [resolve_command(location) for location in arguments.pairsift or [checkout]]
    with tempfile.TemporaryDirectory() as scratch_directory:
        for source, topics in list_sources(arguments, Path(scratch_directory)):
            if samples := collect_samples(source, topics, commands, arguments.repeats):
                title = f"`{source.name}`: {count_rows(source):,} pairs, {format_size(source.rglob('*.parquet'))}"
                print_table(title, arguments.pairsift or ["median"], samples)
        if "workflow" in arguments.topics:
            if not (source := arguments.results):
                source, script = Path(scratch_directory, "results"), Path(__file__).with_name("results_generator.py")
                run_command(sys.executable, script, arguments.screens, arguments.runs, source, "--seed", arguments.seed)
            samples = collect_workflow_samples(source, resolve_command(checkout))
            print_table(f"`{source.name}`: {format_size(source.rglob('*'))}", INTERFACES, samples)


if __name__ == "__main__":
    main()
