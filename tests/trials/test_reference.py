"""Simulations against those of an independent dense solver."""

import numpy as np
import pytest

from lssvm_sweep.kernels import Gaussian, Matched
from lssvm_sweep.trials.execute import run_block
from trials.cases import block_of, slides_model

NARROWEST = Gaussian(sigma2=2**-6)
KERNELS = {
    kernel.label: kernel
    for kernel in (
        *(Gaussian(sigma2=2.0**power) for power in (-6, -4, -2, 0, 8)),
        *(Matched(sigma2=1, flip=flip) for flip in ("none", "f1", "f2")),
    )
}


@pytest.mark.parametrize("trials", [80, pytest.param(1000, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name", ["histogram", "kernel table", "kernel width", "rounded class sizes"]
)
def test_simulation_is_within_four_combined_standard_errors(reference, name, trials):
    (case,) = (case for case in reference["cases"] if case["name"] == name)
    labels, gammas = (sorted({cell[key] for cell in case["cells"]}) for key in ("kernel", "gamma"))
    model = slides_model(case["p"], case["spike"], case["excess"])
    kernels = [KERNELS[label] for label in labels]
    block = block_of(model, case["n"], kernels, gammas, n1=case["n1"], n_test=128, trials=trials)
    results = run_block(model, block)
    for cell in case["cells"]:
        where = labels.index(cell["kernel"]), gammas.index(cell["gamma"])
        mean, var, error = (results[key][where] for key in ("h_mean", "h_var", "error"))
        total_var = var * 127 / 128 + (mean - mean.mean(axis=0)) ** 2 * trials / (trials - 1)
        # The narrowest kernel's h is so heavy-tailed that only its error rates are stable.
        moments = {} if cell["kernel"] == NARROWEST.label else {"h_mean": mean, "var": total_var}
        for key, values in {"error": error, **moments}.items():
            own_se = values.std(axis=0, ddof=1) / np.sqrt(trials)
            se = np.hypot(own_se, cell["simulated"][f"{key}_se"])
            z = (values.mean(axis=0) - cell["simulated"][key]) / se
            assert np.abs(z).max() < 4, (cell["kernel"], cell["gamma"], key)
