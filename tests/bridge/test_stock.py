"""The stock estimators, heads and layers, in a program written for TensorFlow 2.15."""

import math

import pytest
import tensorflow as tf

from tests.bridge import support

pytestmark = [
    pytest.mark.legacy,
    pytest.mark.skipif(not support.HAS_KERAS_2, reason="needs the `legacy` extra"),
]

LAUNCHERS = {
    "run": support.ESTKIT_RUN,
    # The harder order, and no TF_USE_LEGACY_KERAS: `tf.keras` stays Keras 3.
    "import": [
        "-c",
        "import runpy, sys, tensorflow, estkit; del sys.argv[0]; runpy.run_path(sys.argv[0])",
    ],
}


@pytest.fixture(scope="module", params=["v1-run", "v2-run", "v2-import"])
def seen(request, tmp_path_factory):
    behaviour, launcher = request.param.split("-")
    arguments = [support.PROGRAMS / "stock.py", behaviour, tmp_path_factory.mktemp("stock")]
    results = support.report(support.start(*LAUNCHERS[launcher], *arguments))
    return results | {"behaviour": behaviour, "launcher": launcher}


def test_only_estkit_run_changes_tf_keras(seen):
    is_legacy = seen["keras"].startswith("tf_keras")
    assert is_legacy == (support.IS_BRIDGED and seen["launcher"] == "run")


def test_dnn_learns_and_warm_starts_another(seen):
    result = seen["dnn_and_warm_start"]
    assert result["accuracy"] == 1
    assert result["warm"] == result["trained"]


def test_linear_takes_one_ftrl_step_and_stops_early(seen):
    result = seen["linear_with_early_stopping"]
    gradient = 1.0 if seen["behaviour"] == "v1" else 0.5  # v1 sums the loss; v2 averages it.
    weight = 0.2 * gradient / math.sqrt(0.1 + gradient**2)
    assert result["weight"] == pytest.approx(weight)
    assert result["loss"] == pytest.approx(math.log1p(math.exp(-weight)))
    assert result["stopped_at"] == 2


def test_wide_and_deep_trains_evaluates_and_exports(seen):
    result = seen["wide_and_deep_with_exporters"]
    assert result["accuracy"] == 1
    assert len(set(result["exports"])) == 3

    example = tf.train.Example()
    example.features.feature["x"].float_list.value.append(1)
    example.features.feature["colour"].int64_list.value.append(1)
    for path in result["exports"]:
        loaded = tf.saved_model.load(path)
        served = loaded.signatures["predict"](tf.constant([example.SerializeToString()]))
        assert served["class_ids"].numpy().tolist() == [[1]]


def test_a_stock_head_scores_v1_layers(seen):
    assert seen["head_on_v1_layers"]["loss"] == (3**2 + 2**2) / 2
