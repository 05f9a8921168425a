"""Predictions beside the truth, in NumPy, for what a metric's running totals cannot give."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, TypeVar, final

import numpy as np

from estkit.pipeline.scoring import intervals
from estkit.pipeline.scoring.curves import Events
from estkit.pipeline.scoring.intervals import Interval
from estkit.targets import LabelItems

Kind = TypeVar("Kind", bound="Outcomes")


class ClassTotals(NamedTuple):
    """For each class, the weight that is rightly predicted, that is predicted, and that is true."""

    right: np.ndarray
    predicted: np.ndarray
    true: np.ndarray


@dataclasses.dataclass(frozen=True)
class Outcomes(abc.ABC):
    """Arrays with an entry for each item: a row, or in tagging a step. `rows` has its row."""

    error_name: ClassVar[str] = "brier_score"

    rows: np.ndarray
    weights: np.ndarray
    truth: np.ndarray
    predicted: np.ndarray

    @abc.abstractmethod
    def errors(self) -> np.ndarray:
        """Each item's squared error."""

    def error(self) -> float:
        """The metric named `error_name`."""
        return float(np.average(self.errors(), weights=self.weights))

    @abc.abstractmethod
    def intervals(self, units: np.ndarray) -> dict[str, Interval | None]:
        """For the main metrics. Rows with one number in `units` are not independent."""

    def events(self) -> Events | None:
        """The yes-or-no questions that a threshold would decide, if there are any."""
        return None


@dataclasses.dataclass(frozen=True)
class ClassOutcomes(Outcomes):
    probabilities: np.ndarray

    @abc.abstractmethod
    def class_totals(self) -> ClassTotals: ...

    @abc.abstractmethod
    def confidences(self) -> Events:
        """The stated probabilities whose calibration matters."""


@final
@dataclasses.dataclass(frozen=True)
class OneClass(ClassOutcomes):
    """`truth` and `predicted` hold class ids."""

    positive: int | None

    def errors(self) -> np.ndarray:
        of_truth = self.probabilities[np.arange(len(self.truth)), self.truth].astype(np.float64)
        if self.positive is not None:
            return np.square(1 - of_truth)
        return np.square(self.probabilities).sum(1, np.float64) - 2 * of_truth + 1

    def intervals(self, units: np.ndarray) -> dict[str, Interval | None]:
        units, is_right = units[self.rows], self.truth == self.predicted
        scopes = {"accuracy": np.ones(len(units), bool)}
        if self.positive is not None:
            scopes["precision"] = self.predicted == self.positive
            scopes["recall"] = self.truth == self.positive
        return {
            name: intervals.of_share(is_right[scope], self.weights[scope], units[scope])
            for name, scope in scopes.items()
        }

    def events(self) -> Events | None:
        if self.positive is None:
            return None
        probabilities = self.probabilities[:, self.positive]
        return Events(self.truth == self.positive, probabilities, self.weights)

    def confidences(self) -> Events:
        is_right = self.truth == self.predicted
        return self.events() or Events(is_right, self.probabilities.max(1), self.weights)

    def class_totals(self) -> ClassTotals:
        right, classes = self.weights * (self.truth == self.predicted), self.probabilities.shape[1]
        pairs = (self.truth, right), (self.predicted, self.weights), (self.truth, self.weights)
        return ClassTotals(*(np.bincount(ids, amounts, classes) for ids, amounts in pairs))


@final
@dataclasses.dataclass(frozen=True)
class ManyClasses(ClassOutcomes):
    """`truth` and `predicted` have a flag for each class."""

    @classmethod
    def of(cls, labels: LabelItems, probabilities: np.ndarray, threshold: float) -> ManyClasses:
        truth = np.zeros(probabilities.shape, bool)
        truth[labels.rows, labels.values] = True
        rows = np.arange(len(truth))
        return cls(rows, labels.row_weights, truth, probabilities > threshold, probabilities)

    def errors(self) -> np.ndarray:
        return np.square(self.probabilities - self.truth).sum(1, np.float64)

    def intervals(self, units: np.ndarray) -> dict[str, Interval | None]:
        """F1 is 2J / (1 + J), where J is the share of true or predicted labels that are both."""
        rows, classes = np.nonzero(self.truth | self.predicted)
        is_both = self.truth[rows, classes] & self.predicted[rows, classes]
        ends = intervals.of_share(is_both, self.weights[rows], units[rows])
        return {"micro_f1": ends and Interval(*(2 * end / (1 + end) for end in ends))}

    def events(self) -> Events:
        weights = np.repeat(self.weights, self.truth.shape[1])
        return Events(self.truth.ravel(), self.probabilities.ravel(), weights)

    def confidences(self) -> Events:
        return self.events()

    def class_totals(self) -> ClassTotals:
        flags = self.truth & self.predicted, self.predicted, self.truth
        return ClassTotals(*(self.weights @ each for each in flags))


@final
@dataclasses.dataclass(frozen=True)
class Numbers(Outcomes):
    error_name = "rmse"

    def errors(self) -> np.ndarray:
        return np.square(self.predicted - self.truth)

    def error(self) -> float:
        return float(np.sqrt(super().error()))

    def intervals(self, units: np.ndarray) -> dict[str, Interval | None]:
        ends = intervals.of_mean(self.errors(), self.weights, units[self.rows])
        return {"rmse": ends and Interval(*(float(np.sqrt(end)) for end in ends))}


def concatenate(parts: Sequence[Kind]) -> Kind:
    """The outcomes of several batches as one."""
    arrays = [name for name, value in vars(parts[0]).items() if isinstance(value, np.ndarray)]
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in arrays}
    return dataclasses.replace(parts[0], **joined)
