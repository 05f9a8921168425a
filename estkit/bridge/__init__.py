"""Makes `tf.estimator` work on every supported TensorFlow.

This package is the only place for private TensorFlow imports and version checks.
"""

from __future__ import annotations

import functools
from types import ModuleType

import wrapt

__all__ = ["install"]


@functools.cache
def install() -> None:
    """Arranges for `tf.estimator` to exist once TensorFlow is imported, or now if it has been."""
    wrapt.register_post_import_hook(_on_tensorflow_import, "tensorflow")


def _on_tensorflow_import(tensorflow: ModuleType) -> None:
    if tensorflow.__version__.startswith("2.15."):
        return
    from estkit.bridge import namespaces

    namespaces.restore()
