"""SequentialHeadWrapper: the real steps count, and the padding never does."""

import numpy as np
import pytest
import tensorflow as tf

from estkit import heads
from tests.heads.running import dynamic, evaluate, run

MASK = np.array([[True, True, False], [False] * 3, [True, False, False]])
LABELS = np.array([[0, 2, -1], [-1, -1, -1], [1, -1, -1]])
LOGITS = np.full((3, 3, 3), np.nan, np.float32)
LOGITS[MASK] = np.log([0.5, 0.3, 0.2])
LOSSES = -np.log([0.5, 0.2, 0.3])


def tagger(weight_column=None):
    return heads.SequentialHeadWrapper(heads.MultiClassHead(3, weight_column, list("abc")), "mask")


def test_labels_in_every_form():
    def build():
        ragged = tf.ragged.constant([[0, 2], [], [1]])
        forms = [
            dynamic(LABELS, unknown_axes=2),
            LABELS[..., None],
            LABELS[:, :2],
            np.pad(LABELS, [(0, 0), (0, 2)], constant_values=99),
            tf.one_hot(LABELS, 3),
            [["a", "c", ""], ["", "", ""], ["b", "?", ""]],
            ragged,
            ragged.to_sparse(),
        ]
        return [tagger().loss(each, dynamic(LOGITS, 2), {"mask": MASK}) for each in forms]

    np.testing.assert_allclose(run(build), LOSSES.mean(), rtol=1e-6)


def test_weights_by_step_or_by_sequence():
    def build():
        by_step = [[2, 2, np.nan], [np.nan] * 3, [5, np.nan, np.nan]]
        forms = [
            by_step,
            dynamic([2, 9, 5]),
            [[2], [9], [5]],
            tf.ragged.constant([[2, 2], [], [5]]),
        ]
        return [tagger("w").loss(LABELS, LOGITS, {"mask": MASK, "w": each}) for each in forms]

    np.testing.assert_allclose(run(build), (LOSSES * [2, 2, 5]).mean(), rtol=1e-6)


def test_padding_reaches_neither_metrics_nor_gradients():
    found = evaluate(tagger(), LOGITS, LABELS, {"mask": MASK}, batches=3)
    assert found["average_loss"] == pytest.approx(LOSSES.mean())
    assert found["accuracy"] == pytest.approx(1 / 3)

    def gradient():
        logits = tf.constant(LOGITS)
        return tf.gradients(tagger().loss(LABELS, logits, {"mask": MASK}), logits)[0]

    expected = np.zeros_like(LOGITS)
    expected[MASK] = ([0.5, 0.3, 0.2] - np.eye(3)[[0, 2, 1]]) / 3
    np.testing.assert_allclose(run(gradient), expected, atol=1e-7)


def test_a_batch_with_no_steps_has_no_loss():
    assert run(lambda: tagger().loss(LABELS, LOGITS, {"mask": np.zeros((3, 3), bool)})) == 0


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (lambda: tf.ragged.constant([[0], [1], [1]]), r"one value for each step.*\[1 2\]"),
        (lambda: LABELS[:, :1], r"labels must have a value at every step.*\[3 1\]"),
        (lambda: LABELS[:, 0], "without SequentialHeadWrapper"),
    ],
)
def test_labels_that_do_not_fit_the_steps_are_refused(labels, message):
    with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match=message):
        run(lambda: tagger().loss(labels(), LOGITS, {"mask": MASK}))
