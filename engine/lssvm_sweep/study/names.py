"""The names that a parameter may not take. The list is fixed, so that no study goes bad."""

import keyword
import re

from lssvm_sweep.errors import InputError
from lssvm_sweep.expressions import BUILT_IN_NAMES

# Each is a folder in the store, and some file systems ignore case.
STORED = frozenset(
    """n p ratio c1 gamma kernel classifier trial kept_trial cls sample n1 tau offset n_test
    sigma2 sigma f f0 f1 f2 flip h_mean h_var error error_at_zero status trials_wanted reason
    scores mean_distance trace_gap covariance_distance""".split()  # noqa: SIM905
)
RETURNED = frozenset(
    """quantity threshold simulated se theory gap gap_se trials limit limit_se limit_bias chi2 dof
    p_value rate rate_low rate_high consistent fit_a fit_b fit_amplitude fit_from E Var D V1 V2 V3
    h g x_train y_train x_test row feature ds study""".split()  # noqa: SIM905
)
XARRAY = frozenset(["method", "tolerance", "drop", "indexers", "missing_dims"])
PREFIXES = ("theory_", "refined_", "kernel_", "classifier_", "run_")


def check_parameter_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError("a name is a letter, then at most 63 letters, digits or underscores")
    if name.lower() in STORED or name in RETURNED or name.lower().startswith(PREFIXES):
        raise InputError("the dataset uses or reserves this name; choose another")
    if name in XARRAY | BUILT_IN_NAMES or keyword.iskeyword(name):
        raise InputError("xarray, Python or the expressions use this name; choose another")
