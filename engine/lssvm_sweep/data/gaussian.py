"""The mixture with normal entries. A theory that needs Gaussian classes asks for this type."""

from collections.abc import Callable

from lssvm_sweep.arrays import Floats
from lssvm_sweep.data.mixture import Mixture
from lssvm_sweep.data.streams import Draw, Stream


class GaussianMixture(Mixture):
    def _filler(self, draw: Draw, stream: Stream, n1: int) -> Callable[[Floats], object]:
        # Both classes share one generator, which fills a piece in place.
        generator = draw.generator(stream)
        return lambda z: generator.standard_normal(out=z)
