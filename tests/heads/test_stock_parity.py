"""Each head against the installed stock head, on seeded random batches."""

import numpy as np
import pytest
import tensorflow as tf

from estkit import heads
from tests.heads.running import session

pytestmark = pytest.mark.skipif(
    not tf.__version__.startswith("2.15."), reason="the stock heads are those of TensorFlow 2.15"
)

v1 = tf.compat.v1
NAMES = ["ant", "bee", "cat", "dog"]
ROWS = 60


def stock_heads():
    from tensorflow_estimator.python.estimator.head import sequential_head

    class Stock:
        SequentialHeadWrapper = sequential_head.SequentialHeadWrapper

        def __getattr__(self, name):
            return getattr(tf.estimator, name)

    return Stock()


def absolute_error(labels, logits, features):
    return tf.abs(labels - logits) * features["w"][:, None]


def ids(count, *shape):
    return lambda rng: rng.integers(count, size=(ROWS, *shape))


def names(count):
    return lambda rng: rng.choice(NAMES[:count], ROWS).astype(object)


def reals(*shape):
    return lambda rng: rng.random((ROWS, *shape), np.float32)


def name_lists(rng):
    places = np.argwhere(rng.random((ROWS, 2)) < 0.7)
    return v1.SparseTensorValue(places, rng.choice(NAMES, len(places)).astype(object), [ROWS, 2])


def two_tasks(h):
    tasks = [h.BinaryClassHead("w", name="a"), h.RegressionHead(2, name="b")]
    return h.MultiHead(tasks, [0.5, 2.0])


# A head from a namespace, its labels, the axes of its logits after the batch, and of its weights.
CASES = {
    "binary": (lambda h: h.BinaryClassHead(), ids(2, 1), [1], []),
    "binary, named": (
        lambda h: h.BinaryClassHead("w", [0.3, 0.6], NAMES[:2], "sum", name="n"),
        names(2),
        [1],
        [1],
    ),
    "binary, soft labels": (lambda h: h.BinaryClassHead("w"), reals(), [1], []),
    "multi-class": (lambda h: h.MultiClassHead(4, "w", NAMES), names(4), [4], []),
    "multi-class, rank 3": (lambda h: h.MultiClassHead(3, "w"), ids(3, 5, 1), [5, 3], [5]),
    "multi-label": (
        lambda h: h.MultiLabelHead(4, "w", [0.4], classes_for_class_based_metrics=[2]),
        ids(2, 4),
        [4],
        [],
    ),
    "multi-label, sparse names": (
        lambda h: h.MultiLabelHead(4, None, None, NAMES, "sum", None, ["bee"]),
        name_lists,
        [4],
        [],
    ),
    "regression": (lambda h: h.RegressionHead(3, "w"), reals(3), [3], [3]),
    "regression, own loss": (
        lambda h: h.RegressionHead(2, "w", loss_fn=absolute_error, inverse_link_fn=tf.exp),
        reals(2),
        [2],
        [],
    ),
    "poisson": (lambda h: h.PoissonRegressionHead(2, "w"), ids(6, 2), [2], []),
    "logistic": (
        lambda h: h.LogisticRegressionHead(
            tf.feature_column.numeric_column("w", normalizer_fn=lambda w: w + 1)
        ),
        reals(1),
        [1],
        [1],
    ),
    "multi-head": (two_tasks, lambda rng: {"a": ids(2)(rng), "b": reals(2)(rng)}, [3], []),
    "sequential": (
        lambda h: h.SequentialHeadWrapper(h.MultiClassHead(3, "w", name="n"), "mask", "w"),
        ids(3, 5),
        [5, 3],
        [5],
    ),
}


def placeholder(value):
    if isinstance(value, v1.SparseTensorValue):
        return v1.sparse_placeholder(tf.string, [None, None])
    return v1.placeholder(tf.as_dtype(value.dtype), [None, *value.shape[1:]])


