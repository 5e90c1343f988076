"""What kernels and classifiers have in common: checked options, a label and a JSON form."""

import json
import math
from numbers import Real
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from lssvm_sweep.errors import InputError, suggestion
from lssvm_sweep.expressions import Expression


def digits(value: float) -> str:
    """The 12 digits by which a number is labelled and recognised."""
    return f"{value + 0.0:.12g}"


def snap(value: float) -> float:
    """The short decimal that agrees with `value` to 12 digits, if any: 0.1 * 3 gives 0.3."""
    short = float(f"{value + 0.0:.6g}")
    return short if digits(short) == digits(value) else value


def round_half_up(value: float) -> int:
    # The margin absorbs rounding: 90 * 0.35 is just below 31.5.
    return math.floor(value + 0.5 + 1e-6)


def number(value: object) -> float:
    """A number, or an expression without names, as a snapped float that is not NaN."""
    if isinstance(value, bool) or not isinstance(value, Real | str):
        raise InputError(f"expected a number, not {value!r}")
    try:
        result = float(Expression.parse(value)({}) if isinstance(value, str) else value)
    except OverflowError:
        raise InputError("the number is too large") from None
    if math.isnan(result):
        raise InputError(f"{value!r} is not a number")
    return snap(result)


def whole(value: object) -> int:
    """As `number`, for a whole number."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    result = number(value)
    if not result.is_integer():
        raise InputError(f"expected a whole number, not {value!r}")
    return int(result)


Number = Annotated[float, BeforeValidator(number)]
"""May be infinite."""
Finite = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(number)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False), BeforeValidator(number)]
Count = Annotated[int, Field(ge=1), BeforeValidator(whole)]


class Frozen(BaseModel):
    """An immutable value, checked when it is made. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, table: Any) -> Any:
        if isinstance(table, dict) and cls.model_config["extra"] == "forbid":
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in table:
                if key not in known:
                    raise InputError(f"unknown key {key!r}; {suggestion(key, known)}")
        return table


class Spec(Frozen):
    """A family with its options, such as one kernel. An option that is None is left out."""

    tag: ClassVar[str] = "family"
    """The field that names the family."""

    @property
    def kind(self) -> str:
        return getattr(self, self.tag)

    def options(self) -> dict[str, Any]:
        """The options in label order: numbers, text, booleans, tuples or other specs."""
        return {key: value for key, value in self if key != self.tag and value is not None}

    @property
    def label(self) -> str:
        """Such as `gaussian(sigma2=0.25)`. Specs with one label have the same options."""
        options = ",".join(f"{key}={_text(value)}" for key, value in self.options().items())
        return f"{self.kind}({options})"

    def as_dict(self) -> dict[str, Any]:
        """The study's form of this spec, in strict JSON: inf is a string."""
        return {self.tag: self.kind} | {k: _plain(v) for k, v in self.options().items()}

    def as_json(self) -> str:
        return json.dumps(self.as_dict(), sort_keys=True, separators=(",", ":"), allow_nan=False)

    def flat_options(self) -> dict[str, float | str]:
        """One number or text per option; `reduce` gives `reduce`, `reduce_rank` and so on."""
        flat: dict[str, float | str] = {}
        for key, value in self.options().items():
            if isinstance(value, Spec):
                flat[key] = value.kind
                flat |= {f"{key}_{inner}": v for inner, v in value.flat_options().items()}
            else:
                flat[key] = float(value) if type(value) in (int, float) else _text(value)
        return flat


def _text(value: object) -> str:
    match value:
        case Spec():
            return value.label
        case bool():
            return str(value).lower()
        case float():
            return digits(value)
        case tuple():
            return f"[{','.join(map(_text, value))}]"
        case _:
            return str(value)


def _plain(value: object) -> object:
    match value:
        case Spec():
            return value.as_dict()
        case float() if math.isinf(value):
            return str(value)
        case tuple():
            return [_plain(item) for item in value]
        case _:
            return value
