"""Named data sets, through scikit-learn: its own digits, and OpenML."""

import hashlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.sources.batches import Batch, as_floats, slices
from lssvm_sweep.data.sources.labels import array_labels
from lssvm_sweep.data.sources.options import Column, TableOptions, find_column
from lssvm_sweep.errors import InputError

OPENML = "openml:"

_LOCAL = "use local files: --set data.file=SAMPLES --set data.labels=LABELS"


@dataclass(frozen=True)
class NamedDataset:
    samples: Floats
    """(N, p)"""
    labels: list[str]

    def batches(self) -> Iterator[Batch]:
        for rows in slices(*self.samples.shape):
            yield Batch(as_floats(self.samples[rows], rows.start), self.labels[rows])

    def checksum(self) -> str:
        """The SHA-256 of the values and labels, however they were stored or fetched."""
        digest = hashlib.sha256("\n".join(self.labels).encode())
        for batch in self.batches():
            digest.update(batch.values.astype("<f8", copy=False).data)
        return digest.hexdigest()


def fetch(source: str, options: TableOptions, classes: Collection[str]) -> NamedDataset:
    """`source` is "digits", or "openml:" and a name or an id."""
    from sklearn.datasets import load_digits

    if source.startswith(OPENML):
        bunch = _download(source.removeprefix(OPENML), options.labels)
    else:
        bunch = load_digits(as_frame=True)
    if bunch.target is None:
        raise InputError("it has no default labels; name their column in data.labels")
    labels = array_labels(_unquoted(bunch.target.to_numpy()), classes)
    return NamedDataset(_features(bunch.data, options.drop), labels)


def _download(name: str, labels: Column | None) -> Any:
    from sklearn.datasets import fetch_openml, get_data_home

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error occurred")
            return fetch_openml(
                **({"data_id": int(name)} if name.isdecimal() else {"name": name}),
                target_column="default-target" if labels is None else str(labels),
                # This refuses sparse sets, whose labels scikit-learn 1.9 may leave uninitialised.
                as_frame=True,
                # With pandas 3.1 it fails on categories that are numbers, as MNIST's labels are.
                read_csv_kwargs={"dtype": None},
                n_retries=1,
                delay=0.5,
            )
    except (OSError, HTTPException) as error:
        raise InputError(
            f"it is not in scikit-learn's cache ({get_data_home()}), and OpenML could not be "
            f"reached ({getattr(error, 'reason', error)}); connect once to download it, or {_LOCAL}"
        ) from None
    except (ValueError, KeyError) as error:
        if "Sparse ARFF" in str(error):
            raise InputError(f"OpenML's sparse format is not read; {_LOCAL}") from None
        raise InputError(f"OpenML could not give it: {error}") from None


def _features(frame: Any, drop: Collection[Column]) -> Floats:
    names = list(frame.columns)
    dropped = {find_column(column, names, "drop") for column in drop}
    kept = [name for position, name in enumerate(names) if position not in dropped]
    samples = np.empty((len(frame), len(kept)), order="F")
    for feature, name in zip(samples.T, kept, strict=True):
        values = frame[name].to_numpy()
        try:
            feature[:] = _unquoted(values) if values.dtype.kind == "O" else values
        except ValueError:
            raise InputError(
                f'the column {name!r} holds text; leave it out with data.drop = ["{name}"]'
            ) from None
    return samples


def _unquoted(values: Array) -> Array:
    """As text, without the single quotes of the ARFF format."""
    return np.strings.strip(values.astype(str), "'")
