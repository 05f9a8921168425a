"""The one convention for padded tensors, in training and in serving requests."""

from __future__ import annotations

import math

import tensorflow as tf


def padding_value(dtype: tf.DType) -> str | int | float:
    """What stands for a missing value, or for the steps after a sequence's end."""
    if dtype == tf.string:
        return ""
    if dtype.is_floating:
        return math.nan
    return False if dtype.is_bool else -1
