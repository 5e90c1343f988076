"""How a number and its standard error are written, on a terminal and on a page."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class NumberFormat:
    missing: str
    minus: str
    plus_minus: str

    def number(self, value: float, form: str = ".2f") -> str:
        if math.isnan(value):
            return self.missing
        return format(value, form if abs(value) < 1e5 else ".1e").replace("-", self.minus)

    def estimate(self, value: float, se: float, form: str = ".2f") -> str:
        text = self.number(value, form)
        if math.isnan(value) or math.isnan(se):
            return text
        return f"{text} {self.plus_minus} {self.number(se, form.lstrip('+'))}"


PLAIN = NumberFormat(missing="n/a", minus="-", plus_minus="+-")
TYPESET = NumberFormat(missing="\N{EN DASH}", minus="\N{MINUS SIGN}", plus_minus="±")
