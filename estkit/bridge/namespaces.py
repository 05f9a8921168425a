"""Puts Estimator back under every name that it had in TensorFlow 2.15."""

from __future__ import annotations

import sys
from importlib.machinery import PathFinder

import wrapt
from tensorflow.python.util.lazy_loader import LazyLoader

from estkit.bridge import importers, keras2, keras3, tpu

_SOURCE = "tensorflow_estimator.python.estimator"


def _compat_modules(version: str) -> list[str]:
    """`tf.compat.v1` and `import tensorflow.compat.v1` are two modules, made from one file."""
    return [
        f"{root}{outer}.compat.{version}"
        for root in ("tensorflow", "tensorflow._api.v2")
        for outer in ("", ".compat.v1", ".compat.v2")
    ]


_V1, _V2 = _compat_modules("v1"), ["tensorflow", *_compat_modules("v2")]

_ESTIMATOR_APIS = {
    **{f"{parent}.estimator": f"{_SOURCE}.api._v1.estimator" for parent in _V1},
    **{f"{parent}.estimator": f"{_SOURCE}.api._v2.estimator" for parent in _V2},
}
_V1_LAYERS = {
    **{f"{parent}.layers": f"{keras2.V1_LEGACY}.layers" for parent in _V1},
    **{f"{parent}.nn.rnn_cell": f"{keras2.V1_LEGACY}.rnn_cell" for parent in _V1},
}
_ATTRIBUTES = _ESTIMATOR_APIS | _V1_LAYERS
_INTERNALS = {
    "tensorflow.python.estimator": _SOURCE,
    "tensorflow.python.distribute.estimator_training": "estkit.bridge.coordinator",
    f"{_SOURCE}.keras": f"{_SOURCE}.keras_lib",
    f"{_SOURCE}.estimator_export": "estkit.bridge.api_export",
}


def restore() -> None:
    """Registers the names. What stands behind each one loads when it is first used."""
    sys.meta_path.insert(0, importers.AliasImporter(_ATTRIBUTES | _INTERNALS))
    # Behind wrapt's finder, or no post-import hook would see Estimator's modules.
    sys.meta_path.insert(
        sys.meta_path.index(PathFinder),
        importers.SubstitutingFinder(_SOURCE, "tensorflow", keras2.tensorflow_with_keras_2),
    )
    # Last, so that a release that still has one of these modules keeps it.
    sys.meta_path.append(importers.AliasImporter(dict.fromkeys(tpu.REMOVED, tpu.__name__)))
    wrapt.register_post_import_hook(tpu.refuse_tpus, f"{_SOURCE}.tpu.tpu_estimator")
    wrapt.register_post_import_hook(keras3.support_layers, f"{_SOURCE}.estimator")
    _attach_attributes()
    for parent in {alias.rpartition(".")[0] for alias in _ATTRIBUTES} - sys.modules.keys():
        wrapt.register_post_import_hook(lambda _: _attach_attributes(), parent)


def _attach_attributes() -> None:
    """Visits every parent, as importing one copy of `compat.v1` resets the `nn` they all share."""
    for alias, real_name in _ATTRIBUTES.items():
        parent, _, attribute = alias.rpartition(".")
        if (module := sys.modules.get(parent)) is None:
            continue
        if alias in _V1_LAYERS and not keras2.is_installed():
            value = keras2.absent_module("tf.compat.v1" + alias.rpartition(".compat.v1")[2])
        else:
            value = LazyLoader(attribute, vars(module), real_name)
        setattr(module, attribute, value)
        if attribute not in getattr(module, "__all__", [attribute]):
            module.__all__.append(attribute)
