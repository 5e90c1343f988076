"""Named data sets, through scikit-learn: its own digits, and OpenML."""

import hashlib
import warnings
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import Any

import numpy as np
from scipy import sparse

from lssvm_sweep.data.sources.batches import Batch, as_floats, slices
from lssvm_sweep.data.sources.labels import array_labels
from lssvm_sweep.data.sources.options import TableOptions, find_column
from lssvm_sweep.errors import InputError, located

OPENML = "openml:"


@dataclass(frozen=True)
class NamedDataset:
    source: str
    samples: Any
    """(N, p): an array, or a sparse matrix."""
    labels: list[str]

    def batches(self) -> Iterator[Batch]:
        with located(self.source):
            for rows in slices(*self.samples.shape):
                values = self.samples[rows]
                dense = values.toarray() if sparse.issparse(values) else values
                yield Batch(as_floats(dense, rows.start), self.labels[rows])

    def checksum(self) -> str:
        """The SHA-256 of the values and labels, however they were stored or fetched."""
        digest = hashlib.sha256("\n".join(self.labels).encode())
        for batch in self.batches():
            digest.update(batch.values.astype("<f8", copy=False).data)
        return digest.hexdigest()


def fetch(source: str, options: TableOptions, classes: Collection[str]) -> NamedDataset:
    """`source` is "digits", or "openml:" and a name or an id."""
    from sklearn.datasets import load_digits

    with located(source):
        if source.startswith(OPENML):
            bunch = _download(source.removeprefix(OPENML), options)
        else:
            bunch = load_digits()
        if bunch.target is None:
            raise InputError("it has no default labels; name their column in data.labels")
        labels = np.asarray(bunch.target).astype(str)
        return NamedDataset(source, _features(bunch, options), array_labels(labels, classes))


def _download(name: str, options: TableOptions) -> Any:
    from sklearn.datasets import fetch_openml, get_data_home

    which = {"data_id": int(name)} if name.isdecimal() else {"name": name}
    target = "default-target" if options.labels is None else str(options.labels)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "A network error occurred")
            return fetch_openml(**which, target_column=target, n_retries=1, delay=0.5)
    except (OSError, HTTPException) as error:
        raise InputError(
            f"it is not in scikit-learn's cache ({get_data_home()}), and OpenML could not be "
            f"reached ({getattr(error, 'reason', error)}); connect once to download it, or use "
            "local files: --set data.file=SAMPLES --set data.labels=LABELS"
        ) from None
    except (ValueError, KeyError) as error:
        raise InputError(f"OpenML could not give it: {error}") from None


def _features(bunch: Any, options: TableOptions) -> Any:
    names = list(bunch.feature_names)
    dropped = {find_column(column, names, "drop") for column in options.drop}
    kept = [column for column in range(len(names)) if column not in dropped]
    if not hasattr(bunch.data, "iloc"):
        # Outside a frame, scikit-learn has replaced each category by its position.
        for column in kept:
            categories = (bunch.get("categories") or {}).get(names[column], [])
            if categories != [str(code) for code in range(len(categories))]:
                raise _not_numeric(names[column])
        return bunch.data[:, kept]
    samples = np.empty((len(bunch.data), len(kept)), order="F")
    for position, column in enumerate(kept):
        try:
            samples[:, position] = bunch.data.iloc[:, column].astype(float)
        except (ValueError, TypeError):
            raise _not_numeric(names[column]) from None
    return samples


def _not_numeric(name: str) -> InputError:
    return InputError(
        f'the column {name!r} holds text or categories; leave it out with data.drop = ["{name}"]'
    )
