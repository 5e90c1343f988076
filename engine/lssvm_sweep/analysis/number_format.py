"""How a number and its standard error are written, on a terminal and on a page."""

import math
from dataclasses import dataclass

_ROUNDING = 1e-14
"""A standard error below this share of its value comes from floating point alone."""
_MOST_DECIMALS = 8


@dataclass(frozen=True)
class NumberFormat:
    missing: str
    minus: str
    plus_minus: str

    def number(self, value: float, form: str = ".2f") -> str:
        if math.isnan(value):
            return self.missing
        return format(value, form if abs(value) < 1e5 else ".1e").replace("-", self.minus)

    def estimate(self, value: float, se: float, form: str = ".2f", unit: str = "") -> str:
        """A standard error never reads as 0: a small one gets the decimals that it needs.

        Trials that all agree, as when none has seen a mistake, say nothing of the uncertainty.
        """
        if math.isnan(value) or math.isnan(se):
            return self.number(value, form) + unit
        if se <= _ROUNDING * abs(value):
            return f"{self.number(value, form)}{unit} (no spread)"
        sign, _, decimals = form.removesuffix("f").partition(".")
        if float(format(se, f".{decimals}f")) == 0:
            decimals = str(min(1 - math.floor(math.log10(se)), _MOST_DECIMALS))
        error = self.number(se, f".{decimals}f" if se >= 10**-_MOST_DECIMALS else ".1e")
        return f"{self.number(value, f'{sign}.{decimals}f')} {self.plus_minus} {error}{unit}"


def supported_digits(value: float, se: float) -> tuple[str, str, int] | None:
    """The value and its standard error, rounded alike, and the power of ten that they share.

    The error keeps one digit, or two if the first is 1 or 2. None if there is no spread.
    """
    if not (math.isfinite(value) and _ROUNDING * abs(value) < se < math.inf):
        return None
    last = math.floor(math.log10(se / 2.95))
    first = math.floor(math.log10(max(abs(value), se)))
    exponent = 0 if first >= -4 and last <= 0 else first
    rounded = (round(x, -last) / 10.0**exponent + 0.0 for x in (value, se))
    value_text, se_text = (f"{x:.{exponent - last}f}" for x in rounded)
    return value_text, se_text, exponent


PLAIN = NumberFormat(missing="n/a", minus="-", plus_minus="+-")
TYPESET = NumberFormat(missing="\N{EN DASH}", minus="\N{MINUS SIGN}", plus_minus="±")
