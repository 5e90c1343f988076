import pytest
from hypothesis import given
from hypothesis import strategies as st

from lssvm_sweep.analysis.number_format import PLAIN


@pytest.mark.parametrize(
    ("value", "se", "text"),
    [
        (12.345, 0.12, "12.35 +- 0.12"),
        (99.9991, 0.00042, "99.99910 +- 0.00042"),
        (100, 0, "100.00 (no spread)"),
        (65, 1e-15, "65.00 (no spread)"),
        (1, float("nan"), "1.00"),
    ],
)
def test_an_estimate_has_the_decimals_that_its_standard_error_needs(value, se, text):
    assert PLAIN.estimate(value, se) == text


@given(st.floats(-1e6, 1e6), st.floats(0, 1), st.sampled_from([".2f", "+.1f", "+.4f"]))
def test_no_standard_error_reads_as_zero(value, se, form):
    _, _, printed = PLAIN.estimate(value, se, form).partition(" +- ")
    assert not printed or float(printed) > 0
