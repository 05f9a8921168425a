import numpy as np
import pytest
import tensorflow as tf

import estkit
from tests.layers import graphs

v1 = tf.compat.v1
fc = tf.feature_column
TRAIN, PREDICT = tf.estimator.ModeKeys.TRAIN, tf.estimator.ModeKeys.PREDICT

RANDOM = np.random.default_rng(0)
LABELS = np.arange(8) % 2
TABLE = {
    "x": (RANDOM.normal(size=[8, 2]) / 4 + LABELS[:, None] * 2 - 1).astype(np.float32),
    "colour": np.array(["red", "blue", "", "red"] * 2),
}
SERIES = {**TABLE, "steps": np.repeat(TABLE["x"][:, None], 3, axis=1)}
MODELS = {"dnn": (estkit.dnn_model_fn, TABLE), "rnn": (estkit.rnn_model_fn, SERIES)}
OPTIMIZERS = {
    "name": {"optimizer": "adam", "learning_rate": 0.05},
    "instance": {"optimizer": v1.train.AdagradOptimizer(0.2)},
    "callable": {"optimizer": lambda: v1.train.MomentumOptimizer(0.1, 0.5)},
}


@pytest.fixture(autouse=True)
def graph():
    with tf.Graph().as_default() as fresh:
        fresh.seed = 1
        yield fresh


def constants(features):
    return {key: tf.constant(value) for key, value in features.items()}


@pytest.mark.parametrize("optimizer", [None, *OPTIMIZERS])
@pytest.mark.parametrize("model", MODELS)
def test_trains_twice_evaluates_predicts_and_exports(model, optimizer, tmp_path):
    model_fn, features = MODELS[model]
    if optimizer is None:
        estimator = tf.estimator.Estimator(model_fn=model_fn)
    else:
        config = graphs.run_config(tmp_path / "model")
        estimator = tf.estimator.Estimator(model_fn, config=config, params=OPTIMIZERS[optimizer])

    def batch():
        return constants(features), tf.constant(LABELS)

    estimator.train(batch, steps=20).train(batch, steps=20)
    metrics = estimator.evaluate(batch, steps=1)
    assert metrics["global_step"] == 40
    assert metrics["accuracy"] == 1
    predicted = next(estimator.predict(batch, yield_single_examples=False))

    def receiver():
        inputs = {
            key: v1.placeholder(value.dtype, [None, *value.shape[1:]])
            for key, value in constants(features).items()
        }
        return tf.estimator.export.ServingInputReceiver(inputs, inputs)

    path = estimator.export_saved_model(str(tmp_path / "export"), receiver)
    with v1.Session() as session:
        signature = v1.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
        feed = {signature.inputs[key].name: value for key, value in features.items()}
        served = session.run(signature.outputs["probabilities"].name, feed)
    np.testing.assert_allclose(served, predicted["probabilities"], atol=1e-6)


@pytest.mark.parametrize("hidden_units", [None, [5]])
def test_columns_are_inferred_and_context_joins_before_the_last_nonlinearity(hidden_units):
    features = constants(SERIES) | {
        "words": tf.ragged.constant([["a", "b", "c"]] * 8),
        "w": tf.ones([8]),
    }
    params = {"head": estkit.heads.BinaryClassHead(weight_column="w"), "hidden_units": hidden_units}
    estkit.rnn_model_fn(features, None, PREDICT, params, None)
    shapes = {v.op.name: v.shape for v in v1.global_variables()}
    sequences = context = 2 + 16  # Two numbers and a string each; the weight is not an input.
    if hidden_units:
        assert shapes["rnn/layer_0/forward/kernel"][0] == sequences
        assert shapes["rnn/hiddenlayer_0/kernel"][0] == 64 + context
    else:
        assert shapes["rnn/layer_0/forward/kernel"][0] == sequences + context
        assert shapes["rnn/logits/kernel"][0] == 64


@pytest.mark.parametrize("model", MODELS)
def test_features_that_are_not_a_dictionary_are_refused(model):
    with pytest.raises(ValueError, match=r"dictionary.*<class 'list'>"):
        MODELS[model][0]([1.0], None, PREDICT, {}, None)


@pytest.mark.parametrize(
    ("model", "params", "message"),
    [
        ("dnn", {"hiden_units": [2]}, "Did you mean 'hidden_units'"),
        ("dnn", {"pooling": "max"}, "Unknown key 'pooling'"),
        ("dnn", {"hidden_units": [2.5]}, "positive integers"),
        ("dnn", {"dropout": 1.0}, "below 1"),
        ("dnn", {"activation_fn": "rleu"}, "Did you mean.*'relu'"),
        ("dnn", {"head": estkit.heads.RegressionHead(), "n_classes": 3}, "both"),
        ("rnn", {"units": [2], "num_units": [2]}, "both"),
        ("rnn", {"units": []}, "at least one layer"),
        ("rnn", {"units": [2], "rnn_cell_fn": list}, "must not be specified"),
        ("rnn", {"rnn_cell_fn": lambda: tf.keras.layers.LSTM(2)}, "not a cell"),
        ("rnn", {"pooling": "men"}, "Did you mean 'mean'"),
        ("rnn", {"pooling": "max", "return_sequences": True}, "no meaning"),
        ("rnn", {"head": estkit.heads.RegressionHead(), "return_sequences": True}, "wrap the head"),
        ("rnn", {"sequence_feature_columns": [fc.numeric_column("x")]}, "cannot be a sequence"),
    ],
)
def test_bad_params_are_refused_with_the_fix(model, params, message):
    model_fn, features = MODELS[model]
    with pytest.raises(ValueError, match=message):
        model_fn(constants(features), None, PREDICT, params, None)


