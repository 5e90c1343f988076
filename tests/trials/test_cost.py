"""What the estimates must respond to. benchmarks/engine_cost.py holds them to measurements."""

import math

import pytest

from lssvm_sweep.errors import InputError
from lssvm_sweep.kernels import Custom, Gaussian, Matched
from lssvm_sweep.trials.cost import block_bytes, trial_seconds
from lssvm_sweep.trials.execute import run_block
from trials.cases import KERNELS, block_of, slides_model


def test_hard_systems_are_expected_to_take_longer():
    model, kernels = slides_model(2048), [Matched(sigma2=1, flip="f1")]
    easy, hard = (trial_seconds(model, block_of(model, 1024, kernels, [g])) for g in (1, 1e5))
    assert hard > easy


@pytest.mark.parametrize("kernel", [*KERNELS, Custom(f="1/x"), Gaussian(sigma2=1e-300)], ids=str)
def test_every_kernel_has_a_finite_time(kernel):
    model = slides_model(8)
    assert 0 < trial_seconds(model, block_of(model, 100, [kernel])) < math.inf


def test_memory_covers_the_results():
    model = slides_model(2)
    block = block_of(model, 2, KERNELS[:2], n_test=2000, trials=150, keep_scores=150)
    assert block_bytes(model, block) > sum(x.nbytes for x in run_block(model, block).values())


def test_memory_does_not_grow_with_p():
    models = slides_model(1000), slides_model(100_000)
    assert len({block_bytes(model, block_of(model, 8192)) for model in models}) == 1


def test_more_samples_than_blas_can_index_are_refused():
    model = slides_model(2)
    with pytest.raises(InputError, match="at most 46,340"):
        run_block(model, block_of(model, 46_341))
