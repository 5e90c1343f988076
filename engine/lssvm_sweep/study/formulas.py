"""A study's value that may be a number or an expression."""

import math
from collections.abc import Mapping
from typing import Annotated

from pydantic import PlainValidator

from lssvm_sweep.errors import InputError
from lssvm_sweep.expressions import Expression
from lssvm_sweep.specs import digits, number


def formula(value: object) -> Expression:
    if isinstance(value, str) and (parsed := Expression.parse(value, allowed=None)).names:
        return parsed
    return Expression.parse(repr(number(value)))


Formula = Annotated[Expression, PlainValidator(formula)]
"""One without names is held as its value, so that `2` and `"4/2"` are the same."""


def finite_value(expression: Expression, names: Mapping[str, float]) -> float:
    expression.require_names(names)
    value = float(expression(names))
    if not math.isfinite(value):
        at = "".join(f", at {name} = {digits(names[name])}" for name in sorted(expression.names))
        raise InputError(f"{expression.text} is not a finite number{at}")
    return value
