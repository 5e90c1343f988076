"""The samples of a file, joined with their labels."""

from collections.abc import Collection, Iterator
from pathlib import Path

from lssvm_sweep.data.sources.batches import Batch, as_floats
from lssvm_sweep.data.sources.binary import open_array
from lssvm_sweep.data.sources.labels import array_labels
from lssvm_sweep.errors import InputError


def read_labels(path: Path, classes: Collection[str]) -> list[str]:
    with open_array(path, "y") as array:
        return array_labels(array.whole(), classes)


def array_batches(path: Path, labels: list[str]) -> Iterator[Batch]:
    with open_array(path, "X") as array:
        if array.shape[0] != len(labels):
            raise InputError(f"it has {array.shape[0]:,} samples for {len(labels):,} labels")
        for rows, values in array.batches():
            yield Batch(as_floats(values, rows.start), labels[rows])
