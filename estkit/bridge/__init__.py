"""Makes `tf.estimator` work on every supported TensorFlow.

This package is the only place for private TensorFlow imports and version checks. The bridge works
in memory, on the installed `tensorflow-estimator` package, and changes no file.
"""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import warnings
from types import ModuleType

import wrapt

__all__ = ["install", "prefer_keras_2"]

LAST_WITH_ESTIMATOR = (2, 15)
NEWEST_TESTED = (2, 22)

# Made on every TensorFlow, when the module that needs one is loaded.
_ESTIMATOR = "tensorflow_estimator.python.estimator"
_REPAIRS = {
    f"{_ESTIMATOR}.api._v1.estimator": "boosted_trees:attach",
    f"{_ESTIMATOR}.api._v2.estimator": "boosted_trees:attach",
    f"{_ESTIMATOR}.inputs.queues.feeding_functions": "pandas_strings:repair",
    f"{_ESTIMATOR}.estimator": "keras_state:refuse_idle_optimizers",
    f"{_ESTIMATOR}.exporter": "undefined_scores:repair_exporter",
    f"{_ESTIMATOR}.early_stopping": "undefined_scores:repair_early_stopping",
    f"{_ESTIMATOR}.training": "servers:repair_training",
}


@functools.cache
def install() -> None:
    """Arranges for `tf.estimator` to exist once TensorFlow is imported, or now if it has been."""
    wrapt.register_post_import_hook(_bridge, "tensorflow")
    # This empty package is the first thing that `import tensorflow_estimator` loads. Starting
    # TensorFlow there puts the bridge in place before any of Estimator's own code is found.
    wrapt.register_post_import_hook(
        lambda _: importlib.import_module("tensorflow"), "tensorflow_estimator._api"
    )
    for module, repair in _REPAIRS.items():
        wrapt.register_post_import_hook(f"estkit.bridge.{repair}", module)
    wrapt.register_post_import_hook(_allow_keras_optimizers, "tensorflow_estimator")


def prefer_keras_2() -> None:
    """Makes `tf.keras` Keras 2 if that is installed, unless the user has chosen.

    TensorFlow reads the choice when it is imported.
    """
    if importlib.util.find_spec("tf_keras"):
        os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")


def _allow_keras_optimizers(_: ModuleType) -> None:
    from estkit.bridge import keras_optimizers

    keras_optimizers.allow_in_params()


def _bridge(tensorflow: ModuleType) -> None:
    release = tuple(int(part) for part in tensorflow.__version__.split(".")[:2])
    if release <= LAST_WITH_ESTIMATOR:
        return
    if release > NEWEST_TESTED:
        tested = ".".join(map(str, NEWEST_TESTED))
        warnings.warn(
            f"estkit is tested up to TensorFlow {tested}, and this is {tensorflow.__version__}. If "
            f"tf.estimator misbehaves, upgrade estkit or install 'tensorflow=={tested}.*'.",
            stacklevel=1,
        )
    from estkit.bridge import namespaces

    namespaces.restore()
    if release == (2, 20):
        from estkit.bridge import graph_text

        graph_text.repair()
