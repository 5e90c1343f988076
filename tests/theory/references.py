"""Reference cases, each a study of one cell."""

import json
from pathlib import Path

from lssvm_sweep import Study


def reference_cases(name):
    return json.loads((Path(__file__).parents[1] / f"reference/{name}.json").read_text())["cases"]


def only_point(keys):
    """The study, its point, and the model there."""
    study = Study.from_dict(keys)
    (point,) = study.points
    return study, point, study.population.at(point)
