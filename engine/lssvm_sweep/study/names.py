"""The names that a parameter may not take. The lists are frozen, so that no study goes bad.

Any other name may be a dimension of a Dataset. So a new variable, coordinate or dimension that
can meet the parameters takes one of PREFIXES or, if users never see it, a leading underscore.
"""

import keyword
import re

from lssvm_sweep.errors import InputError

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
# A later function shadows no parameter, since only a call can name it. A later constant would.
ARITHMETIC = frozenset(["pi", "inf", "sqrt", "log", "exp", "abs", "min", "max"])
TOP_LEVEL = frozenset(
    """title seed trials target_se n_test keep_scores precision grid parameters class1 class2
    data""".split()  # noqa: SIM905
)
"""The keys of a study that count as misplaced under `[parameters]`."""
PREFIXES = ("theory_", "refined_", "kernel_", "classifier_", "run_")


def check_parameter_name(name: str) -> None:
    if not re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,63}", name):
        raise InputError("a name is a letter, then at most 63 letters, digits or underscores")
    if name.lower() in STORED or name in RETURNED or name.lower().startswith(PREFIXES):
        raise InputError("the dataset uses or reserves this name; choose another")
    if name in XARRAY | ARITHMETIC or keyword.iskeyword(name):
        raise InputError("xarray, Python or the expressions use this name; choose another")
