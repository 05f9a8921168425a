import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn import calibration, metrics

from estkit.pipeline.scoring import curves
from estkit.pipeline.scoring.curves import Events


@st.composite
def events(draw):
    """With ties, and with both answers."""
    probability = st.sampled_from([0.25, 0.5]) | st.floats(2**-20, 1, width=32)
    rows = draw(st.lists(st.tuples(st.booleans(), probability, st.integers(1, 3)), min_size=2))
    found = Events(*map(np.array, zip(*rows, strict=True)))
    assume(0 < found.is_positive.mean() < 1)
    return found


@given(events())
def test_the_curves_are_scikit_learns(found):
    pair, options = found[:2], {"sample_weight": found.weights, "drop_intermediate": False}
    np.testing.assert_allclose(curves.roc(found), metrics.roc_curve(*pair, **options)[:2])
    precision, recall, _ = metrics.precision_recall_curve(*pair, **options)
    np.testing.assert_allclose(curves.precision_recall(found), [recall[-2::-1], precision[-2::-1]])
    repeated = (each.repeat(found.weights) for each in pair)
    expected = calibration.calibration_curve(*repeated, n_bins=10)[::-1]
    np.testing.assert_allclose(curves.calibration(found), expected)


@given(events())
def test_no_threshold_has_a_better_f1_than_the_chosen_one(found):
    def f1(threshold):
        called = found.probabilities > threshold
        return metrics.f1_score(found.is_positive, called, sample_weight=found.weights)

    chosen = curves.best_f1_threshold(found)
    assert 0 < chosen < 1
    assert f1(chosen) == pytest.approx(max(map(f1, {0, *found.probabilities})))


def test_with_no_positive_there_is_no_curve_and_no_threshold():
    found = Events(np.array([False, True]), np.array([0.2, 0.9]), np.array([1.0, 0.0]))
    assert curves.roc(found) is None
    assert curves.precision_recall(found) is None
    assert curves.best_f1_threshold(found) is None


def test_a_threshold_does_not_part_probabilities_that_differ_by_rounding():
    probabilities = np.array([0.9, np.nextafter(np.float32(0.5), 1), 0.5, 0.1], np.float32)
    events = curves.Events(np.array([True, True, False, False]), probabilities, np.ones(4))
    assert curves.best_f1_threshold(events) == 0.3  # F1 is 4/5 there, and 2/3 at 0.7.
