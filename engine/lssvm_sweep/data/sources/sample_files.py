"""The samples of a file in any format, joined with their labels."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path

from lssvm_sweep.data.sources import files
from lssvm_sweep.data.sources.batches import Batch, as_floats
from lssvm_sweep.data.sources.binary import open_array
from lssvm_sweep.data.sources.label_files import LabelFile, read_labels
from lssvm_sweep.data.sources.options import TableOptions
from lssvm_sweep.data.sources.tables import table_batches
from lssvm_sweep.errors import InputError


def file_batches(
    path: Path, labels: Path | None, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    """The labels are in the file `labels`, in a table's column, or in a .npz file's own `y`."""
    kind = files.format_of(path)
    if kind == "text":
        if labels:
            return _labelled_table(path, read_labels(labels, classes), options)
        if options.labels is None:
            raise InputError(
                "data.labels: this key is required; give the heading of the labels' column, "
                "its position (-1 for the last), or a file"
            )
        return table_batches(path, options, classes)
    if options != TableOptions():
        key = next(key for key, value in vars(options).items() if value not in (None, ()))
        raise InputError(f"data.{key}: {path} is not a table, so it has no columns or header")
    if labels is None and kind != "npz":
        raise InputError(f"data.labels: this key is required; give the file of {path}'s labels")
    return _labelled_array(path, read_labels(labels or path, classes))


def _labelled_array(path: Path, given: LabelFile) -> Iterator[Batch]:
    with open_array(path, "X") as array:
        given.require_count(array.shape[0])
        for rows, values in array.batches():
            yield Batch(as_floats(values, rows.start), given.labels[rows])


def _labelled_table(path: Path, given: LabelFile, options: TableOptions) -> Iterator[Batch]:
    count = 0
    for batch in table_batches(path, replace(options, label_file=given.path.name)):
        start, count = count, count + len(batch.values)
        if count <= len(given.labels):
            yield Batch(batch.values, given.labels[start:count])
    with files.reading(path):
        given.require_count(count)
