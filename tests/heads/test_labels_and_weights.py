"""Every reasonable form of labels and weights gives the one right loss; the rest say why not."""

import re

import numpy as np
import pytest
import tensorflow as tf

from estkit import heads
from tests.heads.running import dynamic, run

PROBABILITIES = np.array([[0.5, 0.3, 0.2], [0.1, 0.1, 0.8]], np.float32)
CLASS_LOGITS = np.log(PROBABILITIES)
BINARY_LOGITS = np.log(np.array([[3], [1 / 4]], np.float32))  # Probabilities 0.75 and 0.2.
NAMES = ["a", "b", "c"]


def forms_of(values):
    """A vector with one value for each example, as input_fns deliver it."""
    vector = np.array(values)
    return [
        tf.constant(vector),
        dynamic(vector),
        dynamic(vector[:, None]),
        dynamic(vector[:, None], unknown_axes=2),
        dynamic(vector[:, None, None]),
        dynamic(vector, unknown_axes=None),
        dynamic(vector[:, None], unknown_axes=None),
        tf.ragged.constant(vector[:, None].tolist()),
        tf.ragged.constant(vector[:, None].tolist()).to_sparse(),
    ]


def assert_losses(build, expected):
    np.testing.assert_allclose(run(build), expected, rtol=1e-6)


def test_multi_class_labels():
    def build():
        labels = [
            *forms_of([1, 2]),
            *forms_of(["b", "c"]),
            np.array([1, 2], np.uint8),
            np.array([1.0, 2.0]),
            [1, 2],
            dynamic([[0, 1, 0], [0, 0, 1]]),
            dynamic([[0.0, 1, 0], [0, 0, 1]]),
        ]
        head = heads.MultiClassHead(3, label_vocabulary=NAMES)
        return [head.loss(each, dynamic(CLASS_LOGITS)) for each in labels]

    assert_losses(build, -np.log([0.3, 0.8]).mean())


def test_binary_labels():
    def build():
        labels = [*forms_of([1, 0]), [1.0, 0.0], [True, False], ["b", "a"], [[0, 1], [1, 0]]]
        head = heads.BinaryClassHead(label_vocabulary=NAMES[:2])
        return [head.loss(each, dynamic(BINARY_LOGITS)) for each in labels]

    assert_losses(build, -np.log([0.75, 0.8]).mean())


def test_multi_label_labels():
    def build():
        labels = [
            dynamic([[1, 0, 1], [0, 0, 0]]),
            [[1.0, 0, 1], [0, 0, 0]],
            [[True, False, True], [False] * 3],
            tf.ragged.constant([[2, 0, 2], []]),
            tf.ragged.constant([["a", "c"], []]).to_sparse(),
            dynamic([["c", "a"], ["", ""]], unknown_axes=2),
        ]
        logits = dynamic(np.log(PROBABILITIES / (1 - PROBABILITIES)))
        head = heads.MultiLabelHead(3, label_vocabulary=NAMES)
        return [head.loss(each, logits) for each in labels]

    assert_losses(build, -np.log([0.5, 0.7, 0.2, 0.9, 0.9, 0.2]).mean())


def test_regression_labels_and_weights():
    def build():
        head, logits = heads.RegressionHead(weight_column="w"), dynamic([[1.0], [2.0]])
        pairs = zip(forms_of([2, 5]), reversed(forms_of([3.0, 0.5])), strict=True)
        return [head.loss(labels, logits, {"w": weights}) for labels, weights in pairs]

    assert_losses(build, (3 * 1 + 0.5 * 9) / 2)


def test_weights_never_spread_along_the_wrong_axis():
    errors = np.arange(1, 9, dtype=np.float32).reshape(2, 2, 2)
    by_example, by_step = np.array([1, 10]), np.array([[1, 10], [100, 1000]])
    cases = [
        (3, 3),
        (by_example, by_example[:, None, None]),
        (by_example[:, None], by_example[:, None, None]),
        (by_step, by_step[..., None]),
        (by_step[..., None], by_step[..., None]),
        (errors, errors),
    ]
    head = heads.RegressionHead(2, "w", loss_reduction="sum")
    assert_losses(
        lambda: [head.loss(errors, dynamic(0 * errors), {"w": given}) for given, _ in cases],
        [(errors**2 * meant).sum() for _, meant in cases],
    )