def test_the_default_partitioners_follow_the_parameter_servers():
    class Config:
        num_ps_replicas = 2

    def shards(rows):
        with tf.Graph().as_default():
            column = fc.embedding_column(fc.categorical_column_with_identity("id", rows), 512)
            params = {"feature_columns": [column], "hidden_units": [512]}
            estkit.models.dnn_logits({"id": [0]}, 1, PREDICT, params, Config)
            return [len(v1.global_variables(f".*{name}")) for name in ("embedding", "0/kernel")]

    assert shards(1000) == [1, 2]  # 2 MB
    assert shards(100_000) == [2, 2]  # 205 MB


def test_the_wide_part_has_its_own_optimizer():
    params = {
        "feature_columns": [fc.numeric_column("x", 2)],
        "linear_feature_columns": [fc.categorical_column_with_hash_bucket("colour", 5)],
    }
    v1.train.get_or_create_global_step()
    estkit.dnn_model_fn(constants(TABLE), tf.constant(LABELS), TRAIN, params, None)
    names = [variable.op.name for variable in v1.global_variables()]
    assert {name.split("/")[0] for name in names if "Ftrl" in name} == {"linear"}
    assert {name.split("/")[0] for name in names if "Adagrad" in name} == {"dnn"}


@pytest.mark.parametrize("per_step", [False, True])
def test_a_rows_logits_depend_on_neither_form_nor_padding_nor_batch(per_step):
    words, values = [[1, 0, 2], [], [0], [2, 2]], [[0.0, -1, 3], [], [0.0], [1e4, 0]]
    context, lengths = tf.constant([1.0, 2, 3, 4]), [3, 0, 1, 2]
    ids = fc.sequence_categorical_column_with_identity("words", 3)
    params = {
        "sequence_feature_columns": [fc.embedding_column(ids, 2), fc.sequence_numeric_column("v")],
        "context_feature_columns": [fc.numeric_column("context")],
        "linear_feature_columns": [ids],
        "units": [3, 2],
        "hidden_units": [3],
        "activation_fn": "tanh",
        "bidirectional": True,
        **({"return_sequences": True} if per_step else {"pooling": "max"}),
    }
    words, values = (
        graphs.three_forms(words, -1, tf.int64),
        graphs.three_forms(values, np.nan, tf.float32),
    )

    def logits(words, values, context, **extra):
        features = {"words": words, "v": values, "context": context, "n": lengths}
        with v1.variable_scope("model", reuse=v1.AUTO_REUSE):
            return estkit.models.rnn_logits(features, 2, PREDICT, params | extra)[0]

    batches = [logits(words[form], values[form], context) for form in words]
    junk = words["ragged"].to_tensor(99, shape=[4, 5]), values["ragged"].to_tensor(np.inf)
    batches.append(logits(*junk, context, sequence_length_key="n"))
    row = v1.placeholder(tf.int32, [])
    alone = logits(*(x[row : row + 1] for x in (words["ragged"], values["ragged"], context)))
    with graphs.session() as session:
        graphs.randomize(session)
        batches = session.run(batches)
        rows = [session.run(alone, {row: number})[0] for number in range(4)]
    assert len({values.tobytes() for values in rows}) == 4
    for batch in batches:
        for number, expected in enumerate(rows):
            got = batch[number, : lengths[number]] if per_step else batch[number]
            np.testing.assert_allclose(got, expected, atol=1e-5, equal_nan=False)


def test_dropout_acts_in_training_only():
    params = {
        "sequence_feature_columns": [fc.sequence_numeric_column("steps", 2)],
        "units": [8],
    }

    def logits(mode, **extra):
        with v1.variable_scope("model", reuse=v1.AUTO_REUSE):
            return estkit.models.rnn_logits(constants(SERIES), 1, mode, params | extra)[0]

    both = {"dropout": 0.5, "input_dropout": 0.5}
    fetches = [logits(PREDICT), logits(PREDICT, **both), *(logits(TRAIN, **{k: 0.5}) for k in both)]
    plain, predicted, *trained = graphs.run(fetches)
    np.testing.assert_array_equal(predicted, plain)
    assert all(np.abs(values - plain).max() > 1e-3 for values in trained)
