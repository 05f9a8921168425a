"""The likeliest tags that a scheme allows: `SpanTags.decode`, as two of ONNX's scans."""

from __future__ import annotations

import numpy as np
import tensorflow as tf

from estkit.columns import onnx_ops
from estkit.pipeline.tasks._entities import _FORBIDDEN, SpanTags

_IMPOSSIBLE = -1e30


def best_path(probabilities: tf.Tensor, mask: tf.Tensor, spans: SpanTags, scheme: str) -> tf.Tensor:
    """[batch, time] ids, with 0 after a row's end.

    The steps around a row have a tag of their own, so the loops need not know the rows' lengths.
    """
    penalties = np.where(spans._allowed(scheme), 0, _FORBIDDEN).astype(np.float32)
    edge = len(penalties) - 1
    outside = np.where(np.arange(edge + 1) == edge, 0, _IMPOSSIBLE).astype(np.float32)
    scores = tf.math.log(probabilities + 1e-30)
    scores = tf.pad(scores, [[0, 0], [0, 1], [0, 1]], constant_values=_IMPOSSIBLE)
    is_real = tf.pad(tf.cast(mask, tf.int32), [[0, 0], [0, 1]]) > 0
    scores = tf.transpose(tf.where(is_real[..., None], scores, outside), [1, 0, 2])

    def advance(totals: tf.Tensor, step: tf.Tensor) -> list[tf.Tensor]:
        arriving = totals[:, :, None] + penalties
        return [step + tf.reduce_max(arriving, 1), tf.argmax(arriving, 1)]

    def step_back(following: tf.Tensor, origins: tf.Tensor) -> list[tf.Tensor]:
        tags = tf.gather(origins, following, batch_dims=1)
        return [tags, tags[:, 0]]

    by_tag, rows = [None, edge + 1], tf.shape(mask)[0]
    start = tf.tile(outside[None], [rows, 1])
    _, origins = onnx_ops.operator(
        "Scan",
        [start, scores],
        [onnx_ops.like(start), tf.TensorSpec([None, *by_tag], tf.int64)],
        body=onnx_ops.Body.of(advance, tf.TensorSpec(by_tag), tf.TensorSpec(by_tag)),
        num_scan_inputs=1,
    )
    end = tf.fill([rows, 1], np.int64(edge))
    _, path = onnx_ops.operator(
        "Scan",
        [end, origins[1:]],
        [onnx_ops.like(end), tf.TensorSpec([None, None], tf.int64)],
        body=onnx_ops.Body.of(step_back, onnx_ops.like(end), tf.TensorSpec(by_tag, tf.int64)),
        num_scan_inputs=1,
        scan_input_directions=[1],
        scan_output_directions=[1],
    )
    return tf.where(mask, tf.transpose(path, [1, 0]), np.int64(0))
