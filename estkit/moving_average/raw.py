"""The raw weights of an averaged checkpoint, for comparison."""

from __future__ import annotations

import os

import tensorflow as tf

from estkit.errors import UsageError
from estkit.formats.files import PathLike
from estkit.moving_average.keys import shadow_keys

v1 = tf.compat.v1


def raw_checkpoint(checkpoint_path: PathLike, directory: PathLike) -> str:
    """Copies a checkpoint into `directory` with raw weights in place of the averages.

    Args:
      checkpoint_path: A checkpoint, or a model directory for its latest one.
      directory: Where to write. It is created if need be.

    Returns:
      The copy's path, for the `checkpoint_path` of `evaluate`, `predict` or `export_saved_model`.
    """
    given, directory = os.fspath(checkpoint_path), os.fspath(directory)
    source = tf.train.latest_checkpoint(given) if tf.io.gfile.isdir(given) else given
    if source is None or not tf.io.gfile.exists(f"{source}.index"):
        raise UsageError(f"There is no checkpoint at {given}.")
    if os.path.realpath(directory) == os.path.realpath(os.path.dirname(source)):
        raise UsageError(f"A copy in {directory} would overwrite {source}. Use another directory.")
    reader = tf.train.load_checkpoint(source)
    dtypes = reader.get_variable_to_dtype_map()
    shadows = shadow_keys(reader.get_variable_to_shape_map())
    keys = sorted(dtypes.keys() - shadows.values())
    whole = [""] * len(keys)
    target = os.path.join(directory, os.path.basename(source))
    tf.io.gfile.makedirs(directory)
    with tf.Graph().as_default(), v1.Session() as session:
        values = tf.raw_ops.RestoreV2(
            prefix=source,
            tensor_names=[shadows.get(key, key) for key in keys],
            shape_and_slices=whole,
            dtypes=[dtypes[key] for key in keys],
        )
        session.run(
            tf.raw_ops.SaveV2(
                prefix=target, tensor_names=keys, shape_and_slices=whole, tensors=values
            )
        )
    return target
