import numpy as np
import pytest

import lssvm_sweep as ls
from studies import tiny


def test_the_theorem_gives_every_reference_value(reference):
    kernels = [
        {"family": "gaussian", "sigma2": [2**-6, 2**-4, 0.25, 1, 256]},
        {"family": "matched", "sigma2": 1, "flip": ["none", "f1", "f2"]},
    ]
    for case in reference["cases"]:
        study = tiny(
            grid={key: case[key] for key in ("n", "p", "c1")}
            | {"gamma": [1, 1000], "kernel": kernels},
            class1__mean=[case["spike"]],
            class2__mean=[0, case["spike"]],
            class2__cov__scale=f"1 + {case['excess']}/sqrt(p)",
        )
        found = ls.surfaces(study).squeeze()
        assert (found.n1, found.tau) == (case["n1"], pytest.approx(case["tau"], rel=1e-8))
        for cell in case["cells"]:
            at = found.sel(kernel=cell["kernel"], gamma=cell["gamma"])
            for name, key in [
                ("theory_h_mean", "h_mean"),
                ("Var", "var"),
                ("theory_error", "error"),
            ]:
                np.testing.assert_allclose(at[name], cell["theory"][key], rtol=1e-8)


def test_the_terms_add_up_at_every_point():
    found = ls.surfaces(tiny(grid__c1=[0.25, 0.4], parameters={"a": [1, 3]}, class1__mean=["a"]))
    c1 = found.n1 / found.n
    var = 8 * (found.gamma * c1 * (1 - c1)) ** 2 * (found.V1 + found.V2 + found.V3)
    distance = 2 * c1 * (1 - c1) * found.gamma * found.D
    assert np.abs(var / found.Var - 1).max() < 1e-12
    assert np.abs(found.E.diff("cls") / distance - 1).max() < 1e-9
    assert found.mean_distance.sel(n=12, c1=0.4).squeeze().values.tolist() == [5, 13]


def test_the_theorem_says_nothing_where_its_variance_is_zero():
    flat = {"family": "quadratic", "f0": 4, "f1": 0, "f2": 2}
    found = ls.surfaces(tiny(grid__kernel=flat, class2__cov__scale=1))
    assert (found.Var == 0).all()
    assert found.theory_error.isnull().all()


def test_surfaces_are_what_a_run_stores(tmp_path, client):
    ds = ls.run(tiny(), tmp_path / "s.zarr", client=client, quiet=True)
    for theory, prefix in [("asymptotic", "theory"), ("refined", "refined")]:
        found = ls.surfaces(tiny(), theory)
        assert found.Var.notnull().all()
        np.testing.assert_allclose(found.Var, ds[f"{prefix}_var"], rtol=1e-10)
        np.testing.assert_allclose(found.theory_h_mean, ds[f"{prefix}_h_mean"], rtol=1e-10)
