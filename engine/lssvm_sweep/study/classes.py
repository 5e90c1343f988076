"""`[class1]` and `[class2]`: the Gaussian mixture at each point."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.covariances import FORMS, Covariance, Matrix
from lssvm_sweep.data.gaussian import GaussianMixture
from lssvm_sweep.data.sources.files import checksum
from lssvm_sweep.data.sources.matrices import read_array
from lssvm_sweep.errors import InputError, located, suggestion
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import Frozen, finite_value
from lssvm_sweep.study.point import Point
from lssvm_sweep.study.validation import formula

_CLASSES = ("class1", "class2")
_ONE = formula(1)


@dataclass(frozen=True)
class Form:
    """A mean or a covariance as written: the key that names its form, and that key's value."""

    key: str
    value: Expression | list[Expression] | Path
    scale: Expression = _ONE

    @classmethod
    def of(cls, key: str, value: Any, scale: Any = 1) -> Self:
        if key == "file":
            if not isinstance(value, str):
                raise InputError(f"file: expected a path, not {value!r:.80}")
            return cls(key, Path(os.path.expanduser(value)), formula(scale))
        parsed = list(map(formula, value)) if isinstance(value, list) else formula(value)
        return cls(key, parsed, formula(scale))

    def expressions(self) -> list[Expression]:
        values = self.value if isinstance(self.value, list) else [self.value]
        return [value for value in values if isinstance(value, Expression)]


def _mean(value: Any) -> Form:
    if isinstance(value, list):
        entries = list(map(formula, value))
        while entries and entries[-1].text == "0":
            entries.pop()
        return Form("entries", entries)
    if isinstance(value, dict):
        key = _form_key(value, ["all", "file"])
        if not isinstance(value[key], list):
            return Form.of(key, value[key])
    elif value == 0:
        return Form("entries", [])
    raise InputError("write [a, b] for the leading entries, { all = a }, or { file = ... }")


def _covariance(value: Any) -> Form:
    if not isinstance(value, dict):
        raise InputError("expected a table, such as { toeplitz = 0.4 } or { scale = 2 }")
    table = value if value.keys() - {"scale"} else {"diagonal": [], **value}
    key = _form_key(table, list(FORMS), "scale")
    return Form.of(key, table[key], table.get("scale", 1))


def _form_key(table: Mapping[str, Any], forms: list[str], *options: str) -> str:
    for key in table:
        if key not in (known := [*forms, *options]):
            raise InputError(f"unknown key {key!r}; {suggestion(key, known)}")
    given = [key for key in table if key in forms]
    if len(given) != 1:
        raise InputError(f"give one of {', '.join(forms)}")
    return given[0]


class ClassSection(Frozen):
    mean: Annotated[Form, PlainValidator(_mean)] = _mean(0)
    cov: Annotated[Form, PlainValidator(_covariance)] = _covariance({})


@dataclass(frozen=True, eq=False)
class GaussianClasses:
    """The two classes with their files read. Every mapping is by place, such as `class1.cov`."""

    forms: Mapping[str, Form]
    contents: Mapping[str, Any]
    checksums: Mapping[str, str]

    @classmethod
    def load(cls, sections: tuple[ClassSection, ClassSection], base: Path) -> Self:
        forms: dict[str, Form] = {}
        for name, section in zip(_CLASSES, sections, strict=True):
            forms |= {f"{name}.mean": section.mean, f"{name}.cov": section.cov}
        contents, checksums = {}, {}
        for place, form in forms.items():
            if isinstance(form.value, Path):
                with located(f"{place}.file"):
                    values = read_array(base / form.value)
                    contents[place] = Matrix.of(values) if "cov" in place else _vector(values)
                    checksums[f"{place}.file"] = checksum(base / form.value)
        return cls(forms, contents, checksums)

    @property
    def names(self) -> frozenset[str]:
        """Those that the expressions use."""
        expressions = (e for form in self.forms.values() for e in [form.scale, *form.expressions()])
        return frozenset().union(*(e.names for e in expressions))

    @property
    def identity(self) -> dict[str, Any]:
        """All that fixes the draws, by place."""
        return dict(self._identity())

    def _identity(self) -> Iterator[tuple[str, Any]]:
        for place, form in self.forms.items():
            texts = [expression.text for expression in form.expressions()]
            yield place, {form.key: self.checksums.get(f"{place}.file", texts)}
            if "cov" in place:
                yield f"{place}.scale", form.scale.text

    def at(self, point: Point) -> GaussianMixture:
        means = np.zeros((2, point.p))
        for mean, name in zip(means, _CLASSES, strict=True):
            self._fill_mean(mean, f"{name}.mean", point)
        first, second = (self._covariance(f"{name}.cov", point) for name in _CLASSES)
        return GaussianMixture(means, (first, second))

    def _value(self, place: str, point: Point) -> Any:
        match self.forms[place].value:
            case Expression() as expression:
                return finite_value(expression, point.names)
            case list() as expressions:
                return [finite_value(expression, point.names) for expression in expressions]
            case _:
                return self.contents[place]

    def _fill_mean(self, mean: Floats, place: str, point: Point) -> None:
        with located(place):
            key, value = self.forms[place].key, self._value(place, point)
            if key == "all":
                mean[:] = value
            elif len(value) > point.p or (key == "file" and len(value) != point.p):
                raise InputError(f"it has {len(value)} entries, but p = {point.p} at {point}")
            else:
                mean[: len(value)] = value

    def _covariance(self, place: str, point: Point) -> Covariance:
        form = self.forms[place]
        with located(f"{place}.scale"):
            if (scale := finite_value(form.scale, point.names)) <= 0:
                raise InputError(
                    f"it is {scale:g} at {point}; a covariance must be positive semi-definite, "
                    "so use a scale above 0"
                )
        with located(f"{place}.{form.key}"):
            return FORMS[form.key](point.p, scale, self._value(place, point))


def _vector(values: Floats) -> Floats:
    if values.size != max(values.shape, default=1):
        raise InputError(f"a mean must be one row or one column, and this has shape {values.shape}")
    return values.ravel()
