"""Using a model directory that `train` wrote: `evaluate`, `predict` and `export`."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import tensorflow as tf

from estkit import moving_average, training
from estkit.bridge import deprecations
from estkit.data import ReadOptions, notices, read_typed
from estkit.errors import UsageError
from estkit.export import find_export
from estkit.files import Json, PathLike
from estkit.pipeline import preparation, store
from estkit.pipeline.encoding import raw
from estkit.pipeline.exporters import EXPORTERS
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Spool
from estkit.pipeline.model import Model
from estkit.pipeline.store import Run
from estkit.predictor import Predictor

_PREDICTION_ROWS = 256
_SAVED_MODEL = "saved_model"
# These settle what a value means, so later files follow them; the rest describe one file.
_LASTING_READ_OPTIONS = ("date_order", "decimal", "label_map", "label_separator", "quoting")


@notices.once()
@deprecations.silenced()
def evaluate(
    model_dir: PathLike,
    data: PathLike,
    *,
    read_options: ReadOptions | None = None,
    raw_weights: bool = False,
) -> Json:
    """Scores the exported weights on every row, or with `raw_weights` their unaveraged twins."""
    model = Model(Run.load(Path(model_dir)))
    checkpoint = _best_checkpoint(model) if raw_weights else _variables(find_export(model_dir))
    spool = preparation.loader_for(model).spool(data, _read_options(model, read_options))
    with contextlib.closing(spool), scorer(model, spool) as score:
        return score(checkpoint, raw_weights)


def predict(
    model_dir: PathLike, data: PathLike, *, read_options: ReadOptions | None = None
) -> Iterator[Json]:
    """Yields each row's id, `prediction` and, for classes, `probabilities`, in order."""
    model = Model(Run.load(Path(model_dir)))
    return _predictions(model, data, _read_options(model, read_options))


@deprecations.silenced()
def export(
    model_dir: PathLike,
    export_dir: PathLike,
    *,
    raw_weights: bool = False,
    format: str = _SAVED_MODEL,
) -> Path:
    """Writes the best checkpoint, by default as a SavedModel in a new numbered folder."""
    exporter, model = EXPORTERS[format](), Model(Run.load(Path(model_dir)))
    with _weights(model, _best_checkpoint(model), raw_weights) as checkpoint:
        return exporter.write(model, checkpoint, Path(export_dir))


def export_best(model: Model, checkpoint: str) -> Path:
    """Makes `checkpoint` the directory's newest export, unless it already is."""
    base = model.run.directory / store.BEST_EXPORTS
    with contextlib.suppress(UsageError, tf.errors.OpError):
        newest = find_export(base)
        steps = {tf.train.load_variable(c, "global_step") for c in (_variables(newest), checkpoint)}
        if len(steps) == 1:
            return newest
    return EXPORTERS[_SAVED_MODEL]().write(model, checkpoint, base)


@contextlib.contextmanager
def scorer(
    model: Model, spool: Spool, *, final: bool = False
) -> Iterator[Callable[[str, bool], Json]]:
    """A function from a checkpoint, and whether to use its raw weights, to the metrics."""

    def score(checkpoint: str, raw_weights: bool) -> Json:
        with _weights(model, checkpoint, raw_weights) as path:
            return {**evaluator.evaluate(path), "examples": spool.rows}

    input_fn = functools.partial(batches.evaluation_batches, spool)
    with training.Evaluator(model.estimator(final=final), input_fn) as evaluator:
        yield score


def averages(model: Model) -> bool:
    return model.run.settings.params["average_decay"] is not None


def _predictions(model: Model, data: PathLike, options: ReadOptions) -> Iterator[Json]:
    schema, specs = model.run.schema, model.run.encoding.specs()
    predictor = Predictor(model.run.directory)
    for batch in read_typed(data, schema, options, labelled=False):
        for start in range(0, len(batch), _PREDICTION_ROWS):
            rows = batch.slice(start, _PREDICTION_ROWS)
            request = {name: raw.as_request(rows[name], spec) for name, spec in specs.items()}
            ids = rows.select([name for name in rows.schema.names if name == schema.id_column])
            outputs = predictor.predict_batch(request)
            for row_id, output in zip(ids.to_pylist(), outputs, strict=True):
                yield {**row_id, **model.task.readable(output)}


def _read_options(model: Model, given: ReadOptions | None) -> ReadOptions:
    given, stored = given or ReadOptions(), model.run.settings.read_options
    unset = (name for name in _LASTING_READ_OPTIONS if not getattr(given, name))
    return dataclasses.replace(given, **{name: getattr(stored, name) for name in unset})


def _best_checkpoint(model: Model) -> str:
    if checkpoint := training.best_checkpoint(model.run.directory):
        return checkpoint
    raise UsageError(f"{model.run.directory} has no checkpoint yet. Run `estkit train` again.")


@contextlib.contextmanager
def _weights(model: Model, checkpoint: str, raw_weights: bool) -> Iterator[str]:
    if not (raw_weights and averages(model)):
        yield checkpoint
        return
    with tempfile.TemporaryDirectory() as scratch:
        yield moving_average.raw_checkpoint(checkpoint, scratch)


def _variables(export_dir: Path) -> str:
    return str(export_dir / "variables" / "variables")
