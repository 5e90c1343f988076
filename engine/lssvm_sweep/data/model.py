"""The distribution of the samples at one point."""

from lssvm_sweep.data.empirical import Empirical
from lssvm_sweep.data.mixture import Mixture

Model = Mixture | Empirical
