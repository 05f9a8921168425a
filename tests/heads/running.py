"""Runs heads in a plain graph and session."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def session(**options):
    """Without Grappler, which takes longer than these graphs take to run."""
    config = v1.ConfigProto(**options)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.optimizer_options.opt_level = v1.OptimizerOptions.L0
    started = v1.Session(config=config)
    started.run([v1.initializers.global_variables(), v1.initializers.local_variables()])
    started.run(v1.tables_initializer())
    return started


def dynamic(value, unknown_axes=1):
    """A tensor whose first axes have no static size, like a batch from a dataset."""
    value = tf.constant(value)
    shape = None if unknown_axes is None else [None] * unknown_axes + value.shape[unknown_axes:]
    return v1.placeholder_with_default(value, shape)


def run(build):
    with tf.Graph().as_default():
        fetches = build()
        with session() as started:
            return started.run(fetches)


def evaluate(head, logits, labels, features=None, batches=2, **options):
    """The metrics after feeding the arrays in several batches."""
    arrays = {"logits": logits, "labels": labels, "features": features or {}}
    with tf.Graph().as_default():
        inputs = tf.nest.map_structure(dynamic, arrays)
        spec = head.create_estimator_spec(mode="eval", **inputs, **options)
        with session() as started:
            for rows in np.array_split(np.arange(len(tf.nest.flatten(logits)[0])), batches):
                pairs = zip(tf.nest.flatten(inputs), tf.nest.flatten(arrays), strict=True)
                feeds = {tensor: array[rows] for tensor, array in pairs}
                started.run([update for _, update in spec.eval_metric_ops.values()], feeds)
            return started.run({key: value for key, (value, _) in spec.eval_metric_ops.items()})
