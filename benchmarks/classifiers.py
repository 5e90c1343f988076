"""Time the classifiers as multiples of one fit of scikit-learn's linear SVC on the same samples.

python benchmarks/classifiers.py [--draws N]
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn.svm import SVC
from threadpoolctl import threadpool_info, threadpool_limits

import lssvm_sweep as ls
from lssvm_sweep.learners.classifiers import Svdm, Svm
from lssvm_sweep.learners.training import TrainingSet

STUDIES = ("reduction-helps", "reduction-hurts")
RANK = 5
LAMS = (0.1, 1, 30, 1e3, 1e5)
TARGET = 15


def training_sets(name: str, draws: int, **sizes: int) -> list[tuple[np.ndarray, np.ndarray]]:
    study = ls.Study.load(name, {f"grid.{key}": value for key, value in sizes.items()})
    (point,) = study.points
    y = np.repeat([-1.0, 1.0], [point.n1, point.n - point.n1])
    return [(study.population.at(point).samples(point.draw(t))[0], y) for t in range(draws)]


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cost(fit: Callable[[np.ndarray, np.ndarray], object], x: np.ndarray, y: np.ndarray) -> float:
    """In SVC fits, timed just before and just after."""
    svc = partial(SVC(kernel="linear", C=1).fit, x, y)
    before, own, after = seconds(svc), seconds(partial(fit, x, y)), seconds(svc)
    return 2 * own / (before + after)


def single_fits(draws: int) -> None:
    print(f"One ls.SVDM fit, SVD included: p = 1000, n = 100, rank {RANK}. Median of {draws} draws")
    print(f"{'lam':24}" + "".join(f"{lam:8g}" for lam in LAMS))
    costs = []
    for name in STUDIES:
        sets = training_sets(name, draws)
        for form in "ab":
            machines = [ls.SVDM(form=form, rank=RANK, lam=lam) for lam in LAMS]
            row = [np.median([cost(machine.fit, *xy) for xy in sets]) for machine in machines]
            print(f"{name + ', form ' + form:24}" + "".join(f"{value:8.1f}" for value in row))
            costs += row
    print(f"median {np.median(costs):.1f}, worst {max(costs):.1f}; the target is {TARGET}")


def fit_together(classifiers: list[Svm | Svdm], x: np.ndarray, y: np.ndarray) -> None:
    train = TrainingSet(x, y)
    for classifier in classifiers:
        classifier.fit(train)


def within_a_trial(draws: int) -> None:
    print("\nPer classifier within a trial, with all diagnostics")
    svdms = [Svdm(rank=rank, lam=lam) for rank in (1, 3, RANK) for lam in LAMS]
    svms = [Svm(C=C) for C in (1e-4, 1e-3, 1e-2, 1)]
    for title, classifiers, n, p in (
        ("15 SVDMs (3 ranks, 5 lams)", svdms, 100, 1000),
        ("4 linear SVMs", svms, 100, 1000),
        ("4 linear SVMs", svms, 800, 1600),
        ("4 linear SVMs", svms, 800, 50),
    ):
        sets = training_sets(STUDIES[0], draws if n == 100 else 1, n=n, p=p)
        total = np.median([cost(partial(fit_together, classifiers), *xy) for xy in sets])
        print(f"{title:28} n = {n:4}, p = {p:4} {total / len(classifiers):8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=5)
    draws = parser.parse_args().draws
    with threadpool_limits(1):
        blas = next(pool for pool in threadpool_info() if pool["user_api"] == "blas")
        print(f"{blas['internal_api']} {blas['version']}, {blas.get('architecture')}, one thread\n")
        cost(ls.SVDM().fit, *training_sets(STUDIES[0], 1)[0])  # imports and caches
        single_fits(draws)
        within_a_trial(draws)


if __name__ == "__main__":
    main()
