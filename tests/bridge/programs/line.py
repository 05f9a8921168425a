"""Fits y = w * x with a hand-written model_fn. As a program, trains `line.py DIRECTORY STEPS`."""

import sys

import tensorflow as tf

v1 = tf.compat.v1
RATE, MOMENTUM = 0.02, 0.5


def model_fn(features, labels, mode):
    w = v1.get_variable(
        "w", [], initializer=v1.zeros_initializer(), aggregation=v1.VariableAggregation.MEAN
    )
    predictions = w * features["x"]
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": predictions})
    loss = v1.losses.mean_squared_error(
        labels, predictions, reduction="weighted_sum_over_batch_size"
    )
    if mode == tf.estimator.ModeKeys.EVAL:
        metrics = {"mae": v1.metrics.mean_absolute_error(labels, predictions)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    v1.summary.histogram("inputs", features["x"])
    optimizer = v1.train.MomentumOptimizer(RATE, MOMENTUM)
    train_op = optimizer.minimize(loss, v1.train.get_global_step())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=train_op)


def batches(*xs):
    """For ever, one batch for each x in turn, on the line y = 3x."""
    x = tf.constant([[float(x)] for x in xs])
    return tf.data.Dataset.from_tensor_slices(({"x": x}, 3 * x)).repeat()


def expected_w(xs, steps):
    """The same training by hand, when each step's global batch is `xs`."""
    w = velocity = 0.0
    for _ in range(steps):
        velocity = MOMENTUM * velocity + sum(2 * x * (w * x - 3 * x) for x in xs) / len(xs)
        w -= RATE * velocity
    return w


if __name__ == "__main__":
    tf.estimator.Estimator(model_fn, sys.argv[1]).train(lambda: batches(2), steps=int(sys.argv[2]))
