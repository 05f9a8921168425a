"""Recognises the errors that TensorFlow 1 code meets when it is run as TensorFlow 2."""

from __future__ import annotations

import re
import sys

ADVICE = (
    "This looks like TensorFlow 1 code. Run it with `estkit run --tf1`, and name any installed "
    "package of that age in --tf1_packages."
)

_MISSING = re.compile(
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"
    r"|cannot import name '(?P<imported>\w+)' from '(?P<source>[\w.]+)'"
    r"|No module named '(?P<parent>[\w.]+)\.(?P<child>\w+)'"
)
_SYMPTOMS = re.compile(
    r"'(int|NoneType)' object has no attribute 'value'$"
    r"|(is not compatible with|not supported when|when) eager execution"
    r"|'\w+Dataset' object has no attribute '(make_\w+_iterator|output_(shapes|types))'"
    r"|unexpected keyword argument '(keep_dims|keep_prob|reduction_indices|interpolation)'"
    r"|`np\.\w+` was removed"
    r"|No module named 'tf_keras\.legacy_tf_layers'"
)


def is_from_tensorflow_1(error: Exception) -> bool:
    """Whether `--tf1` would have supplied what the program failed on."""
    if "tensorflow" not in sys.modules:
        return False
    if found := _MISSING.search(str(error)):
        module = found["module"] or found["source"] or found["parent"]
        if _is_supplied(module, found["name"] or found["imported"] or found["child"]):
            return True
    return bool(_SYMPTOMS.search(str(error)))


def _is_supplied(module: str, name: str) -> bool:
    import tensorflow as tf

    from estkit.bridge import moved
    from estkit.tf1 import removed

    if name in removed.NAMES.get(sys.modules.get(module, sys), ()):
        return True
    if not module.startswith(("tensorflow", "keras", "tf_keras")):
        return False
    if name == "contrib" or moved.has_moved(module, name):
        return True
    # `tf.train` calls itself `tensorflow._api.v2.train`, and `tf.losses` is a module of Keras.
    v1 = tf.compat.v1
    return name in dir(v1 if module == "tensorflow" else getattr(v1, module.split(".")[-1], None))
