"""A row gets one answer, whatever pads it. The peer is the same model on ragged batches."""

import hypothesis
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import strategies as st

import estkit
from tests.layers import graphs

v1 = tf.compat.v1
fc = tf.feature_column

IDS = fc.sequence_categorical_column_with_identity("ids", 5)
BAG = fc.categorical_column_with_identity("bag", 5)
WORDS = fc.sequence_categorical_column_with_hash_bucket("words", 7)
STEPS = {
    "x": fc.sequence_numeric_column("x", 2),
    "counts": fc.sequence_numeric_column("counts"),
    "ids": fc.embedding_column(IDS, 2),
    "words": fc.embedding_column(WORDS, 2),
}
SPECS = {
    "x": tf.TensorSpec([None, 2], tf.float32),
    "counts": tf.TensorSpec([None], tf.int64),
    "ids": tf.TensorSpec([None], tf.int64),
    "bag": tf.TensorSpec([None], tf.int64),
    "words": tf.TensorSpec([None], tf.string),
}
MARKERS = {"x": np.nan, "counts": -1, "ids": -1, "bag": -1, "words": ""}
ZEROS = {"x": 0, "counts": 0, "ids": 0, "bag": 0, "words": ""}


def row_of(values):
    """Every feature, from one list of numbers below 5."""
    ids = np.array(values, np.int64)
    words = np.array([f"w{value}" for value in values], object)
    return {"x": np.outer(ids, [0.5, -0.25]), "counts": ids, "ids": ids, "bag": ids, "words": words}


def lists(least, count=32):
    random = np.random.default_rng(0)
    return [random.integers(least, 5, random.integers(0, 6)).tolist() for _ in range(count)]


def batches(rows, keys, pad=None, size=8, per_step=False):
    """An input_fn, with plain `padded_batch` unless `pad` is "ragged" or the values to pad with."""

    def examples():
        for values in rows:
            row = row_of(values)
            yield {key: row[key] for key in keys}, row["ids"] % 2 if per_step else len(values) % 2

    def input_fn():
        label = tf.TensorSpec([None] * per_step, tf.int64)
        signature = {key: SPECS[key] for key in keys}, label
        dataset = tf.data.Dataset.from_generator(examples, output_signature=signature)
        if pad == "ragged":
            return dataset.ragged_batch(size)
        values = pad and {key: tf.constant(pad[key], SPECS[key].dtype) for key in keys}
        return dataset.padded_batch(size, padding_values=values and (values, np.int64(0)))

    return input_fn


def model(directory, keys, warm_start_from=None, **params):
    params |= {"optimizer": "SGD", "learning_rate": 0.5}
    bags = [fc.embedding_column(BAG, 2)] if "bag" in keys else []
    if keys == ["bag"]:
        model_fn = estkit.dnn_model_fn
        crossed = fc.crossed_column([BAG, "bag"], 9)
        params |= {"feature_columns": bags, "linear_feature_columns": [BAG, crossed]}
        params |= {"hidden_units": [3], "activation_fn": "tanh"}
    else:
        model_fn = estkit.rnn_model_fn
        steps = [STEPS[key] for key in keys if key in STEPS]
        params |= {"sequence_feature_columns": steps, "context_feature_columns": bags}
        params |= {"units": [3], "cell_type": "basic_rnn"}
        params |= {"linear_feature_columns": [IDS] if "ids" in keys else []}
    config = graphs.run_config(directory)
    return tf.estimator.Estimator(model_fn, None, config, params, warm_start_from)


def logits(estimator, input_fn, **options):
    return np.array([row["logits"] for row in estimator.predict(input_fn, **options)])


def export(estimator, keys):
    columns = [STEPS.get(key, BAG) for key in keys]
    return estimator.export_saved_model(estimator.model_dir, estkit.export.raw_receiver_fn(columns))


