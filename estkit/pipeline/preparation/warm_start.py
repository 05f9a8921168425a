"""What a warm start takes from its source: the settings, the schema, the encoding, the weights."""

from __future__ import annotations

import dataclasses
import logging
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf

from estkit import data, pretrained
from estkit.bridge.variables import checkpoint_name
from estkit.columns import Column, Kind, kind_of
from estkit.columns.category.encoder import CategoryEncoder
from estkit.columns.encoder import ModelInputs, NamedInputs
from estkit.columns.number.encoder import NumberEncoder
from estkit.data import Schema
from estkit.data.inference.survey import infer_again
from estkit.data.reading import count_labels
from estkit.errors import UsageError, listing, warn_once
from estkit.formats import names
from estkit.formats.files import Json
from estkit.layers.inputs import in_order
from estkit.layers.trees import Forest
from estkit.models.params import TRAINING_KEYS, TrainingParams
from estkit.pipeline import trained, tree_table
from estkit.pipeline.encoding import Encoding, EncodingFitter
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Examples
from estkit.pipeline.model import TREE_SHARE, Model
from estkit.pipeline.preparation import moved_labels
from estkit.pipeline.settings import Settings
from estkit.pipeline.store.directory import WARM_START, LabelNames, Run
from estkit.pipeline.store.migrations import without_lone_categories
from estkit.runtime.failures import failure_reason
from estkit.runtime.tensor_files import write_checkpoint
from estkit.targets import target_of

v1 = tf.compat.v1

# They decide what the weights mean.
_FIXED = ("model", "ignore", "id_column", "weight_column", "sequence_by", "loss", "quantiles")
_MORE_CLASSES = ("binary", "multiclass")
_OPTIMIZERS = ("optimizer", "linear_optimizer")
_SPLIT = ("group_column", "time_column", "auto_group")
_IDLE_NOTES = ("constant", "empty")
_GROWING_ENCODERS = (NumberEncoder.type, CategoryEncoder.type)

# A new class starts this far below the mean of the old logits, so it is never the prediction.
_NEW_CLASS_MARGIN = 6.0
_BY_CLASS = re.compile(r"^linear/|/logits/")
_BY_ID = re.compile(r"/(embedding_)?weights$")
_BY_WORD = re.compile(r"_words_embedding/")

_log = logging.getLogger("estkit")


def source_of(given: Settings, directory: Path) -> Run | None:
    """The run that `given` starts from, if any."""
    if given.warm_start_from is None:
        return None
    if Path(given.warm_start_from).resolve() == directory.resolve():
        raise UsageError("--warm_start_from is the run's own directory. Use a new --model_dir.")
    try:
        return trained.exported_run(given.warm_start_from)
    except UsageError as error:
        problem = str(error).replace("--model_dir", "the path")
        raise UsageError(f"--warm_start_from: {problem}") from None


def inherit(
    source: Run, train_data: data.Data, label: LabelNames, given: Settings
) -> tuple[Settings, Schema]:
    """`given` with the source's choices where it makes none; its schema with what is new."""
    _refuse_changes(source, label, given)
    old, schema = source.settings, source.schema
    options = trained.lasting_options(source, given.read_options)
    options = dataclasses.replace(options, keep_weightless=given.read_options.keep_weightless)
    labels = []
    for target in schema.targets:
        grown = target.label
        if target.classes:
            grown = target.grown(count_labels(train_data, schema, options, grown.name), given.task)
        if len(schema.labels) > 1 and (new := grown.classes[len(target.classes) :]):
            raise UsageError(
                f"{grown.name!r} has the new classes {listing(new)}, which a model of several "
                "labels cannot take in. Train without --warm_start_from."
            )
        labels.append(grown)
    kept = [*_FIXED, "task", "tag_scheme", "threshold", "positive_label", "keep_wild_labels"]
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
    columns = schema.columns if given.schema else _columns(schema, train_data, settings)
    return settings, dataclasses.replace(schema, columns=columns, labels=tuple(labels))


