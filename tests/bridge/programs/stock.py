"""A TensorFlow 2.15 program that knows nothing of estkit: `stock.py v1|v2 DIRECTORY`."""

import json
import os
import sys

import tensorflow as tf

behaviour, directory = sys.argv[1:]
v1 = tf.compat.v1
if behaviour == "v1":
    v1.disable_v2_behavior()
api = v1.estimator if behaviour == "v1" else tf.estimator

X = tf.feature_column.numeric_column("x")
COLOUR = tf.feature_column.categorical_column_with_identity("colour", 2)


def input_fn():
    features = {"x": [[-1.0], [1.0]], "colour": [[0], [1]]}
    return tf.data.Dataset.from_tensors((features, [[0], [1]])).repeat()


def config(name, **arguments):
    return api.RunConfig(os.path.join(directory, name), tf_random_seed=1, **arguments)


def dnn(name, **arguments):
    return api.DNNClassifier([8], [X], optimizer="SGD", config=config(name), **arguments)


def dnn_and_warm_start():
    first = dnn("dnn").train(input_fn, steps=400)
    # A warm start is what the checkpoint at step 0 holds.
    second = dnn("warm", warm_start_from=first.model_dir).train(input_fn, steps=1)
    start = os.path.join(second.model_dir, "model.ckpt-0")
    kernel = "dnn/hiddenlayer_0/kernel"
    return {
        "accuracy": float(first.evaluate(input_fn, steps=1)["accuracy"]),
        "trained": first.get_variable_value(kernel).tolist(),
        "warm": tf.train.load_variable(start, kernel).tolist(),
    }


def linear_with_early_stopping():
    model = api.LinearClassifier([X], config=config("linear"))
    hook = api.experimental.stop_if_higher_hook(
        model, "accuracy", 0.9, run_every_secs=None, run_every_steps=1
    )
    model.train(input_fn, steps=1, hooks=[hook])
    first = {
        "weight": model.get_variable_value("linear/linear_model/x/weights").item(),
        "loss": float(model.evaluate(input_fn, steps=1)["average_loss"]),
    }
    model.train(input_fn, max_steps=1000, hooks=[hook])
    return first | {"stopped_at": int(model.get_variable_value("global_step"))}


def wide_and_deep_with_exporters():
    model = api.DNNLinearCombinedClassifier(
        linear_feature_columns=[COLOUR],
        dnn_feature_columns=[X, tf.feature_column.embedding_column(COLOUR, 2)],
        dnn_hidden_units=[4],
        config=config("wide"),
    )
    receiver_fn = api.export.build_parsing_serving_input_receiver_fn(
        tf.feature_column.make_parse_example_spec([X, COLOUR])
    )
    kinds = (api.LatestExporter, api.BestExporter, api.FinalExporter)
    exporters = [kind(kind.__name__, receiver_fn) for kind in kinds]
    metrics, paths = api.train_and_evaluate(
        model,
        api.TrainSpec(input_fn, max_steps=200),
        api.EvalSpec(input_fn, steps=1, exporters=exporters),
    )
    return {"accuracy": float(metrics["accuracy"]), "exports": [path.decode() for path in paths]}


def head_on_v1_layers():
    def model_fn(features, labels, mode):
        cell = v1.nn.rnn_cell.BasicRNNCell(1, activation=lambda value: 0 * value + 1)
        _, ones = v1.nn.dynamic_rnn(cell, features["x"][:, None], dtype=tf.float32)
        logits = v1.layers.dense(ones, 1, kernel_initializer=v1.constant_initializer(3))
        return api.RegressionHead().create_estimator_spec(features, mode, logits, labels)

    metrics = api.Estimator(model_fn, config=config("head")).evaluate(input_fn, steps=1)
    return {"loss": float(metrics["average_loss"])}


parts = (
    dnn_and_warm_start,
    linear_with_early_stopping,
    wide_and_deep_with_exporters,
    head_on_v1_layers,
)
print(json.dumps({part.__name__: part() for part in parts} | {"keras": tf.keras.Model.__module__}))
