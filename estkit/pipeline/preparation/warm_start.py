"""The settings and the schema that a warm start takes from its source."""

from __future__ import annotations

import dataclasses
import shutil
from pathlib import Path

from estkit import data, pretrained
from estkit.columns.category.encoder import CategoryEncoder
from estkit.data import Schema
from estkit.data.reading import count_labels
from estkit.errors import UsageError
from estkit.formats import names
from estkit.formats.files import Json
from estkit.models.params import TrainingParams
from estkit.pipeline import trained
from estkit.pipeline.encoding import Encoding, EncodingFitter
from estkit.pipeline.settings import Settings
from estkit.pipeline.store.directory import Run
from estkit.pipeline.store.migrations import without_lone_categories
from estkit.targets import target_of

# They decide what the weights mean.
_FIXED = ("model", "ignore", "id_column", "weight_column", "sequence_by")
_MORE_CLASSES = ("binary", "multiclass")
_OPTIMIZERS = ("optimizer", "linear_optimizer")
_SPLIT = ("group_column", "time_column", "auto_group")


def source_of(given: Settings, directory: Path) -> Run | None:
    """The run that `given` starts from, if any."""
    if given.warm_start_from is None:
        return None
    if Path(given.warm_start_from).resolve() == directory.resolve():
        raise UsageError("--warm_start_from is the run's own directory. Use a new --model_dir.")
    try:
        return Run.load(given.warm_start_from)
    except UsageError as error:
        problem = str(error).replace("--model_dir", "the path")
        raise UsageError(f"--warm_start_from: {problem}") from None


def inherit(
    source: Run, train_data: data.Data, label: str | None, given: Settings
) -> tuple[Settings, Schema]:
    """`given` with the source's choices where it makes none; its schema with any new classes."""
    _refuse_changes(source, label, given)
    old, schema, target = source.settings, source.schema, source.schema.target
    options = trained.lasting_options(source, given.read_options)
    options = dataclasses.replace(options, keep_weightless=given.read_options.keep_weightless)
    grown = target.label
    if target.classes:
        grown = target.grown(count_labels(train_data, schema, options), given.task)
    kept = [*_FIXED, "task", "tag_scheme", "threshold", "positive_label"]
    if len(grown.classes) > len(target.classes):
        # Two classes have a threshold, and more do not. New tags may keep to other rules.
        kept = [
            *_FIXED,
            *["threshold"] * target_of(grown).takes_threshold,
            *["tag_scheme"] * (old.tag_scheme == "none"),
        ]
        kept += ["task"] * (grown.task == target.name)
    if not (given.eval_sets or any(getattr(given, name) is not None for name in _SPLIT)):
        kept += _SPLIT
    elif schema.sequence_by:
        kept.append("time_column")
    inherited = {name: getattr(old, name) for name in kept if getattr(given, name) is None}
    settings = dataclasses.replace(given, read_options=options, **inherited)
    return settings, dataclasses.replace(schema, labels=(grown,))


def encoding(source: Run, fitter: EncodingFitter) -> Encoding:
    """The source's, with the values that the new rows add."""
    encoders = list(source.encoding.encoders)
    for index, each in enumerate(encoders):
        if isinstance(each, CategoryEncoder) and source.source.has_lone_categories:
            confirmed = fitter.finish().encoders[index]
            assert isinstance(confirmed, CategoryEncoder)
            encoders[index] = without_lone_categories(each, source.source.rows, confirmed)
    return fitter.extend(dataclasses.replace(source.encoding, encoders=tuple(encoders)))


def params(source: Run, usual: Json) -> Json:
    """The source's, with the `usual` warm-up of a run of this length."""
    return {
        **source.settings.params,
        **{key: usual[key] for key in usual.keys() & {"warmup_steps"}},
    }


def without_ftrl(chosen: Json) -> Json:
    """FTRL derives each weight from its own past gradients, and so would forget the source's.

    Without penalties, and from zeros, Adagrad takes the very same steps.
    """
    names = {key: chosen.get(key, getattr(TrainingParams, key)) for key in _OPTIMIZERS}
    return chosen | {key: "Adagrad" for key, name in names.items() if str(name).lower() == "ftrl"}


def copy_encoder(source: Run, directory: Path) -> None:
    """So that a transformer's new run needs neither the network nor its source."""
    if (folder := source.directory / pretrained.FOLDER).exists():
        try:
            shutil.copytree(folder, directory / pretrained.FOLDER, dirs_exist_ok=True)
        except OSError as error:
            raise UsageError(f"Cannot copy {folder} to {directory}: {error}.") from None


def _refuse_changes(source: Run, label: str | None, given: Settings) -> None:
    schema, old, asked = source.schema, source.settings.keywords(), given.keywords()
    changed = {
        name: asked[name] for name in _FIXED if asked.get(name, old.get(name)) != old.get(name)
    }
    if label and not names.match([label], schema.label_names):
        changed["label"] = label
    if given.task not in (None, old["task"]) and (old["task"], given.task) != _MORE_CLASSES:
        changed["task"] = given.task
    if given.schema and Schema.load(given.schema).features != schema.features:
        changed["schema"] = str(given.schema)
    inputs = [column.name for column in schema.features]
    if given.group_column and names.match([given.group_column], inputs):
        changed["group_column"] = given.group_column
    for name, value in changed.items():
        raise UsageError(
            f"--{name} {value!r} would change the columns or the kind of the model in "
            f"{source.directory}. Leave it out, or train without --warm_start_from."
        )
