import numpy as np
import pytest

import lssvm_sweep as ls
from identifiers import legal_names
from lssvm_sweep import expressions
from lssvm_sweep.study.study import Settings
from studies import tiny


def mean_with(name, expression):
    study = tiny(grid__n=12, parameters={name: 3}, class1={"mean": [expression]})
    return study.population.at(study.points[0]).means[0, 0]


def test_every_legal_word_of_the_source_is_a_parameter_that_expressions_read():
    for name in legal_names():
        assert mean_with(name, f"2 * {name}") == 6, name


def test_a_new_key_of_a_study_bans_no_parameter(monkeypatch):
    monkeypatch.setitem(Settings.model_fields, "novelty", Settings.model_fields["title"])
    assert mean_with("novelty", "novelty") == 3


def test_a_new_function_neither_bans_nor_shadows_a_parameter(monkeypatch):
    monkeypatch.setitem(expressions._FUNCTIONS, "cbrt", np.cbrt)
    assert mean_with("cbrt", "cbrt * cbrt(9 * cbrt)") == pytest.approx(9)


@pytest.mark.parametrize("name", ["Gamma", "limit", "drop", "pi", "seed", "run_time", "lambda"])
def test_a_name_that_is_taken_is_refused(name):
    with pytest.raises(ls.InputError, match=f"parameters.{name}"):
        tiny(parameters={name: 3})
