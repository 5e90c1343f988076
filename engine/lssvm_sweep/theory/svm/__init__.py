"""The theory of the SVM, linear, with a kernel or behind PCA. docs/svm-theory.md states it."""

from lssvm_sweep.theory.svm import reasons
from lssvm_sweep.theory.svm.prediction import Decisions, NoPredictionError, SvmTheory

__all__ = ["Decisions", "NoPredictionError", "SvmTheory", "reasons"]
