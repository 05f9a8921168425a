"""A warm start's first weights: its source's averages, with room for new values and classes."""

from __future__ import annotations

import re
from typing import final

import numpy as np
import tensorflow as tf

from estkit.bridge.variables import checkpoint_name
from estkit.columns.category.encoder import ONE_HOT_KEY, CategoryEncoder
from estkit.columns.encoder import ModelInputs
from estkit.errors import UsageError
from estkit.layers.inputs import in_order
from estkit.models.params import TRAINING_KEYS
from estkit.pipeline import trained
from estkit.pipeline.encoding import Encoding
from estkit.pipeline.feed import batches
from estkit.pipeline.feed.spool import Spool
from estkit.pipeline.model import Model
from estkit.pipeline.store.directory import WARM_START, Run
from estkit.runtime.failures import failure_reason
from estkit.runtime.tensor_files import write_checkpoint

v1 = tf.compat.v1

# A new class starts this far below the mean of the old logits, so it is never the prediction.
_NEW_CLASS_MARGIN = 6.0
_BY_CLASS = re.compile(r"^linear/|/logits/")
_BY_ID = re.compile(r"/(embedding_)?weights$")
_BY_WORD = re.compile(r"_words_embedding/")


def write(source: Run, model: Model, spool: Spool) -> str:
    """Makes the first checkpoint of `model`, whose rows `spool` holds, and returns its path."""
    directory = model.run.directory
    checkpoint = trained.exported_model(source.directory)[1]
    try:
        shapes, inputs = _variables(model, spool)
        grow, reader = _Growth(source, model.run, inputs), tf.train.load_checkpoint(checkpoint)
        stored = reader.get_variable_to_shape_map().keys() - {"global_step"}
        if unmatched := sorted(stored ^ shapes.keys()):
            raise _other_network(source, model.run, unmatched[0])
        weights = {name: grow(name, reader.get_tensor(name), shapes[name]) for name in shapes}
        write_checkpoint({**weights, "global_step": np.int64(0)}, directory / WARM_START)
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(f"Cannot write to {directory}: {failure_reason(error)}.") from None
    return str(directory / WARM_START)


def settings_for(run: Run) -> tf.estimator.WarmStartSettings | None:
    """What Estimator needs until the run has a checkpoint of its own."""
    if run.settings.warm_start_from is None or tf.train.latest_checkpoint(run.directory):
        return None
    path = str(run.directory / WARM_START)
    # By name, since the default leaves out what is not trained, such as an encoder's lower layers.
    names = {name for name, _ in tf.train.list_variables(path)} - {"global_step"}
    patterns = [rf"{re.escape(name)}(/part_\d+)?:0$" for name in sorted(names)]
    return tf.estimator.WarmStartSettings(path, patterns)


def _variables(model: Model, spool: Spool) -> tuple[dict[str, list[int]], ModelInputs]:
    estimator = model.estimator()
    with tf.Graph().as_default():
        features, _ = v1.data.make_initializable_iterator(
            batches.evaluation_batches(spool)
        ).get_next()
        estimator.model_fn(features, None, tf.estimator.ModeKeys.PREDICT, estimator.config)
        shapes = {checkpoint_name(each): each.shape.as_list() for each in v1.global_variables()}
        return shapes, model.run.encoding.expand(features, None)


@final
class _Growth:
    """Fills what is new so that the logits of the old classes stay as they were, on any row."""

    def __init__(self, source: Run, run: Run, inputs: ModelInputs) -> None:
        self._source, self._run = source, run
        self._adds_classes = len(run.schema.target.classes) > len(source.schema.target.classes)
        self._exclusive = run.schema.target.exclusive
        old, new = _one_hot_widths(source.encoding), _one_hot_widths(run.encoding)
        # The context comes last among a layer's inputs, so indices are counted from the end.
        columns = in_order(inputs.context_columns) if inputs.context_columns else []
        later = sum(c.variable_shape.num_elements() for c in columns if c.name > ONE_HOT_KEY)
        self._new_inputs = np.repeat(np.cumsum(old), new - old) - old.sum() - later

    def __call__(self, name: str, value: np.ndarray, shape: list[int]) -> np.ndarray:
        if value.ndim == len(shape) and list(value.shape) != shape:
            if self._adds_classes and _BY_CLASS.search(name):
                value = self._with_classes(name, value, shape[-1])
            if _BY_ID.search(name):
                value = _with_ids(name, value, shape[0])
            elif name.endswith("/scales"):  # With zeros here too, neither would get a gradient.
                value = self._with_inputs(value, -1, shape, 1.0)
            elif name.endswith("/kernel"):
                value = self._with_inputs(value, -2, shape, 0.0)
        if list(value.shape) != shape:
            raise _other_network(self._source, self._run, name)
        return value

    def _with_inputs(
        self, value: np.ndarray, axis: int, shape: list[int], fill: float
    ) -> np.ndarray:
        size = value.shape[axis]
        if shape[axis] - size != len(self._new_inputs):
            return value
        return np.insert(value, size + self._new_inputs, fill, axis)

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


def _one_hot_widths(encoding: Encoding) -> np.ndarray:
    found = (each.one_hot_widths for each in encoding.encoders if isinstance(each, CategoryEncoder))
    return next(found, np.zeros(0, int))


def _other_network(source: Run, run: Run, variable: str) -> UsageError:
    before, now = source.settings.params, run.settings.params
    keys = (key for key in now if key not in TRAINING_KEYS and before.get(key) != now[key])
    changed = " and ".join(f"--{key}" for key in keys)
    fix = f"Check {changed}" if changed else "Leave out the new values and classes"
    return UsageError(
        f"The network of {source.directory} differs from this run's in {variable!r}. {fix}, "
        "or train without --warm_start_from."
    )
