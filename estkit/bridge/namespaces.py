"""Puts Estimator back under every name that it had in TensorFlow 2.15."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

import wrapt
from tensorflow.python.util import lazy_loader, tf_export

_SOURCE = "tensorflow_estimator.python.estimator"
_V1, _V2 = (f"{_SOURCE}.api._v{version}.estimator" for version in (1, 2))

# `tf.compat.v1` and `import tensorflow.compat.v1` are two module objects, made from one file.
_PARENTS = {
    f"{root}{outer}.compat.{version}": api
    for root in ("tensorflow", "tensorflow._api.v2")
    for outer in ("", ".compat.v1", ".compat.v2")
    for version, api in (("v1", _V1), ("v2", _V2))
} | {"tensorflow": _V2}

_ALIASES = {
    **{f"{parent}.estimator": api for parent, api in _PARENTS.items()},
    "tensorflow.python.estimator": _SOURCE,
    "tensorflow.python.distribute.estimator_training": "estkit.bridge.coordinator",
    **{
        f"{_SOURCE}.tpu.{name}": "estkit.bridge.tpu"
        for name in ("tpu_config", "tpu_estimator", "_tpu_estimator_embedding")
    },
}


def restore() -> None:
    """Registers the names. Estimator itself loads when one of them is first used."""
    _allow_estimator_exports()
    sys.meta_path.insert(0, _AliasImporter())
    for parent, api in _PARENTS.items():
        wrapt.register_post_import_hook(functools.partial(_add_estimator, parent, api), parent)


def _allow_estimator_exports() -> None:
    """Registers the API name that decorates each of Estimator's public symbols."""
    name = tf_export.ESTIMATOR_API_NAME = "estimator"
    for table, suffix in ((tf_export.API_ATTRS, ""), (tf_export.API_ATTRS_V1, "_v1")):
        table[name] = tf_export._Attributes(
            f"_estimator_api_names{suffix}", f"_estimator_api_constants{suffix}"
        )


def _add_estimator(parent: str, api: str, _: ModuleType) -> None:
    module = sys.modules[parent]  # Not the hook's argument: v1 modules swap in a wrapper.
    setattr(module, "estimator", lazy_loader.LazyLoader("estimator", vars(module), api))  # noqa: B010


def _real_name(name: str) -> str | None:
    """The module that stands behind `name`, if it is an alias or lies inside one."""
    prefix = name
    while prefix and prefix not in _ALIASES:
        prefix = prefix.rpartition(".")[0]
    return _ALIASES[prefix] + name.removeprefix(prefix) if prefix else None


class _AliasImporter:
    """Answers an import of an alias with the real module, so that no class exists twice."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        real_name = _real_name(name)
        return ModuleSpec(name, self, loader_state=real_name) if real_name else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(module.__spec__.loader_state)
