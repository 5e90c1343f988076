"""The SVDM as a scikit-learn estimator."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import located
from lssvm_sweep.learners.binary import BinaryEstimator
from lssvm_sweep.learners.classifiers import Svdm
from lssvm_sweep.learners.training import TrainingSet


class SVDM(BinaryEstimator):
    """The singular value decomposition machine: a subspace and an SVM in it, fitted together.

    It minimises |X - X W W'|^2 + lam E over orthonormal W and a hyperplane whose normal v lies
    in their span. With H the hinge loss, E is |v|^2 / 2 + C H in form "a", and H subject to
    |v| <= 1 in form "b". The minimum found is local, but never above that of PCA followed by the
    SVM, nor that of the SVM alone.

    Parameters
    ----------
    form : "a" or "b"
    rank : the dimension of the subspace, at most the rank of the samples.
    lam : the weight of E. Near 0 it gives PCA followed by the SVM; when large, the SVM alone.
    C : the weight of the hinge loss in form "a".
    centre : whether to subtract the training mean from X.
    tol : stop when a step promises less than this share of the objective's excess over PCA's
        reconstruction error.
    max_iter : the most steps from each of the two starts.

    Attributes
    ----------
    coef_, intercept_ : (1, p) and (1,). The score is X @ coef_[0] + intercept_[0].
    components_ : (rank, p), the rows of W'. Only their span has a meaning.
    mean_ : (p,), zero unless `centre`.
    objective_, reconstruction_ : the minimum found, and its first term.
    n_iter_ : the most steps tried from one start.
    """

    def __init__(
        self,
        form: str = "a",
        rank: int = 1,
        lam: float = 1.0,
        C: float = 1.0,
        centre: bool = True,
        tol: float = 1e-4,
        max_iter: int = 200,
    ) -> None:
        self.form = form
        self.rank = rank
        self.lam = lam
        self.C = C
        self.centre = centre
        self.tol = tol
        self.max_iter = max_iter

    def _fit(self, x: Floats, y: Floats) -> None:
        spec = self._checked(Svdm)
        n, p = x.shape
        with located(f"n_samples = {n}, n_features = {p}"):
            spec.check(int(np.sum(y < 0)), int(np.sum(y > 0)), p)
        found = spec.solve(TrainingSet(x, y))
        if not found.converged:
            message = "SVDM did not converge; raise max_iter or tol, or rescale the samples"
            warnings.warn(message, ConvergenceWarning, stacklevel=3)
        plane = found.plane
        self.coef_ = plane.normal[None]
        self.intercept_ = np.array([plane.intercept - plane.origin @ plane.normal])
        self.components_, self.mean_ = found.components, plane.origin
        self.objective_, self.reconstruction_ = found.objective, found.reconstruction
        self.n_iter_ = min(max(len(run.objectives) for run in found.descents), spec.max_iter)

    def _decide(self, x: Floats) -> Floats:
        return x @ self.coef_[0] + self.intercept_[0]
