import gc
import os

# Set before TensorFlow loads; child processes inherit them.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "-1")
os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Some tests load ONNX Runtime without estkit.
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"  # And the hub's client.

import hypothesis
import pytest

import estkit  # noqa: F401  (provides tf.estimator)
from tests.cli import running
from tests.pretrained import tiny

hypothesis.settings.register_profile(
    "quick",
    max_examples=25,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("quick")


def pytest_collection_finish():
    """Modules and graphs hold millions of objects, and each collection would visit them."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.fixture(scope="session")
def cli():
    return running.run


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    return tiny.write(tmp_path_factory.mktemp("encoder") / "tiny")
