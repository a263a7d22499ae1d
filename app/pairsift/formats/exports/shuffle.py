"""A seeded shuffle of labelled records, through a temporary file."""

import pickle
from array import array
from collections.abc import Callable, Iterable, Iterator
from compression import zstd
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np

# Each block of this many records has the labels in their overall proportion, as far as rounding allows.
BLOCK_SIZE = 8


def shuffle_records[T](records: Iterable[T], get_label: Callable[[T], bool], seed: int, directory: Path) -> Iterator[T]:
    """Only offsets and labels are held in memory. The records are spooled to an unnamed file in `directory`."""
    offsets, labels = array("q", [0]), bytearray()
    with TemporaryFile(dir=directory) as file:
        for record in records:
            offsets.append(offsets[-1] + file.write(zstd.compress(pickle.dumps(record), level=1)))
            labels.append(get_label(record))
        for index in compute_stratified_order(np.frombuffer(labels, bool), seed):
            file.seek(offsets[index])
            yield pickle.loads(zstd.decompress(file.read(offsets[index + 1] - offsets[index])))


def compute_stratified_order(labels: np.ndarray, seed: int) -> np.ndarray:
    """Return a random permutation that spreads each label evenly. A plain shuffle does not, if one label is rare."""
    generator, positions = np.random.default_rng(seed), np.empty(len(labels))
    for has_label in (labels, ~labels):
        record_count = int(has_label.sum())
        positions[has_label] = (generator.permutation(record_count) + 0.5) / record_count
    order = positions.argsort(kind="stable")
    return order[(np.arange(len(order)) // BLOCK_SIZE + generator.random(len(order))).argsort(kind="stable")]
