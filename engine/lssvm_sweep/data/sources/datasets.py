"""Named data sets, through scikit-learn: its own digits, and OpenML."""

import hashlib
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError

import numpy as np

from lssvm_sweep.arrays import Array, Floats
from lssvm_sweep.data.sources.batches import Batch, Columns
from lssvm_sweep.data.sources.binary import HeldArray
from lssvm_sweep.data.sources.labels import array_labels
from lssvm_sweep.data.sources.options import Column, TableOptions, find_column, kept_columns
from lssvm_sweep.errors import InputError

OPENML = "openml:"

_LOCAL = "use local files: --set data.file=SAMPLES --set data.labels=LABELS"


@dataclass(frozen=True)
class NamedDataset:
    samples: Floats
    """(N, p)"""
    labels: list[str]
    columns: Columns

    def batches(self) -> Iterator[Batch]:
        return HeldArray(self.samples).labelled(self.labels, self.columns)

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
        frame, target = _download(source.removeprefix(OPENML), options.labels)
    else:
        frame, target = load_digits(return_X_y=True, as_frame=True)
    if target is None:
        raise InputError("it has no default labels; name their column in data.labels")
    columns = kept_columns(frame.shape[1], options.drop, list(frame.columns))
    return NamedDataset(frame_samples(frame, columns), frame_labels(target, classes), columns)


def _download(name: str, labels: Column | None) -> tuple[Any, Any]:
    """The features as a DataFrame, and the labels as a Series."""
    from sklearn.datasets import fetch_openml, get_data_home

    def split(target: str | None) -> tuple[Any, Any]:
        return fetch_openml(
            **({"data_id": int(name)} if name.isdecimal() else {"name": name}),
            target_column=target,
            return_X_y=True,
            # This refuses sparse sets, whose labels scikit-learn 1.9 may leave uninitialised.
            as_frame=True,
            # With pandas 3.1 it fails on categories that are numbers, as MNIST's labels are.
            read_csv_kwargs={"dtype": None},
            n_retries=1,
            delay=0.5,
        )

    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error occurred")
            if labels is None:
                return split("default-target")
            with suppress(KeyError):  # Only its exact name gives a column that OpenML hides.
                return split(str(labels))
            frame, _ = split(None)
    except HTTPError as error:
        advice = "check its name or id" if error.code == 404 else "try again later"
        raise InputError(f"OpenML answered {error}; {advice}, or {_LOCAL}") from None
    except (OSError, HTTPException) as error:
        raise InputError(
            f"it is not in scikit-learn's cache ({get_data_home()}), and OpenML could not be "
            f"reached ({getattr(error, 'reason', error)}); connect once to download it, or {_LOCAL}"
        ) from None
    except (ValueError, KeyError) as error:
        if "Sparse ARFF" in str(error):
            raise InputError(f"OpenML's sparse format is not read; {_LOCAL}") from None
        raise InputError(f"OpenML could not give it: {error}") from None
    return frame, frame.pop(frame.columns[find_column(labels, list(frame.columns), "labels")])


def frame_samples(frame: Any, columns: Columns) -> Floats:
    """The (N, p) features of a DataFrame."""
    samples = np.empty((len(frame), len(columns.features)), order="F")
    for feature, column in zip(samples.T, columns.features, strict=True):
        values = frame.iloc[:, column].to_numpy()
        try:
            feature[:] = values if values.dtype.kind in "biuf" else _unquoted(values)
        except ValueError:
            raise InputError(
                f"{columns.name(column)} holds text, dates or missing values; "
                f"leave it out with data.drop = [{columns.key(column)}]"
            ) from None
    return samples


def frame_labels(column: Any, classes: Collection[str]) -> list[str]:
    """The canonical labels in a Series. Those that it lacks are refused."""
    return array_labels(
        _unquoted(np.where(column.isna(), "nan", column.to_numpy().astype(str))), classes
    )


def _unquoted(values: Array) -> Array:
    """As text, without the single quotes of the ARFF format."""
    return np.strings.strip(values.astype(str), "'")
