"""Variable and saver plumbing that TensorFlow has no public name for."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.ops import resource_variable_ops
from tensorflow.python.training.saving import saveable_object_util


def primary(variable: tf.Variable) -> tf.Variable:
    """The first copy of a mirrored variable, or the variable itself."""
    return getattr(variable, "_primary", variable)


def checkpoint_name(variable: tf.Variable) -> str:
    """The variable's key in a checkpoint, which all parts of a partitioned variable share."""
    part = getattr(primary(variable), "_save_slice_info", None)
    return part.full_name if part else primary(variable).name.removesuffix(":0")


def whole_shape(variable: tf.Variable) -> tf.TensorShape:
    """The shape of the variable, or of the partitioned variable that it is a part of."""
    part = primary(variable)._save_slice_info
    return tf.TensorShape(part.full_shape) if part else variable.shape


def single_variable(
    name: str,
    initial_value: Callable[[], tf.Tensor],
    collections: Sequence[str],
    shape: tf.TensorShape | None = None,
) -> tf.Variable:
    """A resource variable with exactly this name that no strategy mirrors and no scope splits."""
    with tf.init_scope(), tf.compat.v1.get_default_graph().name_scope(None):
        return resource_variable_ops.ResourceVariable(
            initial_value, name=name, trainable=False, collections=list(collections), shape=shape
        )


def set_initial_value(variable: tf.Variable, value: tf.Tensor) -> None:
    """Unlike the constructor, leaves `value` as it is even if it reads a reference variable."""
    variable._initial_value = value
    variable._initializer_op = variable.assign(value, read_value=False)


def save_as_part(follower: tf.Variable, leader: tf.Variable, whole_name: str) -> None:
    """If `leader` is a part of a variable, makes `follower` the same part of `whole_name`."""
    if part := leader._save_slice_info:
        follower._set_save_slice_info(
            tf.Variable.SaveSliceInfo(whole_name, part.full_shape, part.var_offset, part.var_shape)
        )


def saveables(variables: Iterable[Any]) -> list[Any]:
    """What a `Saver` would write for these variables, as objects whose `specs` hold the keys."""
    by_name = saveable_object_util.op_list_to_dict(list(variables))
    return saveable_object_util.validate_and_slice_inputs(by_name)
