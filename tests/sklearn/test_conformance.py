"""scikit-learn's own checks. They fit some 150 models, so they run only with `-m conformance`."""

import functools

import numpy as np
import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from estkit.sklearn import Classifier, Regressor

QUICK = {"max_steps": 40, "save_checkpoints_steps": 40, "hidden_units": [16], "dropout": 0}
QUICK |= {"optimizer": "Adam", "learning_rate": 0.03, "ensemble_size": 1}
QUICK |= {"model": "dnn", "refit": False}

_OTHER_BATCHES = "Repeated rows make other batches than weighted rows, and so other updates."
EXPECTED_FAILURES = {
    "check_sample_weight_equivalence_on_dense_data": _OTHER_BATCHES,
    "check_sample_weight_equivalence_on_sparse_data": _OTHER_BATCHES,
}


@pytest.mark.conformance
@parametrize_with_checks(
    [Classifier(**QUICK), Regressor(**QUICK)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_passes(estimator, check, monkeypatch):
    if check.func is estimator_checks.check_methods_sample_order_invariance:
        # It asks for 1e-7, finer than float32, and a product's rounding depends on the row's place.
        close = functools.partial(estimator_checks.assert_allclose_dense_sparse, rtol=1e-5)
        monkeypatch.setattr(estimator_checks, "assert_allclose_dense_sparse", close)
        monkeypatch.setattr(np.random, "permutation", np.random.default_rng(0).permutation)
    check(estimator)