def observe(head, batches):
    """Everything a head produces in the three modes."""
    with tf.Graph().as_default():
        first = batches[0]
        inputs = {
            key: {k: placeholder(v) for k, v in value.items()}
            if isinstance(value, dict)
            else placeholder(value)
            for key, value in first.items()
        }
        penalty = [tf.constant(0.25), tf.constant(0.5)]
        options = {**inputs, "regularization_losses": penalty}
        evaluation = head.create_estimator_spec(mode="eval", **options)
        training = head.create_estimator_spec(mode="train", train_op_fn=tf.identity, **options)
        serving = head.create_estimator_spec(inputs["features"], "infer", inputs["logits"])
        receiver = {"examples": v1.placeholder(tf.string, [None])}
        signatures = {k: o.as_signature_def(receiver) for k, o in serving.export_outputs.items()}
        fetches = {
            "loss": [evaluation.loss, training.loss, training.train_op],
            "gradient": tf.gradients(training.loss, inputs["logits"]),
            "predictions": serving.predictions,
            "eval predictions": evaluation.predictions,
            "signatures": {
                name: {key: info.name for key, info in signature.outputs.items()}
                for name, signature in signatures.items()
            },
            "summaries": v1.summary.merge_all(),
            "updates": [update for _, update in evaluation.eval_metric_ops.values()],
        }
        with session() as started:
            for batch in batches:
                feeds = {}
                for key, value in batch.items():
                    is_dict = isinstance(value, dict)
                    feeds |= {inputs[key][k]: value[k] for k in value} if is_dict else {}
                    feeds |= {} if is_dict else {inputs[key]: value}
                seen = started.run(fetches, feeds)
            seen["metrics"] = started.run(
                {k: v for k, (v, _) in evaluation.eval_metric_ops.items()}
            )
    summaries = v1.Summary.FromString(seen["summaries"]).value
    seen["summaries"] = {value.tag: value.simple_value for value in summaries}
    seen["methods"] = {name: (s.method_name, set(s.inputs)) for name, s in signatures.items()}
    return seen


def assert_same(ours, stock):
    tf.nest.assert_same_structure(ours, stock)
    for mine, theirs in zip(tf.nest.flatten(ours), tf.nest.flatten(stock), strict=True):
        mine, theirs = np.asarray(mine), np.asarray(theirs)
        assert (mine.dtype, mine.shape) == (theirs.dtype, theirs.shape)
        if mine.dtype.kind == "f":
            np.testing.assert_allclose(mine, theirs, rtol=1e-5, atol=1e-6)
        else:
            np.testing.assert_array_equal(mine, theirs)


@pytest.mark.parametrize("case", CASES)
def test_head_equals_the_stock_head(case):
    make, labels, logit_axes, weight_axes = CASES[case]
    rng = np.random.default_rng(list(case.encode()))
    batches = [
        {
            "logits": rng.normal(size=(ROWS, *logit_axes)).astype(np.float32),
            "labels": labels(rng),
            "features": {
                "w": 2 * rng.random((ROWS, *weight_axes), np.float32),
                "mask": np.arange(5) < rng.integers(6, size=(ROWS, 1)),
            },
        }
        for _ in range(3)
    ]
    our_head, stock_head = make(heads), make(stock_heads())
    ours, stock = observe(our_head, batches), observe(stock_head, batches)

    for attribute in "name", "logits_dimension", "loss_reduction":
        assert getattr(our_head, attribute) == getattr(stock_head, attribute)
    assert ours["methods"] == stock["methods"]
    if case == "sequential":  # Ours also serves the mask, which the stock head only predicts.
        assert_same(ours["signatures"]["predict"].pop("mask"), stock["predictions"]["mask"])
    for part in "loss", "gradient", "predictions", "eval predictions", "signatures", "summaries":
        assert_same(ours[part], stock[part])
    if case == "binary, soft labels":  # All count as positive, where the stock head gives 0.
        assert stock["metrics"].pop("auc") == 0
        assert np.isnan(ours["metrics"]["auc"])
    for key, expected in stock["metrics"].items():
        # The stock AUC sorts scores into 200 bins, and so counts close scores as tied.
        tolerance = 5e-3 if key.startswith("auc") else 1e-6
        assert ours["metrics"][key] == pytest.approx(expected, rel=1e-5, abs=tolerance), key
