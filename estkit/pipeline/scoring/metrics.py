"""The metrics of a checkpoint on all the rows of a spool."""

from __future__ import annotations

import contextlib
import functools
import math
import tempfile
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, final

import numpy as np

from estkit import moving_average, training
from estkit.formats.files import Json
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Spool
from estkit.pipeline.model import BASELINE, Model
from estkit.pipeline.store.result import CONFUSION


class Scores(NamedTuple):
    """A metric that is undefined is None."""

    metrics: Json
    baseline: Json
    confusion: list[list[int]] | None


@final
class Scorer:
    """Scores any number of checkpoints with one graph. The keywords are `Model.estimator`'s."""

    def __init__(
        self, model: Model, spool: Spool, *, final: bool = False, baseline: np.ndarray | None = None
    ) -> None:
        self._model, self._examples = model, {"examples": spool.rows}
        input_fn = functools.partial(batches.evaluation_batches, spool)
        estimator = model.estimator(final=final, baseline=baseline)
        self._evaluator = training.Evaluator(estimator, input_fn)

    def __call__(self, checkpoint: str, raw_weights: bool = False) -> Scores:
        with weights_of(self._model, checkpoint, raw_weights) as path:
            found = without_nan(self._evaluator.evaluate(path))
        confusion = found.pop(CONFUSION, None)
        constant = {
            k.removeprefix(BASELINE): found.pop(k) for k in [*found] if k.startswith(BASELINE)
        }
        return Scores(found | self._examples, constant and constant | self._examples, confusion)

    def __enter__(self) -> Scorer:
        return self

    def __exit__(self, *exception: object) -> None:
        self._evaluator.close()


def without_nan(metrics: Mapping[str, Any]) -> Json:
    return {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in metrics.items()}


@contextlib.contextmanager
def weights_of(model: Model, checkpoint: str, raw_weights: bool) -> Iterator[str]:
    """The checkpoint or, with `raw_weights`, a twin of it without the averages."""
    if not (raw_weights and model.averages):
        yield checkpoint
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield moving_average.raw_checkpoint(checkpoint, scratch)
