"""Exports of both model_fns give what `Estimator.predict` gives, through every receiver."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import estkit
from estkit import export, heads

fc = tf.feature_column
NAN = float("nan")

# The same three examples: as rows, as a serving request, and (below) as an input_fn gives them.
ROWS = [
    {
        "id": "r0",
        "age (years)": 1.5,
        "tags": ["a", "b"],
        "words": ["x", "y"],
        "xy": [[1, 2], [3, 4]],
    },
    {"id": "r1", "age (years)": None, "tags": "b", "words": ["y"], "xy": [[-1, 0]]},
    {"id": "r2", "age (years)": -1},
]
REQUEST = {
    "id": ["r0", "r1", "r2"],
    "age (years)": [1.5, NAN, -1],
    "tags": [["a", "b"], ["b", ""], ["", ""]],
    "words": [["x", "y", ""], ["y", "", ""], ["", "", ""]],
    "xy": [[[1, 2], [3, 4]], [[-1, 0], [NAN, NAN]], [[NAN, NAN], [NAN, NAN]]],
}
CONTEXT = [
    fc.numeric_column("age (years)", default_value=0.25),
    fc.indicator_column(fc.categorical_column_with_vocabulary_list("tags", ["a", "b"])),
]
SEQUENCES = [
    fc.embedding_column(fc.sequence_categorical_column_with_hash_bucket("words", 20), 2),
    fc.sequence_numeric_column("xy", shape=[2]),
]
ID = {"id": tf.TensorSpec([None], tf.string)}

WITHOUT_ESTKIT = """
import json, sys
import tensorflow as tf

request, results = json.load(sys.stdin), []
for path in sys.argv[1:]:
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        loaded = tf.compat.v1.saved_model.load(session, ["serve"], path)
        signature = loaded.signature_def["serving_default"]
        feeds = {info.name: request[key] for key, info in signature.inputs.items()}
        outputs = session.run({key: info.name for key, info in signature.outputs.items()}, feeds)
        results.append({key: array.tolist() for key, array in outputs.items()})
assert "estkit" not in sys.modules
print(json.dumps(results, default=bytes.decode))
"""


def features():
    return {
        "id": tf.constant(["r0", "r1", "r2"]),
        "age (years)": tf.constant([1.5, 0.25, -1]),
        "tags": tf.ragged.constant([["a", "b"], ["b"], []]).to_sparse(),
        "words": tf.ragged.constant([["x", "y"], ["y"], []]),
        "xy": tf.ragged.constant([[[1.0, 2], [3, 4]], [[-1, 0]], []], ragged_rank=1),
    }


class Trained:
    def __init__(self, directory, model_fn, params, labels, columns, forward=False):
        self.directory = directory
        config = tf.estimator.RunConfig(tf_random_seed=1, checkpoint_save_graph_def=False)
        self.estimator = tf.estimator.Estimator(model_fn, directory, config, params)
        self.estimator.train(lambda: ({**features(), "w": tf.ones([3])}, labels()), steps=3)
        if forward:
            self.estimator = estkit.extenders.forward_features(self.estimator, "id")
        batch = next(self.estimator.predict(features, yield_single_examples=False))
        self.expected = {"/".join(k) if isinstance(k, tuple) else k: v for k, v in batch.items()}
        self.raw = self.export("raw", export.raw_receiver_fn(columns, features=ID))

    def export(self, name, receiver_fn):
        return self.estimator.export_saved_model(str(self.directory / name), receiver_fn).decode()


@pytest.fixture(scope="module")
def dnn(tmp_path_factory):
    tasks = [heads.BinaryClassHead("w", name="spam"), heads.RegressionHead(name="size")]
    return Trained(
        tmp_path_factory.mktemp("dnn"),
        estkit.dnn_model_fn,
        {"head": heads.MultiHead(tasks), "feature_columns": CONTEXT, "hidden_units": [4]},
        lambda: {"spam": tf.constant([0, 1, 0]), "size": tf.constant([1.0, 2, 3])},
        CONTEXT,
    )


@pytest.fixture(scope="module")
def rnn(tmp_path_factory):
    params = {
        "head": heads.MultiClassHead(3, "w", ["p", "q", "r"]),
        "sequence_feature_columns": SEQUENCES,
        "context_feature_columns": CONTEXT,
        "units": [3],
    }
    return Trained(
        tmp_path_factory.mktemp("rnn"),
        estkit.rnn_model_fn,
        params,
        lambda: tf.constant(["p", "r", "q"]),
        SEQUENCES + CONTEXT,
        forward=True,
    )


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for key, value in expected.items():
        if value.dtype == object:
            assert found[key] == value.astype(str).tolist()
        else:
            np.testing.assert_allclose(found[key], value, atol=1e-6)


def assert_predicts(path, expected):
    rows = estkit.Predictor(path).predict(ROWS)
    assert_same({key: [row[key] for row in rows] for key in rows[0]}, expected)


def test_serving_default_needs_tensorflow_alone(dnn, rnn):
    command = [sys.executable, "-c", WITHOUT_ESTKIT, dnn.raw, rnn.raw]
    done = subprocess.run(command, input=json.dumps(REQUEST), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    from_dnn, from_rnn = json.loads(done.stdout)
    assert_same(from_dnn, dnn.expected)
    assert_same(from_rnn, rnn.expected)
    assert from_rnn["id"] == ["r0", "r1", "r2"]


def test_predictor_on_raw_inputs(dnn, rnn):
    assert_predicts(dnn.raw, dnn.expected)
    assert_predicts(rnn.raw, rnn.expected)


def test_examples(dnn):
    path = dnn.export("examples", export.example_receiver_fn(CONTEXT))
    assert_predicts(path, dnn.expected)
    [classified] = estkit.Predictor(path, signature="serving_default").predict(ROWS[:1])
    assert classified["classes"] == ["0", "1"]
    assert classified["scores"] == pytest.approx(dnn.expected["spam/probabilities"][0], abs=1e-6)


def test_sequence_examples(rnn):
    parse_spec = {"id": tf.io.FixedLenFeature([], tf.string)}
    receiver_fn = export.sequence_example_receiver_fn(SEQUENCES + CONTEXT, parse_spec=parse_spec)
    assert_predicts(rnn.export("sequences", receiver_fn), rnn.expected)


@pytest.mark.parametrize("model", ["dnn", "rnn"])
def test_an_export_of_sequence_examples_has_predict_signatures_only(model, request):
    parse_spec = {"id": tf.io.FixedLenFeature([], tf.string)}
    receiver_fn = export.sequence_example_receiver_fn(SEQUENCES + CONTEXT, parse_spec=parse_spec)
    path = request.getfixturevalue(model).export("signatures", receiver_fn)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], path).signature_def
    assert "serving_default" in signatures
    assert {each.method_name for each in signatures.values()} == {"tensorflow/serving/predict"}
