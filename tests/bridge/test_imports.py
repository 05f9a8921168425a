"""Each order of imports needs an interpreter of its own."""

import importlib.util

import pytest

from tests.bridge import support

pytestmark = pytest.mark.slow

PREAMBLES = {
    "estkit_first": """
import sys, estkit
assert "tensorflow" not in sys.modules
import tensorflow
assert "tensorflow_estimator.python.estimator.estimator" not in sys.modules
assert ("estkit.bridge.namespaces" in sys.modules) != tensorflow.__version__.startswith("2.15.")
""",
    "tensorflow_first": "import tensorflow.compat.v1, estkit",
    "estimator_package_first": "import estkit, tensorflow_estimator",
}


@pytest.mark.parametrize("order", PREAMBLES)
def test_every_spelling_resolves_as_on_2_15(order):
    program = (support.PROGRAMS / "spellings.py").read_text()
    seen = support.report(support.start("-c", f"{PREAMBLES[order]}\n{program}"))

    v2 = {name for name, found in seen["classes"].items() if found == "DNNClassifierV2"}
    v1 = {name for name, found in seen["classes"].items() if found == "DNNClassifier"}
    assert v2 == {
        "tf.estimator",
        "tf.compat.v2.estimator",
        "tf.compat.v1.compat.v2.estimator",
        "from tensorflow.compat.v2",
        "import tensorflow.estimator",
    }
    assert v1 == seen["classes"].keys() - v2
    assert seen["same"] == [True] * 4
    # The user keeps the Keras that they had, and the stock models are never built on Keras 3.
    assert seen["keras"] == "keras"
    assert (seen["model_base"] == "keras") != support.IS_BRIDGED


@pytest.mark.parametrize(
    ("version", "is_bridged", "warns"),
    [
        ("2.15.1", False, False),
        ("2.16.1", True, False),
        ("2.22.9", True, False),
        ("2.23.0rc0", True, True),
        ("2.100.0", True, True),
        ("3.0.0", True, True),
    ],
)
def test_the_version_decides_whether_to_bridge_and_to_warn(version, is_bridged, warns):
    program = f"""
import json, sys, types
calls = []
sys.modules["tensorflow"] = types.SimpleNamespace(__version__={version!r})
sys.modules["estkit.bridge.namespaces"] = types.SimpleNamespace(restore=lambda: calls.append(1))
import estkit
estkit.bridge.install()
print(len(calls))
"""
    code, output, errors = support.finish(support.start("-c", program))
    assert (code, int(output)) == (0, is_bridged), errors
    assert (f"and this is {version}" in errors) == warns


def test_a_name_that_never_existed_is_still_not_found():
    assert importlib.util.find_spec("tensorflow.python.estimator.exporter") is not None
    assert importlib.util.find_spec("tensorflow.python.estimator.no_such_module") is None


@pytest.mark.skipif(support.HAS_KERAS_2, reason="Estimator imports Keras 2 where there is one")
def test_the_train_command_leaves_keras_unloaded_but_usable(tmp_path):
    (tmp_path / "rows.csv").write_text("x,y\n" + "".join(f"{n}.5,{n}.25\n" for n in range(50)))
    program = """
import json, sys
from estkit.cli.main import main
code = main("train --train_data rows.csv --label y --model_dir model --max_steps 2".split())
loaded = "keras" in sys.modules
import tensorflow as tf
print(json.dumps([code, loaded, tf.keras.optimizers.SGD(momentum=0.5).momentum]))
"""
    assert support.report(support.start("-c", program, cwd=tmp_path)) == [0, False, 0.5]