def lengths_read(all_batches, keys, pad=None, **params):
    """The lengths that training gives each batch's rows, in a graph with no Estimator."""
    with tf.Graph().as_default():
        fed = {key: v1.placeholder(SPECS[key].dtype, [None, *SPECS[key].shape]) for key in keys}
        params |= {"sequence_feature_columns": [STEPS[key] for key in keys], "units": [1]}
        _, lengths = estkit.models.rnn_logits(fed, 1, "train", params, detect_padding=True)
        with graphs.session() as session:
            feeds = [padded(rows, keys, pad or ZEROS) for rows in all_batches]
            return [session.run(lengths, {fed[k]: f[k] for k in keys}).tolist() for f in feeds]


def padded(rows, keys, pad, extra=0):
    width = max(map(len, rows)) + extra
    arrays = {}
    for key in keys:
        dtype = SPECS[key].dtype.as_numpy_dtype
        arrays[key] = np.full([len(rows), width, *SPECS[key].shape[1:]], pad[key], dtype)
        for target, values in zip(arrays[key], rows, strict=True):
            target[: len(values)] = row_of(values)[key]
    return arrays


@pytest.fixture(scope="module", params=["zeros", "markers"])
def trained(request, tmp_path_factory):
    """Under markers, zero is a real value."""
    keys, least = ["x", "counts", "ids", "bag"], int(request.param == "zeros")
    pad = ZEROS if least else MARKERS
    estimator = model(tmp_path_factory.mktemp("padded"), keys)
    peer = model(tmp_path_factory.mktemp("ragged"), keys)
    estimator.train(batches(lists(least), keys, None if least else pad))
    peer.train(batches(lists(least), keys, "ragged"))
    return estimator, peer, keys, least, pad


def test_a_row_has_one_answer_in_any_batch_and_padding_and_on_any_route(trained):
    estimator, peer, keys, least, pad = trained
    served, alone = estkit.Predictor(export(estimator, keys)), estkit.Predictor(export(peer, keys))
    tried = []

    def expected(rows):
        return np.array([alone.predict_batch(padded([r], keys, pad))[0]["logits"] for r in rows])

    some_rows = st.lists(st.lists(st.integers(least, 4), max_size=5), min_size=1, max_size=4)

    @hypothesis.given(some_rows, st.integers(0, 3), st.sampled_from([pad, MARKERS]))
    def check(rows, extra, values):
        tried.extend(rows)
        answers = served.predict_batch(padded(rows, keys, values, extra))
        np.testing.assert_allclose([row["logits"] for row in answers], expected(rows), atol=1e-5)

    check()
    wanted = expected(tried)
    for how in (pad, "ragged"):
        np.testing.assert_allclose(
            logits(estimator, batches(tried, keys, how, 3)), wanted, atol=1e-5
        )
    signs = np.array([1 - 2 * (len(row) % 2) for row in tried])
    loss = estimator.evaluate(batches(tried, keys, pad, 5))["average_loss"]
    assert loss == pytest.approx(np.logaddexp(0, signs * wanted[:, 0]).mean(), abs=1e-5)
    rows = [{key: row_of(values)[key].tolist() for key in keys} for values in tried if values]
    answers = [row["logits"] for row in served.predict(rows)]
    np.testing.assert_allclose(answers, wanted[[bool(row) for row in tried]], atol=1e-5)


def test_the_decision_goes_with_the_checkpoint(trained, tmp_path):
    estimator, _, keys, least, pad = trained
    rows, checkpoint = batches(lists(least), keys, pad), estimator.latest_checkpoint()
    wanted = logits(estimator, rows)
    elsewhere = model(tmp_path / "elsewhere", keys)
    np.testing.assert_allclose(logits(elsewhere, rows, checkpoint_path=checkpoint), wanted)
    warm = model(tmp_path / "warm", keys, checkpoint)
    np.testing.assert_allclose(logits(warm, rows), wanted)


