"""A TensorFlow 1 program that prints what each part of tf.contrib computes.

`contrib_values.py record|replay plain|legacy DIRECTORY`. Under TensorFlow 1.15.5, `record` wrote
from_1_15/: each case's starting checkpoint, and the values. `replay` starts from those checkpoints,
so it fails unless every variable has the name that it had.
"""

import json
import os
import sys
import tempfile

import numpy as np
import tensorflow as tf
from tensorflow.contrib import rnn
from tensorflow.contrib.training.python.training import hparam

action, group, directory = sys.argv[1:]
contrib = tf.contrib
LENGTHS = [4, 2, 0]
CASES = {"plain": [], "legacy": []}
plain, legacy = CASES["plain"].append, CASES["legacy"].append


def numbers(*shape):
    return tf.constant(np.sin(np.arange(np.prod(shape)) * 1.7).reshape(shape), tf.float32)


def with_gradients(results):
    total = tf.add_n([tf.reduce_sum(tf.square(each)) for each in tf.nest.flatten(results)])
    return [results, tf.gradients(total, tf.trainable_variables())]


@plain
def fused_lstm():
    forward = rnn.LSTMBlockFusedCell(2)
    backward = rnn.TimeReversedFusedRNN(rnn.LSTMBlockFusedCell(2, 0.5, use_peephole=True))
    x, start = numbers(4, 3, 2), (numbers(3, 2), -numbers(3, 2))
    return with_gradients(
        [
            forward(x, dtype=tf.float32, sequence_length=LENGTHS),
            backward(x, initial_state=start, sequence_length=LENGTHS),
            forward(x, initial_state=start),
            rnn.LSTMBlockFusedCell(1, cell_clip=0.1)(x, dtype=tf.float32, scope="named"),
        ]
    )


@plain
def block_cells():
    cells = [[rnn.LSTMBlockCell(2), rnn.LSTMBlockCell(1, use_peephole=True)] for _ in "fb"]
    stack = rnn.stack_bidirectional_dynamic_rnn(
        *cells, numbers(3, 4, 2), dtype=tf.float32, sequence_length=LENGTHS
    )
    adapted = [
        rnn.FusedRNNCellAdaptor(rnn.LSTMBlockCell(2), is_dynamic)(
            numbers(4, 3, 2), dtype=tf.float32, sequence_length=LENGTHS, scope=str(is_dynamic)
        )
        for is_dynamic in (False, True)
    ]
    return with_gradients([stack, adapted])


@plain
def crf():
    logits, lengths = numbers(3, 4, 3), tf.constant([4, 2, 1])
    tags = tf.constant([[0, 2, 1, 1], [1, 0, 0, 0], [2, 0, 0, 0]])
    log_likelihood, transitions = contrib.crf.crf_log_likelihood(logits, tags, lengths)
    return [with_gradients(log_likelihood), contrib.crf.crf_decode(logits, transitions, lengths)]


def step_with(optimizer, is_resource, decay_only_dense=False):
    dense = tf.get_variable("dense", [2], use_resource=is_resource)
    table = tf.get_variable("table", [3, 2], use_resource=is_resource)
    row = tf.cast(tf.train.get_or_create_global_step() % 2, tf.int32)
    loss = tf.reduce_sum(3 * dense) + tf.reduce_sum(tf.gather(table, [row, row]) * [1.0, -2.0])
    options = {"decay_var_list": [dense]} if decay_only_dense else {}
    update = optimizer.apply_gradients(optimizer.compute_gradients(loss), **options)
    with tf.control_dependencies([update]):
        update = tf.train.get_global_step().assign_add(1)
    return lambda session: [session.run(each) for each in (update, update, [dense, table])]


@plain
def adam_w():
    return step_with(contrib.opt.AdamWOptimizer(0.1, 0.01), False)


@plain
def momentum_w():
    return step_with(contrib.opt.MomentumWOptimizer(0.1, 0.01, 0.9), True)


@plain
def extended():
    decaying = contrib.opt.extend_with_decoupled_weight_decay(tf.train.AdagradOptimizer)
    return step_with(decaying(0.2, learning_rate=0.1), True, decay_only_dense=True)


@plain
def lazy_adam():
    return step_with(contrib.opt.LazyAdamOptimizer(0.1), False)


@plain
def moving_average():
    optimizer = contrib.opt.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.1), 0.5)
    steps = step_with(optimizer, False)
    saver = optimizer.swapping_saver()

    def run(session):
        raw = steps(session)
        with tempfile.TemporaryDirectory() as scratch:
            path = saver.save(session, scratch + "/model")
            return [raw, contrib.framework.load_variable(path, "dense")]

    return run


@plain
def lookups():
    lookup, words = contrib.lookup, tf.constant(["b", "z"])
    table = lookup.HashTable(lookup.KeyValueTensorInitializer(["a", "b"], [5, 6]), 0, "shared")
    return [
        lookup.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=7).lookup(words),
        lookup.string_to_index(words, ["b"], default_value=-3),
        tf.strings.length(lookup.index_to_string(tf.constant([0, 4], tf.int64), ["hello"])),
        table.lookup(words),
    ]


