"""The classifier families. A new family is one class here, listed in `AnyClassifier`."""

from typing import Annotated, Literal

from pydantic import Field

from lssvm_sweep.specs import Positive, Spec


class Classifier(Spec):
    def check(self, n1: int, n2: int, p: int) -> None:
        """Refuse what is impossible with n1 + n2 training samples of dimension p."""


class Svm(Classifier):
    family: Literal["svm"] = "svm"
    C: Positive = 1.0


class BallSvm(Classifier):
    family: Literal["ball_svm"] = "ball_svm"


AnyClassifier = Annotated[Svm | BallSvm, Field(discriminator="family")]