def test_a_checkpoint_without_a_decision_reads_zeros_as_data_and_resumes(tmp_path):
    keys, rows = ["x"], lists(1)
    before = model(tmp_path, keys, zero_padding=False).train(batches(rows, keys))
    assert not [name for name in before.get_variable_names() if "padding" in name]
    now = model(tmp_path, keys)
    as_data = logits(before, batches([[1, 0], [1]], keys, "ragged"))
    assert abs(as_data[0] - as_data[1]) > 1e-3
    np.testing.assert_allclose(logits(now, batches([[1, 0], [1]], keys)), as_data[[0, 0]], 1e-6)
    loss = now.evaluate(batches([[1, 0], [1]], keys))["average_loss"]
    assert loss == pytest.approx(np.logaddexp(0, as_data[0] * [1, -1]).mean(), abs=1e-5)
    served = estkit.Predictor(export(now, keys)).predict_batch(padded([[1, 0]], keys, ZEROS))
    np.testing.assert_allclose(served[0]["logits"], as_data[0], 1e-5)

    one, other = logits(now.train(batches(rows, keys)), batches([[1, 0], [1]], keys, "ragged"))
    assert one == pytest.approx(other)
    assert now.get_variable_value("global_step") == 8


def test_training_on_ragged_rows_drops_an_inherited_decision(tmp_path):
    keys, rows = ["ids"], batches([[1, 0], [1]], ["ids"], "ragged")
    source = model(tmp_path / "source", keys).train(batches(lists(1), keys)).latest_checkpoint()
    estimator = model(tmp_path / "warm", keys, source)
    evaluator = tf.estimator.experimental.InMemoryEvaluatorHook(estimator, rows)
    estimator.train(rows, hooks=[evaluator])

    def model_fn(features, mode, config):  # It leaves estkit's scaffold out.
        spec = estimator.model_fn(features, None, mode, config)
        return tf.estimator.EstimatorSpec(mode, {"logits": spec.predictions["logits"]})

    path = export(tf.estimator.Estimator(model_fn, config=estimator.config), keys)
    one, other = estkit.Predictor(path).predict([{"ids": [1, 0]}, {"ids": [1]}])
    assert one["logits"] != pytest.approx(other["logits"], abs=1e-3)


def test_a_dnn_leaves_the_zeros_out_of_its_bags(tmp_path):
    rows, keys = lists(1), ["bag"]
    ours = model(tmp_path / "padded", keys).train(batches(rows, keys))
    peer = model(tmp_path / "ragged", keys).train(batches(rows, keys, "ragged"))
    wanted = logits(peer, batches(rows, keys, "ragged"))
    np.testing.assert_allclose(logits(ours, batches(rows, keys, size=5)), wanted, atol=1e-5)
    empty = estkit.Predictor(export(ours, keys)).predict_batch(padded([[]], keys, ZEROS))
    np.testing.assert_allclose(empty[0]["logits"], wanted[rows.index([])], atol=1e-5)


@pytest.mark.parametrize("head", [None, estkit.heads.CrfHead(2)], ids=["steps", "crf"])
def test_labels_that_are_padded_with_zeros_are_not_learned_or_scored(head, tmp_path):
    rows, keys, params = [[]] * 8 + lists(1), ["ids"], {"head": head, "return_sequences": True}
    scores = {}
    for pad in ("ragged", None):
        estimator = model(tmp_path / str(pad), keys, **params)
        input_fn = batches(rows, keys, pad, per_step=True)
        scores[pad] = estimator.train(input_fn).evaluate(input_fn)
    assert scores[None] == pytest.approx(scores["ragged"], abs=1e-5, nan_ok=True)
    served = estkit.Predictor(export(estimator, keys))
    for rows in ([[1, 2], [], [3]], [[], []]):
        answers = served.predict_batch(padded(rows, keys, ZEROS))
        assert [len(row["class_ids"]) for row in answers] == list(map(len, rows))


REAL_ZEROS = [[0, 1, 0], [2, 0], [1, 0, 0, 3]]
UNPADDED = [[0, 1, 0], [1, 2, 3]]


