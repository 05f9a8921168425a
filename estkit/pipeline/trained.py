"""Using a model directory that `train` wrote: `evaluate`, `predict` and `export`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, final

import tensorflow as tf

from estkit import data, moving_average, training
from estkit.data import ReadOptions, Task
from estkit.errors import UsageError
from estkit.export import find_export
from estkit.files import PathLike
from estkit.pipeline import batches, store
from estkit.pipeline.encoding import raw
from estkit.pipeline.loading import Loader
from estkit.pipeline.model import Model, local_config
from estkit.pipeline.settings import read_options as stored_read_options
from estkit.pipeline.spool import Spool
from estkit.pipeline.store import Setup
from estkit.predictor import Predictor

_PREDICTION_ROWS = 256
# These settle what a value means, so later files follow them; the rest describe one file.
_LASTING_READ_OPTIONS = ("date_order", "decimal", "label_map", "label_separator", "quoting")


def evaluate(
    model_dir: PathLike,
    data: PathLike,
    *,
    read_options: ReadOptions | None = None,
    raw_weights: bool = False,
) -> dict[str, Any]:
    """Scores the exported weights on every row, or with `raw_weights` their unaveraged twins."""
    model = TrainedModel(Path(model_dir))
    checkpoint = model.best_checkpoint() if raw_weights else _variables(find_export(model_dir))
    loader = Loader(model.setup.schema, model.setup.encoding)
    spool = loader.spool_file(data, model.read_options(read_options))
    with contextlib.closing(spool), model.scorer(spool) as score:
        return score(checkpoint, raw_weights=raw_weights)


def predict(
    model_dir: PathLike, data: PathLike, *, read_options: ReadOptions | None = None
) -> Iterator[dict[str, Any]]:
    """Yields each row's id, `prediction` and, for classes, `probabilities`, in order."""
    return TrainedModel(Path(model_dir)).predict(data, read_options)


def export(model_dir: PathLike, export_dir: PathLike, *, raw_weights: bool = False) -> Path:
    """Writes the best checkpoint as a SavedModel in a new numbered folder of `export_dir`."""
    model = TrainedModel(Path(model_dir))
    with model.weights(model.best_checkpoint(), raw_weights) as checkpoint:
        return model.export(checkpoint, Path(export_dir))


@final
class TrainedModel:
    def __init__(self, directory: Path, setup: Setup | None = None) -> None:
        self.directory = directory
        self.setup = setup or Setup.load(directory)
        assert self.setup.schema.label is not None
        self._label = self.setup.schema.label
        self._model = Model(self.setup.schema, self.setup.encoding)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._label.classes

    @property
    def averages(self) -> bool:
        return self.setup.settings["params"]["average_decay"] is not None

    def read_options(self, given: ReadOptions | None) -> ReadOptions:
        given, stored = given or ReadOptions(), stored_read_options(self.setup.settings)
        unset = (name for name in _LASTING_READ_OPTIONS if not getattr(given, name))
        return dataclasses.replace(given, **{name: getattr(stored, name) for name in unset})

    def best_checkpoint(self) -> str:
        checkpoint = training.best_checkpoint(self.directory)
        if checkpoint is None:
            raise UsageError(f"{self.directory} has no checkpoint yet. Run `estkit train` again.")
        return checkpoint

    @contextlib.contextmanager
    def weights(self, checkpoint: str, raw_weights: bool) -> Iterator[str]:
        if not (raw_weights and self.averages):
            yield checkpoint
            return
        with tempfile.TemporaryDirectory() as scratch:
            yield moving_average.raw_checkpoint(checkpoint, scratch)

    @contextlib.contextmanager
    def scorer(
        self, spool: Spool, *, confusion: bool = False
    ) -> Iterator[Callable[..., dict[str, Any]]]:
        def score(checkpoint: str, raw_weights: bool = False) -> dict[str, Any]:
            with self.weights(checkpoint, raw_weights) as path:
                return {**evaluator.evaluate(path), "examples": spool.rows}

        input_fn = functools.partial(batches.evaluation_batches, spool)
        with training.Evaluator(self._estimator(confusion=confusion), input_fn) as evaluator:
            yield score

    def export(self, checkpoint: str, base: Path) -> Path:
        try:
            path = self._estimator().export_saved_model(
                str(base),
                self._model.serving_input,
                assets_extra={store.SCHEMA_FILE: str(self.directory / store.SCHEMA_FILE)},
                checkpoint_path=checkpoint,
            )
        except (
            tf.errors.PermissionDeniedError,
            tf.errors.FailedPreconditionError,
            tf.errors.ResourceExhaustedError,
        ) as error:
            raise UsageError(f"Cannot export to {base}: {error.message.strip()}") from None
        return Path(os.fsdecode(path))

    def export_best(self, checkpoint: str) -> Path:
        """Makes `checkpoint` the directory's newest export, unless it already is."""
        base = self.directory / store.BEST_EXPORTS
        with contextlib.suppress(UsageError, tf.errors.OpError):
            newest = find_export(base)
            steps = {
                tf.train.load_variable(c, "global_step") for c in (_variables(newest), checkpoint)
            }
            if len(steps) == 1:
                return newest
        return self.export(checkpoint, base)

    def predict(self, pattern: PathLike, options: ReadOptions | None) -> Iterator[dict[str, Any]]:
        schema, specs = self.setup.schema, self.setup.encoding.specs()
        predictor = Predictor(self.directory)
        for batch in data.read_typed(pattern, schema, self.read_options(options), labelled=False):
            for start in range(0, len(batch), _PREDICTION_ROWS):
                rows = batch.slice(start, _PREDICTION_ROWS)
                outputs = predictor.predict_batch(
                    {
                        n: raw.padded(raw.from_arrow(rows[n], spec), spec)
                        for n, spec in specs.items()
                    }
                )
                ids = rows.select([n for n in rows.schema.names if n == schema.id_column])
                for row_id, output in zip(ids.to_pylist(), outputs, strict=True):
                    yield {**row_id, **self._readable(output)}

    def _readable(self, output: dict[str, Any]) -> dict[str, Any]:
        label, prediction = self._label, output["prediction"]
        if label.task is Task.REGRESSION:
            return {"prediction": prediction}
        if label.task is Task.MULTILABEL and label.integer:
            prediction = [int(name) for name in prediction]

        def named(probabilities: list[float]) -> dict[str, float]:
            return {c: round(p, 6) for c, p in zip(label.classes, probabilities, strict=True)}

        found = output["probabilities"]
        by_name = list(map(named, found)) if label.task is Task.TAGGING else named(found)
        return {"prediction": prediction, "probabilities": by_name}

    def _estimator(self, *, confusion: bool = False) -> Any:
        config = local_config(model_dir=str(self.directory))
        return self._model.estimator(self.setup.settings["params"], config, confusion=confusion)


def _variables(export_dir: Path) -> str:
    return str(export_dir / "variables" / "variables")
