"""Which learner errs least, where a study has classifiers."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from lssvm_sweep import units
from lssvm_sweep.analysis.error_rates import difference
from lssvm_sweep.analysis.estimates import half_width
from lssvm_sweep.analysis.number_format import TYPESET
from lssvm_sweep.analysis.twins import is_original
from lssvm_sweep.plot.cells import Where, levels
from lssvm_sweep.plot.notation import described
from lssvm_sweep.report.findings import Findings
from lssvm_sweep.report.text_tables import clipped

_MOST_NAMED = 4


def ranking(found: Findings) -> Iterator[str]:
    if "classifier" not in found.errors:
        return
    ds = found.ds
    learners: list[Where] = [{"classifier": label} for label in levels(ds, "classifier")]
    if "kernel" in found.errors:
        gammas = levels(ds, "gamma")
        learners += [{"kernel": k, "gamma": g} for k in levels(ds, "kernel") for g in gammas]
    points = ds["tau"].size
    means, ses = (
        np.hstack(
            [found.errors[kind][name].values.reshape(points, -1) for kind in reversed(found.errors)]
        )
        for name in ("simulated", "se")
    )
    trials = sum(t["trials"].values.reshape(points, -1).sum(1) for t in found.errors.values())
    distinct = is_original(ds["tau"].copy(data=np.reshape(trials, ds["tau"].shape)), ds)
    (measured,) = np.nonzero(np.isfinite(means).any(axis=1) & distinct.values.ravel())
    order = np.argsort(means[measured], axis=1, kind="stable")

    if len(measured) > 1:
        (best, wins), *others = Counter(order[:, 0].tolist()).most_common(_MOST_NAMED)
        share = f"{wins:,} of {len(measured):,} points of the grid"
        yield f"{_name(learners[best])} has the least error at {share}."
        if others:
            listed = "; ".join(f"{_name(learners[i])} at {count:,}" for i, count in others)
            yield f"Then come {listed}. A lead may be within the noise: ls.difference tests one."
        return

    (point,), (ranked,) = measured, order
    best, *rest = ranked[np.isfinite(means[point, ranked])]
    error = TYPESET.estimate(100 * means[point, best], 100 * ses[point, best], unit="%")
    if not rest:
        yield f"{_name(learners[best])} has an error of {error}."
        return
    paired = difference(ds, learners[rest[0]], learners[best])
    lead, se, trials = (paired[name].values.flat[point] for name in ("simulated", "se", "trials"))
    doubt = "" if lead > half_width(se, trials) else ", but its lead is within the noise"
    yield f"{_name(learners[best])} has the least error, {error}{doubt}."
    yield (
        f"On the same draws it leads {_name(learners[rest[0]])} by "
        f"{TYPESET.estimate(100 * lead, 100 * se, unit=' points')}. "
        f"The worst of {units.count(len(rest) + 1, 'learner')} is "
        f"{_name(learners[rest[-1]])}, at {TYPESET.number(100 * means[point, rest[-1]])}%. "
        "The best was picked on these same test points, which flatters it."
    )


def _name(learner: Where) -> str:
    text = clipped(described(learner))
    return text if "classifier" in learner else f"LS-SVM ({text})"
