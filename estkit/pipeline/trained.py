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
from estkit.arrays import as_request
from estkit.bridge import deprecations
from estkit.data import Data, ReadOptions, name_of, notices, read_typed
from estkit.errors import UsageError
from estkit.export import find_export
from estkit.files import Json, PathLike, local_path
from estkit.pipeline import drift, preparation, store
from estkit.pipeline.exporters import EXPORTERS
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Spool
from estkit.pipeline.model import Model
from estkit.pipeline.store import Run
from estkit.predictor import Predictor

_PREDICTION_ROWS = 256
_OUTPUTS = ("prediction", "probabilities")
_SAVED_MODEL = "saved_model"
# These hold for later files too. The rest describe one file, or have gone into the schema.
_LASTING_READ_OPTIONS = ("label_map", "label_separator", "quoting")


@notices.once()
@deprecations.silenced()
def evaluate(
    model_dir: PathLike,
    data: Data,
    *,
    read_options: ReadOptions | None = None,
    raw_weights: bool = False,
) -> Json:
    """Scores the exported weights on every row, or with `raw_weights` their unaveraged twins."""
    model = Model(Run.load(model_dir))
    checkpoint = _best_checkpoint(model) if raw_weights else _exported_weights(model_dir)
    spool = preparation.loader_for(model).spool(data, _read_options(model, read_options))
    with contextlib.closing(spool), scorer(model, spool) as score:
        return score(checkpoint, raw_weights)


def predict(
    model_dir: PathLike, data: Data, *, read_options: ReadOptions | None = None
) -> Iterator[Json]:
    """Yields each row's id, `prediction` and, for classes, `probabilities`, in order."""
    model = Model(Run.load(model_dir))
    return notices.once_over(_predictions(model, data, _read_options(model, read_options)))


@deprecations.silenced()
def export(
    model_dir: PathLike,
    export_dir: PathLike,
    *,
    raw_weights: bool = False,
    format: str = _SAVED_MODEL,
) -> Path:
    """Writes the best checkpoint, by default as a SavedModel in a new numbered folder."""
    exporter, model = EXPORTERS[format](), Model(Run.load(model_dir))
    with _weights(model, _best_checkpoint(model), raw_weights) as checkpoint:
        return exporter.write(model, checkpoint, local_path(export_dir, "The export folder"))


def export_best(model: Model, checkpoint: str) -> Path:
    """Makes `checkpoint` the directory's newest export, unless it already is."""
    base = model.run.directory / store.BEST_EXPORTS
    with contextlib.suppress(UsageError):  # There is none, or it is damaged.
        weights = (_exported_weights(base), checkpoint)
        if len({tf.train.load_variable(each, "global_step") for each in weights}) == 1:
            return find_export(base)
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


def _predictions(model: Model, data: Data, options: ReadOptions) -> Iterator[Json]:
    schema, specs = model.run.schema, model.run.encoding.specs()
    predictor = Predictor(model.run.directory)
    id_key = schema.id_column
    if id_key in _OUTPUTS:
        id_key = f"{id_key}_id"
        notices.warn_once(f"The id column {schema.id_column!r} is written as {id_key!r}.")
    typed = read_typed(data, schema, options, labelled=False)
    for batch in drift.watched(typed, schema, model.run.encoding, name_of(data)):
        for start in range(0, len(batch), _PREDICTION_ROWS):
            rows = batch.slice(start, _PREDICTION_ROWS)
            request = {name: as_request(rows[name], spec) for name, spec in specs.items()}
            outputs = map(model.task.readable, predictor.predict_batch(request))
            if schema.id_column in rows.schema.names:
                pairs = zip(rows[schema.id_column].to_pylist(), outputs, strict=True)
                yield from ({str(id_key): row_id, **output} for row_id, output in pairs)
            else:
                yield from outputs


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


def _exported_weights(path: PathLike) -> str:
    """Loads the export first, which refuses a damaged one."""
    return str(Predictor(path).export_dir / "variables" / "variables")