def test_reductions_in_both_spellings():
    v1 = tf.compat.v1.losses.Reduction
    expected = {  # Losses 1, 4 and 9 with weights 3, 0 and 2 add up to 21.
        "sum": 21,
        v1.SUM: 21,
        "auto": 7,
        "sum_over_batch_size": 7,
        v1.SUM_OVER_BATCH_SIZE: 7,
        v1.MEAN: 21 / 5,
        v1.SUM_BY_NONZERO_WEIGHTS: 21 / 2,
    }
    batch = [1, 2, 3], np.zeros((3, 1)), {"w": [3, 0, 2]}
    assert_losses(
        lambda: [heads.RegressionHead(1, "w", name).loss(*batch) for name in expected],
        list(expected.values()),
    )


def test_class_weights():
    def build():
        binary = heads.BinaryClassHead("w", None, ["no", "yes"], class_weights={"yes": 4})
        multi_class = heads.MultiClassHead(3, class_weights=[1, 2, 5])
        multi_label = heads.MultiLabelHead(2, class_weights=[3, 0])
        return [
            binary.loss([1, 0], BINARY_LOGITS, {"w": [0.5, 3]}),
            multi_class.loss([1, 2], CLASS_LOGITS),
            multi_label.loss([[1, 1]], BINARY_LOGITS.T),
        ]

    log = np.log
    expected = [2 * log(0.75) + 3 * log(0.8), 2 * log(0.3) + 5 * log(0.8), 3 * log(0.75)]
    assert_losses(build, -np.array(expected) / 2)


MULTI = heads.MultiClassHead(3)
NAMED = heads.MultiClassHead(3, label_vocabulary=NAMES)
BINARY = heads.BinaryClassHead()
LABELS = heads.MultiLabelHead(3)


@pytest.mark.parametrize(
    ("head", "labels", "words"),
    [
        (MULTI, [0, 7], ["from 0 to 2", "Number the classes from 0", "[7]"]),
        (MULTI, [-1, 0], ["from 0 to 2", "[-1]"]),
        (MULTI, [0, 1.5], ["class ids", "[1.5]"]),
        (MULTI, [[1, 0, 1], [0, 1, 0]], ["single 1", "MultiLabelHead", "[1 0 1]"]),
        (MULTI, [[1, 0], [0, 1]], ["(None, 1), not (None, 2)", "One-hot"]),
        (MULTI, [0], ["[2 1]", "[1 1]", "one label for each row"]),
        (MULTI, ["a", "b"], ["no label_vocabulary"]),
        (MULTI, None, ["labels is None", "input_fn"]),
        (NAMED, ["a", "zebra"], ["`a`, `b`, `c`", "add it to the vocabulary", "zebra"]),
        (BINARY, [1, 2], ["from 0 to 1", "more classes", "[2]"]),
        (BINARY, [-1.0, 1.0], ["Use 0 for one class", "[-1]"]),
        (BINARY, [np.nan, 1.0], ["from 0 to 1", "nan"]),
        (LABELS, [[0, 2, 1], [0, 0, 0]], ["multi-hot", "[2]"]),
        (LABELS, [[0, 1], [1, 0]], ["(None, 3), not (None, 2)", "SparseTensor"]),
        (heads.RegressionHead(2), [1.0, 2.0], ["label_dimension"]),
        (heads.RegressionHead(), [1.0, np.nan], ["finite", "nan"]),
        (heads.RegressionHead(), ["1", "2"], ["strings", "input_fn"]),
        (heads.PoissonRegressionHead(), [1, -3], ["counts", "[-3]"]),
        (heads.LogisticRegressionHead(), [0.5, 1.25], ["from 0 to 1", "[1.25]"]),
        (heads.RegressionHead(1, "weigth"), [1, 2], ["'weigth'", "Did you mean 'weight'"]),
        (heads.RegressionHead(1, "short"), [1, 2], ["`short`", "[2 1]", "[1 1]"]),
        (heads.RegressionHead(1, "wide"), [1, 2], ["'wide'", "one weight for each example"]),
        (
            heads.RegressionHead(loss_fn=lambda labels, logits: tf.reduce_sum(logits)),
            [1, 2],
            ["result of loss_fn", "unreduced"],
        ),
    ],
)
def test_errors_name_the_value_and_the_fix(head, labels, words):
    def build():
        features = {"weight": [1, 1], "short": dynamic([1]), "wide": np.ones((2, 2))}
        logits = dynamic(np.zeros((2, head.logits_dimension), np.float32))
        return head.loss(labels and dynamic(labels), logits, features)

    pattern = ".*".join(map(re.escape, words))
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=pattern):
        run(build)


def test_labels_of_unknown_rank_are_not_reshaped_across_axes():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"\[3 2\].*\[2 3\]"):
        run(lambda: heads.RegressionHead(2).loss(dynamic(np.ones((2, 3)), None), np.ones((3, 2))))
