"""A model whose every number is known: its one weight is the sum of the batches so far.

Batch n (from 1) holds n, so after n steps the weight is n(n+1)/2, but only if each restart went on
from the right place. The loss is the weight's distance from the evaluation set's target.
"""

import tensorflow as tf

from estkit import training

v1 = tf.compat.v1


def total(step):
    return step * (step + 1) // 2


def model_fn(features, labels, mode, params):
    weight = v1.get_variable(
        "weight", [], initializer=tf.zeros_initializer(), aggregation=tf.VariableAggregation.SUM
    )
    if mode == tf.estimator.ModeKeys.EVAL:
        distance = tf.abs(weight - labels)
        metrics = {
            "average_loss": v1.metrics.mean(distance),
            "weight": v1.metrics.mean(weight),
            "pair": v1.metrics.mean_tensor(tf.stack([weight, -weight])),
        }
        loss = tf.reduce_mean(distance)
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics)
    batch = tf.reduce_sum(features["x"])
    v1.summary.scalar("batch", batch)
    train_op = v1.train.GradientDescentOptimizer(1.0).apply_gradients(
        [(-batch, weight)], v1.train.get_global_step()
    )
    hooks = params["hooks"]() if "hooks" in params else []
    return tf.estimator.EstimatorSpec(mode, loss=batch, train_op=train_op, training_hooks=hooks)


def estimator(model_dir, hooks=None, warm_start_from=None, **config):
    config = {"save_checkpoints_steps": 10, "keep_checkpoint_max": 2, **config}
    return tf.estimator.Estimator(
        model_fn,
        str(model_dir),
        tf.estimator.RunConfig(**config),
        {"hooks": hooks} if hooks else {},
        warm_start_from,
    )


def batches(numbers):
    return numbers.map(lambda n: ({"x": [tf.cast(n, tf.float32)]}, [0.0]))


def counting(position):
    return batches(tf.data.Dataset.range(position.batches + 1, 2**62))


def targets(*values):
    labels = [float(value) for value in values]
    return lambda: tf.data.Dataset.from_tensor_slices(({"x": labels}, labels)).batch(2)


def fit(model, best_step=20, train_input=counting, **options):
    """Fits against a validation set that is matched exactly at `best_step`."""
    options = {"max_steps": 50, "progress": False, **options}
    return training.fit(model, train_input, {"valid": targets(total(best_step))}, **options)


def weight(checkpoint):
    return float(tf.train.load_variable(str(checkpoint), "weight"))


def steps_of(result):
    return [evaluation["step"] for evaluation in result.history]


def at_step(step, action):
    """A `hooks` argument that calls `action(run_context)` after the batch holding `step`."""

    class Hook(v1.train.SessionRunHook):
        def before_run(self, run_context):
            return v1.train.SessionRunArgs(run_context.original_args.fetches[1])

        def after_run(self, run_context, run_values):
            if run_values.results == step:
                action(run_context)

    return lambda: [Hook()]