@plain
def datasets():
    data = contrib.data
    ranges = tf.data.Dataset.range(1, 4).map(tf.range)
    batches = [
        tf.data.Dataset.range(5).apply(data.batch_and_drop_remainder(2)),
        ranges.apply(data.padded_batch_and_drop_remainder(2, [None], np.int64(-1))),
        tf.data.Dataset.range(5).apply(data.map_and_batch(lambda x: x * x, 3)),
    ]
    return [[b.make_one_shot_iterator().get_next(), b.output_shapes[0].value or 0] for b in batches]


@plain
def embedding():
    first = contrib.layers.embed_sequence([[0, 2]], 3, 2)
    contrib.layers.embed_sequence([[0]], 3, 2, scope="words")
    return [first, contrib.layers.embed_sequence([[1]], scope="words", reuse=True)]


@plain
def heads():
    logits, labels = numbers(4, 3), tf.constant([[0], [2], [1], [1]])
    head = contrib.estimator.multi_class_head(3, "w", loss_reduction=tf.losses.Reduction.SUM)
    features = {"w": tf.constant([[1.0], [2.0], [0.0], [3.0]])}
    specs = [
        each.create_estimator_spec(features, "eval", logits, labels=given)
        for each, given in (
            (head, labels),
            (contrib.estimator.multi_label_head(3), tf.one_hot(labels[:, 0], 3, dtype=tf.int32)),
            (contrib.estimator.regression_head("w", 3), -logits),
        )
    ]
    return [spec.loss for spec in specs]


@plain
def settings():
    params = hparam.HParams(rate=0.5, units=[1, 2], on=False, name="a", depth=3)
    params.parse("rate=1, units=[3,4 5],on=true,name=b c").parse_json('{"depth": 4}')
    config = contrib.learn.RunConfig(save_checkpoints_steps=7, model_dir="unused")
    shown = [str(params), repr(params), params.to_json(sort_keys=True), config.master]
    shown += [config.save_checkpoints_secs, config.is_chief, contrib.learn.ModeKeys.INFER]
    return lambda session: list(json.dumps(shown).encode())


@legacy
def slim_layers():
    layers, slim = contrib.layers, contrib.slim
    with slim.arg_scope([layers.fully_connected], weights_regularizer=layers.l2_regularizer(0.1)):
        x = layers.fully_connected(numbers(4, 3), 2, tf.tanh, normalizer_fn=layers.layer_norm)
    x = slim.batch_norm(x, decay=0.5, scale=True) + tf.layers.dense(x, 2)
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    return [x, updates, tf.losses.get_regularization_loss()]


@legacy
def slim_metrics():
    x = numbers(6)
    pairs = [
        contrib.metrics.streaming_pearson_correlation(x, x * x + x),
        contrib.metrics.streaming_concat(x),
        contrib.metrics.f1_score(x > 0, tf.sigmoid(x * x + x)),
    ]
    values, updates = zip(*pairs)  # noqa: B905 (Python 3.7 runs this too)
    return lambda session: [session.run(updates), session.run(values)][1]


@legacy
def slim_learning():
    weight = tf.get_variable("weight", initializer=8.0)
    # The root makes the update wait for the loss, which it would otherwise race.
    train_op = contrib.slim.learning.create_train_op(
        tf.sqrt(weight**4), tf.train.GradientDescentOptimizer(0.25)
    )
    learning = contrib.slim.learning
    return lambda _: learning.train(train_op, None, learning.train_step, number_of_steps=2)


@legacy
def cells():
    cell = rnn.MultiRNNCell([rnn.DropoutWrapper(rnn.LSTMBlockCell(2)), rnn.GRUCell(2)])
    return tf.nn.dynamic_rnn(cell, numbers(3, 4, 2), LENGTHS, dtype=tf.float32)


def evaluate(case):
    with tf.Graph().as_default(), tf.Session() as session:
        fetches = case()
        if not callable(fetches):
            fetches = [tf.convert_to_tensor(each) for each in tf.nest.flatten(fetches)]
        session.run([tf.local_variables_initializer(), tf.tables_initializer()])
        path = os.path.join(directory, case.__name__)
        if tf.global_variables() and action == "record":
            session.run(tf.global_variables_initializer())
            tf.train.Saver().save(session, path, write_meta_graph=False, write_state=False)
        elif tf.global_variables():
            tf.train.Saver().restore(session, path)
        results = fetches(session) if callable(fetches) else session.run(fetches)
        return {
            "variables": sorted(variable.op.name for variable in tf.global_variables()),
            "values": [round(float(x), 6) for r in tf.nest.flatten(results) for x in np.ravel(r)],
        }


print(json.dumps({case.__name__: evaluate(case) for case in CASES[group]}))
