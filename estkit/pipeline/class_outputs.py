"""A row's class probabilities, by name and under a threshold. This needs no TensorFlow."""

from __future__ import annotations

import dataclasses
from typing import Any, final

import numpy as np

from estkit import data
from estkit.formats.files import Json
from estkit.pipeline.decision import Decision


@final
@dataclasses.dataclass(frozen=True)
class ClassOutputs:
    label: data.Label
    decision: Decision

    @property
    def is_multilabel(self) -> bool:
        return self.label.task is data.Task.MULTILABEL

    @property
    def positive(self) -> int | None:
        """Where a row has one of two classes, the index of the positive one."""
        classes = self.label.classes
        if self.is_multilabel or len(classes) != 2:
            return None
        return int(self.decision.positive_label != classes[0])

    @property
    def takes_threshold(self) -> bool:
        return self.is_multilabel or self.positive is not None

    def written(self, name: str) -> int | str:
        """A class, in the type that the training file gave it."""
        return int(name) if self.label.integer else name

    def ids(self, probabilities: np.ndarray) -> np.ndarray:
        """The one class that each row of probabilities predicts."""
        if self.positive is None:
            return probabilities.argmax(1)
        is_positive = probabilities[:, self.positive] > self.decision.threshold
        return np.where(is_positive, self.positive, 1 - self.positive)

    def readable(self, outputs: Json) -> Json:
        """One row's outputs, as `predict` writes them."""
        prediction = outputs["prediction"]
        return {
            "prediction": list(map(self.written, prediction)) if self.is_multilabel else prediction,
            "probabilities": self._by_class(outputs["probabilities"], self._per_step),
        }

    def decided(self, outputs: Json) -> Json:
        """One row's outputs, with the `prediction` made anew under the threshold."""
        classes, probabilities = self.label.classes, outputs["probabilities"]
        if self.is_multilabel:
            ranked = sorted(zip(probabilities, classes, strict=True), key=lambda pair: -pair[0])
            above = [name for probability, name in ranked if probability > self.decision.threshold]
            return {**outputs, "prediction": above}
        ids = self.ids(np.reshape(probabilities, [-1, len(classes)]))
        chosen = [self.written(classes[index]) for index in ids]
        return {**outputs, "prediction": chosen if self._per_step else chosen[0]}

    @property
    def _per_step(self) -> bool:
        return self.label.aligned_with is not None

    def _by_class(self, probabilities: list[Any], per_step: bool = False) -> Any:
        """With the digits that float32 has, so that tiny probabilities keep their order."""
        if per_step:
            return list(map(self._by_class, probabilities))
        pairs = zip(self.label.classes, probabilities, strict=True)
        return {name: float(f"{probability:.7g}") for name, probability in pairs}
