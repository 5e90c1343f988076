"""Theory alone, over a study's whole grid."""

import numpy as np
import xarray as xr

from lssvm_sweep.analysis.theories import CAVEAT, Theory, check_theory
from lssvm_sweep.arrays import Array
from lssvm_sweep.errors import InputError
from lssvm_sweep.store.layout import Layout
from lssvm_sweep.study import predictions
from lssvm_sweep.study.study import Study, StudyLike, as_study
from lssvm_sweep.theory.refined import refine

_CELL = ("kernel", "gamma", "cls")
_TERM = ("kernel", "cls")
_VARIABLES = {
    "E": (_CELL, "mean of g"),
    "Var": (_CELL, "variance of g"),
    "theory_h_mean": (_CELL, "E - (c2 - c1)"),
    "theory_error": (_CELL, "error at g = c2 - c1"),
    "D": (("kernel",), "the theorem's D"),
    "V1": (_TERM, "the theorem's V1"),
    "V2": (_TERM, "the theorem's V2"),
    "V3": (_TERM, "the theorem's V3"),
    "refined_reason": (("kernel", "gamma"), "why the refined theory is NaN"),
} | {name: ((), variable.long_name) for name, variable in predictions.MEASURES.values.items()}


def surfaces(study: StudyLike, theory: Theory = "asymptotic") -> xr.Dataset:
    """The predicted mean, variance and error of every cell, with no simulation and no store.

    Returns `E`, `Var`, `theory_h_mean` and `theory_error`, each (point..., kernel, gamma, cls).
    The theorem adds its terms `D`, `V1`, `V2` and `V3`; the refined theory, `refined_reason`.
    """
    check_theory(theory)
    study = as_study(study)
    if not study.kernels:
        raise InputError("grid.kernel: the theory is of the LS-SVM, and this study has no kernel")
    traces = predictions.traces_of(study)
    if theory == "refined":
        values = _refined(study)
    else:
        found = predictions.theorem_of(study, traces)
        values = {"Var": found.var, "theory_h_mean": found.h_mean, "theory_error": found.error}
        values |= {"D": found.D, "V1": found.V1, "V2": found.V2, "V3": found.V3}
    offset = np.array([point.offset for point in study.points])
    values = {"E": values["theory_h_mean"] + offset[:, None, None, None], **values}
    values |= predictions.point_statistics(study, traces)

    axes, variables = study.grid.axes, {}
    for name, flat in values.items():
        dims, long_name = _VARIABLES[name]
        shaped = flat.reshape(*study.grid.shape(axes), *flat.shape[1:])
        variables[name] = (*axes, *dims), shaped, {"long_name": long_name}
    coordinates = {
        name: (plan.dims, plan.values, {"long_name": plan.long_name})
        for name, plan in Layout(study.grid, 0, 0, study.settings.n_test).coordinates.items()
        if {*plan.dims} <= {*axes, *_CELL}
    }
    attrs = {"title": study.title, "theory": theory, "caveat": CAVEAT}
    return xr.Dataset(variables, coordinates, attrs).set_coords("tau")


def _refined(study: Study) -> dict[str, Array]:
    kernels, gammas = list(study.kernels.values()), np.array(study.gammas)
    found = [refine(study.population.at(at), at.n, at.n1, kernels, gammas) for at in study.points]
    return {
        "Var": np.stack([point.var for point in found]),
        "theory_h_mean": np.stack([point.h_mean for point in found]),
        "theory_error": np.stack([point.error for point in found]),
        "refined_reason": np.stack([point.reason for point in found]),
    }
