"""Everything before the first step: the schema, the encoding, the settings and the spools."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, final

import numpy as np
import pyarrow as pa

from estkit import data
from estkit.data import Schema
from estkit.errors import UsageError
from estkit.files import PathLike
from estkit.pipeline import defaults
from estkit.pipeline.encoding import fit_encoding
from estkit.pipeline.loading import Loader, shards_for
from estkit.pipeline.settings import Settings, read_options
from estkit.pipeline.split import mark_validation
from estkit.pipeline.spool import Spool
from estkit.pipeline.store import Setup

_SCHEMA_SETTINGS = ("task", "ignore", "id_column", "weight_column")


@final
@dataclasses.dataclass(frozen=True)
class Datasets:
    """The first of `evaluation`, if there is any, picks the best checkpoint."""

    training: Spool
    evaluation: dict[str, Spool]

    def close(self) -> None:
        for spool in (self.training, *self.evaluation.values()):
            spool.close()


def choose_schema(train_data: PathLike, given: Mapping[str, Any], settings: Settings) -> Schema:
    label, choices = given.get("label"), {k: given[k] for k in _SCHEMA_SETTINGS if k in given}
    if settings.schema is None:
        if label is None:
            raise UsageError("Name the column to predict with --label.")
        schema = data.infer_schema(train_data, settings.read_options, label=label, **choices)
    else:
        schema = Schema.load(settings.schema)
        if schema.label is None:
            raise UsageError(f"{settings.schema} has no label. Give --label to `estkit inspect`.")
        stated = {**vars(schema), "label": schema.label.name, "task": schema.label.task}
        for name, value in {"label": label, **choices}.items():
            if value is not None and stated.get(name) != value:
                raise UsageError(
                    f"--{name} {value} disagrees with {settings.schema}. "
                    "Leave the flag out, or edit the schema."
                )
    if not schema.features:
        raise UsageError(f"No column is left to learn from:\n{schema.describe()}")
    return schema


def set_up(train_data: PathLike, schema: Schema, given: Mapping[str, Any]) -> Setup:
    """Fits the encoding on the training rows, and picks the settings that were not given."""
    assert schema.label is not None
    settings = {"seed": 0, "rows": 0, "raw_bytes": 0, **given}

    def counted() -> Iterator[pa.RecordBatch]:
        for whole, held_out in _marked(train_data, schema, settings):
            if len(batch := whole.filter(~held_out)):
                settings["rows"] += len(batch)
                settings["raw_bytes"] += batch.nbytes
                yield batch

    encoding = fit_encoding(schema, counted(), given.get("model", "auto"))
    chosen = defaults.params(encoding, schema.label.task, settings["rows"], given.get("params", {}))
    settings.setdefault("batch_size", defaults.batch_size(encoding, settings["rows"]))
    settings.update(
        label=given.get("label", schema.label.name),
        model="rnn" if encoding.recurrent_keys else "dnn",
        task=given.get("task", schema.label.task.value),
        params=chosen,
    )
    return Setup(schema, encoding, settings)


def load(train_data: PathLike, eval_sets: Mapping[str, PathLike], setup: Setup) -> Datasets:
    schema, settings = setup.schema, setup.settings
    loader = Loader(schema, setup.encoding)
    options = dataclasses.replace(read_options(settings), skip_rows=None)
    evaluation = {name: loader.spool_file(path, options) for name, path in eval_sets.items()}
    training, held_out = loader.spool_split(
        _marked(train_data, schema, settings), shards_for(settings["raw_bytes"]), settings["seed"]
    )
    if held_out.rows and not evaluation:
        evaluation["validation"] = held_out
    else:
        held_out.close()
    return Datasets(training, evaluation)


def _marked(
    train_data: PathLike, schema: Schema, settings: Mapping[str, Any]
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """The training file's batches, each with a mask of its rows that are held out."""
    batches = data.read_typed(train_data, schema, read_options(settings))
    if "eval_data" in settings:
        return ((batch, np.zeros(len(batch), bool)) for batch in batches)
    return mark_validation(batches, schema, settings["seed"])
