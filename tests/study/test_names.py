import numpy as np
import pytest

import lssvm_sweep as ls
from identifiers import batches, legal_names
from lssvm_sweep import expressions
from lssvm_sweep.study.study import Settings
from studies import tiny


def means_with(parameters, expressions):
    study = tiny(grid__n=12, parameters=parameters, class1={"mean": expressions})
    return study.population.at(study.points[0]).means[0, : len(expressions)].tolist()


def test_every_legal_word_of_the_source_is_a_parameter_that_expressions_read():
    for names in batches(legal_names(), 12):
        values = {name: float(i) for i, name in enumerate(names, 1)}
        assert means_with(values, names) == list(values.values())


def test_a_new_key_of_a_study_bans_no_parameter(monkeypatch):
    monkeypatch.setitem(Settings.model_fields, "novelty", Settings.model_fields["title"])
    assert means_with({"novelty": 3}, ["novelty"]) == [3]


def test_a_new_function_neither_bans_nor_shadows_a_parameter(monkeypatch):
    monkeypatch.setitem(expressions._FUNCTIONS, "cbrt", np.cbrt)
    assert means_with({"cbrt": 3}, ["cbrt * cbrt(9 * cbrt)"]) == pytest.approx([9])


@pytest.mark.parametrize("name", ["Gamma", "limit", "drop", "pi", "seed", "run_time", "lambda"])
def test_a_name_that_is_taken_is_refused(name):
    with pytest.raises(ls.InputError, match=f"parameters.{name}"):
        tiny(parameters={name: 3})
