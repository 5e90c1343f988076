"""The theorem's traces for real data, without the bias of sample moments.

The sampling noise in two sample means, or two sample covariances, reads as a difference between the
classes. Left in, it has the theorem predict an error far below a half on pure noise.
"""

from dataclasses import replace

import numpy as np

from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.traces import Traces


def unbiased_traces(model: Empirical, c1: float) -> Traces:
    """Estimate the traces of the populations behind the rows, each clipped at 0.

    The two classes' traces are moved together about their mean under c1, which leaves tau alone.
    """
    sample, N = model.row_traces, np.array([len(rows) for rows in model.rows], float)
    trace, squares = sample.trace, np.diag(sample.product)
    # The sum of r^2 over N - 1, where r is the squared norm of a centred row.
    fourth = model.row_norm_variance + (N - 1) / N * trace**2
    estimate = (N - 1) * (N - 2) * squares + trace**2 - N * fourth
    product = sample.product.copy()
    # Three rows admit no unbiased estimate.
    own = np.divide((N - 1) * estimate, N * (N - 2) * (N - 3), out=squares.copy(), where=N > 3)
    np.fill_diagonal(product, np.maximum(own, 0))

    seen = sample.trace_difference
    gap = np.sign(seen) * np.sqrt(max(seen**2 - model.row_norm_variance @ (1 / N), 0))
    population = replace(
        sample,
        trace=trace + (gap - seen) * np.array([c1 - 1, c1]),
        product=product,
        mean_distance=max(sample.mean_distance - trace @ (1 / N), 0.0),
        mean_spread=np.maximum(sample.mean_spread - product @ (1 / N), 0),
    )
    return replace(model, row_traces=population).traces
