"""The samples of a file in any format, joined with their labels."""

from collections.abc import Collection, Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from lssvm_sweep.arrays import Array
from lssvm_sweep.data.sources import files
from lssvm_sweep.data.sources.batches import Batch, Columns, as_floats
from lssvm_sweep.data.sources.binary import HeldArray, StoredArray, open_array
from lssvm_sweep.data.sources.columns import find_columns
from lssvm_sweep.data.sources.datasets import frame_labels, frame_samples
from lssvm_sweep.data.sources.decimals import SEPARATOR
from lssvm_sweep.data.sources.header import Body
from lssvm_sweep.data.sources.label_files import LabelFile, read_labels
from lssvm_sweep.data.sources.labels import array_labels
from lssvm_sweep.data.sources.options import TableOptions, kept_columns
from lssvm_sweep.data.sources.records import SAMPLE_LINES, Record, read_lines
from lssvm_sweep.data.sources.tables import TextTable
from lssvm_sweep.errors import InputError, located


def file_batches(
    path: Path, labels: Path | None, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    """The labels are in the file `labels`, in a table's column, or beside the samples as `y`."""
    kind = files.format_of(path)
    _check_keys(path, kind, labels, options)
    if labels is None and kind in files.ARCHIVES:
        labels = files.member_of(path)[0]
    given = read_labels(labels, classes) if labels else None
    if kind in files.TABLES:
        options = replace(options, label_file=labels.name if labels else None)
        return _table_batches(path, given, options, classes)
    if kind == "libsvm":
        return _libsvm_batches(path, given, options, classes)
    assert given
    return _stored_batches(path, given, options)


def held_batches(
    samples: Array, labels: Array | Path | None, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    """Return the batches of an array that stands for a file."""
    for key in ("labels", "header", "index", "decimal"):
        if getattr(options, key) is not None:
            raise InputError(f"data.{key}: data.file is an array, so it has no headings")
    if labels is None:
        raise InputError("data.labels: this key is required; give an array of one for each sample")
    with located("data.labels"):
        if isinstance(labels, Path):
            given = read_labels(labels, classes)
        else:
            given = LabelFile(Path("data.labels"), array_labels(labels, classes))
    with located("data.file"):
        if samples.ndim < 2:
            raise InputError(f"expected one row for each sample, not shape {samples.shape}")
        yield from _array_batches(HeldArray(samples), given, options)


def _check_keys(path: Path, kind: files.Format, labels: Path | None, options: TableOptions) -> None:
    is_table = kind in files.TABLES
    column = None if (kind, options.labels) == ("libsvm", 1) else options.labels
    unused = {"labels": column, "index": options.index} if not is_table else {}
    if kind not in ("text", "xlsx"):
        unused |= {"header": options.header, "decimal": options.decimal}
    for key, value in unused.items():
        if value is not None:
            raise InputError(f"data.{key}: {path} is not a table of text; remove this key")
    if labels or kind in files.ARCHIVES:
        return
    if options.transpose:
        raise InputError("data.labels: with data.transpose, give a file of one for each column")
    if is_table and column is None:
        raise InputError(
            "data.labels: this key is required; give the heading of the labels' column, "
            "its position (-1 for the last), or a file"
        )
    if not is_table and kind != "libsvm":
        raise InputError(f"data.labels: this key is required; give the file of {path}'s labels")


def _stored_batches(path: Path, given: LabelFile, options: TableOptions) -> Iterator[Batch]:
    with open_array(path, "X") as array:
        yield from _array_batches(array, given, options)


def _libsvm_batches(
    path: Path, given: LabelFile | None, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    with files.reading(path):
        samples, labels = files.read_libsvm(path)
        given = given or LabelFile(path, array_labels(labels, classes))
        yield from _array_batches(HeldArray(samples), given, options)


def _array_batches(
    array: StoredArray | HeldArray, given: LabelFile, options: TableOptions
) -> Iterator[Batch]:
    given.require_count(array.shape[0], array.shape[-1], options.transpose)
    if options.transpose:
        array = HeldArray(np.moveaxis(array.whole(), -1, 0))
    columns = kept_columns(int(np.prod(array.shape[1:])), options.drop)
    for rows, values in array.batches(len(columns.features)):
        if columns.left_out:
            values = np.delete(values.reshape(len(values), -1), columns.left_out, axis=1)
        yield Batch(as_floats(values, rows.start), given.labels[rows], columns)


def _table_batches(
    path: Path, given: LabelFile | None, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    kind, (_, name) = files.format_of(path), files.member_of(path)
    first_sheet = located('sheet 1 ("FILE:SHEET" picks another)')
    with files.reading(path), first_sheet if kind == "xlsx" and not name else nullcontext():
        if kind == "parquet":
            batches = _parquet_batches(path, options, classes)
        else:
            batches = TextTable(read_lines(path), options, classes).batches()
        if given is None:
            yield from batches
        else:
            yield from (_transposed if options.transpose else _labelled)(batches, given)


def _parquet_batches(
    path: Path, options: TableOptions, classes: Collection[str]
) -> Iterator[Batch]:
    frame = files.read_parquet(path)
    head = frame.iloc[:SAMPLE_LINES].to_numpy(object).tolist()
    body = Body.of([Record(i, SEPARATOR.join(map(str, row))) for i, row in enumerate(head, 1)])
    columns = find_columns(Record(0, SEPARATOR.join(map(str, frame.columns))), body, options)
    labels = [""] * len(frame)
    if columns.labels is not None:
        labels = frame_labels(frame.iloc[:, columns.labels], classes)
    return HeldArray(frame_samples(frame, columns)).labelled(labels, columns)


def _labelled(batches: Iterator[Batch], given: LabelFile) -> Iterator[Batch]:
    count = 0
    for batch in batches:
        start, count = count, count + len(batch.values)
        if count <= len(given.labels):
            yield replace(batch, labels=given.labels[start:count])
    given.require_count(count, batch.values.shape[1], transpose=False)


def _transposed(batches: Iterator[Batch], given: LabelFile) -> Iterator[Batch]:
    read = list(batches)
    values, found = np.concatenate([batch.values for batch in read]), read[0].columns
    given.require_count(len(values), values.shape[1], transpose=True)
    columns = Columns(found.headings, (), left_out=found.left_out)
    return HeldArray(values.T).labelled(given.labels, columns)