def _columns(schema: Schema, train_data: data.Data, settings: Settings) -> tuple[Column, ...]:
    """With those taken in that were left out for having one value or none, and now have more."""
    columns = {column.name: column for column in schema.columns}
    idle = [c.name for c in schema.columns if c.kind is Kind.IGNORED and c.note in _IDLE_NOTES]
    groups = names.match(idle, [*filter(None, [settings.group_column])])
    if not (idle := [name for name in idle if name not in groups]):
        return schema.columns
    found = infer_again(train_data, schema, settings.read_options, idle)
    varying = {column.name: column for column in found.features}
    for name, spelling in names.match(idle, varying).items():
        column = varying[spelling]
        if schema.sequence_by or kind_of(column).encoder not in _GROWING_ENCODERS:
            warn_once(
                f"Column {name!r} was {columns[name].note} for the old model and varies now, but "
                "stays left out, as a warm start cannot add text, a list or a step's value. To "
                "use it, train without --warm_start_from."
            )
            continue
        _log.info(
            "New input: %r, which was %s, is read as %s.", name, columns[name].note, column.kind
        )
        missing = round(column.missing / found.rows * schema.rows)  # the same share
        columns[name] = dataclasses.replace(column, name=name, missing=missing)
    return tuple(columns.values())


def encoding(source: Run, schema: Schema, fitter: EncodingFitter) -> Encoding:
    """The source's, with the values that the new rows add."""
    encoders = list(source.encoding.encoders)
    for index, each in enumerate(encoders):
        if isinstance(each, CategoryEncoder) and source.source.has_lone_categories:
            (confirmed,) = (e for e in fitter.finish().encoders if isinstance(e, CategoryEncoder))
            encoders[index] = without_lone_categories(each, source.source.rows, confirmed)
    trend = source.encoding.trend
    if trend and len(trend.intercepts) == 1 and (count := len(schema.labels[0].classes)) > 2:
        # Two classes have one logit: the second's, less the first's.
        trend = trend.mapped(lambda logits: np.pad(logits, [(0, 0), (1, count - 2)]))
    return fitter.extend(
        dataclasses.replace(source.encoding, encoders=tuple(encoders), trend=trend)
    )


