"""What receivers take, what they hand to the model, and which signatures they get."""

import numpy as np
import pytest
import tensorflow as tf

from estkit import export, heads

fc = tf.feature_column
NAN = np.nan


def received(receiver_fn, request):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        receiver = receiver_fn()
        assert receiver.receiver_tensors.keys() == request.keys()
        feeds = {receiver.receiver_tensors[key]: value for key, value in request.items()}
        return session.run(receiver.features, feeds)


def entries(sparse):
    return dict(zip(map(tuple, sparse.indices.tolist()), sparse.values.tolist(), strict=True))


def test_raw_inputs_from_columns():
    terms = fc.categorical_column_with_hash_bucket("terms", 10)
    columns = [
        fc.sequence_numeric_column("moves", dtype=tf.int64),
        fc.embedding_column(fc.sequence_categorical_column_with_identity("ids", 9), 2),
        fc.embedding_column(fc.weighted_categorical_column(terms, "counts"), 2),
        fc.indicator_column(terms),
        fc.crossed_column(["city", fc.bucketized_column(fc.numeric_column("age"), [30])], 10),
        fc.numeric_column("grid", [2, 1]),
    ]
    with tf.Graph().as_default():
        city = fc.categorical_column_with_hash_bucket("city", 5)
        columns += tf.compat.v1.feature_column.shared_embedding_columns([city], 2)
    request = {
        "moves": [[-1, NAN], [0, 2]],
        "ids": [[0, 4], [-1, -1]],
        "terms": [["a", ""], ["b", "c"]],
        "counts": [[2, NAN], [1, 3]],
        "city": ["Oslo", ""],
        "age": [20, 40],
        "grid": np.ones((2, 2, 1)),
    }
    features = received(export.raw_receiver_fn(columns), request)
    assert entries(features["moves"]) == {(0, 0): -1, (1, 0): 0, (1, 1): 2}
    assert entries(features["ids"]) == {(0, 0): 0, (0, 1): 4}
    assert entries(features["terms"]) == {(0, 0): b"a", (1, 0): b"b", (1, 1): b"c"}
    assert entries(features["counts"]) == {(0, 0): 2, (1, 0): 1, (1, 1): 3}
    assert features["city"].tolist() == [[b"Oslo"], [b""]]
    assert features["age"].tolist() == [[20], [40]]
    assert features["grid"].shape == (2, 2, 1)


def test_raw_inputs_from_samples_keep_their_form():
    samples = {
        "name": ["a", "b", "c"],
        "steps": tf.RaggedTensorSpec([None, None, 2], tf.float32, ragged_rank=1),
        "words": tf.ragged.constant([["x"], []]).to_sparse(),
    }
    steps = [[[NAN, 1], [NAN, NAN], [2, 3], [NAN, NAN]]]
    request = {"name": [b"z"], "steps": steps, "words": [["p", "q", ""]]}
    features = received(export.raw_receiver_fn(features=samples), request)
    assert features["name"].tolist() == [b"z"]
    np.testing.assert_array_equal(features["steps"].to_list(), [steps[0][:3]])
    assert entries(features["words"]) == {(0, 0): b"p", (0, 1): b"q"}


def test_a_receiver_needs_columns():
    with pytest.raises(ValueError, match="at least one input"):
        export.raw_receiver_fn()
    with pytest.raises(ValueError, match="'age', which is not a feature column"):
        export.example_receiver_fn({"age": [1.0]})
    with pytest.raises(ValueError, match="parse feature 'age' differently"):
        export.example_receiver_fn([fc.numeric_column("age"), fc.numeric_column("age", [2])])


@pytest.mark.parametrize(
    ("make", "method", "key"),
    [
        (export.raw_receiver_fn, "predict", "text"),
        (export.example_receiver_fn, "classify", "inputs"),
    ],
)
def test_a_lone_text_input_is_not_taken_for_examples(make, method, key):
    with tf.Graph().as_default():
        receiver = make([fc.categorical_column_with_hash_bucket("text", 10)])()
        spec = heads.BinaryClassHead().create_estimator_spec({}, "infer", tf.zeros([1, 1]))
        default = spec.export_outputs["serving_default"].as_signature_def(receiver.receiver_tensors)
    assert (default.method_name, list(default.inputs)) == (f"tensorflow/serving/{method}", [key])


def test_a_missing_id_takes_its_weight_with_it():
    terms = fc.categorical_column_with_hash_bucket("terms", 10)
    receiver_fn = export.raw_receiver_fn([fc.weighted_categorical_column(terms, "counts")])
    features = received(receiver_fn, {"terms": [["", "a", "b"]], "counts": [[7, 2, 3]]})
    assert entries(features["counts"]) == {(0, 1): 2, (0, 2): 3}
