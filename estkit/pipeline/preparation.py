"""Everything before the first step: the schema, the encoding, the settings and the spools."""

from __future__ import annotations

import dataclasses
import logging
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, final

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.data import Schema
from estkit.errors import UsageError
from estkit.files import Json
from estkit.pipeline import resuming
from estkit.pipeline.encoding import EncodingFitter, SequenceColumn
from estkit.pipeline.families import FAMILIES
from estkit.pipeline.families._base import Family
from estkit.pipeline.feed.loading import Loader, shards_for
from estkit.pipeline.feed.split import mark_validation
from estkit.pipeline.feed.spool import Spool
from estkit.pipeline.model import Model
from estkit.pipeline.settings import Settings
from estkit.pipeline.store import Run, Source, with_flags
from estkit.pipeline.tasks import TASKS
from estkit.pipeline.tasks._base import Task

_SHARED_PARAMS = {"clip_norm": 5.0, "average_decay": 0.999}


@final
@dataclasses.dataclass(frozen=True)
class Datasets:
    """The first of `evaluation`, if there is any, picks the best checkpoint."""

    training: Spool
    evaluation: dict[str, Spool]

    def close(self) -> None:
        for spool in (self.training, *self.evaluation.values()):
            spool.close()


def new_run(train_data: data.Data, label: str | None, directory: Path, given: Settings) -> Run:
    """Fits the encoding on the training rows, and picks the settings that were not given."""
    digests = resuming.digests(train_data, given)
    given = Settings.of({"seed": 0, **given.keywords(), "eval_data": given.eval_data})
    schema = with_flags(_schema(train_data, label, given), given.read_options)
    assert schema.label is not None
    logging.getLogger("estkit").info(schema.describe())
    task = TASKS[given.task or schema.label.task.value](schema)

    fitter, rows, raw_bytes = EncodingFitter(schema), 0, 0
    for whole, held_out in _marked(train_data, schema, task, given):
        if len(batch := whole.filter(~held_out)):
            fitter.update(batch)
            rows, raw_bytes = rows + len(batch), raw_bytes + batch.nbytes
    family = choose_family(given.model, task, fitter.sequences)
    encoding = fitter.finish(family.step_inputs(fitter.sequences, named=bool(given.model)))

    params = _params(family.default_params(encoding, rows), given.params)
    family.params_type.of(params)  # Refuses a mistake before the rows are spooled.
    settings = dataclasses.replace(
        given,
        model=family.name,
        task=task.name,
        batch_size=given.batch_size or family.batch_size(rows),
        params=params,
    )
    source = Source(label or schema.label.name, digests, rows, raw_bytes)
    return Run(directory, settings, source, schema, encoding)


def choose_family(name: str | None, task: Task, sequences: Sequence[SequenceColumn]) -> Family:
    families = (FAMILIES[each](task) for each in ([name] if name else FAMILIES))
    return max(families, key=lambda family: family.suitability(sequences))


def load(train_data: data.Data, model: Model) -> Datasets:
    run, settings, loader = model.run, model.run.settings, loader_for(model)
    options = dataclasses.replace(settings.read_options, skip_rows=None)
    evaluation = {name: loader.spool(each, options) for name, each in settings.eval_sets.items()}
    marked = _marked(train_data, run.schema, model.task, settings)
    shards = shards_for(run.source.raw_bytes)
    training, held_out = loader.spool_split(marked, shards, settings.seed or 0)
    if held_out.rows and not evaluation:
        evaluation["validation"] = held_out
    else:
        held_out.close()
    return Datasets(training, evaluation)


def loader_for(model: Model) -> Loader:
    return Loader(model.run.schema, model.run.encoding, model.task.label_spec)


def _schema(train_data: data.Data, label: str | None, settings: Settings) -> Schema:
    choices: Json = {
        "label": label,
        "task": settings.task and TASKS[settings.task].reads,
        "ignore": settings.ignore or (),
        "id_column": settings.id_column,
        "weight_column": settings.weight_column,
    }
    if settings.schema is None:
        schema = data.infer_schema(train_data, settings.read_options, **choices)
        if schema.label is None:
            raise UsageError("Name the column to predict with --label.")
    else:
        schema = Schema.load(settings.schema)
        if schema.label is None:
            raise UsageError(f"{settings.schema} has no label. Give --label to `estkit inspect`.")
        stated = {**vars(schema), "label": schema.label.name, "task": schema.label.task}
        for name, value in choices.items():
            if value and stated.get(name) != value:
                raise UsageError(
                    f"--{name} {getattr(settings, name, value)} disagrees with {settings.schema}. "
                    "Leave the flag out, or edit the schema."
                )
    if not schema.features:
        raise UsageError(f"No column is left to learn from:\n{schema.describe()}")
    return schema


def _params(defaults: Json, given: Mapping[str, Any]) -> Json:
    usual = str(defaults.get("optimizer")).lower()
    if str(given.get("optimizer", usual)).lower() != usual:
        defaults.pop("learning_rate", None)  # Another optimizer has its own usual rate.
    if "num_units" in given:
        defaults.pop("units", None)
    return {**defaults, **{k: v for k, v in _SHARED_PARAMS.items() if k not in defaults}, **given}


def _marked(
    train_data: data.Data, schema: Schema, task: Task, settings: Settings
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """The training data's batches, each with a mask of its rows that are held out."""
    batches = data.read_typed(train_data, schema, settings.read_options)
    if settings.eval_sets:
        return ((batch, np.zeros(len(batch), bool)) for batch in batches)
    return mark_validation(
        batches, lambda batch: task.strata(batch[task.label.name]), schema.rows, settings.seed or 0
    )