def params(source: Run, usual: Json) -> Json:
    """The source's, with the `usual` warm-up and number of trees of a run of this length."""
    return {
        **source.settings.params,
        **{key: usual[key] for key in usual.keys() & {"warmup_steps", "n_trees"}},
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


def write_weights(source: Run, model: Model, spool: Examples) -> str:
    """Makes the first checkpoint of `model`, whose rows `spool` holds, and returns its path.

    It has the source's averages, with room for new columns, values and classes.
    """
    directory = model.run.directory
    checkpoint = trained.exported_model(source.directory)[1]
    try:
        shapes, old, new = _variables(source, model, spool)
        grow, reader = _Growth(source, model.run, old, new), tf.train.load_checkpoint(checkpoint)
        trees = grow.trees(reader.get_tensor) if model.family.has_trees else {}
        stored = reader.get_variable_to_shape_map().keys() - {"global_step", *trees}
        if unmatched := sorted(stored - shapes.keys()):
            raise _other_network(source, model.run, unmatched[0])
        weights = {
            name: grow(name, reader.get_tensor(name), shape)
            if name in stored
            else grow.new(name, shape)
            for name, shape in shapes.items()
        }
        write_checkpoint({**weights, **trees, "global_step": np.int64(0)}, directory / WARM_START)
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(f"Cannot write to {directory}: {failure_reason(error)}.") from None
    return str(directory / WARM_START)


def settings_for(run: Run, model_dir: str) -> tf.estimator.WarmStartSettings | None:
    """What Estimator needs until `model_dir` has a checkpoint of its own."""
    if run.settings.warm_start_from is None or tf.train.latest_checkpoint(model_dir):
        return None
    path = str(run.directory / WARM_START)
    # By name, since the default leaves out what is not trained, such as an encoder's lower layers.
    names = {name for name, _ in tf.train.list_variables(path)} - {"global_step"}
    patterns = [rf"{re.escape(name)}(/part_\d+)?:0$" for name in sorted(names)]
    return tf.estimator.WarmStartSettings(path, patterns)


def _variables(
    source: Run, model: Model, spool: Examples
) -> tuple[dict[str, list[int]], ModelInputs, ModelInputs]:
    """The shapes of the model's variables, the source's inputs, and the model's."""
    estimator = model.network().estimator()
    with tf.Graph().as_default():
        features, _ = v1.data.make_initializable_iterator(
            batches.evaluation_batches(spool)
        ).get_next()
        if model.family.has_network:
            estimator.model_fn(features, None, tf.estimator.ModeKeys.PREDICT, estimator.config)
        shapes = {checkpoint_name(each): each.shape.as_list() for each in v1.global_variables()}
        old, new = (run.encoding.expand(features, None) for run in (source, model.run))
        return shapes, old, new


class _Growth:
    """Fills what is new so that numbers and the old classes are predicted as before, on any row."""

    def __init__(self, source: Run, run: Run, old: ModelInputs, new: ModelInputs) -> None:
        self._source, self._run = source, run
        self._adds_classes = run.schema.labels[0].classes != source.schema.labels[0].classes
        self._exclusive = run.schema.targets[0].exclusive
        before, now = _context(source.encoding, old), _context(run.encoding, new)
        places = {name: index for index, name in enumerate(now)}
        # The context comes last among a layer's inputs, so places are counted from the end.
        self._places = np.array([places[name] - len(now) for name in before], int)
        self._factors = np.array([before[name] / now[name] for name in before], np.float32)
        self._added_inputs = len(now) - len(before)
        self._change = moved_labels.logit_change(Model(run).task, source.encoding, run.encoding)
        self._new_scopes = _scopes(new) - _scopes(old)

    def new(self, name: str, shape: list[int]) -> np.ndarray:
        """A new column's linear weights or embedding. The latter meets zeros in the next layer."""
        if self._new_scopes.isdisjoint(name.split("/")):
            raise _other_network(self._source, self._run, name)
        spread = name.endswith("/embedding_weights") / shape[-1] ** 0.5
        return np.random.default_rng(0).normal(0, spread, shape).astype(np.float32)

    def trees(self, read: Callable[[str], np.ndarray]) -> dict[str, np.ndarray]:
        """The source's, by name. A new class gets trees of one leaf."""
        source, model = self._source, Model(self._run)
        if (leaves := model.tree_params.max_leaves) != Model(source).tree_params.max_leaves:
            raise _other_network(source, self._run, f"trees of {leaves} leaves")
        forest = tree_table.carried_over(Forest.of(read), source.encoding, self._run.encoding)
        if self._adds_classes:
            old = Model(source).logits_dimension
            first = forest.leaves[:old, 0].mean() * (self._exclusive and old > 1)
            # Two classes have one logit: the second's, less the first's.
            before = [0.0] * (self._exclusive and old == 1)
            after = [first - _NEW_CLASS_MARGIN] * (model.logits_dimension - old - len(before))
            forest = forest.between(before, old, after)
        factors, offsets = self._change
        leaves = forest.leaves.reshape(-1, len(factors), forest.leaves.shape[1]) * factors[:, None]
        leaves[0] += offsets[:, None]
        forest = forest._replace(leaves=leaves.reshape(forest.leaves.shape).astype(np.float32))
        return {**forest.by_name(), TREE_SHARE: read(TREE_SHARE)}

    def __call__(self, name: str, value: np.ndarray, shape: list[int]) -> np.ndarray:
        if value.ndim == len(shape) and list(value.shape) != shape:
            if self._adds_classes and _BY_CLASS.search(name):
                value = self._with_classes(name, value, shape[-1])
            if _BY_ID.search(name):
                value = _with_ids(name, value, shape[0])
            elif name.endswith("/scales"):  # With zeros here too, neither would get a gradient.
                value = self._with_inputs(value, -1, shape, 1.0, 1.0)
            elif name.endswith("/kernel"):
                value = self._with_inputs(value, -2, shape, 0.0, self._factors)
        if list(value.shape) != shape:
            raise _other_network(self._source, self._run, name)
        if _BY_CLASS.search(name):
            offsets = self._change.offsets * name.endswith("/logits/bias")
            value = (value * self._change.factors + offsets).astype(value.dtype)
        return value

    def _with_inputs(
        self,
        value: np.ndarray,
        axis: int,
        shape: list[int],
        fill: float,
        factors: np.ndarray | float,
    ) -> np.ndarray:
        others = value.shape[axis] - len(self._places)
        if shape[axis] - value.shape[axis] != self._added_inputs or others < 0:
            return value
        old = np.moveaxis(value, axis, -1)
        new = np.full([*old.shape[:-1], shape[axis]], fill, value.dtype)
        new[..., :others], new[..., self._places] = old[..., :others], old[..., others:] * factors
        return np.moveaxis(new, -1, axis)

    def _with_classes(self, name: str, value: np.ndarray, count: int) -> np.ndarray:
        if value.shape[-1] == 1:  # Two classes have one logit: the second's, less the first's.
            value = np.concatenate([np.zeros_like(value), value], -1)
        new = value.mean(-1, keepdims=True) * self._exclusive
        new -= _NEW_CLASS_MARGIN * name.endswith("/logits/bias")
        return np.concatenate([value, new.repeat(count - value.shape[-1], -1)], -1)


def _with_ids(name: str, table: np.ndarray, count: int) -> np.ndarray:
    """A new value starts as an unseen one was: as zeros, or as the last word, the unknown one."""
    return np.pad(
        table, [(0, count - len(table)), (0, 0)], "edge" if _BY_WORD.search(name) else "constant"
    )


def _context(encoding: Encoding, inputs: ModelInputs) -> NamedInputs:
    """The numbers that a network gets for a whole row, in its order."""
    named = {key: each for e in encoding.encoders for key, each in e.named_inputs().items()}
    found: NamedInputs = {}
    for column in in_order(inputs.context_columns) if inputs.context_columns else ():
        numbered: NamedInputs = {(i,): 1.0 for i in range(column.variable_shape.num_elements())}
        found |= {(column.name, *k): v for k, v in named.get(column.name, numbered).items()}
    return found


def _scopes(inputs: ModelInputs) -> set[str]:
    """Those of the variables that exist only because of these inputs."""
    columns = [*inputs.context_columns, *inputs.linear_columns]
    return {column.name for column in columns} | ({"linear"} if inputs.linear_columns else set())


def _other_network(source: Run, run: Run, variable: str) -> UsageError:
    before, now = source.settings.params, run.settings.params
    keys = (key for key in now if key not in TRAINING_KEYS and before.get(key) != now[key])
    changed = " and ".join(f"--{key}" for key in keys)
    fix = f"Check {changed}" if changed else "Leave out the new values and classes"
    return UsageError(
        f"The network of {source.directory} differs from this run's in {variable!r}. {fix}, "
        "or train without --warm_start_from."
    )


def _refuse_changes(source: Run, label: LabelNames, given: Settings) -> None:
    schema, old, asked = source.schema, source.settings.keywords(), given.keywords()
    old.setdefault("loss", "squared")
    changed = {
        name: asked[name] for name in _FIXED if asked.get(name, old.get(name)) != old.get(name)
    }
    given_labels = [label] if isinstance(label, str) else label
    if label and [*names.match(given_labels, schema.label_names).values()] != schema.label_names:
        changed["label"] = label
    if given.task not in (None, old.get("task")) and (old.get("task"), given.task) != _MORE_CLASSES:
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
