"""One task of a MultiWorkerMirroredStrategy job: `all_reduce_worker.py MODEL_DIR`."""

import json
import sys

import line
import tensorflow as tf

tf.compat.v1.disable_eager_execution()
seen = {}


class Report(tf.estimator.SessionRunHook):
    def begin(self):
        (self._w,) = tf.compat.v1.trainable_variables()

    def end(self, session):
        seen["w"] = float(session.run(self._w))


def model_fn(features, labels, mode, config):
    seen.update(
        id=config.global_id_in_cluster, chief=config.is_chief, workers=config.num_worker_replicas
    )
    return line.model_fn(features, labels, mode)


def input_fn(input_context):
    return line.batches(1 + input_context.input_pipeline_id)


config = tf.estimator.RunConfig(
    sys.argv[1], train_distribute=tf.distribute.MultiWorkerMirroredStrategy()
)
estimator = tf.estimator.Estimator(model_fn, config=config)
never = tf.estimator.experimental.make_early_stopping_hook(
    estimator, lambda: False, run_every_secs=None, run_every_steps=1
)
tf.estimator.train_and_evaluate(
    estimator,
    tf.estimator.TrainSpec(input_fn, max_steps=5, hooks=[never, Report()]),
    tf.estimator.EvalSpec(input_fn),
)
print(json.dumps(seen))
