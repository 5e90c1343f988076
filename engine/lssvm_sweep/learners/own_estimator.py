"""The classifier family `estimator`: anything with scikit-learn's `fit` and `predict`."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from inspect import isclass
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, PlainValidator, ValidationInfo

from lssvm_sweep.arrays import Floats
from lssvm_sweep.errors import InputError, RunError
from lssvm_sweep.expressions import Expression
from lssvm_sweep.learners import scikit
from lssvm_sweep.learners.classifier import Classifier
from lssvm_sweep.learners.method import refuse_a_seed
from lssvm_sweep.learners.training import Fit, TrainingSet
from lssvm_sweep.own_code import Code
from lssvm_sweep.specs import Computed, as_plain, as_text, evaluated, number


def _code(value: object) -> Code:
    """A study has loaded its code by now. A store gives the reference, which stays unloaded."""
    return value if isinstance(value, Code) else Code(str(value))


def _arguments(table: object, info: ValidationInfo) -> tuple[tuple[str, Any], ...]:
    if not isinstance(table, dict):
        raise InputError(f"expected a table, such as {{ C = 1 }}, not {table!r:.80}")
    for key in table:
        if not (key.isidentifier() and key.isascii()):
            raise InputError(f"{key!r:.80} is not the name of an argument")
    refuse_a_seed(table)
    return tuple((key, _argument(table[key], info.context or ())) for key in sorted(table))


def _argument(value: object, allowed: Collection[str]) -> object:
    """Text is arithmetic if it reads as such and has no names but the `allowed` ones."""
    match value:
        case list() | tuple():
            return tuple(_argument(item, allowed) for item in value)
        case str():
            with suppress(InputError):
                expression = Expression.parse(value, allowed)
                return expression if expression.names else _whole_as_int(Computed(number(value)))
            return value
        case None | int():
            return value
        case float():
            return number(value)
    raise InputError(f"an option is a number, text, true, false or a list, not {value!r:.80}")


def _whole_as_int(value: object) -> object:
    """scikit-learn takes a count, such as the value of "2*p", only as an int."""
    if isinstance(value, tuple):
        return tuple(map(_whole_as_int, value))
    if isinstance(value, Computed):
        snapped = number(value)
        return int(snapped) if snapped.is_integer() and abs(snapped) < 2**53 else snapped
    return value


class Estimator(Classifier):
    """`make` is a class or a function, which is called with the options, or an estimator."""

    family: Literal["estimator"] = "estimator"
    make: Annotated[Code, PlainValidator(_code)]
    arguments: Annotated[tuple[tuple[str, Any], ...], PlainValidator(_arguments)] = Field(
        (), alias="options"
    )

    def options(self) -> dict[str, Any]:
        arguments = {f"options_{key}": value for key, value in self.arguments}
        reduce = {"reduce": self.reduce} if self.reduce else {}
        return {"make": self.make.reference} | arguments | reduce

    @property
    def label(self) -> str:
        # To scikit-learn 1 may be a count and 1.0 a share, so these two must differ.
        options = ",".join(
            f"{key.removeprefix('options_')}={'1.0' if repr(value) == '1.0' else as_text(value)}"
            for key, value in self.options().items()
        )
        return f"estimator({options})"

    def as_dict(self) -> dict[str, Any]:
        options = {key: as_plain(value) for key, value in self.arguments}
        reduce = {"reduce": self.reduce.as_dict()} if self.reduce else {}
        return {"family": self.family, "make": self.make.reference, "options": options} | reduce

    def at(self, values: Mapping[str, float]) -> Self:
        """A function also gets those of n and the parameters that it names."""
        arguments = self.make.asked(values) | {
            key: _whole_as_int(evaluated(value, values)) for key, value in self.arguments
        }
        reduce = self.reduce and self.reduce.at(values)
        return self.model_copy(update={"arguments": tuple(arguments.items()), "reduce": reduce})

    def _check(self, n1: int, n2: int, p: int) -> None:
        """Make one estimator, so that a wrong option is refused before any work starts."""
        made = self._made(seed=0)
        if not (hasattr(made, "fit") and hasattr(made, "predict")):
            raise InputError(f"{self.make.key}: a {type(made).__name__} lacks fit or predict")

    def _made(self, seed: int) -> Any:
        """Return a fresh estimator. Each `random_state` in it that is None comes from `seed`."""
        from sklearn.base import clone

        given, options = self.make.load(), dict(self.arguments)
        if isclass(given) or not hasattr(given, "fit"):
            seeds = {"seed": seed, "random_state": seed, "rng": np.random.default_rng(seed)}
            options = {
                key: seeds[key] for key in seeds if key in self.make.argument_names
            } | options
            self.make.require_call(**options)
            made = self.make(**options)
        else:
            with self.make.running():
                made = clone(given).set_params(**options) if options else clone(given, safe=False)
        with self.make.running():
            settings = made.get_params() if hasattr(made, "get_params") else {}
            unseeded = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
            # Two steps of a pipeline must not draw the same numbers.
            others = np.random.SeedSequence(seed, spawn_key=[1]).generate_state(len(unseeded))
            for key, other in zip(unseeded, others.tolist(), strict=True):
                made.set_params(**{key: seed if key == "random_state" else other})
        return made

    def _learn(self, train: TrainingSet) -> Fit:
        made = self._made(train.seed)
        # It gets copies, since the other classifiers share these samples.
        with self.make.running(), scikit.one_openmp_thread():
            made.fit(train.x.copy(), train.y.astype(int))

        def decide(x: Floats) -> Floats:
            with self.make.running(), scikit.one_openmp_thread():
                scores = np.asarray(made.predict(x.copy()), float)
            if scores.shape not in ((len(x),), (len(x), 1)):
                raise RunError(
                    f"{self.make.key}: predict gave shape {scores.shape} for {len(x)} samples; "
                    "it must give one number for each, positive for class 2"
                )
            return scores.ravel()

        steps, limit = getattr(made, "n_iter_", None), getattr(made, "max_iter", None)
        if steps is None or limit is None or limit < 0:
            return Fit(decide)
        return Fit(decide, converged=bool(np.max(steps) < limit))

    def _seconds(self, n: int, p: int, tests: int) -> float:
        return 5 * super()._seconds(n, p, tests)