@pytest.mark.parametrize(
    ("keys", "pad", "all_batches"),
    [
        (["x"], ZEROS, [[[1, 2], [3, 4]], [[1], [], [2, 3]]]),
        (["counts"], ZEROS, [[[1, -1, 2], [-1], [3, -1]]]),
        (["counts"], MARKERS, [REAL_ZEROS]),
        (["x"], MARKERS, [UNPADDED] * 5 + [REAL_ZEROS] * 25),
        (["ids"], MARKERS, [[row] for row in REAL_ZEROS] * 10),
        (["x", "counts", "ids", "words"], ZEROS, [REAL_ZEROS] * 25),
        (["x", "counts", "ids"], ZEROS | {"ids": -1}, [REAL_ZEROS] * 25),
        (["counts", "x"], MARKERS | {"counts": 9}, [REAL_ZEROS] * 25),
        (["ids"], ZEROS, [[[1], [2, 3]]] * 20 + [[[0, 1], [2]]]),
    ],
    ids=str,
)
def test_training_finds_each_rows_length(keys, pad, all_batches):
    wanted = [list(map(len, rows)) for rows in all_batches]
    assert lengths_read(all_batches, keys, pad) == wanted


def test_a_missing_value_at_the_end_of_the_longest_row_is_not_taken_for_the_padding():
    assert lengths_read([[[1, 2, -1], [1], [2]]], ["ids"]) == [[2, 1, 1]]


@pytest.mark.parametrize(("declared", "wanted"), [(True, [2, 1, 4]), (False, [4, 4, 4])])
def test_the_params_can_decide(declared, wanted):
    found = lengths_read([REAL_ZEROS] * 25, ["ids"], zero_padding={"ids": declared})
    assert found == [wanted] * 25


def test_zeros_are_data_at_a_fixed_width():
    with tf.Graph().as_default():
        params = {"sequence_feature_columns": [STEPS["x"]]}
        features = {"x": tf.constant(padded([[1], [1, 2]], ["x"], ZEROS)["x"])}
        _, lengths = estkit.models.rnn_logits(features, 1, "train", params, detect_padding=True)
        assert graphs.run(lengths).tolist() == [2, 2]


@pytest.mark.parametrize(("key", "count"), [("x", 2), ("ids", 40), ("bag", 2)])
def test_training_stops_where_zero_is_both_padding_and_data(key, count, tmp_path):
    estimator = model(tmp_path, [key])
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"`{key}`.*padding_values.*ragged"):
        estimator.train(batches(REAL_ZEROS * count, [key], size=3))
    assert estimator.get_variable_value("global_step") < 20


def test_a_transformer_leaves_the_zeros_out_of_its_bags(tiny_encoder, tmp_path):
    params = {"pretrained": tiny_encoder, "context_feature_columns": [fc.indicator_column(BAG)]}
    with tf.Graph().as_default():
        bag = v1.placeholder(tf.int64, [None, None])
        features = {"text": tf.constant(["red", "fox"]), "bag": bag}
        config = graphs.run_config(tmp_path)
        loss = estkit.transformer_model_fn(
            features, tf.constant([0, 1]), "train", params, config
        ).loss
        with graphs.session() as session:
            zeros, marked, other = (session.run(loss, {bag: [[1, 2], [3, n]]}) for n in (0, -1, 4))
    assert zeros == marked != other


def test_each_steps_bag_of_ids_may_be_padded_too():
    ids = [[[1, 2], [3, 0]], [[4, 0], [0, 0]]]
    params = {"sequence_feature_columns": [STEPS["ids"]], "units": [2]}
    with tf.Graph().as_default(), v1.variable_scope("model", reuse=v1.AUTO_REUSE):
        fed = v1.placeholder_with_default(ids, [None] * 3)
        found = estkit.models.rnn_logits({"ids": fed}, 1, "train", params, detect_padding=True)
        marked = tf.constant(np.where(np.equal(ids, 0), -1, ids))
        found, wanted = graphs.run(
            [found, estkit.models.rnn_logits({"ids": marked}, 1, "eval", params)]
        )
    np.testing.assert_allclose(found[0], wanted[0], atol=1e-6)
    assert found[1].tolist() == [2, 1]


@pytest.mark.parametrize(
    ("declared", "message"), [(True, "must be False, or a dict"), ({"idz": True}, "mean 'ids'")]
)
def test_a_bad_declaration_is_refused(declared, message):
    with pytest.raises(estkit.UsageError, match=message):
        lengths_read([], ["ids"], zero_padding=declared)
