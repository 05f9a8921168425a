"""Checkpoints that are made from arrays, and not from a model's variables."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf


def write_checkpoint(arrays: Mapping[str, np.ndarray | np.generic], prefix: Path) -> None:
    """The arrays are fed, since a graph holds at most 2 GB of constants."""
    prefix.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix.parent) as scratch, tf.Graph().as_default():
        feeds = {tf.compat.v1.placeholder(each.dtype): each for each in arrays.values()}
        save = tf.raw_ops.SaveV2(
            prefix=str(Path(scratch, prefix.name)),
            tensor_names=list(arrays),
            shape_and_slices=[""] * len(arrays),
            tensors=list(feeds),
        )
        with tf.compat.v1.Session() as session:
            session.run(save, feeds)
        for path in Path(scratch).iterdir():
            path.replace(prefix.parent / path.name)
