"""The settings and the schema that a warm start takes from its source."""

from __future__ import annotations

import dataclasses
import logging
import shutil
from pathlib import Path

from estkit import data, pretrained
from estkit.columns.category.encoder import CategoryEncoder
from estkit.data import Schema
from estkit.data.reading import count_labels
from estkit.errors import UsageError, listing
from estkit.formats import names
from estkit.formats.files import Json
from estkit.models.params import TrainingParams
from estkit.pipeline import trained
from estkit.pipeline.encoding import Encoding, EncodingFitter
from estkit.pipeline.settings import Settings
from estkit.pipeline.store.directory import Run
from estkit.pipeline.store.migrations import without_lone_categories
from estkit.targets.classes import identity, near_duplicates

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
    old, schema = source.settings, source.schema
    assert schema.label is not None
    options = trained.lasting_options(source, given.read_options)
    options = dataclasses.replace(options, keep_weightless=given.read_options.keep_weightless)
    grown = _with_new_classes(schema, train_data, options, given.task)
    kept = [*_FIXED, "task", "tag_scheme", "threshold", "positive_label"]
    if len(grown.classes) > len(schema.label.classes):
        # Two classes have a threshold, and more do not. New tags may keep to other rules.
        is_multilabel = grown.task is data.Task.MULTILABEL
        kept = [
            *_FIXED,
            *["threshold"] * is_multilabel,
            *["tag_scheme"] * (old.tag_scheme == "none"),
        ]
        kept += ["task"] * (grown.task is schema.label.task)
    if not (given.eval_sets or any(getattr(given, name) is not None for name in _SPLIT)):
        kept += _SPLIT
    elif schema.sequence_by:
        kept.append("time_column")
    inherited = {name: getattr(old, name) for name in kept if getattr(given, name) is None}
    settings = dataclasses.replace(given, read_options=options, **inherited)
    return settings, dataclasses.replace(schema, label=grown)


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
    assert schema.label is not None
    changed = {
        name: asked[name] for name in _FIXED if asked.get(name, old.get(name)) != old.get(name)
    }
    if label and not names.match([label], [schema.label.name]):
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


def _with_new_classes(
    schema: Schema, train_data: data.Data, options: data.ReadOptions, task: str | None
) -> data.Label:
    """They go after the old ones. One that is an old one misspelt is left to be refused."""
    label = schema.label
    assert label is not None
    if not label.classes:
        return label
    counts = count_labels(train_data, schema, options)
    spellings = {identity(name): name for name in label.classes}
    known = set(label.classes)
    for name in sorted(counts, key=lambda each: (-counts[each], each)):
        spellings.setdefault(identity(name), name)
    found = [name for name in spellings.values() if name not in known]
    misspelt = near_duplicates([*label.classes, *found])
    new = sorted(name for name in found if misspelt.get(name) not in known)
    if new:
        logging.getLogger("estkit").info("New classes of %r: %s.", label.name, listing(new))
    is_outgrown = label.task is data.Task.BINARY and (task == "multiclass" or (new and not task))
    return dataclasses.replace(
        label,
        task=data.Task.MULTICLASS if is_outgrown else label.task,
        classes=(*label.classes, *new),
        integer=label.integer and all(name.removeprefix("-").isdecimal() for name in new),
    )
