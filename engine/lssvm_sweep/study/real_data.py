"""`[data]`: two classes of real samples, and their model at each point."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.sources.files import checksum
from lssvm_sweep.data.sources.labelled import array_batches, read_labels
from lssvm_sweep.data.sources.labels import canonical
from lssvm_sweep.data.two_classes import TwoClasses
from lssvm_sweep.errors import InputError, located
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Frozen
from lssvm_sweep.study.formulas import Formula, formula
from lssvm_sweep.study.point import Point

MIN_SNR_DB = -200


@dataclass(frozen=True, eq=False)
class RealData:
    """The two classes, read and prepared once for all points."""

    samples: TwoClasses
    classes: tuple[str, str]
    snr_db: Expression
    checksums: Mapping[str, str]
    identity: dict[str, Any]
    """All that fixes the draws, by key, with checksums in place of paths."""

    @property
    def p(self) -> int:
        return self.samples.traces.p

    @property
    def names(self) -> frozenset[str]:
        """Those that the expressions use."""
        return self.snr_db.names

    def at(self, point: Point) -> Empirical:
        sizes = (point.n1, point.n - point.n1)
        for name, rows, size in zip(self.classes, self.samples.rows, sizes, strict=True):
            if size + point.n_test > len(rows):
                raise InputError(
                    f"data.classes: the label {name!r} has {len(rows):,} samples, too few for "
                    f"{size:,} to train on and n_test = {point.n_test:,} at {point}; "
                    "lower n or n_test"
                )
        with located("data.snr_db"):
            self.snr_db.require_names(point.names)
            if not (snr_db := float(self.snr_db(point.names))) >= MIN_SNR_DB:
                raise InputError(
                    f"it is {snr_db:g} at {point}; use at least {MIN_SNR_DB}, or inf for no noise"
                )
        return self.samples.model(snr_db)


class DataSection(Frozen):
    file: str
    labels: str
    classes: tuple[int | str, int | str]
    snr_db: Formula = formula("inf")
    normalise: bool = True

    def load(self, base: Path) -> RealData:
        classes = canonical(str(self.classes[0])), canonical(str(self.classes[1]))
        batches = array_batches(base / self.file, read_labels(base / self.labels, classes))
        samples = TwoClasses.keep(batches, classes, self.normalise)
        sums = {"file": checksum(base / self.file), "labels": checksum(base / self.labels)}
        fixed = {"classes": list(classes), "snr_db": self.snr_db.text, "normalise": self.normalise}
        checksums = {f"data.{key}": value for key, value in sums.items()}
        return RealData(samples, classes, self.snr_db, checksums, sums | fixed)
