"""One worker of a MultiWorkerMirroredStrategy job: python -m tests.optim.multi_worker DIRECTORY."""

import sys

import tensorflow as tf

from tests.optim import support

PARAMS = {"optimizer": "AdamW", "learning_rate": 0.05, "clip_norm": 0.1, "rows": 40_000}
STEPS = 6


def input_fn(input_context):
    halves = support.input_fn(batches=STEPS + 1)().rebatch(4)
    return halves.shard(2, input_context.input_pipeline_id)


def main(directory):
    strategy = tf.compat.v1.distribute.experimental.MultiWorkerMirroredStrategy()
    config = tf.estimator.RunConfig(train_distribute=strategy, checkpoint_save_graph_def=False)
    tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(support.model_fn, directory, config, PARAMS),
        tf.estimator.TrainSpec(input_fn, max_steps=STEPS),
        tf.estimator.EvalSpec(input_fn),
    )


if __name__ == "__main__":
    tf.compat.v1.disable_eager_execution()
    main(sys.argv[1])
