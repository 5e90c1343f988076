"""The histogram of the eigenvalues."""

import numpy as np
import pytest

import lssvm_sweep as ls
from studies import load, run, tiny


@pytest.fixture(scope="module")
def spectra(tmp_path_factory, client):
    kernels = [{"family": "linear"}, {"family": "gaussian", "sigma2": 1}]
    grid = {"n": [100, 200], "ratio": 0.5, "gamma": [1, 2], "kernel": kernels}
    study = tiny(grid=grid, trials=4, record="eigenvalues", class1={}, class2={})
    run(study, store := tmp_path_factory.mktemp("spectra") / "s.zarr", client)
    return load(store)


def bars(ax):
    density, edges, _ = ax.patches[0].get_data()
    return density * np.diff(edges), edges


def test_white_samples_give_the_marchenko_pastur_bulk_and_its_atom(spectra):
    (ax,) = ls.plot.spectrum(spectra.sel(n=200, kernel="linear()")).axes
    mass, edges = bars(ax)
    assert mass.sum() == pytest.approx(1)
    assert mass[0] == pytest.approx(0.5)
    assert "holds 50%" in ax.get_title()
    assert edges[-1] == pytest.approx((1 + np.sqrt(2)) ** 2, rel=0.1)


def test_a_far_eigenvalue_is_named_and_padding_is_not_counted(spectra):
    cell = spectra.sel(n=100, kernel="gaussian(sigma2=1)")
    (ax,) = ls.plot.spectrum(cell).axes
    assert bars(ax)[0].sum() == pytest.approx(0.99)
    assert (
        f"off this scale: {cell.eigenvalues.max('eigenvalue').mean().item():.3g}" in ax.get_title()
    )


def test_there_is_a_panel_for_each_point_and_kernel_but_not_for_gamma(spectra):
    assert len(ls.plot.spectrum(spectra.sel(kept_trial=0)).axes) == 4
    with pytest.raises(ls.InputError, match="does not depend on gamma"):
        ls.plot.spectrum(spectra, col="gamma")


@pytest.mark.parametrize("value", [1.0, 0.0, np.nan])
def test_a_spectrum_of_one_value_or_none_can_be_drawn(spectra, value):
    cell = spectra.sel(n=200, kernel="linear()")
    (ax,) = ls.plot.spectrum(cell.assign(eigenvalues=0 * cell.eigenvalues + value)).axes
    assert ax.texts if np.isnan(value) else bars(ax)[0].max() == pytest.approx(1)


def test_a_store_without_eigenvalues_is_told_how_to_get_them(spectra):
    with pytest.raises(ls.InputError, match=r'record = \["eigenvalues"\]'):
        ls.plot.spectrum(spectra.drop_vars("eigenvalues"))
