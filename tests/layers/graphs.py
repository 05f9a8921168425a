"""Small helpers for running layers in a plain graph."""

import numpy as np
import tensorflow as tf

v1 = tf.compat.v1


def session():
    started = v1.Session(config=_quick_config())
    started.run([v1.global_variables_initializer(), v1.tables_initializer()])
    return started


def run(fetches):
    with session() as started:
        return started.run(fetches)


def randomize(started, seed=0):
    """Gives every trainable variable random values, and returns them by name."""
    random = np.random.default_rng(seed)
    variables = v1.trainable_variables()
    values = [random.uniform(-0.6, 0.6, v.shape).astype(np.float32) for v in variables]
    feed = {v.initializer.inputs[1]: value for v, value in zip(variables, values, strict=True)}
    started.run([v.initializer for v in variables], feed)
    return {v.op.name: value for v, value in zip(variables, values, strict=True)}


def three_forms(rows, padding, dtype, inner=()):
    """The same rows as a ragged, a sparse and a padded tensor."""
    ragged = tf.ragged.constant(rows, dtype, ragged_rank=1, inner_shape=inner)
    return {"ragged": ragged, "sparse": ragged.to_sparse(), "padded": ragged.to_tensor(padding)}


def run_config(model_dir):
    return tf.estimator.RunConfig(
        str(model_dir),
        tf_random_seed=1,
        session_config=_quick_config(),
        checkpoint_save_graph_def=False,
    )


def _quick_config():
    """Without the graph optimizer, which would cost more than the runs."""
    config = v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    return config
