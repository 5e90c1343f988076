"""The words of the package's own source, as names for a parameter."""

import ast
import keyword
from functools import cache
from pathlib import Path

import lssvm_sweep

# What the first release refused. Nothing may be added.
_ANY_CASE = """n p ratio c1 gamma kernel classifier trial kept_trial cls sample n1 tau offset n_test
sigma2 sigma f f0 f1 f2 flip h_mean h_var error error_at_zero status trials_wanted reason scores
mean_distance trace_gap covariance_distance"""
_AS_WRITTEN = """quantity threshold simulated se theory gap gap_se trials limit limit_se limit_bias
chi2 dof p_value rate rate_low rate_high consistent fit_a fit_b fit_amplitude fit_from E Var D V1 V2
V3 h g x_train y_train x_test row feature ds study method tolerance drop indexers missing_dims pi
inf sqrt log exp abs min max title seed target_se keep_scores precision grid parameters class1
class2 data"""
_PREFIXES = ("theory_", "refined_", "kernel_", "classifier_", "run_")


def is_legal(name):
    return (
        name.isascii()
        and name.isidentifier()
        and len(name) <= 64
        and not keyword.iskeyword(name)
        and not name.lower().startswith(("_", *_PREFIXES))
        and name.lower() not in _ANY_CASE.split()
        and name not in _AS_WRITTEN.split()
    )


@cache
def legal_names(*folders, fields=("value", "arg", "attr", "id", "name")):
    """The strings and identifiers in these folders of the package, by default in all of it."""
    package, words = Path(lssvm_sweep.__file__).parent, set()
    for path in (path for folder in folders or "." for path in (package / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            words.update(w for field in fields if isinstance(w := getattr(node, field, None), str))
    return sorted(filter(is_legal, words))


def batches(names, size):
    """Sorted lists of at most `size` names. Names that differ by case alone are kept apart."""
    names, count = sorted(names, key=str.lower), -(-len(names) // size)
    return [sorted(names[start::count]) for start in range(count)]
