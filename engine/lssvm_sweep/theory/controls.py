"""The exact mean M0 and variance W0 of h0, the limit of h / gamma as gamma -> 0.

They make h0 a control variate, and any error in them would go straight into an estimate. So they
are given only where part A of the refined theory has a closed form.
"""

from collections.abc import Sequence

import numpy as np

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.gaussian import GaussianMixture
from lssvm_sweep.data.model import Model
from lssvm_sweep.kernels import Gaussian, Kernel, Matched, Quadratic
from lssvm_sweep.theory.refined.limit import gaussian_limit
from lssvm_sweep.theory.refined.pair import MAX_ORDER, order, pair_of

_LEAST_VARIANCE = 1e-270
"""Below this, a trial's own variance may underflow."""


@np.errstate(all="ignore")
def control_moments(
    model: Model, n: int, n1: int, kernels: Sequence[Kernel]
) -> tuple[Floats, Floats]:
    """Return M0 and W0, each (kernel, cls), with NaN wherever they are not exact to rounding."""
    mean, var = np.full((2, len(kernels), 2), np.nan)
    kernels = [kernel.equivalent() for kernel in kernels]
    closed = [i for i, k in enumerate(kernels) if isinstance(k, Gaussian | Quadratic | Matched)]
    if closed and isinstance(model, GaussianMixture) and order(model) <= MAX_ORDER:
        pair, sizes = pair_of(model, tolerance=1e-12), np.array([n1, n - n1], float)
        limit = gaussian_limit(pair, model.traces, sizes, [kernels[i] for i in closed])
        mean[closed], var[closed] = limit.mean, limit.var
    usable = np.isfinite(mean) & (var > _LEAST_VARIANCE) & (var < np.inf)
    return np.where(usable, mean, np.nan), np.where(usable, var, np.nan)
